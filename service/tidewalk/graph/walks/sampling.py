"""Chooses a few of the walks that visit a node."""

import numpy as np

from tidewalk.graph.arrays import Ints


def sample_walks(postings: Ints, walk_length: int, count: int) -> tuple[Ints, int]:
    """Return up to `count` walks, evenly spaced among those of these postings, and their total."""
    visiting = np.unique(postings // walk_length)
    count = min(count, len(visiting))
    return visiting[np.arange(count) * len(visiting) // max(count, 1)], len(visiting)
