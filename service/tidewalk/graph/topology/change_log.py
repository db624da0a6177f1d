"""Remembers how the graph was when the walks were last repaired.

The log has each changed edge's former weight, and a deleted edge keeps its record, until
`clear_change_log` is called after a repair.
"""

import numpy as np

from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.graph.arrays import untouched_zeros
from tidewalk.graph.topology.adjacency import Adjacency, bucket_of, sum_weights, weight_of


def with_fresh_log(graph: Adjacency) -> Adjacency:
    """Return the same graph with room to log every edge, which takes no memory until it is used."""
    count, room = graph.counts[0]["changed_edges"], len(graph.edges)
    old_weights, changed_edges = untouched_zeros(room, np.float64), untouched_zeros(room, np.int32)
    written = np.flatnonzero(graph.old_weights[:count])
    old_weights[written] = graph.old_weights[written]
    changed_edges[:count] = graph.changed_edges[:count]
    return graph._replace(changed_edges=changed_edges, old_weights=old_weights)


@inlined_kernel
def old_weight_of(graph: Adjacency, index: int) -> float:
    """Return the weight that an edge had at the last repair."""
    place = graph.edges[index]["log_place"]
    return float(graph.old_weights[place - 1]) if place else weight_of(graph, index)


@inlined_kernel
def log_edge(graph: Adjacency, index: int) -> None:
    """Note that an edge is about to change."""
    edge, counts, weight = graph.edges[index], graph.counts[0], weight_of(graph, index)
    if not edge["log_place"]:
        graph.changed_edges[counts["changed_edges"]] = index
        if weight:  # zeros take no memory until they are written
            graph.old_weights[counts["changed_edges"]] = weight
        counts["changed_edges"] += 1
        edge["log_place"] = counts["changed_edges"]


@inlined_kernel
def gain_of(graph: Adjacency, index: int) -> float:
    """Return the weight that an edge has gained since the last repair, or lost if negative."""
    return weight_of(graph, index) - old_weight_of(graph, index)


@kernel
def prepare_repair(graph: Adjacency) -> tuple[float, float, bool]:
    """Update the changed nodes' sums of weights, and measure the change.

    Returns the edges gained, the edges lost, and whether any changed node came, went or was a
    dead end. A new weight counts as a fraction of an edge, by its relative difference.
    """
    nodes = graph.changed_nodes[: graph.counts[0]["changed_nodes"]]
    sum_weights(graph, nodes)
    gained, lost, at_nodes = 0.0, 0.0, False
    for node in nodes:
        at_nodes |= graph.nodes[node]["restart"] or graph.nodes[node]["was_dead_end"]
    for index in graph.changed_edges[: graph.counts[0]["changed_edges"]]:
        old, new = old_weight_of(graph, widen(index)), weight_of(graph, widen(index))
        if new > old:
            gained += (new - old) / new
        elif new < old:
            lost += (old - new) / old
    return gained, lost, at_nodes


@kernel
def clear_change_log(graph: Adjacency) -> int:
    """Forget the former graph, and return how many nodes were deleted.

    Their slots are left at the start of `changed_nodes`.
    """
    counts = graph.counts[0]
    for place in range(counts["changed_edges"]):
        index = graph.changed_edges[place]
        edge = graph.edges[index]
        edge["log_place"] = 0
        if graph.old_weights[place]:
            graph.old_weights[place] = 0
        if not edge["source_place"]:
            bucket = bucket_of(graph.buckets, edge["source"], edge["target"])
            before = graph.buckets[bucket]
            if before == index:
                graph.buckets[bucket] = edge["next"]
            else:
                while graph.edges[before]["next"] != index:
                    before = graph.edges[before]["next"]
                graph.edges[before]["next"] = edge["next"]
            edge["next"], counts["free"] = counts["free"], index
    gone = 0
    for place in range(counts["changed_nodes"]):
        node = graph.nodes[graph.changed_nodes[place]]
        node["changed"] = node["restart"] = False
        if not node["present"]:
            graph.changed_nodes[gone] = graph.changed_nodes[place]
            gone += 1
    counts["changed_nodes"] = counts["changed_edges"] = 0
    return gone
