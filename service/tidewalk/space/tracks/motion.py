"""Keeps each object's latest final ping, and turns the next ones into segments."""

import math

import numpy as np

from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader, with_fields
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import MAX_COUNT, MAX_TIME, layout
from tidewalk.space.tracks.bridging import (
    ABSENT,
    EVERYONE,
    SIGHTED,
    TOTALS,
    TRACK,
    UNDER_WAY,
    UNSEEN,
    Rules,
    State,
    expire,
    extend_tracks,
    holds_are_possible,
)
from tidewalk.space.tracks.gaps import Gaps
from tidewalk.space.tracks.segments import SEGMENT, following_surface

_STORED_TRACK = np.dtype([*TRACK.descr[:-2], ("state", "i4"), ("bridged", "i4")])
_NO_POINTS = np.zeros((3, 0))
_STORED_TOTALS = layout(departures="i8", duplicates="i8", bridged="i8", too_fast="i8")


class Motion:
    """Every object's latest final ping."""

    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._tracks, self._present = np.zeros(0, TRACK), np.zeros(0, np.int64)
        self._rows = np.zeros(0, np.int32)
        self._totals = np.zeros(1, TOTALS)
        self._totals["earliest"] = math.inf
        self._segments = np.zeros(0, SEGMENT)
        self._watermark = -math.inf  # as of the last look for objects that have left
        self._longest_straight = geodesy.longest_straight(options.radius)
        self.gaps = Gaps(options.max_gap)

    def total(self, name: str) -> int:
        total: int = self._totals[name].item()
        return total

    def extend(
        self, pings: Array, watermark: float, geographic: bool, flush: int
    ) -> tuple[Array, Array]:
        """Take final pings in time order, among them all that are left before `watermark`.

        Returns their segments, valid until the next call, and the slots of the objects that have
        left with no segment to say so.
        """
        options, hold = self._options, self._options.motion == "hold"
        longest = geodesy.LONGEST_CHORD if geographic else math.inf
        rules = Rules(options.max_gap, options.max_speed, longest, hold)
        self._segments = grown(self._segments, 2 * len(pings) + self.total("present"))
        state = State(
            self._tracks, self._rows, self._present, self._totals, self.gaps.tallies, self._segments
        )
        points = (
            geodesy.to_points(pings["first"], pings["second"], True) if geographic else _NO_POINTS
        )
        extend_tracks(state, rules, pings, points)
        left = self._present[:0]
        if self._must_look(watermark, flush):
            left = np.empty(self.total("present"), np.int64)
            left = left[: expire(state, rules, watermark, flush, left)]
        self._watermark = watermark
        segments = self._segments[: self.total("written")]
        if geographic and self._totals["longest"][0] > self._longest_straight**2:
            segments = following_surface(segments, self._longest_straight)
        return segments, left

    def _must_look(self, watermark: float, flush: int) -> bool:
        """Looking passes over all objects present, so it is done only if it can change anything."""
        earliest, slot = self._totals["earliest"].item(), self.total("earliest_slot")
        if earliest >= watermark:
            return flush == EVERYONE
        moved_on = self._options.motion == "linear" and self._tracks["covered"][slot] > earliest
        return bool(flush or moved_on or watermark > self._watermark)

    def frontier(self, watermark: float) -> float:
        """Every object's whereabouts are known before this time."""
        if self._options.motion == "hold":
            return watermark
        return min(watermark, float(self._totals["earliest"][0]))

    def repeat_count(self) -> int:
        """How many final pings came from an object that had been seen before."""
        long_gaps = int(self.gaps.tallies.by_length.sum())
        return self.total("duplicates") + self.total("bridged") + long_gaps

    def make_room(self, slot_count: int) -> None:
        self._tracks = grown(self._tracks, slot_count)
        self._rows, self._present = grown(self._rows, slot_count), grown(self._present, slot_count)
        self.gaps.make_room(slot_count)

    def seen_slots(self) -> Array:
        return np.flatnonzero(self._tracks["state"] != UNSEEN)

    def unbridged_slots(self) -> Array:
        """The objects of which no two pings have been within max_gap."""
        return np.flatnonzero((self._tracks["state"] != UNSEEN) & (self._tracks["bridged"] == 0))

    def last_heard(self, slots: Array) -> Array:
        return self._times("time", slots)

    def covered(self, slots: Array) -> Array:
        return self._times("covered", slots)

    def _times(self, field: str, slots: Array) -> Array:
        return np.where(self._tracks["state"][slots] == UNSEEN, -np.inf, self._tracks[field][slots])

    def has_left(self, slots: Array) -> Array:
        absent: Array = self._tracks["state"][slots] == ABSENT
        return absent

    def gone_before(self, slots: Array, time: float) -> Array:
        """Whether each object was never seen, or left before this time."""
        states, times = self._tracks["state"][slots], self._tracks["covered"][slots]
        gone: Array = (states == UNSEEN) | ((states == ABSENT) & (times < time))
        return gone

    def labels(self) -> Array:
        labels: Array = self._tracks["label"]
        return labels

    def under_way(self) -> tuple[Array, Array]:
        slots = np.flatnonzero(self._tracks["state"] == UNDER_WAY)
        return slots, self._points(slots)

    def _points(self, slots: Array) -> Array:
        return np.array([self._tracks[axis][slots] for axis in "xyz"])

    def forget(self, slots: Array) -> None:
        self._tracks[slots] = 0
        self.gaps.forget(slots)

    def state(self, slot_count: int) -> dict[str, Array]:
        return {
            "tracks.latest": with_fields(self._tracks[:slot_count], _STORED_TRACK),
            "tracks.totals": with_fields(self._totals, _STORED_TOTALS),
            **self.gaps.state(slot_count),
        }

    def restore(
        self, stored: StateReader, slot_count: int, geographic: bool, watermark: float
    ) -> None:
        saved = stored.array("tracks.latest", _STORED_TRACK, (slot_count,))
        tracks, self._rows = with_fields(saved, TRACK), np.zeros(slot_count, np.int32)
        totals = stored.array("tracks.totals", _STORED_TOTALS, (1,))
        self._tracks, self._totals = tracks, with_fields(totals, TOTALS)
        self.gaps.restore(stored, slot_count)
        stored.check_range(np.array(totals.item()), 0, MAX_COUNT, "a count of pings")
        stored.check_range(saved["state"], UNSEEN, UNDER_WAY, "a track's state")
        stored.check_range(saved["bridged"], 0, 1, "a track's count of spans")
        stored.check_range(tracks["time"], -MAX_TIME, MAX_TIME, "a track's time")
        covered, hold = tracks["covered"], self._options.motion == "hold"
        fits = (
            holds_are_possible(tracks, self._options.max_gap) if hold else covered == tracks["time"]
        )
        stored.check(fits, "a track is too long")
        placed = geodesy.are_places(self._points(self.seen_slots()), geographic)
        stored.check(placed, "a track's position is out of range")

        present = np.flatnonzero(tracks["state"] >= SIGHTED)
        self._present, self._watermark = np.resize(present, slot_count), watermark
        self._totals["present"] = len(present)
        self._totals["earliest"] = covered[present].min(initial=math.inf)
        self._totals["earliest_slot"] = present[covered[present].argmin()] if len(present) else 0
