"""Holds back the messages of a space's partitions until they can go on in order of event time.

The space's clock may not pass the *floor*, which is the earliest time of a ping that is held back.
So a poor order costs delay and memory, and makes no ping late. For that to cover the unread pings
too, the last messages that were read from a partition stay until more have come.

Nothing here is stored. A message that is held back is not yet consumed, so a successor reads it
again.
"""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.space.events import AXES, FLUSH, Events
from tidewalk.agents.space.interleaving import Interleaving, interleave
from tidewalk.core.byte_strings import Indices
from tidewalk.core.clock import Clock
from tidewalk.storage.kafka.reader import MAX_MESSAGES, Batch, Position
from tidewalk.storage.kafka.records import NO_RECORDS, Records

QUIET_SECONDS = 3.0  # well above any producer's linger
# A partition with more to read keeps so many messages, and if they are old, so many events or
# half of its share.
RESERVED_MESSAGES, _RESERVED_EVENTS, _LEAST_SHARE = 32, 1000, 512
PATIENCE = 100_000  # events, after which a device that holds the floor far back may be given up
_FRESH_SECONDS = 1.5  # a broker answers at least twice a second, even with nothing to say
_JITTER_SECONDS = 2.0
_PACE_SAMPLE, _HELD_SAMPLE = 32, 1000


class _Mark(NamedTuple):
    at: float  # monotonic
    ends: NDArray[np.float64]  # each partition's end offset by then
    reached: float  # the event time that most of the latest messages had


class PartitionMerge:
    """A message goes on once every other partition has shown that it has none to go before it.

    A partition shows that by a later message, or by being read to its end. Even then a producer
    may still have some for it. In a stream at the pace of real time those are only moments older,
    and so are not waited for. In a faster one, messages wait QUIET_SECONDS after they appeared.
    """

    def __init__(self) -> None:
        self.held = NO_RECORDS
        self.paused: set[int] = set()  # the partitions that have enough waiting
        self.floor = math.inf  # the earliest time of a ping that is held back and awaited
        self.foremost = -math.inf  # the latest time in the last batch, but for very fast clocks
        self.dry = False  # whether a partition that has had messages has none left
        self._events = Events.blank(0)
        self._marks: deque[_Mark] = deque()
        self._latest_times = np.empty(0)
        self._given_up = np.empty(0)  # by partition, the time before which no ping is waited for
        self._checked_floor, self._unchecked = math.inf, 0

    def merge(
        self, fetched: Batch, events: Events, watermark: float, max_delay: float, clock: Clock
    ) -> tuple[Batch, Events]:
        """Take a fetch and its events, and return the messages that go on, with theirs."""
        partition_count = len(fetched.position.offsets)
        if partition_count == 1:
            return fetched, events
        if len(self._given_up) != partition_count:
            self._given_up = np.full(partition_count, -np.inf)
        self._add(fetched.records, events)
        times, complete = self._awaited_times(watermark), read_to_end(fetched)
        grouped = np.argsort(self.held.partition, kind="stable")
        stops = self.held.partition[grouped].searchsorted(np.arange(partition_count), "right")
        reserves = self._reserves(np.diff(stops, prepend=0), times >= clock.wall() - max_delay)
        order = interleave(times[grouped], stops, reserves, complete)
        messages = grouped[order.rows]
        self._mark(fetched, messages[-_PACE_SAMPLE:], now := clock.monotonic())
        going = messages[: self._ready(order, messages, now, clock.wall())]

        staying = np.delete(np.arange(len(self.held)), going)
        self.floor = float(times[staying].min(initial=math.inf))
        records, events = self._take(going, staying)
        lag = fetched.lag + len(self.held)
        batch = Batch(records, self._position(fetched.position), lag, fetched.ends)
        if lag:
            self.foremost = self._foremost(events, partition_count, max_delay)
            self._unchecked += len(events.kind)
            if self._unchecked >= PATIENCE:
                usual = _usual_times(events, records.partition, partition_count)
                self._give_up_on_laggards(usual, max_delay)
        left = np.bincount(self.held.partition, minlength=partition_count)
        full = (self._sizes(left) >= _share(partition_count)) & (left > reserves)
        self.paused = set(np.flatnonzero(full).tolist())
        self.dry = bool((complete & (left == 0) & (np.array(batch.position.offsets) > 0)).any())
        return batch, events

    def _add(self, records: Records, events: Events) -> None:
        self._events = self._events.followed_by(events, len(self.held))
        self.held = Records.joined([self.held, records])

    def _awaited_times(self, watermark: float) -> NDArray[np.float64]:
        """Each message's earliest ping or flush that is not late or given up, or else inf."""
        events, own = self._events, self._events.time
        if (flushes := events.kind == FLUSH).any():  # they go after the pings of the same instant
            own = np.where(flushes, np.nextafter(own, np.inf), own)
        since = np.maximum(self._given_up, watermark)[self.held.partition[events.message]]
        awaited = ((events.kind <= max(AXES)) | flushes) & (own >= since)
        own = np.where(awaited, self._no_later_than_written(own, events.message), np.inf)
        if events.are_messages(len(self.held)):
            return own
        np.minimum.at(times := np.full(len(self.held), np.inf), events.message, own)
        return times

    def _no_later_than_written(
        self, times: NDArray[np.float64], messages: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        """A ping that is dated after it was written has a fast clock, and goes by its timestamp."""
        written = self.held.timestamp[messages] / 1000
        return np.where(written > 0, np.minimum(times, written), times)

    def _reserves(self, counts: NDArray[np.int64], recent: NDArray[np.bool_]) -> NDArray[np.int64]:
        """How many messages each partition keeps. Live ones need few, as they have timestamps."""
        old = np.zeros(len(counts), bool)
        old[self.held.partition[~recent]] = True
        events = min(_RESERVED_EVENTS, _share(len(counts)) // 2)
        reserves = old * events * counts // np.maximum(self._sizes(counts), 1)
        return np.where(reserves > RESERVED_MESSAGES, reserves, RESERVED_MESSAGES)

    def _sizes(self, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each partition's events, or its count of messages if that is more."""
        if self._events.are_messages(len(self.held)):
            return counts
        events = np.bincount(self.held.partition[self._events.message], minlength=len(counts))
        return np.maximum(events, counts)

    def _foremost(self, gone: Events, partition_count: int, max_delay: float) -> float:
        """A ping that is far ahead even of those that stay behind it is from a fast clock."""
        sample = self._events.take(slice(None, None, len(self._events.kind) // _HELD_SAMPLE + 1))
        staying = _usual_times(sample, self.held.partition, partition_count).max()
        times = gone.time[gone.kind <= max(AXES)]
        limit = staying + max_delay if staying > -math.inf else math.inf
        return float(times[times <= limit].max(initial=-math.inf))

    def _give_up_on_laggards(self, usual: NDArray[np.float64], max_delay: float) -> None:
        """Bound the memory that a clock costs which has stopped, or is far behind most others.

        A ping is given up only if it is also far behind the `usual` time of its own partition.
        """
        if self.floor < usual.max() - 2 * max_delay:
            if self._checked_floor != self.floor:
                usual = np.minimum(usual, self._time_of_most_devices())
            self._given_up = np.maximum(self._given_up, usual - 2 * max_delay)
        self._checked_floor, self._unchecked = self.floor, 0

    def _time_of_most_devices(self) -> float:
        """The median time of the devices' next pings."""
        pings = self._events.take(np.flatnonzero(self._events.kind <= max(AXES))[::-1])
        by_device = dict(zip(pings.text, pings.time.tolist(), strict=True))
        return _lower_median(np.fromiter(by_device.values(), float))

    def _take(self, going: Indices, staying: Indices) -> tuple[Records, Events]:
        count = len(self.held)
        records, events = self.held.take(going), self._events.of_messages(going, count)
        self.held, self._events = self.held.take(staying), self._events.of_messages(staying, count)
        return records, events

    def _position(self, fetched: Position) -> Position:
        """Each partition is consumed up to its first message that is held."""
        offsets = np.array(fetched.offsets)
        np.minimum.at(offsets, self.held.partition, self.held.offset)
        return fetched._replace(offsets=offsets.tolist())

    def _mark(self, fetched: Batch, last: NDArray[np.int64], now: float) -> None:
        """Note how far the input reaches now, with these messages last in order.

        Only the first mark kept is QUIET_SECONDS old.
        """
        if fetched.records:
            events, is_last = self._events, np.zeros(len(self.held), bool)
            is_last[last] = True
            pings = is_last[events.message] & (events.kind <= max(AXES))
            times = self._no_later_than_written(events.time[pings], events.message[pings])
            self._latest_times = np.append(self._latest_times, times)[
                -max(len(times), _PACE_SAMPLE) :
            ]
        reached = _lower_median(self._latest_times)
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
            waited = self.held.offset[rest] < mark.ends[self.held.partition[rest]]
            at_pace = order.due[ready:] <= mark.reached + QUIET_SECONDS + _JITTER_SECONDS
            ready += int(np.argmin(np.append(waited | at_pace, False)))
        if ready == len(messages):
            return ready
        own = self._events.time[self._events.message == messages[ready]]
        is_now = (abs(own - wall) <= _JITTER_SECONDS).any()  # a late ping may make it due earlier
        return len(messages) if is_now or order.due[ready] >= wall - _JITTER_SECONDS else ready


def _share(partition_count: int) -> int:
    """How many events a partition may have waiting before it is paused."""
    return max(MAX_MESSAGES // partition_count, _LEAST_SHARE)


def _usual_times(events: Events, partitions: NDArray[np.int64], count: int) -> NDArray[np.float64]:
    """The median time of each partition's pings, or else -inf. `partitions` is by message."""
    pings = events.kind <= max(AXES)
    times, owners = events.time[pings], partitions[events.message[pings]]
    return np.array([_lower_median(times[owners == partition]) for partition in range(count)])


def _lower_median(times: NDArray[np.float64]) -> float:
    middle = (len(times) - 1) // 2
    return float(np.partition(times, middle)[middle]) if len(times) else -math.inf


def read_to_end(batch: Batch) -> NDArray[np.bool_]:
    """Whether each partition has nothing after this batch, not even in an open transaction.

    Silence proves nothing, since a partition's broker may be slow or away.
    """
    ends = zip(batch.position.offsets, batch.ends, strict=True)
    return np.array([offset >= end.offset and end.age <= _FRESH_SECONDS for offset, end in ends])
