"""Puts off a watermark from one partition until it can cut off nothing on the others."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

from tidewalk.agents.space.calls import Advance
from tidewalk.agents.space.merge import QUIET_SECONDS
from tidewalk.storage.kafka.reader import Batch

_MAX_DEFERRED = 100


@dataclass
class _Deferred:
    time: float
    written: float
    seen_at: float  # monotonic
    ends: list[float] | None = None  # where the partitions ended QUIET_SECONDS after that


class DeferredWatermarks:
    """One holds once all that was written by shortly after it has been consumed.

    That may take as long as a backlog does. So it also holds once every partition has sent one as
    high, or the clock is so far past it that it cuts off nothing more.
    """

    def __init__(self) -> None:
        self._deferred: list[_Deferred] = []
        self._by_partition: dict[int, float] = {}

    def __bool__(self) -> bool:
        return bool(self._deferred)

    def add(self, time: float, written: float, now: float, partition: int) -> None:
        self._by_partition[partition] = max(time, self._by_partition.get(partition, -math.inf))
        if len(self._deferred) == _MAX_DEFERRED:
            # Dropping the lower of the last two only delays what it says.
            self._deferred.remove(min(self._deferred[-2:], key=lambda each: each.time))
        self._deferred.append(_Deferred(time, written, now))

    def take_due(self, batch: Batch, passed: float, now: float) -> list[Advance]:
        """Return those that hold after this batch, or are no later than `passed`."""
        offsets = batch.position.offsets
        everywhere = min(self._by_partition.get(each, -math.inf) for each in range(len(offsets)))
        answered_at = now - max((end.age for end in batch.ends), default=math.inf)

        def holds(each: _Deferred) -> bool:
            if each.ends is None and answered_at >= each.seen_at + QUIET_SECONDS:
                each.ends = [end.offset for end in batch.ends]
            read = each.ends is not None and all(map(operator.le, each.ends, offsets))
            return read or each.time <= max(everywhere, passed)

        return self._take(holds)

    def take_early(self, written: float) -> list[Advance]:
        """Return those from the future that were written well before pings written at this time.

        The engine keeps them until their time, and must see those pings to know if they were wrong.
        """
        return self._take(lambda each: each.written < min(each.time, written - QUIET_SECONDS))

    def _take(self, is_taken: Callable[[_Deferred], bool]) -> list[Advance]:
        taken, deferred, self._deferred = [], self._deferred, []
        for each in deferred:
            if is_taken(each):
                taken.append(Advance(each.time, each.written))
            else:
                self._deferred.append(each)
        return taken

    def to_json(self) -> list[list[float]]:
        return [[each.time, each.written] for each in self._deferred]

    def restore(self, stored: list[list[float]], now: float) -> None:
        self._deferred = [_Deferred(time, written, now) for time, written in stored]
