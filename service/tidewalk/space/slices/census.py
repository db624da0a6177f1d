"""Counts a slice's own pings, and adds the slices up to what one space would have counted."""

import math
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.space.compiled import Array
from tidewalk.space.records import layout
from tidewalk.space.tracks.gaps import Gaps, GapTallies, count_long_gap
from tidewalk.space.tracks.stage import Tracks

if TYPE_CHECKING:
    from tidewalk.space.rules.stage import Rules

# `count` and `shortest` are of an object's gaps, and hold only if none of these was bridged.
_OBJECT = layout(first="f8", last="f8", shortest="f8", count="i8", bridged="i8")


class Census(NamedTuple):
    counts: Counter[str]  # of duplicates, and of gaps that were too_fast or bridged
    long_gaps: Array  # by their length
    objects: Array  # by slot
    rules: tuple[Counter[str], ...]

    @classmethod
    def of(cls, tracks: Tracks, rules: "Rules | None") -> "Census":
        """Count the pings so far, all of which must be final."""
        stats, (bridged, long_gaps) = tracks.stats(), tracks.gap_counts()
        counts = Counter({name: int(stats[name]) for name in ("duplicates", "too_fast")})
        slots = tracks.seen_slots()
        objects = np.zeros(len(slots), _OBJECT)
        objects["first"], objects["last"] = tracks.first_heard(slots), tracks.last_heard(slots)
        objects["bridged"] = True
        slow, gaps = tracks.unbridged()
        objects["bridged"][slow] = False
        objects["count"][slow], objects["shortest"][slow] = gaps["count"], gaps["shortest"]
        counts["bridged"] = bridged
        return cls(counts, long_gaps, objects, rules.tallies() if rules else ())

    def since(self, earlier: "Census") -> "Census":
        """Leave out what an earlier census of the same space has counted."""
        objects = self.objects.copy()
        objects["count"][: len(earlier.objects)] -= earlier.objects["count"]
        rules = tuple(now - then for now, then in zip(self.rules, earlier.rules, strict=True))
        long_gaps = self.long_gaps - earlier.long_gaps
        return Census(self.counts - earlier.counts, long_gaps, objects, rules)


class JoinedCensus:
    """The sum of the slices so far. It answers `Losses` as the tracks of one space would."""

    def __init__(self, max_gap: float) -> None:
        self._max_gap, self._gaps = max_gap, Gaps(max_gap)
        self._counts: Counter[str] = Counter()
        self._last, self._bridged = np.zeros(0), np.zeros(0, bool)

    def add(self, census: Census, slots: Array, start: float) -> None:
        """Take the slice that begins at `start`. `slots` are those of its objects here."""
        objects, slots = census.objects, slots[: len(census.objects)].astype(np.int64)
        room = int(slots.max(initial=-1)) + 1
        self._gaps.make_room(room)
        self._last, self._bridged = grown(self._last, room, -math.inf), grown(self._bridged, room)
        tallies, known = self._gaps.tallies, self._last[slots] > -math.inf
        tallies.by_slot["since"][slots[~known]] = objects["first"][~known]
        # No slice has seen both ends of these gaps.
        back = known & (objects["first"] >= start)
        lengths = objects["first"][back] - self._last[slots[back]]
        _count_long_gaps(tallies, slots[back], lengths, self._max_gap)

        slow = (objects["count"] > 0) & (objects["bridged"] == 0)
        before, own = tallies.by_slot.take(slots[slow]), objects[slow]
        shortest = np.where(before["count"], before["shortest"], math.inf)
        tallies.by_slot["shortest"][slots[slow]] = np.minimum(shortest, own["shortest"])
        tallies.by_slot["count"][slots[slow]] += own["count"]
        tallies.by_length[:] += census.long_gaps
        self._last[slots] = objects["last"]
        self._bridged[slots] |= objects["bridged"] > 0
        self._counts += census.counts

    def stats(self) -> dict[str, float]:
        share = self._gaps.bridged_share(self._counts["bridged"])
        return {**self._counts, "bridged_share": share}

    def usual_gap_if_too_long(self) -> float | None:
        return self._gaps.usual_if_too_long(self._counts["bridged"])

    def unbridged(self) -> tuple[Array, Array]:
        slots = np.flatnonzero((self._last > -math.inf) & ~self._bridged)
        return slots, self._gaps.of(slots)

    def seen_slots(self) -> Array:
        return np.flatnonzero(self._last > -math.inf)

    def first_heard(self, slots: Array) -> Array:
        return self._gaps.of(slots)["since"]

    def last_heard(self, slots: Array) -> Array:
        times: Array = self._last[slots]
        return times


@kernel
def _count_long_gaps(tallies: GapTallies, slots: Array, lengths: Array, max_gap: float) -> None:
    for row in range(len(slots)):
        count_long_gap(tallies, slots[row], lengths[row], max_gap)
