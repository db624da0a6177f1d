"""Finds when two segments come within the radius and when they part, by solving a quadratic.

The answers are signals: "from this instant the pair is in contact", or "is not". A signal may
repeat what is already so, and a pair that stays within the radius gives none. That frees the join
from looking up any pair's state, and from meeting the segments in any particular order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tidewalk.core.intrinsics import lowest_bit, unsigned
from tidewalk.core.jit import Argument, Emitter, intrinsic, kernel
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.contacts.segment_pairs import (
    VECTORS,
    Lot,
    SegmentPairs,
    begin_vector,
    pair_of,
)
from tidewalk.space.lanes import DOUBLE, WIDE_LANES, Lanes, strictly_after, strictly_before
from tidewalk.space.records import layout
from tidewalk.space.rules.matching import may_meet
from tidewalk.space.sorting import time_order
from tidewalk.space.tracks.segments import (
    EXIT,
    FIRST,
    LEAVES,
    ONWARD,
    RULED_OUT,
    UNFINISHED,
    label_of,
)

# `key` holds the lower slot, the higher slot and the verdict. x, y and z are a start's place.
SIGNAL = layout(time="f8", key="i8", x="f8", y="f8", z="f8")
VERDICT_BITS = 2
VERDICT_MASK = (1 << VERDICT_BITS) - 1

# One pair's signals at one instant apply in this order. All but the first part it, and say why.
TOGETHER, BY_DISTANCE, BY_RULE, BY_SILENCE = range(4)

_GRAZE = 1e-14  # a pass that dips in by no more than rounding only touches the radius

# What a vector of pairs has to signal: the times at which each meets, then those at which each
# parts, and the places of the meetings.
SOLVED = layout(time=("f8", 2 * WIDE_LANES), **dict.fromkeys("xyz", ("f8", WIDE_LANES)))


def signal_order(signals: Array) -> Array:
    """By time, and then by key, so that the order owes nothing to the grid."""
    return time_order(signals["time"], signals["key"])


@kernel
def signal_pairs(
    lot: Lot, radius: float, hold: bool, codes: Array, scratch: Array, signals: Array
) -> int:
    """Write the signals, two at most, of each pair of a piece and a segment, and count them."""
    count, previous = 0, (np.nan, 0)
    for first in range(0, lot.size, VECTORS * WIDE_LANES):
        due = _solve_vectors(lot, first, radius, hold, scratch)
        while due:
            vector, bit = lowest_bit(due) >> 4, lowest_bit(due) & 15
            due ^= 1 << lowest_bit(due)
            solved, lane, meets = scratch[vector], bit & 7, bit < WIDE_LANES
            time, place = solved["time"][bit], unsigned(first + vector * WIDE_LANES + lane)
            piece, other = lot.pieces[lot.pairs[0, place]], lot.segments[lot.pairs[1, place]]
            one = lot.segments[piece["segment"]]
            verdict = _cause_of_parting(one, other, time) * (not meets)
            if not may_meet(codes, label_of(one), label_of(other)):
                # A new label ends a contact only if the rules forbid it, which shows no earlier.
                if not (hold and meets):
                    continue
                verdict = BY_RULE
            signal, key = signals[unsigned(count)], pair_of(one, other) << VERDICT_BITS | verdict
            signal["time"], signal["key"] = time, key
            signal["x"], signal["y"] = solved["x"][lane], solved["y"][lane]
            signal["z"] = solved["z"][lane]
            # A segment's pieces are filed side by side, and so are often found one after another.
            fresh = (time != previous[0]) | (key != previous[1])
            if (piece["start"] <= time) & (time <= piece["end"]) & fresh:
                count, previous = count + 1, (time, key)
    return count


@inner_kernel
def _solve_vectors(lot: Lot, first: int, radius: float, hold: bool, scratch: Array) -> int:
    """Fill the records of `scratch`, and return sixteen bits for each."""
    due = 0
    for vector in range(min(VECTORS, -((first - lot.size) // WIDE_LANES))):
        place = first + vector * WIDE_LANES
        lanes = begin_vector(lot, place)
        if hold:
            own = _solve_held(lot, place, radius, scratch[vector])
        else:
            own = _solve_linear(lot, place, radius, scratch[vector])
        due |= (own & (lanes << WIDE_LANES | lanes)) << 16 * vector
    return due


@inner_kernel
def _cause_of_parting(one: Record, other: Record, time: float) -> int:
    kinds = one["kind"] * (one["end"] == time) | other["kind"] * (other["end"] == time)
    exits = (one["kind"] & EXIT == EXIT) | (other["kind"] & EXIT == EXIT)
    if exits | (kinds & LEAVES != 0):
        return BY_RULE if kinds & RULED_OUT else BY_SILENCE
    return BY_DISTANCE


def _solver(times: Callable[[SegmentPairs, Any], tuple[Lanes, Lanes]]) -> Any:
    """An intrinsic that fills a record of SOLVED, and returns a bit for each time that counts.

    `times` says when to signal that pairs meet, and that they part. NaN stands for no signal.
    """

    @intrinsic(np.int64, first=np.int64, radius=np.float64)
    def solve(
        emitter: Emitter, lot: Argument, first: Argument, radius: Argument, solved: Argument
    ) -> Any:
        pairs = SegmentPairs.load(emitter, lot, first)
        meets, parts = times(pairs, radius.value)
        middle = pairs.one.position(meets).plus(pairs.other.position(meets)).times(0.5)
        for axis, values in middle._asdict().items():
            values.store(emitter.field(solved, axis, DOUBLE))
        both = range(2 * WIDE_LANES)
        due = meets.picked(both, parts)
        due.store(emitter.field(solved, "time", DOUBLE))
        return (due.equals(due) & pairs.distinct().picked(both)).bits()

    return solve


@_solver
def _solve_linear(pairs: SegmentPairs, radius: Any) -> tuple[Lanes, Lanes]:
    one, other, start, end, _, after = pairs
    (meets, parts), spans = _crossings(pairs, radius), start < end
    # An exit takes no time, and parts its object from all that it may have been in contact with.
    exits = start.equals(end) & (one.are(EXIT) ^ other.are(EXIT))
    near = after.dot(after) <= start.alike(radius) * 1.001 * radius
    met = (one.start.at_most(other.start) < end) & near
    return meets.where(spans), parts.where(spans, end.where(exits & met))


def _crossings(pairs: SegmentPairs, radius: Any) -> tuple[Lanes, Lanes]:
    one, other, start, end, before, after = pairs
    # These two signs decide what happens, and the spans on either side compute the very same ones.
    # The roots only say when, so their rounding can never leave a contact open.
    limit = start.alike(radius) * radius
    out_before, out_after = before.dot(before) - limit, after.dot(after) - limit
    enters, leaves, on_edge = out_before > 0, out_after > 0, out_before.equals(0)
    drift = after.less(before)
    drift_squared, closing = drift.dot(drift), -before.dot(drift)
    discriminant = closing * closing - drift_squared * out_before
    noise = drift_squared * _GRAZE * before.dot(before)
    dips = (closing > 0) & (closing < drift_squared) & (discriminant > noise)
    comes_within = dips | (out_before < 0) | (out_after < 0)

    root, scale = discriminant.at_least(0).sqrt(), (end - start) / drift_squared
    entry = strictly_after(start, strictly_before(end, start + (closing - root) * scale))
    exit_ = (start + (closing + root) * scale).at_most(end)
    lasts = ~(enters & leaves & (exit_ <= entry))
    new = [~each.kind.equals(ONWARD) & each.start.equals(start) for each in (one, other)]
    meets = entry.where(enters, start.where(new[0] | new[1] | on_edge)).where(lasts)
    parts = strictly_after(start, exit_).where(leaves & lasts)
    # A pair that never comes within the radius is still in contact while it keeps to the edge.
    stays = out_after.equals(0)
    return (
        meets.where(comes_within, start.where(on_edge & stays)),
        parts.where(comes_within, start.where(on_edge & ~stays)),
    )


@_solver
def _solve_held(pairs: SegmentPairs, radius: Any) -> tuple[Lanes, Lanes]:
    """Under hold motion, pairs meet and part only as one of them moves."""
    one, other, start, end, before, after = pairs
    limit = start.alike(radius) * radius
    together = (start < end) & (before.dot(before) <= limit)
    opening = one.kind.where(one.start.equals(start), 0) | other.kind.where(
        other.start.equals(start), 0
    )
    closing = one.kind.where(one.end.equals(end), 0) | other.kind.where(other.end.equals(end), 0)
    parting = (closing & LEAVES > 0) | (after.dot(after) > limit)
    return (
        start.where(together & (opening & FIRST > 0)),
        end.where(together & parting & (closing & UNFINISHED).equals(0)),
    )
