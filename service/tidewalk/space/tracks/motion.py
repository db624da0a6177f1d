"""Turns final pings into segments: decides which gaps are bridged, and when an object has left."""

import math
from typing import NamedTuple

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader, with_fields
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import MAX_COUNT, MAX_TIME, layout
from tidewalk.space.tracks.segments import (
    EXIT,
    FIRST,
    HELD,
    ONWARD,
    SEGMENT,
    following_surface,
    strictly_after,
)

# `first` and `second` are latitude and longitude, or x and y.
PING = layout(time="f8", first="f8", second="f8", slot="i8")

# An object's latest final ping. Those present form a list from the longest silent to the latest
# heard, by `older` and `newer`. `row` is scratch.
TRACK = layout(time="f8", x="f8", y="f8", z="f8", older="i4", newer="i4", row="i4", state="i4")
UNSEEN, ABSENT = 0, 1
SIGHTED = 2  # present, with no segment that ends at its latest ping
UNDER_WAY = 3

TOTALS = layout(
    oldest="i8",
    newest="i8",
    written="i8",
    present="i8",
    departures="i8",
    duplicates="i8",
    bridged="i8",
    too_fast="i8",
)

# The list of those present is not stored, since it follows from their times.
_STORED_TRACK = np.dtype([(name, TRACK[name]) for name in ("time", "x", "y", "z", "state")])
_STORED_TOTALS = layout(departures="i8", duplicates="i8", bridged="i8", too_fast="i8")

_BINS_PER_DOUBLING = 4
_GAP_BINS = 160


class _Rules(NamedTuple):
    max_gap: float
    max_speed: float
    max_length: float
    hold: bool
    cutoff: float


class Motion:
    """Every object's latest final ping."""

    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._tracks = np.zeros(0, TRACK)
        self._totals = np.zeros(1, TOTALS)
        self._totals["oldest"] = self._totals["newest"] = -1
        self._long_gaps = np.zeros(_GAP_BINS, np.int64)  # gaps over max_gap, in logarithmic bins
        self._segments = np.zeros(0, SEGMENT)

    def total(self, name: str) -> int:
        return int(self._totals[name][0])

    def extend(self, pings: Array, watermark: float, geographic: bool, cutoff: float) -> Array:
        """The segments made final by all the pings before `watermark`, given in time order.

        No hold lasts past `cutoff`. The result is valid until the next call.
        """
        options = self._options
        longest = geodesy.LONGEST_CHORD if geographic else math.inf
        rules = _Rules(
            options.max_gap, options.max_speed, longest, options.motion == "hold", cutoff
        )
        points = geodesy.to_points(pings["first"], pings["second"], geographic)
        self._segments = grown(self._segments, 2 * len(pings) + self.total("present"))
        count = _extend(
            self._tracks,
            self._totals,
            self._long_gaps,
            rules,
            pings,
            points,
            watermark,
            self._segments,
        )
        segments = self._segments[:count]
        if geographic:
            return following_surface(segments, geodesy.longest_straight(options.radius))
        return segments

    def frontier(self, watermark: float) -> float:
        """Every object's whereabouts are known before this time."""
        oldest = self.total("oldest")
        if oldest < 0 or self._options.motion == "hold":
            return watermark
        return min(watermark, float(self._tracks["time"][oldest]))

    def make_room(self, slot_count: int) -> None:
        self._tracks = grown(self._tracks, slot_count)

    def seen_slots(self) -> Array:
        return np.flatnonzero(self._tracks["state"] != UNSEEN)

    def last_heard(self, slots: Array) -> Array:
        return np.where(
            self._tracks["state"][slots] == UNSEEN, -np.inf, self._tracks["time"][slots]
        )

    def gone_before(self, slots: Array, time: float) -> Array:
        """Whether each object was never seen, or is absent and was last heard before this time."""
        states, times = self._tracks["state"][slots], self._tracks["time"][slots]
        gone: Array = (states == UNSEEN) | ((states == ABSENT) & (times < time))
        return gone

    def under_way(self) -> tuple[Array, Array]:
        slots = np.flatnonzero(self._tracks["state"] == UNDER_WAY)
        return slots, self._points(slots)

    def _points(self, slots: Array) -> Array:
        return np.array([self._tracks[axis][slots] for axis in "xyz"])

    def forget(self, slots: Array) -> None:
        self._tracks[slots] = 0

    def state(self, slot_count: int) -> dict[str, Array]:
        return {
            "tracks.latest": with_fields(self._tracks[:slot_count], _STORED_TRACK),
            "tracks.totals": with_fields(self._totals, _STORED_TOTALS),
            "tracks.long_gaps": self._long_gaps.copy(),
        }

    def restore(self, stored: StateReader, slot_count: int, geographic: bool) -> None:
        tracks = with_fields(stored.array("tracks.latest", _STORED_TRACK, (slot_count,)), TRACK)
        totals = stored.array("tracks.totals", _STORED_TOTALS, (1,))
        self._tracks, self._totals = tracks, with_fields(totals, TOTALS)
        self._long_gaps = stored.array("tracks.long_gaps", np.int64, (_GAP_BINS,))
        stored.check_range(
            np.append(self._long_gaps, totals.item()), 0, MAX_COUNT, "a count of pings"
        )
        stored.check_range(tracks["state"], UNSEEN, UNDER_WAY, "a track's state")
        stored.check_range(tracks["time"], -MAX_TIME, MAX_TIME, "a track's time")
        placed = geodesy.are_places(self._points(self.seen_slots()), geographic)
        stored.check(placed, "a track's position is out of range")

        present = np.flatnonzero(tracks["state"] >= SIGHTED)
        present = present[np.argsort(tracks["time"][present], kind="stable")]
        chain = np.concatenate([[-1], present, [-1]])
        tracks["older"][present], tracks["newer"][present] = chain[:-2], chain[2:]
        self._totals["oldest"], self._totals["newest"] = chain[1], chain[-2]
        self._totals["present"] = len(present)

    def repeat_count(self) -> int:
        """How many final pings came from an object that had been seen before."""
        return self.total("duplicates") + self.total("bridged") + int(self._long_gaps.sum())

    def bridged_share(self) -> float:
        """The share of the gaps between an object's pings that were at most max_gap."""
        unbridged = int(self._long_gaps.sum())
        return 1 - unbridged / max(unbridged + self.total("bridged"), 1)

    def advice(self) -> str | None:
        gaps = self.total("bridged") + np.cumsum(self._long_gaps)
        share = self.bridged_share()
        if gaps[-1] < 10 or share >= 0.8:
            return None
        usual_bin = int(np.searchsorted(gaps, 0.9 * gaps[-1]))
        usual = self._options.max_gap * 2 ** ((usual_bin + 0.5) / _BINS_PER_DOUBLING)
        return (
            f"max_gap {self._options.max_gap:g} bridges only {share:.0%} of the gaps between "
            f"pings, so contacts are being missed; use max_gap {float(f'{3 * usual:.2g}'):.10g}"
        )


@kernel
def _extend(
    tracks: Array,
    totals: Array,
    long_gaps: Array,
    rules: _Rules,
    pings: Array,
    points: Array,
    watermark: float,
    segments: Array,
) -> int:
    total = totals[0]
    total["written"] = 0
    first = 0
    while first < len(pings):
        time = pings[first]["time"]
        _expire(tracks, total, rules, time, segments)
        last = _choose_pings(tracks, pings, first)
        if rules.hold:
            # All leave before any arrives, or two that move together would meet each other's past.
            for row in range(first, last):
                track = tracks[pings[row]["slot"]]
                moved = _point(track) != (points[0, row], points[1, row], points[2, row])
                if track["row"] == row and moved:
                    _exit(track, pings[row]["slot"], time, total, segments)
        for row in range(first, last):
            slot = pings[row]["slot"]
            if tracks[slot]["row"] != row:
                total["duplicates"] += 1
                continue
            point = (points[0, row], points[1, row], points[2, row])
            _count_gap(tracks[slot], time, total, long_gaps, rules)
            if tracks[slot]["state"] >= SIGHTED:
                _unlink(tracks, tracks[slot], total)
            _travel(tracks[slot], slot, time, point, total, rules, segments)
            _hear(tracks, slot, time, point, total)
        first = last
    # A ping at the watermark itself may still come, and would prolong a hold.
    latest = np.nextafter(watermark, -np.inf) if rules.hold else watermark
    _expire(tracks, total, rules, latest, segments)
    return int(total["written"])


@inner_kernel
def _choose_pings(tracks: Array, pings: Array, first: int) -> int:
    """Set `row` to each object's smallest ping at one instant, and return the instant's end."""
    row = first
    while row < len(pings) and pings[row]["time"] == pings[first]["time"]:
        ping = pings[row]
        track = tracks[ping["slot"]]
        rival = pings[track["row"] if first <= track["row"] < row else row]
        if rival["slot"] != ping["slot"] or (
            (ping["first"], ping["second"]) <= (rival["first"], rival["second"])
        ):
            track["row"] = row
        row += 1
    return row


@inner_kernel
def _expire(tracks: Array, total: Record, rules: _Rules, now: float, segments: Array) -> None:
    while total["oldest"] >= 0:
        slot = total["oldest"]
        track = tracks[slot]
        # Even a max_gap that is lost in rounding must not make a hold empty.
        held_until = min(strictly_after(track["time"], track["time"] + rules.max_gap), rules.cutoff)
        left = held_until if rules.hold else track["time"]
        if left > now if rules.hold else now - left <= rules.max_gap:
            return
        _exit(track, slot, left, total, segments)
        _unlink(tracks, track, total)
        track["state"] = ABSENT
        total["departures"] += 1


@inner_kernel
def _count_gap(track: Record, time: float, total: Record, long_gaps: Array, rules: _Rules) -> None:
    if track["state"] == UNSEEN:
        return
    gap = time - track["time"]
    if gap <= rules.max_gap:
        total["bridged"] += 1
    else:
        long_gaps[int(min(np.log2(gap / rules.max_gap) * _BINS_PER_DOUBLING, _GAP_BINS - 1))] += 1


@inner_kernel
def _travel(
    track: Record, slot: int, time: float, to: Point, total: Record, rules: _Rules, segments: Array
) -> None:
    """Write the segment, if any, that takes an object to its next ping."""
    if rules.hold:
        if track["state"] != UNDER_WAY:
            _write(segments, total, slot, time, np.inf, to, to)["kind"] = HELD
        track["state"] = UNDER_WAY
    elif track["state"] < SIGHTED:
        track["state"] = SIGHTED
    else:
        dx, dy, dz = to[0] - track["x"], to[1] - track["y"], to[2] - track["z"]
        reach = min(rules.max_speed * (time - track["time"]), rules.max_length)
        if dx * dx + dy * dy + dz * dz > reach * reach:
            total["too_fast"] += 1
            _exit(track, slot, track["time"], total, segments)
        else:
            segment = _write(segments, total, slot, track["time"], time, _point(track), to)
            segment["kind"] = ONWARD if track["state"] == UNDER_WAY else FIRST
            track["state"] = UNDER_WAY


@inner_kernel
def _exit(track: Record, slot: int, time: float, total: Record, segments: Array) -> None:
    if track["state"] == UNDER_WAY:
        _write(segments, total, slot, time, time, _point(track), _point(track))["kind"] = EXIT
        track["state"] = SIGHTED


@inner_kernel
def _hear(tracks: Array, slot: int, time: float, point: Point, total: Record) -> None:
    """Note an object's latest ping, and put it at the end of the list of those present."""
    track = tracks[slot]
    track["time"] = time
    track["x"], track["y"], track["z"] = point
    track["older"], track["newer"] = total["newest"], -1
    if total["newest"] >= 0:
        tracks[total["newest"]]["newer"] = slot
    else:
        total["oldest"] = slot
    total["newest"] = slot
    total["present"] += 1


@inner_kernel
def _unlink(tracks: Array, track: Record, total: Record) -> None:
    if track["older"] >= 0:
        tracks[track["older"]]["newer"] = track["newer"]
    else:
        total["oldest"] = track["newer"]
    if track["newer"] >= 0:
        tracks[track["newer"]]["older"] = track["older"]
    else:
        total["newest"] = track["older"]
    total["present"] -= 1


@inner_kernel
def _point(track: Record) -> Point:
    return track["x"], track["y"], track["z"]


@inner_kernel
def _write(
    segments: Array, total: Record, slot: int, start: float, end: float, origin: Point, to: Point
) -> Record:
    segment = segments[total["written"]]
    total["written"] += 1
    segment["slot"], segment["start"], segment["end"] = slot, start, end
    segment["x0"], segment["y0"], segment["z0"] = origin
    segment["x1"], segment["y1"], segment["z1"] = to
    return segment
