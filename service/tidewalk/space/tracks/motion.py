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
from tidewalk.space.rules.matching import FAILS
from tidewalk.space.tracks.gaps import Gaps, GapTallies, count_long_gap
from tidewalk.space.tracks.segments import (
    EXIT,
    FIRST,
    HELD,
    LEAVES,
    ONWARD,
    RULED_OUT,
    SEGMENT,
    UNFINISHED,
    following_surface,
    strictly_after,
)

# `first` and `second` are latitude and longitude, or x and y.
PING = layout(time="f8", first="f8", second="f8", slot="i4", label="u4")

# An object's latest final ping. Its segments reach the time `covered`, which under hold motion may
# be later. `bridged` is 1 once two of its pings have been within max_gap. `row` is scratch.
TRACK = layout(
    **dict.fromkeys(("time", "x", "y", "z", "covered"), "f8"),
    row="i4",
    label="u4",
    state="i4",
    bridged="i4",
)
UNSEEN, ABSENT = 0, 1
SIGHTED = 2  # present, with no segment yet at its latest ping
UNDER_WAY = 3

# No object that is present is `covered` to less than `earliest`. It was the one in `earliest_slot`.
TOTALS = layout(
    earliest="f8",
    earliest_slot="i8",
    written="i8",
    present="i8",
    departures="i8",
    duplicates="i8",
    bridged="i8",
    too_fast="i8",
)

# Whom a flush makes leave: nobody, those last heard before the watermark, or everyone.
NOBODY, EARLIER, EVERYONE = range(3)

_STORED_TRACK = np.dtype([(name, TRACK[name]) for name in TRACK.names or () if name != "row"])
_STORED_TOTALS = layout(departures="i8", duplicates="i8", bridged="i8", too_fast="i8")


class _Rules(NamedTuple):
    max_gap: float
    max_speed: float
    max_length: float
    hold: bool


class _State(NamedTuple):
    tracks: Array
    present: Array  # slots; `present` of the totals counts them
    totals: Array
    gaps: GapTallies
    segments: Array


class Motion:
    """Every object's latest final ping."""

    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._tracks, self._present = np.zeros(0, TRACK), np.zeros(0, np.int64)
        self._totals = np.zeros(1, TOTALS)
        self._totals["earliest"] = math.inf
        self._segments = np.zeros(0, SEGMENT)
        self._watermark = -math.inf  # as of the last look for objects that have left
        self.gaps = Gaps(options.max_gap)

    def total(self, name: str) -> int:
        return int(self._totals[name][0])

    def extend(
        self, pings: Array, watermark: float, geographic: bool, flush: int
    ) -> tuple[Array, Array]:
        """Take final pings in time order, among them all that are left before `watermark`.

        Returns their segments, valid until the next call, and the slots of the objects that have
        left with no segment to say so.
        """
        options, hold = self._options, self._options.motion == "hold"
        longest = geodesy.LONGEST_CHORD if geographic else math.inf
        rules = _Rules(options.max_gap, options.max_speed, longest, hold)
        self._segments = grown(self._segments, 2 * len(pings) + self.total("present"))
        state = _State(self._tracks, self._present, self._totals, self.gaps.tallies, self._segments)
        points = geodesy.to_points(pings["first"], pings["second"], geographic)
        _extend(state, rules, pings, points)
        left = self._present[:0]
        if self._must_look(watermark, flush):
            left = np.empty(self.total("present"), np.int64)
            left = left[: _expire(state, rules, watermark, flush, left)]
        self._watermark = watermark
        segments = self._segments[: self.total("written")]
        if geographic and not hold:
            segments = following_surface(segments, geodesy.longest_straight(options.radius))
        return segments, left

    def _must_look(self, watermark: float, flush: int) -> bool:
        """Looking passes over all objects present, so it is done only if it can change anything."""
        earliest, slot = self._totals[["earliest", "earliest_slot"]].item()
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
        self._present = grown(self._present, slot_count)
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
        tracks = with_fields(stored.array("tracks.latest", _STORED_TRACK, (slot_count,)), TRACK)
        totals = stored.array("tracks.totals", _STORED_TOTALS, (1,))
        self._tracks, self._totals = tracks, with_fields(totals, TOTALS)
        self.gaps.restore(stored, slot_count)
        stored.check_range(np.array(totals.item()), 0, MAX_COUNT, "a count of pings")
        stored.check_range(tracks["state"], UNSEEN, UNDER_WAY, "a track's state")
        stored.check_range(tracks["bridged"], 0, 1, "a track's count of spans")
        stored.check_range(tracks["time"], -MAX_TIME, MAX_TIME, "a track's time")
        longest = _strictly_after_each(tracks["time"], self._options.max_gap)
        longest = longest if self._options.motion == "hold" else tracks["time"]
        covered = tracks["covered"]
        stored.check((tracks["time"] <= covered) & (covered <= longest), "a track is too long")
        placed = geodesy.are_places(self._points(self.seen_slots()), geographic)
        stored.check(placed, "a track's position is out of range")

        present = np.flatnonzero(tracks["state"] >= SIGHTED)
        self._present, self._watermark = np.resize(present, slot_count), watermark
        self._totals["present"] = len(present)
        self._totals["earliest"] = covered[present].min(initial=math.inf)
        self._totals["earliest_slot"] = present[covered[present].argmin()] if len(present) else 0


def _strictly_after_each(times: Array, seconds: float) -> Array:
    later: Array = np.maximum(times + seconds, np.nextafter(times, np.inf))
    return later


@kernel
def _extend(state: _State, rules: _Rules, pings: Array, points: Array) -> None:
    tracks, total = state.tracks, state.totals[0]
    total["written"] = first = 0
    while first < len(pings):
        time = pings[first]["time"]
        last = _choose_pings(tracks, pings, first)
        for row in range(first, last):
            slot = pings[row]["slot"]
            track = tracks[slot]
            if track["row"] != row or (track["state"] != UNSEEN and time <= track["time"]):
                total["duplicates"] += 1
                continue
            point, label = (points[0, row], points[1, row], points[2, row]), pings[row]["label"]
            _count_gap(state, rules, slot, time)
            if track["state"] < SIGHTED:
                _arrive(state, slot, time)
            elif rules.hold:
                _hold(state, rules, slot, time, point, label)
            else:
                _travel(state, rules, slot, time, point, label)
            track["time"] = track["covered"] = time
            track["x"], track["y"], track["z"] = point
            track["label"] = label
        first = last


@inner_kernel
def _choose_pings(tracks: Array, pings: Array, first: int) -> int:
    """Set `row` to each object's smallest ping at one instant, and return the instant's end.

    Pings that agree in all but their labels fail, since neither has a better claim.
    """
    row = first
    while row < len(pings) and pings[row]["time"] == pings[first]["time"]:
        ping = pings[row]
        track = tracks[ping["slot"]]
        rival = pings[track["row"] if first <= track["row"] < row else row]
        place, rival_place = (ping["first"], ping["second"]), (rival["first"], rival["second"])
        if rival["slot"] != ping["slot"] or place <= rival_place:
            track["row"] = row
            if rival["slot"] == ping["slot"] and place == rival_place:
                ping["label"] = FAILS if rival["label"] != ping["label"] else ping["label"]
        row += 1
    return row


@inner_kernel
def _count_gap(state: _State, rules: _Rules, slot: int, time: float) -> None:
    track = state.tracks[slot]
    if track["state"] == UNSEEN:
        state.gaps.by_slot[slot]["since"] = time
    elif time - track["time"] <= rules.max_gap:
        track["bridged"] = 1
        state.totals[0]["bridged"] += 1
    else:
        count_long_gap(state.gaps, slot, time - track["time"], rules.max_gap)


@inner_kernel
def _arrive(state: _State, slot: int, time: float) -> None:
    total = state.totals[0]
    state.tracks[slot]["state"], state.present[total["present"]] = SIGHTED, slot
    total["present"] += 1
    if time < total["earliest"]:
        total["earliest"], total["earliest_slot"] = time, slot


@inner_kernel
def _travel(state: _State, rules: _Rules, slot: int, time: float, to: Point, label: int) -> None:
    """Write the segment that takes an object to its next ping, or its exit before a gap."""
    track = state.tracks[slot]
    seconds, under_way = time - track["time"], track["state"] == UNDER_WAY
    dx, dy, dz = to[0] - track["x"], to[1] - track["y"], to[2] - track["z"]
    reach = min(rules.max_speed * seconds, rules.max_length)
    possible = seconds <= rules.max_gap and dx * dx + dy * dy + dz * dz <= reach * reach
    if possible and label == track["label"] != FAILS:
        _write(state, slot, time, to, ONWARD if under_way else FIRST)
        track["state"] = UNDER_WAY
        return
    state.totals[0]["too_fast"] += seconds <= rules.max_gap and not possible
    if under_way:
        ruled_out = seconds <= rules.max_gap and label != track["label"]
        _write(state, slot, track["time"], _point(track), EXIT | RULED_OUT * ruled_out)
    track["state"] = SIGHTED


@inner_kernel
def _hold(state: _State, rules: _Rules, slot: int, time: float, to: Point, label: int) -> None:
    """Write the segment for which an object stood still before its next ping."""
    track = state.tracks[slot]
    until = _held_until(track, rules)
    ending = LEAVES if until < time else (LEAVES | RULED_OUT) * (label == FAILS)
    _write(state, slot, min(time, until), to, _held_kind(track) | ending)
    stays = not ending and to == _point(track) and label == track["label"]
    track["state"] = UNDER_WAY if stays else SIGHTED


@kernel
def _expire(state: _State, rules: _Rules, watermark: float, flush: int, left: Array) -> int:
    """Let go of the objects that no ping can continue, and carry holds up to the watermark.

    Lists in `left` those that leave with no segment to say so, and returns their count.
    """
    total, kept, count = state.totals[0], 0, 0
    total["earliest"] = np.inf
    for slot in state.present[: total["present"]]:
        track = state.tracks[slot]
        leaves = flush == EVERYONE or (flush == EARLIER and track["time"] < watermark)
        if leaves and track["covered"] >= watermark:
            _leave_ahead(state, rules, slot)
        elif not rules.hold:
            leaves |= watermark - track["time"] > rules.max_gap
            left[count] = slot
            count += leaves and track["state"] == UNDER_WAY
        elif track["covered"] < watermark:
            # A ping at the watermark itself may still come, and would prolong a hold.
            leaves |= _held_until(track, rules) < watermark
            end = min(_held_until(track, rules), watermark)
            kind = _held_kind(track) | (LEAVES if leaves else UNFINISHED)
            _write(state, slot, end, _point(track), kind)
            track["covered"] = end if leaves else np.nextafter(end, -np.inf)
            track["state"] = SIGHTED if track["label"] == FAILS else UNDER_WAY
        if leaves:
            track["state"] = ABSENT
            total["departures"] += 1
            continue
        state.present[kept] = slot
        kept += 1
        if track["covered"] < total["earliest"]:
            total["earliest"], total["earliest_slot"] = track["covered"], slot
    total["present"] = kept
    return count


@inner_kernel
def _leave_ahead(state: _State, rules: _Rules, slot: int) -> None:
    """Past the watermark others may still meet the object, so a segment must say that it leaves."""
    track = state.tracks[slot]
    if rules.hold:
        end = np.nextafter(track["covered"], np.inf)
        _write(state, slot, end, _point(track), _held_kind(track) | LEAVES)
        track["covered"] = end
    elif track["state"] == UNDER_WAY:
        _write(state, slot, track["time"], _point(track), EXIT)


@inner_kernel
def _held_until(track: Record, rules: _Rules) -> float:
    """Even a max_gap that is lost in rounding must not make a hold empty."""
    return strictly_after(track["time"], track["time"] + rules.max_gap)


@inner_kernel
def _held_kind(track: Record) -> int:
    return HELD | (ONWARD if track["state"] == UNDER_WAY else FIRST)


@inner_kernel
def _point(track: Record) -> Point:
    return track["x"], track["y"], track["z"]


@inner_kernel
def _write(state: _State, slot: int, end: float, to: Point, kind: int) -> None:
    """Write an object's next segment, unless its latest ping has failed."""
    track, total = state.tracks[slot], state.totals[0]
    if track["label"] == FAILS:
        return
    segment = state.segments[total["written"]]
    total["written"] += 1
    segment["slot"], segment["kind"] = slot, kind
    segment["label_high"], segment["label_low"] = track["label"] >> 16, track["label"] & 0xFFFF
    segment["start"], segment["end"] = track["covered"], end
    segment["x0"], segment["y0"], segment["z0"] = _point(track)
    segment["x1"], segment["y1"], segment["z1"] = to
