"""Remembers which way the vectors pointed earlier, to tell how far they have turned since."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.lists import grown
from tidewalk.core.pieces import pieces
from tidewalk.graph.arrays import Ints, Vectors
from tidewalk.graph.embedding.similarity import cosine_distances

_PERIODS = 4  # the fewest with which none gets longer than half of the history
_ROWS_AT_A_TIME = 8192
_SCALE = np.iinfo(np.int16).max  # directions are kept as 16-bit integers, to halve their size


class _Period:
    """A run of refreshes, with the direction that each slot had before the first that moved it."""

    def __init__(self, now: float, dimensions: int) -> None:
        self.start = self.end = now
        self._rows = np.zeros(0, np.int32)  # each slot's row of `_directions`, or 0 for none
        self._directions = np.zeros((1, dimensions), np.int16)
        self.used = 1

    def slots(self) -> NDArray[Any]:
        return np.flatnonzero(self._rows)

    def slots_in_pieces(self) -> Iterator[NDArray[Any]]:
        slots = self.slots()
        return (slots[piece] for piece in pieces(len(slots), _ROWS_AT_A_TIME))

    def before(self, slots: NDArray[Any]) -> Vectors:
        before: Vectors = self._directions[self._rows[slots]].astype(np.float32)
        return before

    def keep(self, slots: NDArray[Any], vectors: Vectors) -> None:
        """Keep the directions of those slots that have none in this period yet."""
        self._rows = grown(self._rows, slots.max(initial=-1) + 1)
        new = np.flatnonzero(self._rows[slots] == 0)
        first, self.used = self.used, self.used + len(new)
        self._rows[slots[new]] = np.arange(first, self.used)
        if self.used > len(self._directions):
            # Rows take no memory until they are written, so room for all slots spares later copies.
            room = max(self.used + self.used // 2, len(self._rows) + 1)
            self._directions = grown(self._directions[:first], room)
        largest = np.abs(vectors := vectors[new]).max(axis=1, keepdims=True, initial=1e-30)
        self._directions[first : self.used] = np.rint(vectors * (_SCALE / largest))

    def forget(self, slots: Ints) -> None:
        self._rows[slots[slots < len(self._rows)]] = 0
        if self.used > 2 * len(self._rows) + 1:  # most rows are those of deleted nodes
            kept = self.slots()
            self._directions = self._directions[np.append(0, self._rows[kept])]
            self.used = len(kept) + 1
            self._rows[kept] = np.arange(1, self.used)


class Movement:
    """Covers the last `history` seconds with a few periods of about equal length."""

    def __init__(self, history: float, dimensions: int) -> None:
        self._history, self._dimensions = history, dimensions
        self._periods: list[_Period] = []

    @property
    def row_count(self) -> int:
        return sum(period.used for period in self._periods)

    def begin(self, now: float) -> None:
        """Note that a refresh begins."""
        self._periods = self._periods_within(now, self._history)
        if len(self._periods) == _PERIODS:
            self._make_room(now)
        if len(self._periods) < _PERIODS:
            self._periods.append(_Period(now, self._dimensions))
        self._periods[-1].end = now

    def note(self, slots: Ints, before: Vectors) -> None:
        """Note that the refresh has moved these slots, and the vectors that they had."""
        self._periods[-1].keep(slots, before)

    def forget(self, slots: Ints) -> None:
        for period in self._periods:
            period.forget(slots)

    def distances(self, now: float, within: float, vectors: Vectors) -> tuple[Ints, Vectors]:
        """Return the slots that have moved in the last `within` seconds, and by what distance."""
        moved, distances = np.zeros(len(vectors), np.bool_), np.zeros(len(vectors), np.float32)
        for period in self._periods_within(now, within):
            for slots in period.slots_in_pieces():
                slots = slots[~moved[slots]]
                moved[slots] = True
                distances[slots] = cosine_distances(period.before(slots), vectors[slots])
        return np.flatnonzero(moved).astype(np.int32), distances[moved]

    def _periods_within(self, now: float, seconds: float) -> list[_Period]:
        """Periods far in the future are left out too: the clock has been set back since."""
        return [period for period in self._periods if abs(now - period.end) <= seconds]

    def _make_room(self, now: float) -> None:
        """Join the two periods that are shortest together, unless the last is better prolonged."""
        joined = [later.end - earlier.start for earlier, later in pairwise(self._periods)]
        if min(joined) < now - self._periods[-1].start:
            place = int(np.argmin(joined))
            earlier, later = self._periods[place], self._periods.pop(place + 1)
            for slots in later.slots_in_pieces():
                earlier.keep(slots, later.before(slots))
            earlier.end = later.end
