"""Holds back the messages of a space's partitions until they can go on in order of event time.

Nothing here is stored. A message that is held back is not yet consumed, so a successor reads it
again.
"""

import math
from collections import deque
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.space.events import Events
from tidewalk.agents.space.interleaving import LOOK_AHEAD, Interleaving, interleave
from tidewalk.storage.kafka.reader import MAX_MESSAGES, Batch

QUIET_SECONDS = 3.0  # well above any producer's linger
_FRESH_SECONDS = 1.5  # a broker answers at least twice a second, even with nothing to say
_JITTER_SECONDS = 2.0
_LEAST_HELD = 4 * LOOK_AHEAD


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

    def __init__(self, slack: float) -> None:
        self._slack = slack
        self._records: NDArray[Any] = np.empty(0, object)
        self._partitions = np.empty(0, np.int64)
        self._events = Events.blank(0)
        self._marks: deque[_Mark] = deque()
        self._latest_times = np.empty(0)
        self.paused: set[int] = set()  # the partitions that have enough waiting

    @property
    def holds_messages(self) -> bool:
        return len(self._records) > 0

    def merge(
        self, fetched: Batch, events: Events, now: float, wall: float
    ) -> tuple[Batch, Events]:
        """Take a fetch and its events, and return the messages that go on, with theirs."""
        if len(fetched.position.offsets) == 1:
            return fetched, events
        self._add(fetched.records, events)
        count, offsets = len(self._records), fetched.position.offsets
        grouped = np.argsort(self._partitions, kind="stable")
        stops = np.cumsum(np.bincount(self._partitions, minlength=len(offsets)))
        times = self._events.message_times(count)[grouped]
        order = interleave(times, stops, read_to_end(fetched), self._slack)
        self._mark(fetched, times[order.rows[-LOOK_AHEAD:]], now)
        messages = grouped[order.rows]
        going = messages[: self._ready(order, messages, now, wall)]
        staying = np.delete(np.arange(count), going)
        records, events = self._records[going].tolist(), self._events.of_messages(going, count)
        self._records, self._partitions = self._records[staying], self._partitions[staying]
        self._events = self._events.of_messages(staying, count)

        offsets = list(offsets)
        held, firsts, counts = np.unique(self._partitions, return_index=True, return_counts=True)
        for partition, first in zip(held.tolist(), firsts.tolist(), strict=True):
            offsets[partition] = self._records[first].offset
        self.paused = set(held[counts >= max(MAX_MESSAGES // len(offsets), _LEAST_HELD)].tolist())
        position = fetched.position._replace(offsets=offsets)
        return Batch(records, position, fetched.lag + len(staying), fetched.ends), events

    def _add(self, records: list[Any], events: Events) -> None:
        self._events = self._events.followed_by(events, len(self._records))
        partitions = np.fromiter(map(attrgetter("partition"), records), np.int64, len(records))
        self._records = np.concatenate([self._records, np.fromiter(records, object, len(records))])
        self._partitions = np.concatenate([self._partitions, partitions])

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
            offsets = np.fromiter(map(attrgetter("offset"), self._records[rest]), float, len(rest))
            waited = offsets < mark.ends[self._partitions[rest]]
            at_pace = order.reached[ready:] <= mark.reached + QUIET_SECONDS + _JITTER_SECONDS
            ready += int(np.argmin(np.append(waited | at_pace, False)))
        live = ready < len(messages) and order.reached[ready] >= wall - _JITTER_SECONDS
        return len(messages) if live else ready


def read_to_end(batch: Batch) -> NDArray[np.bool_]:
    """Whether each partition has nothing after this batch, not even in an open transaction.

    Silence proves nothing, since a partition's broker may be slow or away.
    """
    ends = zip(batch.position.offsets, batch.ends, strict=True)
    return np.array([offset >= end.offset and end.age <= _FRESH_SECONDS for offset, end in ends])
