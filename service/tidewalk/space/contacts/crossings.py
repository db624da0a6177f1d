"""Finds when two segments come within the radius and when they part, by solving a quadratic.

The answers are signals: "from this instant the pair is in contact", or "is not". A signal may
repeat what is already so, and a pair that stays within the radius gives none. That frees the join
from looking up any pair's state, and from meeting the segments in any particular order.
"""

import numpy as np

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.contacts.pair_table import SLOT_BITS
from tidewalk.space.records import layout, order_by, stable_order
from tidewalk.space.rules.matching import may_meet
from tidewalk.space.tracks.segments import (
    FIRST,
    LEAVES,
    ONWARD,
    RULED_OUT,
    UNFINISHED,
    is_exit,
    label_of,
    position,
    strictly_after,
)

# `key` holds the lower slot, the higher slot and the verdict. x, y and z are a start's place.
SIGNAL = layout(time="f8", key="i8", x="f8", y="f8", z="f8")
VERDICT_BITS = 2
VERDICT_MASK = (1 << VERDICT_BITS) - 1

# One pair's signals at one instant apply in this order. All but the first part it, and say why.
TOGETHER, BY_DISTANCE, BY_RULE, BY_SILENCE = range(4)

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
    pairs: Array,
    found: int,
    pieces: Array,
    segments: Array,
    radius: float,
    codes: Array,
    signals: Array,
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
        count = _signal(one, other, radius, codes, piece, signals, count)
    return count


@inner_kernel
def _may_signal(one: Record, other: Record, radius: float, piece: Record) -> bool:
    """False only if the two stay well in, or well out. An exit gives NaN, and so True."""
    start, end = max(piece["start"], other["start"]), min(piece["end"], other["end"])
    here, speed = _motion(one, start)
    there, other_speed = _motion(other, start)
    before = (here[0] - there[0], here[1] - there[1], here[2] - there[2])
    drift = (speed[0] - other_speed[0], speed[1] - other_speed[1], speed[2] - other_speed[2])
    sag = dot(drift, drift) * (end - start) * (end - start)
    first = dot(before, before)
    last, limit = first + 2 * (end - start) * dot(before, drift) + sag, radius * radius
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
    one: Record,
    other: Record,
    radius: float,
    codes: Array,
    piece: Record,
    signals: Array,
    count: int,
) -> int:
    """Append the signals that fall within a piece of `one`, and return the new count."""
    start, end = max(one["start"], other["start"]), min(one["end"], other["end"])
    if start > end or not may_meet(codes, label_of(one), label_of(other)):
        return count
    cause = BY_DISTANCE
    if start < end:
        meets, parts = _crossings(one, other, radius, start, end)
    elif is_exit(one) != is_exit(other):
        cause = _cause_of_leaving(one["kind"] | other["kind"])
        gap = between(one, other, end)
        met = min(one["start"], other["start"]) < end and dot(gap, gap) <= 1.001 * radius * radius
        meets, parts = np.nan, end if met else np.nan
    else:
        return count
    return _write(one, other, piece, meets, parts, cause, signals, count)


@kernel
def signal_held_pairs(
    pairs: Array,
    found: int,
    pieces: Array,
    segments: Array,
    radius: float,
    codes: Array,
    signals: Array,
) -> int:
    """`signal_pairs` for hold motion, in which pairs meet and part only as one of them moves."""
    count, limit = 0, radius * radius
    for index in range(found):
        prefetch(segments, pairs[1, min(index + _LOOK_AHEAD, found - 1)])
        piece = pieces[pairs[0, index]]
        one, other = segments[piece["segment"]], segments[pairs[1, index]]
        start, end = max(one["start"], other["start"]), min(one["end"], other["end"])
        gap = between(one, other, start)
        if one["slot"] == other["slot"] or start >= end or dot(gap, gap) > limit:
            continue
        opening = one["kind"] * (one["start"] == start) | other["kind"] * (other["start"] == start)
        closing = one["kind"] * (one["end"] == end) | other["kind"] * (other["end"] == end)
        meets, parts = start if opening & FIRST else np.nan, np.nan
        gap = between(one, other, end)
        cause = _cause_of_leaving(closing) if closing & LEAVES else BY_DISTANCE
        if not may_meet(codes, label_of(one), label_of(other)):
            # A new label ends a contact only if the rules forbid it, which shows no earlier.
            meets, parts, cause = np.nan, meets, BY_RULE
        elif (closing & LEAVES or dot(gap, gap) > limit) and not closing & UNFINISHED:
            parts = end
        count = _write(one, other, piece, meets, parts, cause, signals, count)
    return count


@inner_kernel
def _cause_of_leaving(kinds: int) -> int:
    return BY_RULE if kinds & RULED_OUT else BY_SILENCE


@inner_kernel
def pair_of(one: Record, other: Record) -> int:
    """One number for the objects of two segments: the lower slot, and then the higher."""
    low, high = widen(min(one["slot"], other["slot"])), widen(max(one["slot"], other["slot"]))
    return low << SLOT_BITS | high


@inner_kernel
def _write(
    one: Record,
    other: Record,
    piece: Record,
    meets: float,
    parts: float,
    cause: int,
    signals: Array,
    count: int,
) -> int:
    pair = pair_of(one, other) << VERDICT_BITS
    if piece["start"] <= meets <= piece["end"]:
        signal, here, there = signals[count], position(one, meets), position(other, meets)
        signal["time"], signal["key"] = meets, pair | TOGETHER
        signal["x"], signal["y"] = (here[0] + there[0]) / 2, (here[1] + there[1]) / 2
        signal["z"] = (here[2] + there[2]) / 2
        count += 1
    if piece["start"] <= parts <= piece["end"]:
        signals[count]["time"], signals[count]["key"] = parts, pair | cause
        count += 1
    return count


@inner_kernel
def _crossings(
    one: Record, other: Record, radius: float, start: float, end: float
) -> tuple[float, float]:
    """When to signal that the two meet, and that they part. NaN stands for no signal."""
    before, after = between(one, other, start), between(one, other, end)
    # These two signs decide what happens, and the spans on either side compute the very same ones.
    # The roots only say when, so their rounding can never leave a contact open.
    out_before = dot(before, before) - radius * radius
    out_after = dot(after, after) - radius * radius
    appears = (one["kind"] != ONWARD and one["start"] == start) or (
        other["kind"] != ONWARD and other["start"] == start
    )
    if max(out_before, out_after) < 0:
        return start if appears else np.nan, np.nan

    drift = (after[0] - before[0], after[1] - before[1], after[2] - before[2])
    drift_squared, closing = dot(drift, drift), -dot(before, drift)
    discriminant = closing * closing - drift_squared * out_before
    noise = _GRAZE * drift_squared * dot(before, before)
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
def between(one: Record, other: Record, time: float) -> Point:
    here, there = position(one, time), position(other, time)
    return here[0] - there[0], here[1] - there[1], here[2] - there[2]


@inner_kernel
def dot(left: Point, right: Point) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2]
