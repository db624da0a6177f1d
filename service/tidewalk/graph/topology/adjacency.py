"""Holds a graph's nodes and edges in arrays, and finds its edges and their weights.

An edge is a record in a chained hash table. Weights and times lie beside the records, so that a
graph without them does not pay for them.

Where weights fade, both of an edge's weights are as of its latest event. A step depends only on the
ratios among a node's edges, which time does not change, so no edge is touched as time passes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import helper_kernel, inlined_kernel, kernel
from tidewalk.core.lists import Lists, bounds, empty_lists
from tidewalk.graph.arrays import Floats, Ints, Records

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
