"""Gives an adjacency longer arrays, since kernels cannot allocate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown, repacked, with_owners
from tidewalk.graph.arrays import Ints, Records, extended
from tidewalk.graph.topology.adjacency import (
    EDGE,
    NO_EDGE,
    Adjacency,
    are_present,
    bucket_of,
    sum_weights,
)
from tidewalk.graph.topology.change_log import with_fresh_log


def with_nodes(graph: Adjacency, count: int) -> Adjacency:
    """Return the same graph with room for `count` nodes."""
    nodes = grown(graph.nodes, count)
    return graph._replace(
        nodes=nodes,
        arcs=with_owners(graph.arcs, 2 * len(nodes)),
        changed_nodes=grown(graph.changed_nodes, len(nodes)),
    )


def with_room(graph: Adjacency, ends: Ints) -> Adjacency:
    """Return the same graph with more edge records, or else with arcs for all these rows."""
    if graph.counts[0]["records"] < len(graph.edges) or graph.counts[0]["free"] != NO_EDGE:
        coming = np.zeros(len(graph.arcs.spans), np.int32)
        _count_arcs(ends, graph.directed, coming)
        arcs = repacked(graph.arcs, slack=0.125, spare=0.125, coming=coming)
        graph = graph._replace(arcs=arcs, cumulative=np.zeros(len(arcs.items)))
        sum_weights(graph, np.flatnonzero(graph.nodes["weighted_arcs"]).astype(np.int32))
        return graph
    graph = _with_edges(graph, grown(graph.edges, len(graph.edges) + len(ends) * 9 // 8))
    _chain_edges(graph)
    return graph


@kernel
def _count_arcs(ends: Ints, directed: bool, counts: Ints) -> None:
    for row in range(len(ends)):
        if ends[row, 0] >= 0 and ends[row, 1] >= 0:
            counts[2 * ends[row, 0]] += 1
            counts[2 * ends[row, 1] + directed] += 1


def with_free_records(graph: Adjacency, order: Ints) -> Adjacency:
    """Return a graph without edges whose next edges will take the records in this order.

    `order` lists each of the numbers from 1 to its length once.
    """
    edges = np.zeros(1 + len(order) + len(order) // 8, EDGE)
    edges["next"][order[:-1]] = order[1:]
    graph.counts["records"], graph.counts["free"] = (
        1 + len(order),
        order[0] if len(order) else NO_EDGE,
    )
    return _with_edges(graph, edges)


def _with_edges(graph: Adjacency, edges: Records) -> Adjacency:
    """Return the graph with these edge records, and with empty buckets for them."""

    def beside(column: NDArray[Any]) -> NDArray[Any]:
        return extended(column, len(edges)) if len(column) else column

    return with_fresh_log(
        graph._replace(
            edges=edges,
            weights=beside(graph.weights),
            times=beside(graph.times),
            doubted=beside(graph.doubted),
            buckets=np.zeros(len(edges), np.int32),
        )
    )


def with_weights(graph: Adjacency) -> Adjacency:
    """Return the same graph, able to hold weights other than 1."""
    weights, used = np.zeros(len(graph.edges)), slice(graph.counts[0]["records"])
    weights[used] = are_present(graph, used)
    return graph._replace(weights=weights)


@kernel
def _chain_edges(graph: Adjacency) -> None:
    """Put every edge record into its bucket. The buckets must be empty, and no record free."""
    for index in range(1, graph.counts[0]["records"]):
        edge = graph.edges[index]
        bucket = bucket_of(graph.buckets, edge["source"], edge["target"])
        edge["next"] = graph.buckets[bucket]
        graph.buckets[bucket] = index
