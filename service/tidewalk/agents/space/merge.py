"""Holds back the messages of a space's partitions until they can go on in order of event time.

Nothing here is stored. A message that is held back is not yet consumed, so a successor reads it
again.
"""

import math
import statistics
from collections import deque
from operator import attrgetter, le
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.space.events import AXES, Events
from tidewalk.agents.space.interleaving import LOOK_AHEAD, Interleaving, Rows, interleave
from tidewalk.core.clock import Clock
from tidewalk.storage.kafka.reader import MAX_MESSAGES, Batch, Position

QUIET_SECONDS = 3.0  # well above any producer's linger
_FRESH_SECONDS = 1.5  # a broker answers at least twice a second, even with nothing to say
_JITTER_SECONDS = 2.0
_LEAST_HELD = 8 * LOOK_AHEAD
_FIRST_PINGS = 256
_MOST_IN_DOUBT = MAX_MESSAGES


class _Mark(NamedTuple):
    at: float  # monotonic
    ends: NDArray[np.float64]  # each partition's end offset by then
    reached: float  # the event time that most of the latest messages had


class _Doubt(NamedTuple):
    ends: list[float]
    event_count: int


class PartitionMerge:
    """A message goes on once every other partition has shown that it has none to go before it.

    A partition shows that by a later message, or by being read to its end. Even then a producer
    may still have some for it. In a stream at the pace of real time those are only moments older,
    and so are not waited for. In a faster one, messages wait QUIET_SECONDS after they appeared.
    """

    def __init__(self) -> None:
        self.held: NDArray[Any] = np.empty(0, object)  # the records
        self.paused: set[int] = set()  # the partitions that have enough waiting
        # So many of the last pings to go on may have overtaken an earlier one of their own device.
        self.in_doubt = 0
        self._partitions = np.empty(0, np.int64)
        self._written = np.empty(0)
        self._events = Events.blank(0)
        self._doubts: deque[_Doubt] | None = None
        self._marks: deque[_Mark] = deque()
        self._latest_times = np.empty(0)

    def merge(
        self, fetched: Batch, events: Events, reached: float, max_delay: float, clock: Clock
    ) -> tuple[Batch, Events]:
        """Take a fetch and its events, and return the messages that go on, with theirs.

        `reached` is the time of the space's own clock, or -inf until that has started.
        """
        partition_count = len(fetched.position.offsets)
        if partition_count == 1:
            return fetched, events
        self._add(fetched.records, events)
        grouped = np.argsort(self._partitions, kind="stable")
        stops = np.cumsum(np.bincount(self._partitions, minlength=partition_count))
        rows = self._rows(grouped)
        reached = reached if reached > -math.inf else self._first_time()
        order = interleave(rows, stops, read_to_end(fetched), reached, max_delay)
        self._mark(fetched, rows.times[order.rows[-LOOK_AHEAD:]], now := clock.monotonic())
        messages = grouped[order.rows]
        records, events = self._take(messages[: self._ready(order, messages, now, clock.wall())])

        self.paused = self._full_partitions(partition_count)
        position = self._position(fetched.position)
        batch = Batch(records, position, fetched.lag + len(self.held), fetched.ends)
        self._note_doubt(batch, len(events.kind))
        return batch, events

    def _add(self, records: list[Any], events: Events) -> None:
        self._events = self._events.followed_by(events, len(self.held))
        self._partitions = np.concatenate([self._partitions, _column(records, "partition")])
        self._written = np.concatenate([self._written, _column(records, "timestamp")])
        self.held = np.concatenate([self.held, np.fromiter(records, object, len(records))])

    def _first_time(self) -> float:
        """Stand in for the clock: the median time of the devices that were written first."""
        events = self._events
        pings = np.flatnonzero(events.kind <= max(AXES))
        first = pings[np.argsort(self._written[events.message[pings]], kind="stable")]
        first = first[:_FIRST_PINGS][::-1]
        by_device = dict(zip(events.text[first], events.time[first].tolist(), strict=True))
        return statistics.median_low(by_device.values()) if by_device else -math.inf

    def _rows(self, messages: NDArray[np.int64]) -> Rows:
        """A ping that is dated after it was written has a fast clock, and goes by its timestamp."""
        written = self._written[messages] / 1000
        latest = np.where(written > 0, written, np.inf)
        times, earliest = (each[messages] for each in self._events.message_times(len(self.held)))
        return Rows(np.minimum(times, latest), np.minimum(earliest, latest), written)

    def _take(self, going: NDArray[np.int64]) -> tuple[list[Any], Events]:
        count = len(self.held)
        staying = np.delete(np.arange(count), going)
        records, events = self.held[going].tolist(), self._events.of_messages(going, count)
        self.held, self._partitions = self.held[staying], self._partitions[staying]
        self._written, self._events = (
            self._written[staying],
            self._events.of_messages(staying, count),
        )
        return records, events

    def _position(self, fetched: Position) -> Position:
        """Each partition is consumed up to its first message that is held."""
        offsets = list(fetched.offsets)
        for record in self.held[np.unique(self._partitions, return_index=True)[1]]:
            offsets[record.partition] = record.offset
        return fetched._replace(offsets=offsets)

    def _full_partitions(self, count: int) -> set[int]:
        """Those that hold their share of events, and enough messages for the merge to go on."""
        messages = np.bincount(self._partitions, minlength=count)
        events = np.bincount(self._partitions[self._events.message], minlength=count)
        share = max(MAX_MESSAGES // count, _LEAST_HELD)
        full = (np.maximum(messages, events) >= share) & (messages >= LOOK_AHEAD)
        return set(np.flatnonzero(full).tolist())

    def _note_doubt(self, batch: Batch, count: int) -> None:
        """Events are in doubt until all that the topic had when they went on has gone on too."""
        if self._doubts is None:  # a former owner's last pings may be in doubt as well
            self._doubts, count = deque(), _MOST_IN_DOUBT
        doubts, was_in_doubt = self._doubts, bool(self._doubts)
        if count:
            doubts.append(_Doubt([end.offset for end in batch.ends], count))
        total = sum(each.event_count for each in doubts)
        while doubts and (
            not batch.lag
            or total - doubts[0].event_count >= _MOST_IN_DOUBT
            or all(map(le, doubts[0].ends, batch.position.offsets))
        ):
            total -= doubts.popleft().event_count
        # Disorder that comes to light as a doubt ends is not the devices' own either.
        self.in_doubt = max(total, int(was_in_doubt))

    def _mark(self, fetched: Batch, last_times: NDArray[np.float64], now: float) -> None:
        """Note how far the input reaches now. Only the first mark kept is QUIET_SECONDS old."""
        if fetched.records:
            times = np.append(self._latest_times, last_times[np.isfinite(last_times)])
            self._latest_times = times[-LOOK_AHEAD:]
        reached = float(np.median(self._latest_times)) if len(self._latest_times) else -math.inf
        ends = np.array([end.offset if end.offset < math.inf else 0 for end in fetched.ends], float)
        if self._marks and len(self._marks[0].ends) != len(ends):
            self._marks.clear()
        self._marks.append(_Mark(now, ends, reached))
        while len(self._marks) > 1 and self._marks[1].at <= now - QUIET_SECONDS:
            self._marks.popleft()

    def _ready(self, order: Interleaving, messages: NDArray[Any], now: float, wall: float) -> int:
        """How many of the messages, which are in this order, can go on."""
        ready, mark = order.certain, self._marks[0]
        if ready < len(messages) and mark.at <= now - QUIET_SECONDS:
            rest = messages[ready:]
            waited = _column(self.held[rest], "offset") < mark.ends[self._partitions[rest]]
            at_pace = order.due[ready:] <= mark.reached + QUIET_SECONDS + _JITTER_SECONDS
            ready += int(np.argmin(np.append(waited | at_pace, False)))
        live = ready < len(messages) and order.due[ready] >= wall - _JITTER_SECONDS
        return len(messages) if live else ready


def _column(records: Any, field: str) -> NDArray[np.int64]:
    return np.fromiter(map(attrgetter(field), records), np.int64, len(records))


def read_to_end(batch: Batch) -> NDArray[np.bool_]:
    """Whether each partition has nothing after this batch, not even in an open transaction.

    Silence proves nothing, since a partition's broker may be slow or away.
    """
    ends = zip(batch.position.offsets, batch.ends, strict=True)
    return np.array([offset >= end.offset and end.age <= _FRESH_SECONDS for offset, end in ends])
