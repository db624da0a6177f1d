"""Applies changes to the adjacency, and logs them for the repair of the walks."""

import math

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import helper_kernel, inlined_kernel, kernel
from tidewalk.core.lists import bounds, extend, remove_at, reserve
from tidewalk.graph.arrays import Floats, Ints, Records
from tidewalk.graph.changes import Op
from tidewalk.graph.topology.adjacency import (
    NO_EDGE,
    Adjacency,
    bucket_of,
    find_edge,
    weight_of,
)
from tidewalk.graph.topology.change_log import log_edge
from tidewalk.graph.topology.growth import with_room, with_weights
from tidewalk.graph.topology.weighing import (
    has_lapsed,
    new_weight,
    stamp,
    takes_away,
    weight_in_time,
)

_ADD_NODE, _DELETE_NODE = int(Op.ADD_NODE), int(Op.DELETE_NODE)

_AHEAD = 4  # rows between two stages of prefetching

# What a row led to, where the caller has more to do.
NEW_EDGE, FIRST_EDGE, NODE_DELETED, OVERFLOW = 1, 2, 3, 4


def apply(
    graph: Adjacency, ops: NDArray[np.uint8], ends: Ints, weights: Floats, marks: Records
) -> tuple[Adjacency, NDArray[np.uint8]]:
    """Apply rows, and return the graph, which may have new arrays, and each row's outcome.

    `ends` is [rows, 2], and a row with -1 in it is passed over. `marks` is empty without time.
    """
    outcomes, row = np.zeros(len(ops), np.uint8), 0
    while True:
        row, needs_weights = _apply_rows(graph, ops, ends, weights, marks, outcomes, row)
        if row == len(ops):
            return graph, outcomes
        graph = with_weights(graph) if needs_weights else with_room(graph, ends[row:])


@kernel
def _apply_rows(
    graph: Adjacency,
    ops: NDArray[np.uint8],
    ends: Ints,
    weights: Floats,
    marks: Records,
    outcomes: NDArray[np.uint8],
    first_row: int,
) -> tuple[int, bool]:
    """Apply rows from `first_row` on, and return the first that lacks room, or their number.

    Also says whether the room that it lacks is for weights.
    """
    for row in range(first_row, len(ops)):
        _look_ahead(graph, ends, row)
        op, source, target = ops[row], widen(ends[row, 0]), widen(ends[row, 1])
        if source < 0 or target < 0:
            continue
        if op == _DELETE_NODE:
            if graph.nodes[source]["present"]:
                delete_node(graph, source)
                outcomes[row] = NODE_DELETED
            continue
        was_present = graph.nodes[source]["present"]
        if not takes_away(op):
            _add_node(graph, source)
            _add_node(graph, target)
        if op == _ADD_NODE:
            continue
        if source == target:
            # A loop's node has no edge to expire with, and would stay for ever.
            if graph.expire_after < math.inf and graph.nodes[source]["present"] > was_present:
                delete_node(graph, source)
                outcomes[row] = NODE_DELETED
            continue
        index = find_edge(graph, source, target)
        current = weight_of(graph, index)
        if len(marks):
            weight = weight_in_time(graph, index, op, weights[row], marks[row]["time"])
        else:
            weight = new_weight(op, current, weights[row], 1.0)
        if weight == math.inf:
            outcomes[row] = OVERFLOW
            continue
        if _is_weighted(graph, weight) and not len(graph.weights):
            return row, True
        if weight and not current:
            known = graph.nodes[source]["linked"] and graph.nodes[target]["linked"]
            outcomes[row] = NEW_EDGE if known else FIRST_EDGE
            index = _make_room(graph, index, source, target)
            if index == NO_EDGE:
                return row, False
        elif len(marks) and not takes_away(op) and has_lapsed(graph, index, op, marks[row]["time"]):
            outcomes[row] = NEW_EDGE
        faded = False
        if len(marks) and weight:
            faded = stamp(graph, index, op, marks[row])
        if weight != current or faded:
            set_weight(graph, index, weight)
    return len(ops), False


@inlined_kernel
def _look_ahead(graph: Adjacency, ends: Ints, row: int) -> None:
    """Prefetch for later rows, in three stages, each of which reads what the one before fetched."""
    if row + 3 * _AHEAD >= len(ends) or not len(graph.nodes):
        return
    buckets, spans = graph.buckets, graph.arcs.spans
    far, middle, near = row + 3 * _AHEAD, row + 2 * _AHEAD, row + _AHEAD
    prefetch(buckets, bucket_of(buckets, ends[far, 0], ends[far, 1]))
    prefetch(graph.edges, buckets[bucket_of(buckets, ends[middle, 0], ends[middle, 1])])
    first = buckets[bucket_of(buckets, ends[near, 0], ends[near, 1])]
    prefetch(graph.edges, graph.edges[first]["next"])
    if len(graph.weights):
        prefetch(graph.weights, first)
        prefetch(graph.weights, graph.edges[first]["next"])
    for end in range(2):
        prefetch(graph.nodes, ends[far, end])
        prefetch(spans, 2 * ends[far, end])
        span = spans[2 * max(ends[near, end], 0) + end * graph.directed]
        prefetch(graph.arcs.items, span["start"] + span["size"])


@inlined_kernel
def _log_node(graph: Adjacency, node: int) -> None:
    record, counts = graph.nodes[node], graph.counts[0]
    if not record["changed"]:
        record["changed"] = True
        record["was_dead_end"] = graph.arcs.spans[2 * node]["size"] == 0
        graph.changed_nodes[counts["changed_nodes"]] = node
        counts["changed_nodes"] += 1


@inlined_kernel
def _add_node(graph: Adjacency, node: int) -> None:
    record = graph.nodes[node]
    if not record["present"]:
        _log_node(graph, node)
        record["present"] = record["restart"] = True
        graph.counts[0]["nodes"] += 1
        graph.counts[0]["changes"] += 1


@helper_kernel
def delete_node(graph: Adjacency, node: int) -> None:
    _log_node(graph, node)
    for owner in range(2 * node, 2 * node + 2):
        start, end = bounds(graph.arcs, owner)
        for arc in range(end - 1, start - 1, -1):
            set_weight(graph, widen(graph.arcs.items[arc]["edge"]), 0.0)
    record = graph.nodes[node]
    record["present"] = record["linked"] = False
    record["restart"] = True
    graph.counts[0]["nodes"] -= 1
    graph.counts[0]["changes"] += 1


@inlined_kernel
def _make_room(graph: Adjacency, index: int, source: int, target: int) -> int:
    """Reserve an absent edge's arcs and record. Returns its index, or NO_EDGE if out of room."""
    counts = graph.counts[0]
    if index == NO_EDGE and counts["free"] == NO_EDGE and counts["records"] == len(graph.edges):
        return NO_EDGE
    if not reserve(graph.arcs, 2 * source, widen(1)):
        return NO_EDGE
    if not reserve(graph.arcs, 2 * target + graph.directed, widen(1)):
        return NO_EDGE
    if index != NO_EDGE:
        return index
    if counts["free"] == NO_EDGE:
        index = counts["records"]
        counts["records"] += 1
    else:
        index = counts["free"]
        counts["free"] = graph.edges[index]["next"]
    edge, bucket = graph.edges[index], bucket_of(graph.buckets, source, target)
    edge["source"], edge["target"], edge["next"] = source, target, graph.buckets[bucket]
    graph.buckets[bucket] = index
    return widen(index)


@inlined_kernel
def set_weight(graph: Adjacency, index: int, weight: float) -> None:
    """Change an edge's weight, where 0 means absent."""
    edge, counts = graph.edges[index], graph.counts[0]
    source, target, former = widen(edge["source"]), widen(edge["target"]), weight_of(graph, index)
    counts["changes"] += 1
    log_edge(graph, index)
    if len(graph.weights):
        graph.weights[index] = weight
    newly_weighted = int(_is_weighted(graph, weight)) - int(_is_weighted(graph, former))
    _log_node(graph, source)
    graph.nodes[source]["weighted_arcs"] += newly_weighted
    if not graph.directed:
        _log_node(graph, target)
        graph.nodes[target]["weighted_arcs"] += newly_weighted
    if former == 0:
        edge["source_place"] = _add_arc(graph, 2 * source, target, index)
        edge["target_place"] = _add_arc(graph, 2 * target + graph.directed, source, index)
        graph.nodes[source]["linked"] = graph.nodes[target]["linked"] = True
        counts["edges"] += 1
    elif weight == 0:
        _remove_arc(graph, 2 * source, edge["source_place"])
        _remove_arc(graph, 2 * target + graph.directed, edge["target_place"])
        counts["edges"] -= 1
        edge["source_place"] = edge["target_place"] = 0
        if len(graph.doubted):
            graph.doubted[index] = False


@inlined_kernel
def _is_weighted(graph: Adjacency, weight: float) -> bool:
    return weight != 0 and (weight != 1 or graph.half_life < math.inf)


@inlined_kernel
def _add_arc(graph: Adjacency, owner: int, node: int, index: int) -> int:
    """Append an arc to a list, and return its place there."""
    arc = graph.arcs.items[extend(graph.arcs, owner)]
    arc["node"], arc["edge"] = node, index
    return widen(graph.arcs.spans[owner]["size"])


@inlined_kernel
def _remove_arc(graph: Adjacency, owner: int, place: int) -> None:
    arc = graph.arcs.spans[owner]["start"] + place - 1
    remove_at(graph.arcs, owner, arc)
    moved = graph.edges[graph.arcs.items[arc]["edge"]]
    if 2 * moved["source"] == owner:
        moved["source_place"] = place
    else:
        moved["target_place"] = place
