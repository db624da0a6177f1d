"""Keeps a watermark from taking effect before its own time has come."""

import math
from typing import NamedTuple

import numpy as np

from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array
from tidewalk.space.records import MAX_TIME, layout

STORED_WATERMARK = layout(time="f8", due="f8", flush="i8")

_MAX_PENDING = 1000


class Watermark(NamedTuple):
    time: float
    due: float  # the wall time from which it holds
    flush: bool


class PendingWatermarks:
    """The watermarks that were ahead of the wall clock when they came."""

    def __init__(self, max_delay: float) -> None:
        self._max_delay = max_delay
        self._pending: list[Watermark] = []

    @property
    def next_due(self) -> float:
        return min((each.due for each in self._pending), default=math.inf)

    def add(self, time: float, flush: bool) -> None:
        self._pending = sorted({*self._pending, Watermark(time, time, flush)})[-_MAX_PENDING:]

    def note_pings(self, times: Array) -> None:
        """A watermark that an older ping follows was wrong, so it waits for the slowest device."""
        if self._pending and len(times):
            earliest = times.min()
            self._pending = [
                Watermark(each.time, each.time + self._max_delay, False)
                if earliest < each.time
                else each
                for each in self._pending
            ]

    def take_due(self, now: float) -> list[Watermark]:
        if not self._pending:
            return []
        due = [each for each in self._pending if each.due <= now]
        self._pending = [each for each in self._pending if each.due > now]
        return due

    def state(self) -> dict[str, Array]:
        return {"tracks.watermarks": np.array(list(map(tuple, self._pending)), STORED_WATERMARK)}

    def restore(self, stored: StateReader) -> None:
        pending = stored.array("tracks.watermarks", STORED_WATERMARK)
        stored.check_range(pending["time"], -MAX_TIME, MAX_TIME, "a watermark")
        stored.check_range(pending["due"] - pending["time"], 0, MAX_TIME, "a watermark's delay")
        stored.check_range(pending["flush"], 0, 1, "a watermark's flush")
        self._pending = [Watermark(time, due, bool(flush)) for time, due, flush in pending.tolist()]
