"""Keeps a space's latest pings in memory, so that the dashboard can go back over them."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.space.events import Events

KEPT_PINGS = 500_000  # of a whole network
_SMALL_BLOCK = 1024


class Pings(NamedTuple):
    """Columns that never change, so that any thread may read them."""

    ids: NDArray[Any]
    times: NDArray[np.float64]
    first: NDArray[np.float64]  # lat or x
    second: NDArray[np.float64]  # lon or y
    attributes: NDArray[Any]  # with a column for each of the space's attributes

    @classmethod
    def none(cls, attribute_count: int) -> "Pings":
        times, first, second = np.zeros((3, 0))
        return cls(
            np.empty(0, object), times, first, second, np.empty((0, attribute_count), object)
        )

    @classmethod
    def joined(cls, blocks: Sequence["Pings"]) -> "Pings":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def take(self, rows: Any) -> "Pings":
        return Pings(*(column[rows] for column in self))


class RecentPings:
    """Holds on to the steps' own arrays, so that no ping is copied. None of it is stored."""

    def __init__(self, limit: int) -> None:
        self._limit, self._count = limit, 0
        self._blocks: deque[Pings] = deque()
        self.lacks_earlier = False  # whether the space has had pings before these

    def add(self, events: Events, rejected: NDArray[np.int64], lag: int = 0) -> None:
        """Keep the pings of one push, but for the rows that the engine has rejected.

        `lag` counts the messages that are still to come.
        """
        if lag >= self._limit:  # they would soon be dropped, and to hold them slows a backlog
            self._blocks.clear()
            self._count, self.lacks_earlier = 0, True
            return
        pings = Pings(events.text, events.time, events.first, events.second, events.attributes)
        if len(rejected):
            pings = pings.take(np.delete(np.arange(len(pings.times)), rejected))
        if len(pings.times) > self._limit:
            pings, self.lacks_earlier = pings.take(np.arange(-self._limit, 0)), True
        if not (count := len(pings.times)):
            return
        self._count += count
        if self._blocks and len(self._blocks[-1].times) + count <= _SMALL_BLOCK:
            pings = Pings.joined([self._blocks.pop(), pings])
        self._blocks.append(pings)
        while self._count > self._limit:
            self._count -= len(self._blocks.popleft().times)
            self.lacks_earlier = True

    def blocks(self) -> list[Pings]:
        return list(self._blocks)

    def whole_from(self, until: float, objects: int, max_gap: float) -> float:
        """The time from which these pings show every object, or inf."""
        if not self._blocks:
            return math.inf
        if not self.lacks_earlier:
            return float(self._blocks[0].times.min())
        # A few late pings do not mark the start, and each object needs the time to ping again.
        start = float(np.quantile(self._blocks[0].times, 0.1))
        usual_gap = max(until - start, 0) * objects / self._count
        return start + min(3 * usual_gap, max_gap)
