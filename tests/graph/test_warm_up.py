import subprocess
import sys

import pytest

# In a process of its own, since other tests have compiled everything already.
SCRIPT = """
import numpy as np
from numba.core.dispatcher import Dispatcher
from tests.graph.oracle import random_events
from tidewalk.graph.evolving import EvolvingGraph, warm_up
from tidewalk.graph.options import GraphOptions

options = {options}
warm_up(GraphOptions(**options))
Dispatcher.compile = lambda self, signature: exit(f"{{self}} was not warmed up for {{signature}}")

graph, generator = EvolvingGraph(walks_per_node=2, **options), np.random.default_rng(0)
for size in [5000, 1, 1, 10, 30, 100, 300, 1000]:
    graph.apply(random_events(generator, size, 300))
    graph.refresh()
    graph.take_updates()
graph = EvolvingGraph.from_state(graph.state())
graph = EvolvingGraph.from_state(graph.state(with_index=True))
graph.likely_links(graph.vector_table()[0][0])
"""


@pytest.mark.parametrize("options", [{}, {"directed": True, "q": 2}], ids=str)
def test_nothing_compiles_after_the_warm_up(options, pytestconfig):
    command = [sys.executable, "-c", SCRIPT.format(options=options)]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
