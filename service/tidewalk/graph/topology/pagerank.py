"""Computes PageRank by power iteration.

As in networkx, rank flows by weight, and from a dead end to all nodes.
"""

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import kernel
from tidewalk.graph.arrays import Floats, Ints
from tidewalk.graph.topology.topology import Topology

DAMPING = 0.85


def pagerank(topology: Topology, guess: Floats, tolerance: float) -> tuple[Floats, int]:
    """Return the rank of each slot, and the number of edges and nodes visited on the way.

    Iteration starts from `guess`, and ends when no rank moves by `tolerance` times itself.
    """
    present, directed = topology.graph.nodes["present"], topology.graph.directed
    if not present.any():
        return np.zeros(len(present)), 0
    edges = topology.edge_indices()
    source, target = (topology.graph.edges[end][edges] for end in ("source", "target"))
    onward, back = _shares(topology, edges, source, target)
    even = present / present.sum()
    ranks = even.copy()
    np.copyto(ranks[: len(guess)], guess, where=(guess > 0) & present[: len(guess)])
    ranks /= ranks.sum()
    rounds = 0
    while True:
        rounds += 1
        following = np.zeros(len(ranks))
        _flow(source, target, onward, ranks, following)
        if not directed:
            _flow(target, source, back, ranks, following)
        following += (1 - following.sum()) * even
        if (np.abs(following - ranks) <= tolerance * following).all():
            return following, (rounds + 10) * (len(source) + len(ranks))
        ranks = following


def _shares(
    topology: Topology, edges: NDArray[np.intp], source: Ints, target: Ints
) -> tuple[Floats, Floats]:
    """Return the share of a node's rank that each edge carries from its source and its target."""
    graph, slot_count = topology.graph, len(topology.graph.nodes)
    tails = source if graph.directed else np.concatenate([source, target])
    edges = edges if graph.directed else np.concatenate([edges, edges])
    as_of = None
    if graph.half_life < np.inf:
        # As of now, all the weights of a node may have faded below what a float can hold.
        newest = np.full(slot_count, -np.inf)
        np.maximum.at(newest, tails, graph.times[edges])
        as_of = newest[tails]
    weights = topology.weights(edges, as_of)
    heaviest = np.zeros(slot_count)
    np.maximum.at(heaviest, tails, weights)
    weights = weights / heaviest[tails]
    shares = DAMPING * weights / np.bincount(tails, weights, slot_count)[tails]
    return shares[: len(source)], shares[len(source) :]


@kernel
def _flow(tails: Ints, heads: Ints, shares: Floats, ranks: Floats, into: Floats) -> None:
    for edge in range(len(tails)):
        into[heads[edge]] += shares[edge] * ranks[tails[edge]]
