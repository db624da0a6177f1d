"""Holds the graph as it is now, and as it was when the walks were last repaired.

An edge is a record in a chained hash table. The change log has its former weight, and a deleted
edge keeps its record, until `clear_change_log` is called after a repair. Weights and times lie
beside the records, so that a graph without them does not pay for them.

Where weights fade, both of an edge's weights are as of its latest event. A step depends only on the
ratios among a node's edges, which time does not change, so no edge is touched as time passes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import helper_kernel, inlined_kernel, kernel
from tidewalk.core.lists import Lists, bounds, empty_lists, grown, repacked, with_owners
from tidewalk.graph.arrays import Floats, Ints, Records, extended

NODE = np.dtype(
    [
        ("weighted_arcs", np.int32),  # out-arcs whose weight is not 1; with none, steps are uniform
        ("present", np.bool_),
        ("linked", np.bool_),  # it has had an edge
        ("changed", np.bool_),  # it is in `changed_nodes`
        ("restart", np.bool_),  # it came or went, so its own walks start over
        ("was_dead_end", np.bool_),
        ("heaviest", np.float64),  # weights are summed in this unit, so that sums cannot overflow
        ("newest", np.float64),  # where weights fade, they are summed as of this time
        ("unclaimed", np.float64),  # scratch for the repair
    ],
    align=True,
)
EDGE = np.dtype(
    [
        ("source", np.int32),
        ("target", np.int32),
        ("next", np.int32),  # in its bucket, or among the free records
        # These places count from 1, and are 0 for none.
        ("source_place", np.int32),  # of its arcs, within their lists; an absent edge has none
        ("target_place", np.int32),
        ("log_place", np.int32),  # in `changed_edges`
    ],
    align=True,
)
ARC = np.dtype([("node", np.int32), ("edge", np.int32)], align=True)
COUNT_NAMES = ("nodes", "edges", "records", "free", "changed_nodes", "changed_edges", "changes")
COUNTS = np.dtype([(name, np.int64) for name in COUNT_NAMES], align=True)

# Record 0 is never used. It ends every chain, and stands for any absent edge with its weights of 0.
NO_EDGE = 0


class Adjacency(NamedTuple):
    """The arrays of a graph. An arc is an edge as seen from one of its ends.

    List 2n of `arcs` has the arcs out of node n, and list 2n + 1 the directed edges into it.
    """

    directed: bool
    expire_after: float  # these two are infinite if not set
    half_life: float
    nodes: Records
    edges: Records
    weights: Floats  # beside `edges`, and 0 if absent; empty until a weight is other than 1
    times: Floats  # beside `edges`: the time of each one's latest event; empty if time is not used
    doubted: NDArray[np.bool_]  # beside `times`: that time is in doubt
    buckets: Ints
    arcs: Lists
    cumulative: Floats  # beside `arcs.items`: running sums of weights, for nodes with weighted arcs
    changed_nodes: Ints
    changed_edges: Ints
    old_weights: Floats  # beside `changed_edges`, and zeros after its end
    counts: Records


def empty_adjacency(
    directed: bool, expire_after: float | None, half_life: float | None
) -> Adjacency:
    counts = np.zeros(1, COUNTS)
    counts["records"] = 1
    return Adjacency(
        directed=directed,
        expire_after=expire_after or math.inf,
        half_life=half_life or math.inf,
        nodes=np.zeros(0, NODE),
        edges=np.zeros(1, EDGE),
        weights=np.zeros(1 if half_life else 0),
        times=np.zeros(1 if expire_after or half_life else 0),
        doubted=np.zeros(1 if expire_after or half_life else 0, np.bool_),
        buckets=np.zeros(1, np.int32),
        arcs=empty_lists(ARC),
        cumulative=np.zeros(0),
        changed_nodes=np.zeros(0, np.int32),
        changed_edges=np.zeros(0, np.int32),
        old_weights=np.zeros(0),
        counts=counts,
    )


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


def with_fresh_log(graph: Adjacency) -> Adjacency:
    """Return the same graph with room to log every edge, which takes no memory until it is used."""
    count, room = graph.counts[0]["changed_edges"], len(graph.edges)
    old_weights, written = np.zeros(room), np.flatnonzero(graph.old_weights[:count])
    old_weights[written] = graph.old_weights[written]
    changed_edges = extended(graph.changed_edges[:count], room)
    return graph._replace(changed_edges=changed_edges, old_weights=old_weights)


def with_weights(graph: Adjacency) -> Adjacency:
    """Return the same graph, able to hold weights other than 1."""
    weights, used = np.zeros(len(graph.edges)), slice(graph.counts[0]["records"])
    weights[used] = are_present(graph, used)
    return graph._replace(weights=weights)


def are_present(graph: Adjacency, indices: NDArray[Any] | slice) -> NDArray[np.bool_]:
    """Say which of these records hold an edge."""
    present: NDArray[np.bool_] = graph.edges["source_place"][indices] > 0
    return present


def degrees(graph: Adjacency) -> Ints:
    """Count the edges into and out of each slot."""
    sizes: Ints = graph.arcs.spans["size"][: 2 * len(graph.nodes)]
    return sizes[0::2] + sizes[1::2]


@inlined_kernel
def weight_of(graph: Adjacency, index: int) -> float:
    """Return an edge's weight, or 0 if it is absent."""
    if len(graph.weights):
        return float(graph.weights[index])
    return 1.0 if graph.edges[index]["source_place"] else 0.0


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
def fade(graph: Adjacency, seconds: float) -> float:
    """Return the share of a weight that is left after so long."""
    return math.exp2(-seconds / graph.half_life) if graph.half_life < math.inf else 1.0


@inlined_kernel
def scale_at(graph: Adjacency, index: int, node: int) -> float:
    """Return the factor that makes an edge's weight comparable with the others of a node."""
    if graph.half_life == math.inf:
        return 1.0
    return fade(graph, graph.nodes[node]["newest"] - graph.times[index])


@helper_kernel
def pair_hash(source: int, target: int) -> int:
    """Hash an ordered pair of slots to 32 bits."""
    mixed = (source * 0x2545F4914F6CDD1D) ^ target
    return ((mixed * 0x5851F42D4C957F2D) >> 32) & 0xFFFFFFFF


@helper_kernel
def bucket_of(buckets: Ints, source: int, target: int) -> int:
    return (pair_hash(min(source, target), max(source, target)) * len(buckets)) >> 32


@inlined_kernel
def find_edge(graph: Adjacency, source: int, target: int) -> int:
    """Return the index of the edge from `source` to `target`, or NO_EDGE."""
    index: int = graph.buckets[bucket_of(graph.buckets, source, target)]
    while index != NO_EDGE:
        edge = graph.edges[index]
        if edge["source"] == source and edge["target"] == target:
            break
        if edge["source"] == target and edge["target"] == source and not graph.directed:
            break
        index = edge["next"]
    return index


@kernel
def find_edges(graph: Adjacency, sources: Ints, targets: Ints, found: Ints) -> None:
    for row in range(len(found)):
        found[row] = find_edge(graph, sources[row], targets[row])


@kernel
def _chain_edges(graph: Adjacency) -> None:
    """Put every edge record into its bucket. The buckets must be empty, and no record free."""
    for index in range(1, graph.counts[0]["records"]):
        edge = graph.edges[index]
        bucket = bucket_of(graph.buckets, edge["source"], edge["target"])
        edge["next"] = graph.buckets[bucket]
        graph.buckets[bucket] = index


@kernel
def sum_weights(graph: Adjacency, nodes: Ints) -> None:
    """Bring these nodes' running sums of weights up to date."""
    for node in nodes:
        start, end = bounds(graph.arcs, 2 * node)
        heaviest, total = 1.0, float(end - start)
        if graph.nodes[node]["weighted_arcs"]:
            heaviest = total = 0.0
            if graph.half_life < math.inf:
                newest = -math.inf
                for arc in range(start, end):
                    newest = max(newest, graph.times[graph.arcs.items[arc]["edge"]])
                graph.nodes[node]["newest"] = newest
            for arc in range(start, end):
                index = graph.arcs.items[arc]["edge"]
                graph.cumulative[arc] = graph.weights[index] * scale_at(graph, index, node)
                heaviest = max(heaviest, graph.cumulative[arc])
            for arc in range(start, end):
                total += graph.cumulative[arc] / heaviest
                graph.cumulative[arc] = total
        graph.nodes[node]["heaviest"] = heaviest
        graph.nodes[node]["unclaimed"] = total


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
