"""Gives each change its time, for a graph whose edges expire or fade."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.ids import Ids
from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader
from tidewalk.graph.arrays import Floats, Ints, Records
from tidewalk.graph.changes import SETS_EDGE, Op
from tidewalk.graph.clock import EventClock
from tidewalk.graph.topology import edits
from tidewalk.graph.topology.adjacency import Adjacency, are_present
from tidewalk.graph.topology.doubts import Doubts, Rows
from tidewalk.graph.topology.expiry import ExpiryQueue, expire
from tidewalk.graph.topology.weighing import MARK
from tidewalk.input_rules.times import MAX_AHEAD

# One event moves the clock by at most this share of `expire_after`, and by one half-life.
_REACH = 0.25
_CAN_BE_LATE = np.isin(np.arange(len(Op)), [Op.ADD, Op.INCREMENT])
_COUNTS = np.dtype([("expired_at", np.float64), ("late", np.int64), ("doubted", np.int64)])


class Pace(NamedTuple):
    """What the caller knows about time, beside the times of a batch."""

    reached: float = -math.inf  # the clock moves at least this far
    unread_from: float = math.inf  # events from this time on are still to come, so expiry waits
    now: float | None = None  # the wall clock, if not this machine's
    # Given the sources and targets of edges that are due, says which of them must stay.
    spare: Callable[[NDArray[Any], NDArray[Any]], list[bool]] | None = None


class Timeline:
    """Holds the clock, the doubted events and the queue of edges that will expire.

    Until the clock starts every edge has the time 0, and from then on that of the start.
    """

    def __init__(self, graph: Adjacency) -> None:
        self._window = graph.expire_after
        self.clock = EventClock(min(_REACH * graph.expire_after, graph.half_life))
        self._doubts, self._queue = Doubts(), ExpiryQueue(graph.expire_after)
        self.expired_at = -math.inf  # the time as of which edges have been expired
        self.late_events = self.doubted_events = 0

    @property
    def now(self) -> float:
        """The time as of which weights are shown, and that an event without one has."""
        return self.clock.time if self.clock.time > -math.inf else 0.0

    def is_late(self, ops: NDArray[np.uint8], times: Floats) -> NDArray[np.bool_]:
        """Say which rows would have expired by now."""
        return _CAN_BE_LATE[ops] & (times <= self.expired_at - self._window)

    def apply(
        self, graph: Adjacency, rows: Rows, late: int, pace: Pace
    ) -> tuple[Adjacency, NDArray[np.uint8]]:
        """Move the clock and apply the rows, as `edits.apply` does. `late` were left out."""
        was_running = self.clock.time > -math.inf
        ceiling = (time.time() if pace.now is None else pace.now) + MAX_AHEAD
        self.clock.observe(rows.times, self._doubts.events["time"], pace.reached, ceiling)
        if not was_running and self.clock.time > -math.inf:
            graph.times[:] = graph.nodes["newest"] = self.clock.start
            self._doubts.events["former_time"] = self.clock.start
        if again := self._doubts.take_believed(graph, self.clock.time):
            graph, _ = self._edit(graph, again)
        self.late_events += late
        if self.clock.time > -math.inf:
            self.doubted_events += int(np.count_nonzero(rows.times > self.clock.time))
        if not self._is_better_sorted(rows):
            return self._edit(graph, rows)
        order = np.argsort(rows.times, kind="stable")
        graph, outcomes = self._edit(graph, Rows._make(column[order] for column in rows))
        outcomes[order] = outcomes.copy()
        return graph, outcomes

    def _is_better_sorted(self, rows: Rows) -> bool:
        """Increments commute, and only in time order do they show where an edge had expired."""
        unsorted = self._window < math.inf and (rows.times[1:] < rows.times[:-1]).any()
        return bool(unsorted and (rows.ops == Op.INCREMENT).all())

    def _edit(self, graph: Adjacency, rows: Rows) -> tuple[Adjacency, NDArray[np.uint8]]:
        marks = np.zeros(len(rows.ops), MARK)
        earliest, any_doubted = _mark(marks, rows.ops, rows.times, self.clock.time, self.now)
        graph, outcomes = edits.apply(graph, rows.ops, rows.ends, rows.weights, marks)
        if any_doubted:
            self._doubts.note(graph, rows, marks)
        self._doubts.forget_final(graph)
        self._queue.note_earliest(earliest)
        return graph, outcomes

    def expire(self, graph: Adjacency, ids: Ids, pace: Pace) -> Ints:
        """Delete the edges that are due, and return the nodes that went with them."""
        self.expired_at = max(self.expired_at, min(self.clock.time, pace.unread_from))
        cutoff = self.expired_at - self._window
        if cutoff == -math.inf or not len(due := self._queue.take(graph, cutoff)):
            return np.zeros(0, np.int32)
        if pace.spare:
            ends = (ids.names(graph.edges[end][due]) for end in ("source", "target"))
            due = self._without(due, np.array(pace.spare(*ends)))
        if len(doubts := self._doubts.events):
            # The next events may bear out the latest doubted times, and unread ones any of them.
            if pace.unread_from == math.inf:
                doubts = doubts[np.isin(doubts["time"], self.clock.latest_times)]
            due = self._without(due, np.isin(due, doubts["edge"]))
        nodes = expire(graph, due)
        self._doubts.forget_final(graph)
        return nodes

    def _without(self, due: Ints, spared: NDArray[np.bool_]) -> Ints:
        self._queue.put_back(due[spared])
        return due[~spared]

    def arrays(self) -> dict[str, Records]:
        counts = np.array([(self.expired_at, self.late_events, self.doubted_events)], _COUNTS)
        return self.clock.arrays() | {"timeline": counts, "doubts": self._doubts.events.copy()}

    def restore(self, stored: StateReader, graph: Adjacency) -> None:
        self.clock.restore(stored)
        self._doubts.restore(stored, graph)
        counts = stored.scalar("timeline", _COUNTS)
        self.expired_at, self.late_events, self.doubted_events = counts
        stored.check(min(self.late_events, self.doubted_events) >= 0, "a count is negative")
        stored.check(self.expired_at <= self.clock.time, "edges have expired ahead of the clock")
        times = graph.times[are_present(graph, slice(None))]
        stored.check(times <= self.now, "an edge is ahead of time")


@kernel
def _mark(
    marks: Records, ops: NDArray[np.uint8], times: Floats, clock: float, now: float
) -> tuple[float, bool]:
    """Give each row the time it counts at. Returns the earliest, and whether any is doubted."""
    earliest, any_doubted = math.inf, False
    for row in range(len(marks)):
        marks[row]["time"] = times[row] if times[row] <= clock else now
        marks[row]["doubted"] = times[row] > clock and SETS_EDGE[ops[row]]
        earliest = min(earliest, marks[row]["time"])
        any_doubted |= marks[row]["doubted"]
    return earliest, any_doubted
