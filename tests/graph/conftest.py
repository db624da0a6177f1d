import math

import numpy as np
import pytest

from tidewalk.graph.walks import corpus

# Small graphs would always take the shortcuts that are meant for large batches.
ROUTES = {
    "index": {"REDRAW_ABOVE": math.inf, "SWEEP_ABOVE": 1000, "REINDEX_ABOVE": 1},
    "sweep": {"REDRAW_ABOVE": math.inf, "SWEEP_ABOVE": 0, "REINDEX_ABOVE": 0},
    "default": {},
}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    """Sends every repair one way."""
    for name, value in ROUTES[request.param].items():
        monkeypatch.setattr(corpus, name, value)


@pytest.fixture
def communities():
    """Edges among 200 nodes, nearly all of them within the groups node // 50."""
    generator = np.random.default_rng(0)
    inside = generator.integers(50, size=(1200, 2)) + 50 * generator.integers(4, size=(1200, 1))
    edges = np.concatenate([inside, generator.integers(200, size=(60, 2))])
    return generator.permutation(np.unique(np.sort(edges[edges[:, 0] != edges[:, 1]]), axis=0))
