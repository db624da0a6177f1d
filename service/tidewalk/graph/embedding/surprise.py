"""Measures whether new edges join the nodes that the vectors already hold to be alike."""

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.graph.arrays import Vectors
from tidewalk.graph.topology.adjacency import Adjacency
from tidewalk.graph.walks.rng import Rng, below

_SAMPLE = 1000


@kernel(fastmath=True)
def net_surprises(
    graph: Adjacency, vectors: Vectors, has_vector: NDArray[np.bool_], rng: Rng
) -> float:
    """Estimate how many of the logged new edges surprise, less a third of those that do not.

    An edge surprises if a random node is more like its source than its target is. So random edges
    add up to a third of their number, and edges that fit the vectors to less than 0.
    """
    count, total = graph.counts[0]["changed_edges"], 0.0
    every = count // _SAMPLE + 1
    for place in range(0, count, every):
        edge = graph.edges[graph.changed_edges[place]]
        source, target = edge["source"], edge["target"]
        other = graph.edges[below(rng, graph.counts[0]["records"])]["target"]
        is_new = edge["source_place"] and not graph.old_weights[place]
        if not is_new or max(source, target, other) >= len(vectors):
            continue
        if has_vector[source] and has_vector[target] and has_vector[other]:
            surprises = _likeness(vectors, source, other) > _likeness(vectors, source, target)
            total += every if surprises else -every / 3
    return total


@inlined_kernel
def _likeness(vectors: Vectors, slot: int, other: int) -> float:
    product = square = 0.0
    for column in range(vectors.shape[1]):
        product += vectors[slot, column] * vectors[other, column]
        square += vectors[other, column] * vectors[other, column]
    return float(product / np.sqrt(square + 1e-30))
