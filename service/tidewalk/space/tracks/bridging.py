"""The kernels of motion, which decide which gaps are bridged, and when an object has left."""

from typing import NamedTuple

import numpy as np

from tidewalk.core.intrinsics import prefetch, unsigned, widen
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.geodesy import PLANE_HEIGHT
from tidewalk.space.records import layout
from tidewalk.space.rules.matching import FAILS
from tidewalk.space.tracks.gaps import GapTallies, count_long_gap
from tidewalk.space.tracks.pings import LOOK_AHEAD
from tidewalk.space.tracks.segments import (
    EXIT,
    FIRST,
    HELD,
    LEAVES,
    ONWARD,
    RULED_OUT,
    UNFINISHED,
    strictly_after,
)

# An object's latest final ping. Its segments reach the time `covered`, which under hold motion may
# be later. `bridged` is 1 once two of its pings have been within max_gap.
TRACK = layout(
    **dict.fromkeys(("time", "x", "y", "z", "covered"), "f8"),
    label="u4",
    state="u2",
    bridged="u2",
)
UNSEEN, ABSENT = 0, 1
SIGHTED = 2  # present, with no segment yet at its latest ping
UNDER_WAY = 3

# No object that is present is `covered` to less than `earliest`. It was the one in `earliest_slot`.
TOTALS = layout(
    earliest="f8",
    earliest_slot="i8",
    longest="f8",  # the greatest squared length among the segments that are `written`
    written="i8",
    present="i8",
    departures="i8",
    duplicates="i8",
    bridged="i8",
    too_fast="i8",
)

# Whom a flush makes leave: nobody, those last heard before the watermark, or everyone.
NOBODY, EARLIER, EVERYONE = range(3)


class Rules(NamedTuple):
    max_gap: float
    max_speed: float
    max_length: float
    hold: bool


class State(NamedTuple):
    tracks: Array
    rows: Array  # scratch: by slot, the ping that counts at the instant in hand
    present: Array  # slots; `present` of the totals counts them
    totals: Array
    gaps: GapTallies
    segments: Array


@kernel
def extend_tracks(state: State, rules: Rules, pings: Array, points: Array) -> None:
    """`points` has shape (3, n), or no columns if the pings are planar."""
    total = state.totals[0]
    total["longest"] = total["written"] = first = 0
    while first < len(pings):
        time = pings[unsigned(first)]["time"]
        last = _choose_pings(state.rows, pings, first)
        for place in range(first, last):
            coming = pings[unsigned(min(place + LOOK_AHEAD, len(pings) - 1))]["slot"]
            prefetch(state.tracks, coming)
            ping, row = pings[unsigned(place)], unsigned(place)
            slot = widen(np.uint32(ping["slot"]))
            track = state.tracks[slot]
            if state.rows[slot] != place or (track["state"] != UNSEEN and time <= track["time"]):
                total["duplicates"] += 1
                continue
            point, label = (ping["first"], ping["second"], PLANE_HEIGHT), ping["label"]
            if points.shape[1]:
                point = points[0, row], points[1, row], points[2, row]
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
def _choose_pings(rows: Array, pings: Array, first: int) -> int:
    """Set `rows` to each object's smallest ping at one instant, and return the instant's end.

    Pings that agree in all but their labels fail, since neither has a better claim.
    """
    row, time = first, pings[unsigned(first)]["time"]
    while row < len(pings) and pings[unsigned(row)]["time"] == time:
        prefetch(rows, pings[unsigned(min(row + LOOK_AHEAD, len(pings) - 1))]["slot"])
        ping = pings[unsigned(row)]
        slot = np.uint32(ping["slot"])
        earlier, rows[slot] = rows[slot], row
        if first <= earlier < row and pings[earlier]["slot"] == ping["slot"]:
            rival = pings[earlier]
            place, rival_place = (ping["first"], ping["second"]), (rival["first"], rival["second"])
            if place > rival_place:
                rows[slot] = earlier
            elif place == rival_place and rival["label"] != ping["label"]:
                ping["label"] = FAILS
        row += 1
    return row


@inner_kernel
def _count_gap(state: State, rules: Rules, slot: int, time: float) -> None:
    track = state.tracks[slot]
    if track["state"] == UNSEEN:
        state.gaps.by_slot[slot]["since"] = time
    elif time - track["time"] <= rules.max_gap:
        track["bridged"] = 1
        state.totals[0]["bridged"] += 1
    else:
        count_long_gap(state.gaps, slot, time - track["time"], rules.max_gap)


@inner_kernel
def _arrive(state: State, slot: int, time: float) -> None:
    total = state.totals[0]
    state.tracks[slot]["state"], state.present[total["present"]] = SIGHTED, slot
    total["present"] += 1
    if time < total["earliest"]:
        total["earliest"], total["earliest_slot"] = time, slot


@inner_kernel
def _travel(state: State, rules: Rules, slot: int, time: float, to: Point, label: int) -> None:
    """Write the segment that takes an object to its next ping, or its exit before a gap."""
    track = state.tracks[slot]
    seconds, under_way = time - track["time"], track["state"] == UNDER_WAY
    dx, dy, dz = to[0] - track["x"], to[1] - track["y"], to[2] - track["z"]
    reach = min(rules.max_speed * seconds, rules.max_length)
    squared = dx * dx + dy * dy + dz * dz
    possible = seconds <= rules.max_gap and squared <= reach * reach
    if possible and label == track["label"] != FAILS:
        _write(state, slot, time, to, ONWARD if under_way else FIRST)
        track["state"] = UNDER_WAY
        if squared > state.totals[0]["longest"]:
            state.totals[0]["longest"] = squared
        return
    state.totals[0]["too_fast"] += seconds <= rules.max_gap and not possible
    if under_way:
        ruled_out = seconds <= rules.max_gap and label != track["label"]
        _write(state, slot, track["time"], _point(track), EXIT | RULED_OUT * ruled_out)
    track["state"] = SIGHTED


@inner_kernel
def _hold(state: State, rules: Rules, slot: int, time: float, to: Point, label: int) -> None:
    """Write the segment for which an object stood still before its next ping."""
    track = state.tracks[slot]
    until = _held_until(track, rules.max_gap)
    ending = LEAVES if until < time else (LEAVES | RULED_OUT) * (label == FAILS)
    _write(state, slot, min(time, until), to, _held_kind(track) | ending)
    stays = not ending and to == _point(track) and label == track["label"]
    track["state"] = UNDER_WAY if stays else SIGHTED


@kernel
def expire(state: State, rules: Rules, watermark: float, flush: int, left: Array) -> int:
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
            leaves |= _held_until(track, rules.max_gap) < watermark
            end = min(_held_until(track, rules.max_gap), watermark)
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
def _leave_ahead(state: State, rules: Rules, slot: int) -> None:
    """Past the watermark others may still meet the object, so a segment must say that it leaves."""
    track = state.tracks[slot]
    if rules.hold:
        end = np.nextafter(track["covered"], np.inf)
        _write(state, slot, end, _point(track), _held_kind(track) | LEAVES)
        track["covered"] = end
    elif track["state"] == UNDER_WAY:
        _write(state, slot, track["time"], _point(track), EXIT)


@inner_kernel
def _held_until(track: Record, max_gap: float) -> float:
    """Even a max_gap that is lost in rounding must not make a hold empty."""
    return strictly_after(track["time"], track["time"] + max_gap)


@kernel
def holds_are_possible(tracks: Array, max_gap: float) -> bool:
    """Whether each track is `covered` up to a time for which its ping may have been held."""
    possible = True
    for track in tracks:
        possible &= track["time"] <= track["covered"] <= _held_until(track, max_gap)
    return possible


@inner_kernel
def _held_kind(track: Record) -> int:
    return HELD | (ONWARD if track["state"] == UNDER_WAY else FIRST)


@inner_kernel
def _point(track: Record) -> Point:
    return track["x"], track["y"], track["z"]


@inner_kernel
def _write(state: State, slot: int, end: float, to: Point, kind: int) -> None:
    """Write an object's next segment, unless its latest ping has failed."""
    track, total = state.tracks[slot], state.totals[0]
    if track["label"] == FAILS:
        return
    segment = state.segments[unsigned(total["written"])]
    total["written"] += 1
    segment["slot"], segment["kind"] = slot, kind
    segment["label_high"], segment["label_low"] = track["label"] >> 16, track["label"] & 0xFFFF
    segment["start"], segment["end"] = track["covered"], end
    segment["x0"], segment["y0"], segment["z0"] = _point(track)
    segment["x1"], segment["y1"], segment["z1"] = to
