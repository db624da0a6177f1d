"""Finds when two segments come within the radius and when they part, by solving a quadratic.

The answers are signals: "from this instant the pair is in contact", or "is not". A signal may
repeat what is already so, and a pair that stays within the radius gives none. That frees the join
from looking up any pair's state, and from meeting the segments in any particular order.
"""

import numpy as np

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.records import layout, order_by, stable_order
from tidewalk.space.tracks.segments import (
    EXIT,
    FIRST,
    LEAVES,
    ONWARD,
    UNFINISHED,
    position,
    strictly_after,
)

# `key` holds the lower slot, the higher slot and the verdict. x, y and z are a start's place.
SIGNAL = layout(time="f8", key="i8", x="f8", y="f8", z="f8")
SLOT_BITS = 26
VERDICT_BITS = 1
VERDICT_MASK = (1 << VERDICT_BITS) - 1

# One pair's signals at one instant apply in this order.
TOGETHER = 0
APART = 1

_GRAZE = 1e-14  # a pass that dips in by no more than rounding only touches the radius
_LOOK_AHEAD = 16


def in_signal_order(signals: Array) -> Array:
    """By time, and then by key, so that the order owes nothing to the grid."""
    times = np.ascontiguousarray(signals["time"])
    order = stable_order(times)
    ordered = times[order]
    tied = np.zeros(len(times), bool)
    tied[1:] = ordered[1:] == ordered[:-1]
    tied[:-1] |= tied[1:]
    rows = order[tied]
    order[tied] = rows[order_by(times[rows], signals["key"][rows])]
    return signals.take(order)


@kernel
def signal_pairs(
    pairs: Array, found: int, pieces: Array, segments: Array, radius: float, signals: Array
) -> int:
    """Write the signals, two at most, of each pair of a piece and a segment, and count them."""
    # Most pairs stay in or stay out. Sifting those off without a branch is much quicker.
    eventful = count = 0
    previous = (-1, -1)
    for index in range(found):
        ahead = min(index + _LOOK_AHEAD, found - 1)
        prefetch(segments, pairs[1, ahead])
        prefetch(segments, pieces[pairs[0, ahead]]["segment"])
        piece, segment = widen(pairs[0, index]), widen(pairs[1, index])
        pairs[0, eventful], pairs[1, eventful] = piece, segment
        one = segments[pieces[piece]["segment"]]
        # A segment's pieces are filed side by side, and so are often found one after another.
        fresh = (piece != previous[0]) | (segment != previous[1])
        eventful += fresh & _may_signal(one, segments[segment], radius, pieces[piece])
        previous = (piece, segment)
    for index in range(eventful):
        piece = pieces[pairs[0, index]]
        one, other = segments[piece["segment"]], segments[pairs[1, index]]
        count = _signal(one, other, radius, piece, signals, count)
    return count


@inner_kernel
def _may_signal(one: Record, other: Record, radius: float, piece: Record) -> bool:
    """False only if the two stay well in, or well out. An exit gives NaN, and so True."""
    start, end = max(piece["start"], other["start"]), min(piece["end"], other["end"])
    here, speed = _motion(one, start)
    there, other_speed = _motion(other, start)
    before = (here[0] - there[0], here[1] - there[1], here[2] - there[2])
    drift = (speed[0] - other_speed[0], speed[1] - other_speed[1], speed[2] - other_speed[2])
    sag = _dot(drift, drift) * (end - start) * (end - start)
    first = _dot(before, before)
    last, limit = first + 2 * (end - start) * _dot(before, drift) + sag, radius * radius
    # The squared distance dips below its values at the ends by at most a quarter of `sag`.
    inside = (first < limit * 0.999) & (last < limit * 0.999)
    outside = (first - sag / 4 > limit * 1.001) & (last - sag / 4 > limit * 1.001)
    onward = (one["kind"] == ONWARD) & (other["kind"] == ONWARD)
    return bool((one["slot"] != other["slot"]) & ~(outside | (inside & onward)))


@inner_kernel
def _motion(segment: Record, time: float) -> tuple[Point, Point]:
    """A segment's position at a time, and its velocity."""
    rate, elapsed = 1 / (segment["end"] - segment["start"]), time - segment["start"]
    vx, vy = (segment["x1"] - segment["x0"]) * rate, (segment["y1"] - segment["y0"]) * rate
    vz = (segment["z1"] - segment["z0"]) * rate
    x, y, z = (
        segment["x0"] + vx * elapsed,
        segment["y0"] + vy * elapsed,
        segment["z0"] + vz * elapsed,
    )
    return (x, y, z), (vx, vy, vz)


@inner_kernel
def _signal(
    one: Record, other: Record, radius: float, piece: Record, signals: Array, count: int
) -> int:
    """Append the signals that fall within a piece of `one`, and return the new count."""
    start, end = max(one["start"], other["start"]), min(one["end"], other["end"])
    if start < end:
        meets, parts = _crossings(one, other, radius, start, end)
    elif start == end and (one["kind"] == EXIT) != (other["kind"] == EXIT):
        gap = _between(one, other, end)
        met = min(one["start"], other["start"]) < end and _dot(gap, gap) <= 1.001 * radius * radius
        meets, parts = np.nan, end if met else np.nan
    else:
        return count
    return _write(one, other, piece, meets, parts, signals, count)


@kernel
def signal_held_pairs(
    pairs: Array, found: int, pieces: Array, segments: Array, radius: float, signals: Array
) -> int:
    """`signal_pairs` for hold motion, in which pairs meet and part only as one of them moves."""
    count, limit = 0, radius * radius
    for index in range(found):
        prefetch(segments, pairs[1, min(index + _LOOK_AHEAD, found - 1)])
        piece = pieces[pairs[0, index]]
        one, other = segments[piece["segment"]], segments[pairs[1, index]]
        start, end = max(one["start"], other["start"]), min(one["end"], other["end"])
        gap = _between(one, other, start)
        if one["slot"] == other["slot"] or start >= end or _dot(gap, gap) > limit:
            continue
        opening = one["kind"] * (one["start"] == start) | other["kind"] * (other["start"] == start)
        closing = one["kind"] * (one["end"] == end) | other["kind"] * (other["end"] == end)
        gap = _between(one, other, end)
        parted = (closing & LEAVES or _dot(gap, gap) > limit) and not closing & UNFINISHED
        meets = start if opening & FIRST else np.nan
        count = _write(one, other, piece, meets, end if parted else np.nan, signals, count)
    return count


@inner_kernel
def _write(
    one: Record,
    other: Record,
    piece: Record,
    meets: float,
    parts: float,
    signals: Array,
    count: int,
) -> int:
    low, high = widen(min(one["slot"], other["slot"])), widen(max(one["slot"], other["slot"]))
    pair = (low << SLOT_BITS | high) << VERDICT_BITS
    if piece["start"] <= meets <= piece["end"]:
        signal, here, there = signals[count], position(one, meets), position(other, meets)
        signal["time"], signal["key"] = meets, pair | TOGETHER
        signal["x"], signal["y"] = (here[0] + there[0]) / 2, (here[1] + there[1]) / 2
        signal["z"] = (here[2] + there[2]) / 2
        count += 1
    if piece["start"] <= parts <= piece["end"]:
        signals[count]["time"], signals[count]["key"] = parts, pair | APART
        count += 1
    return count


@inner_kernel
def _crossings(
    one: Record, other: Record, radius: float, start: float, end: float
) -> tuple[float, float]:
    """When to signal that the two meet, and that they part. NaN stands for no signal."""
    before, after = _between(one, other, start), _between(one, other, end)
    # These two signs decide what happens, and the spans on either side compute the very same ones.
    # The roots only say when, so their rounding can never leave a contact open.
    out_before = _dot(before, before) - radius * radius
    out_after = _dot(after, after) - radius * radius
    appears = (one["kind"] != ONWARD and one["start"] == start) or (
        other["kind"] != ONWARD and other["start"] == start
    )
    if max(out_before, out_after) < 0:
        return start if appears else np.nan, np.nan

    drift = (after[0] - before[0], after[1] - before[1], after[2] - before[2])
    drift_squared, closing = _dot(drift, drift), -_dot(before, drift)
    discriminant = closing * closing - drift_squared * out_before
    noise = _GRAZE * drift_squared * _dot(before, before)
    dips = (closing > 0) & (closing < drift_squared) & (discriminant > noise)
    if not (dips | (min(out_before, out_after) < 0)):
        if out_before != 0:
            return np.nan, np.nan
        return (start, np.nan) if out_after == 0 else (np.nan, start)

    root, scale = np.sqrt(max(discriminant, 0.0)), (end - start) / drift_squared
    meets, parts = start, np.nan
    if out_before > 0:
        meets = strictly_after(start, _strictly_before(end, start + (closing - root) * scale))
    if out_after > 0:
        parts = min(start + (closing + root) * scale, end)
        if out_before <= 0:
            parts = strictly_after(start, parts)
        elif parts <= meets:
            return np.nan, np.nan
    return meets if appears or out_before >= 0 else np.nan, parts


@inner_kernel
def _strictly_before(bound: float, time: float) -> float:
    return time if time < bound else np.nextafter(bound, -np.inf)


@inner_kernel
def _between(one: Record, other: Record, time: float) -> Point:
    here, there = position(one, time), position(other, time)
    return here[0] - there[0], here[1] - there[1], here[2] - there[2]


@inner_kernel
def _dot(left: Point, right: Point) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2]
