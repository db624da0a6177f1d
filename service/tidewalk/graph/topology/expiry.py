"""Finds the edges that have had no event for too long, and deletes them."""

import math

import numpy as np

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.graph.arrays import Ints
from tidewalk.graph.topology.adjacency import Adjacency, are_present
from tidewalk.graph.topology.edits import delete_node, set_weight

_SCANS_PER_WINDOW = 8
_AHEAD = 8  # edges whose arcs are on their way into the cache


class ExpiryQueue:
    """Lists, oldest first, only the edges that are due soon, and scans for more when it runs out.

    So an event need not find its edge in the queue, and the queue need not be stored.
    """

    def __init__(self, expire_after: float) -> None:
        self._look_ahead = expire_after / _SCANS_PER_WINDOW
        self._complete_until = -math.inf
        self._edges, self._times = np.zeros(0, np.int32), np.zeros(0)

    def note_earliest(self, time: float) -> None:
        """Note the earliest time that edges have just been given."""
        if time <= self._complete_until:
            self._complete_until = -math.inf

    def take(self, graph: Adjacency, cutoff: float) -> Ints:
        """Return the edges whose latest event is not after the cutoff."""
        if cutoff > self._complete_until:
            self._scan(graph, cutoff + self._look_ahead)
        count = self._times.searchsorted(cutoff, "right")
        edges, self._edges = self._edges[:count], self._edges[count:]
        self._times = self._times[count:]
        return edges[(graph.times[edges] <= cutoff) & are_present(graph, edges)]

    def put_back(self, edges: Ints) -> None:
        """Have the next `take` return these edges again, if they are still due."""
        self._edges = np.concatenate([edges, self._edges])
        self._times = np.concatenate([np.full(len(edges), -math.inf), self._times])

    def _scan(self, graph: Adjacency, until: float) -> None:
        edges = np.flatnonzero(graph.times[: graph.counts[0]["records"]] <= until).astype(np.int32)
        edges = edges[are_present(graph, edges)]
        times = graph.times[edges]
        order = np.argsort(times)
        self._edges, self._times, self._complete_until = edges[order], times[order], until


def expire(graph: Adjacency, edges: Ints) -> Ints:
    """Delete edges, and the nodes that thereby lose their last one. Returns those nodes."""
    nodes = np.empty(2 * len(edges), np.int32)
    return nodes[: _expire(graph, edges, nodes)]


@kernel
def _expire(graph: Adjacency, edges: Ints, nodes: Ints) -> int:
    count, spans = 0, graph.arcs.spans
    for place in range(len(edges)):
        prefetch(graph.edges, edges[min(place + 2 * _AHEAD, len(edges) - 1)])
        coming = graph.edges[edges[min(place + _AHEAD, len(edges) - 1)]]
        _prefetch_arcs(graph, 2 * coming["source"], coming["source_place"])
        _prefetch_arcs(graph, 2 * coming["target"] + graph.directed, coming["target_place"])
        edge = graph.edges[edges[place]]
        set_weight(graph, widen(edges[place]), 0.0)
        for node in (edge["source"], edge["target"]):
            if spans[2 * node]["size"] + spans[2 * node + 1]["size"] == 0:
                delete_node(graph, widen(node))
                nodes[count] = node
                count += 1
    return count


@inlined_kernel
def _prefetch_arcs(graph: Adjacency, owner: int, place: int) -> None:
    """Fetch the arc that a deletion removes from a list, and the last, which takes its place."""
    span = graph.arcs.spans[owner]
    prefetch(graph.arcs.items, span["start"] + place - 1)
    prefetch(graph.arcs.items, span["start"] + span["size"] - 1)
