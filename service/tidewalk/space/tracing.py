"""Finds who could have been reached from a node, along contacts in time order."""

import heapq
from typing import Any

import numpy as np

from tidewalk.core.jit import allocating_kernel
from tidewalk.input_rules.ids import restored_ids
from tidewalk.input_rules.times import to_instant, to_intervals
from tidewalk.space.compiled import Array
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.records import stable_order
from tidewalk.space.tables import Table


def reachable(contacts: Any, node: Any, since: Any = None) -> Table:
    """The earliest time at which each other node could have caught what `node` had from `since`.

    `contacts` is a table or frame with the columns a, b, start and end. Passing on takes no time,
    so a chain may use contacts that are open together. Raises KeyError for an unknown node.
    """
    ids = ObjectIds()
    a, b = (ids.admit(restored_ids(contacts[name])) for name in ("a", "b"))
    start, end = to_intervals(contacts["start"], contacts["end"], len(a))
    time = -np.inf if since is None else to_instant(since, "since")
    return trace(ids, (a, b, start, end), ids.slot(node), time)


def trace(ids: ObjectIds, contacts: tuple[Array, ...], source: int, since: float) -> Table:
    """`reachable` for the columns a, b, start and end, whose nodes are slots of `ids`."""
    usable = contacts[3] > np.maximum(contacts[2], since)  # and so neither time is blank
    a, b, start, end = (column[usable] for column in contacts)
    # Nodes are numbered in id order, so that of two equally good chains the same one always wins.
    slots = ids.in_id_order(ids.taken_slots())
    numbers = np.zeros(len(ids.sort_keys), np.int64)
    numbers[slots] = np.arange(len(slots))
    owners, others = numbers[np.concatenate([a, b])], numbers[np.concatenate([b, a])]
    order = stable_order(owners)
    firsts = np.searchsorted(owners[order], np.arange(len(slots) + 1))
    times, (via, hops) = np.full(len(slots), np.inf), np.zeros((2, len(slots)), np.int64)
    starts, ends = np.tile(start, 2)[order], np.tile(end, 2)[order]
    _spread(firsts, others[order], starts, ends, int(numbers[source]), since, times, via, hops)
    reached = np.flatnonzero(hops)
    reached = reached[np.lexsort((hops[reached], times[reached]))]
    names = ids.names(slots)
    return Table("reachable", names[reached], times[reached], names[via[reached]], hops[reached])


@allocating_kernel
def _spread(
    firsts: Array,
    others: Array,
    starts: Array,
    ends: Array,
    source: int,
    since: float,
    times: Array,
    via: Array,
    hops: Array,
) -> None:
    """Dijkstra's search for earliest arrivals. A node's contacts begin at `firsts[node]`."""
    times[source] = since
    frontier = [(since, np.int64(0), source)]
    while frontier:
        time, steps, node = heapq.heappop(frontier)
        if time != times[node] or steps != hops[node]:
            continue
        for index in range(firsts[node], firsts[node + 1]):
            other, arrival = others[index], max(time, starts[index])
            if arrival < ends[index] and (arrival, steps + 1) < (times[other], hops[other]):
                times[other], hops[other], via[other] = arrival, steps + 1, node
                heapq.heappush(frontier, (arrival, steps + 1, other))
