"""Measures each pair of segments that is in contact: how close it comes, and how long it lasts."""

import numpy as np

from tidewalk.core.intrinsics import prefetch
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.contacts.crossings import between, dot, pair_of
from tidewalk.space.records import layout
from tidewalk.space.rules.matching import may_meet
from tidewalk.space.tracks.segments import HELD, ONWARD, label_of, strictly_after

# The two are closest at `time`, and the contact of that instant lasts at least `until`. `squared`
# is their distance then, in square metres. `label_low` is that of the lower slot.
SPAN = layout(pair="i8", time="f8", until="f8", squared="f8", label_low="u4", label_high="u4")

_LOOK_AHEAD = 16


@kernel
def measure_pairs(
    pairs: Array,
    found: int,
    pieces: Array,
    segments: Array,
    radius: float,
    codes: Array,
    every_span: bool,
    spans: Array,
) -> int:
    """Write the span, if any, of each pair of a piece and a segment, and count them.

    Unless `every_span` is wanted, those are left out in which a contact gets no closer.
    """
    count, limit = 0, radius * radius
    for index in range(found):
        prefetch(segments, pairs[1, min(index + _LOOK_AHEAD, found - 1)])
        piece = pieces[pairs[0, index]]
        one, other = segments[piece["segment"]], segments[pairs[1, index]]
        start, end = max(one["start"], other["start"]), min(one["end"], other["end"])
        if start >= end or not may_meet(codes, label_of(one), label_of(other)):
            continue
        before = between(one, other, start)
        after = before if one["kind"] & HELD else between(one, other, end)
        drift = (after[0] - before[0], after[1] - before[1], after[2] - before[2])
        closing = -dot(before, drift)
        share = min(max(closing, 0.0) / (dot(drift, drift) + 1e-300), 1.0)
        gap = (
            before[0] + share * drift[0],
            before[1] + share * drift[1],
            before[2] + share * drift[2],
        )
        time = min(start + share * (end - start), end)
        if dot(before, before) > limit:
            time = strictly_after(start, time)  # as the contact's start is
        span, swapped = spans[count], one["slot"] > other["slot"]
        span["pair"], span["time"] = pair_of(one, other), time
        span["until"] = end if dot(after, after) <= limit else time
        span["squared"] = _level_squared(gap, one, other)
        span["label_low"] = label_of(other) if swapped else label_of(one)
        span["label_high"] = label_of(one) if swapped else label_of(other)
        wanted = every_span | (closing > 0) | (one["kind"] | other["kind"] != ONWARD)
        own = (piece["start"] <= time) & (time <= piece["end"]) & (one["slot"] != other["slot"])
        count += wanted & own & (dot(gap, gap) <= limit)
    return count


@inner_kernel
def _level_squared(gap: Point, one: Record, other: Record) -> float:
    """The squared gap without its height, since a chord runs below the Earth's surface."""
    up = (
        (one["x0"] + one["x1"]) + (other["x0"] + other["x1"]),
        (one["y0"] + one["y1"]) + (other["y0"] + other["y1"]),
        (one["z0"] + one["z1"]) + (other["z0"] + other["z1"]),
    )
    return float(np.maximum(dot(gap, gap) - dot(gap, up) ** 2 / dot(up, up), 0.0))
