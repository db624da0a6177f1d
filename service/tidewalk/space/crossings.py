"""When two segments come within the radius, and when they part: one quadratic for each pair.

The answers are signals: "from this instant the pair is in contact", or "is not". A signal may
repeat what is already so, and a pair that stays within the radius gives none. That frees the join
from looking up any pair's state, and from meeting the segments in any particular order.
"""

import numpy as np

from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.records import layout
from tidewalk.space.segments import EXIT, HELD, ONWARD, position

# `key` holds the lower slot, the higher slot and the verdict. x, y and z are a start's place.
SIGNAL = layout(time="f8", key="i8", x="f8", y="f8", z="f8")
SLOT_BITS = 26
VERDICT_BITS = 2

# Of one pair's signals at one instant, the highest verdict counts.
MOVED_OFF = 0  # under hold motion; the new place may be just as near
TOGETHER = 1
APART = 2


@inner_kernel
def signal_crossings(
    one: Record,
    other: Record,
    radius: float,
    window: tuple[float, float],
    signals: Array,
    count: int,
) -> int:
    """Append the pair's signals, at most two, that fall in `window`. Returns the new count."""
    start, end = max(one["start"], other["start"]), min(one["end"], other["end"])
    if start < end:
        meets, parts = _crossings(one, other, radius, start, end)
        verdict = APART
    elif start == end and (one["kind"] == EXIT) != (other["kind"] == EXIT):
        gap = _between(one, other, end)
        met = min(one["start"], other["start"]) < end and _dot(gap, gap) <= 1.001 * radius * radius
        meets, parts = np.nan, end if met else np.nan
        verdict = MOVED_OFF if one["kind"] == HELD or other["kind"] == HELD else APART
    else:
        return count
    low, high = np.int64(min(one["slot"], other["slot"])), np.int64(max(one["slot"], other["slot"]))
    pair = (low << SLOT_BITS | high) << VERDICT_BITS
    if window[0] <= meets <= window[1]:
        signal, here, there = signals[count], position(one, meets), position(other, meets)
        signal["time"], signal["key"] = meets, pair | TOGETHER
        signal["x"], signal["y"] = (here[0] + there[0]) / 2, (here[1] + there[1]) / 2
        signal["z"] = (here[2] + there[2]) / 2
        count += 1
    if window[0] <= parts <= window[1]:
        signals[count]["time"], signals[count]["key"] = parts, pair | verdict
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
    dips = (closing > 0) & (closing < drift_squared) & (discriminant > 0)
    if not (dips | (min(out_before, out_after) < 0)):
        if out_before != 0:
            return np.nan, np.nan
        return (start, np.nan) if out_after == 0 else (np.nan, start)

    root, scale = np.sqrt(max(discriminant, 0.0)), (end - start) / drift_squared
    meets, parts = start, np.nan
    if out_before > 0:
        meets = _after(start, _before(end, start + (closing - root) * scale))
    if out_after > 0:
        parts = min(start + (closing + root) * scale, end)
        if out_before <= 0:
            parts = _after(start, parts)
        elif parts <= meets:
            return np.nan, np.nan
    return meets if appears or out_before >= 0 else np.nan, parts


@inner_kernel
def _after(bound: float, time: float) -> float:
    return time if time > bound else np.nextafter(bound, np.inf)


@inner_kernel
def _before(bound: float, time: float) -> float:
    return time if time < bound else np.nextafter(bound, -np.inf)


@inner_kernel
def _between(one: Record, other: Record, time: float) -> Point:
    here, there = position(one, time), position(other, time)
    return here[0] - there[0], here[1] - there[1], here[2] - there[2]


@inner_kernel
def _dot(left: Point, right: Point) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2]
