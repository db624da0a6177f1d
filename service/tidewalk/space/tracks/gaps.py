"""Counts the gaps between pings that were too long to bridge, to say which max_gap would do."""

import math
from typing import NamedTuple

import numpy as np

from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array, inner_kernel
from tidewalk.space.records import MAX_COUNT, MAX_TIME, copied, layout

# The time of an object's first ping, the count of its gaps over max_gap, and the shortest of them.
OBJECT_GAPS = layout(since="f8", shortest="f8", count="i8")

_BINS_PER_DOUBLING = 4
_BINS = 160


class GapTallies(NamedTuple):
    by_slot: Array
    by_length: Array  # in logarithmic bins


class Gaps:
    def __init__(self, max_gap: float) -> None:
        self._max_gap = max_gap
        self.tallies = GapTallies(np.zeros(0, OBJECT_GAPS), np.zeros(_BINS, np.int64))

    def make_room(self, slot_count: int) -> None:
        self.tallies = self.tallies._replace(by_slot=grown(self.tallies.by_slot, slot_count))

    def of(self, slots: Array) -> Array:
        return self.tallies.by_slot.take(slots)

    def forget(self, slots: Array) -> None:
        self.tallies.by_slot[slots] = 0

    def bridged_share(self, bridged: int) -> float:
        """The share of all gaps that were at most max_gap, given their count."""
        unbridged = int(self.tallies.by_length.sum())
        return 1 - unbridged / max(unbridged + bridged, 1)

    def usual_if_too_long(self, bridged: int) -> float | None:
        """The 90th percentile of the gaps, if over a fifth of them are not bridged."""
        gaps = bridged + np.cumsum(self.tallies.by_length)
        if gaps[-1] < 10 or self.bridged_share(bridged) >= 0.8:
            return None
        usual_bin = int(np.searchsorted(gaps, 0.9 * gaps[-1]))
        return self._max_gap * math.pow(2, (usual_bin + 0.5) / _BINS_PER_DOUBLING)

    def state(self, slot_count: int) -> dict[str, Array]:
        return {
            "tracks.object_gaps": copied(self.tallies.by_slot[:slot_count]),
            "tracks.long_gaps": self.tallies.by_length.copy(),
        }

    def restore(self, stored: StateReader, slot_count: int) -> None:
        by_slot = stored.array("tracks.object_gaps", OBJECT_GAPS, (slot_count,))
        by_length = stored.array("tracks.long_gaps", np.int64, (_BINS,))
        stored.check_range(np.append(by_length, by_slot["count"]), 0, MAX_COUNT, "a count of gaps")
        stored.check_range(by_slot["since"], -MAX_TIME, MAX_TIME, "the time of a first ping")
        stored.check_range(by_slot["shortest"], 0, MAX_TIME, "the length of a gap")
        self.tallies = GapTallies(by_slot, by_length)


@inner_kernel
def count_long_gap(tallies: GapTallies, slot: int, gap: float, max_gap: float) -> None:
    own = tallies.by_slot[slot]
    own["shortest"] = min(own["shortest"], gap) if own["count"] else gap
    own["count"] += 1
    tallies.by_length[int(min(np.log2(gap / max_gap) * _BINS_PER_DOUBLING, _BINS - 1))] += 1
