"""Computes PageRank by power iteration.

As in networkx, rank flows by weight, and from a dead end to all nodes.
"""

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.lists import bounds
from tidewalk.graph.arrays import Floats
from tidewalk.graph.topology.adjacency import Adjacency, sum_weights
from tidewalk.graph.topology.topology import Topology

DAMPING = 0.85


def pagerank(topology: Topology, guess: Floats, tolerance: float) -> tuple[Floats, int]:
    """Return the rank of each slot, and the number of edges and nodes visited on the way.

    Iteration starts from `guess`, and ends when no rank moves by `tolerance` times itself.
    """
    graph = topology.graph
    present = graph.nodes["present"]
    if not present.any():
        return np.zeros(len(present)), 0
    sum_weights(graph, graph.changed_nodes[: topology.count("changed_nodes")])
    even = present / present.sum()
    ranks = even.copy()
    np.copyto(ranks[: len(guess)], guess, where=(guess > 0) & present[: len(guess)])
    ranks /= ranks.sum()
    rounds = 0
    while True:
        rounds += 1
        following = np.zeros(len(ranks))
        _flow(graph, ranks, following)
        following += (1 - following.sum()) * even
        if (np.abs(following - ranks) <= tolerance * following).all():
            return following, (rounds + 10) * (topology.count("edges") + len(ranks))
        ranks = following


@kernel
def _flow(graph: Adjacency, ranks: Floats, into: Floats) -> None:
    arcs, cumulative = graph.arcs.items, graph.cumulative
    for node in range(len(ranks)):
        start, end = bounds(graph.arcs, 2 * node)
        if graph.nodes[node]["weighted_arcs"]:
            unit, before = DAMPING * ranks[node] / cumulative[end - 1], 0.0
            for arc in range(start, end):
                into[arcs[arc]["node"]] += unit * (cumulative[arc] - before)
                before = cumulative[arc]
        else:
            share = DAMPING * ranks[node] / (end - start)
            for arc in range(start, end):
                into[arcs[arc]["node"]] += share
