"""Tells which merged pings may have overtaken an earlier one of their own device."""

import math
from collections import deque
from operator import le
from typing import NamedTuple

from tidewalk.storage.kafka.reader import MAX_MESSAGES, Batch


class _Doubt(NamedTuple):
    stream_time: float  # of the space, before this batch
    ends: list[float]  # of the partitions, as it went on
    foremost: float  # the latest event time in it, but for very fast clocks
    event_count: int  # of all batches so far


class Doubts:
    """A batch is in doubt until all that the topic had when it went on has gone on too.

    In a long backlog it is enough that every partition has passed it, and a fetch has followed.
    """

    def __init__(self) -> None:
        # Disorder that comes to light as a doubt ends is not the devices' own either.
        self.recent = False
        self._doubts: deque[_Doubt] = deque()
        self._event_count = 0

    @property
    def since(self) -> float:
        """The stream time from which pings are in doubt, or else inf."""
        return self._doubts[0].stream_time if self._doubts else math.inf

    def note(
        self, batch: Batch, event_count: int, stream_time: float, foremost: float, floor: float
    ) -> None:
        """Take note of a merged batch, after which no ping before `floor` is held back."""
        doubts, was_in_doubt = self._doubts, bool(self._doubts)
        if event_count:
            # A former owner's last pings may be in doubt as well.
            since = stream_time if self._event_count else -math.inf
            self._event_count += event_count
            ends = [end.offset for end in batch.ends]
            doubts.append(_Doubt(since, ends, foremost, self._event_count))
        while doubts and (not batch.lag or self._is_over(doubts[0], batch, floor)):
            doubts.popleft()
        self.recent = was_in_doubt or bool(doubts)

    def _is_over(self, doubt: _Doubt, batch: Batch, floor: float) -> bool:
        passed = doubt.foremost <= floor and self._event_count - doubt.event_count >= MAX_MESSAGES
        return passed or all(map(le, doubt.ends, batch.position.offsets))
