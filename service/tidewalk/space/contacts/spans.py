"""Measures each pair of segments that is in contact: how close it comes, and how long it lasts."""

from typing import Any

import numpy as np

from tidewalk.core.intrinsics import lowest_bit, unsigned
from tidewalk.core.jit import Argument, Emitter, intrinsic, kernel
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.segment_pairs import (
    VECTORS,
    Lot,
    Points,
    SegmentPairs,
    begin_vector,
    keep_pairs,
    pair_of,
)
from tidewalk.space.lanes import DOUBLE, WIDE_LANES, Lanes, strictly_after
from tidewalk.space.records import layout
from tidewalk.space.rules.matching import may_meet
from tidewalk.space.tracks.segments import HELD, ONWARD, label_of

# The two are closest at `time`, and the contact of that instant lasts at least `until`. `squared`
# is their distance then, in square metres. `label_low` is that of the lower slot.
SPAN = layout(pair="i8", time="f8", until="f8", squared="f8", label_low="u4", label_high="u4")

# The same for a vector of pairs.
MEASURED = layout(**dict.fromkeys(("time", "until", "squared"), ("f8", WIDE_LANES)))


@kernel
def measure_pairs(
    lot: Lot, radius: float, every_span: bool, codes: Array, scratch: Array, spans: Array
) -> tuple[int, int]:
    """Write the span, if any, of each pair of a piece and a segment.

    Unless `every_span` is wanted, those are left out in which a contact gets no closer. The lot
    keeps only the pairs that may signal. Returns the count of spans, and of those pairs.
    """
    count = kept = 0
    for first in range(0, lot.size, VECTORS * WIDE_LANES):
        vectors, wanted, eventful = min(VECTORS, -((first - lot.size) // WIDE_LANES)), 0, 0
        for vector in range(vectors):
            shift = vector * WIDE_LANES
            lanes = begin_vector(lot, first + shift)
            found = _measure(lot, first + shift, radius, every_span, scratch[vector])
            wanted |= (found & lanes) << shift
            eventful |= (found >> WIDE_LANES & lanes) << shift
        while wanted:
            bit, wanted = lowest_bit(wanted), wanted & (wanted - 1)
            measured, lane, place = scratch[bit >> 3], bit & 7, unsigned(first + bit)
            piece, other = lot.pieces[lot.pairs[0, place]], lot.segments[lot.pairs[1, place]]
            one = lot.segments[piece["segment"]]
            span, swapped = spans[unsigned(count)], one["slot"] > other["slot"]
            span["pair"], time = pair_of(one, other), measured["time"][lane]
            span["time"], span["until"] = time, measured["until"][lane]
            span["squared"], labels = measured["squared"][lane], (label_of(one), label_of(other))
            span["label_low"] = labels[1] if swapped else labels[0]
            span["label_high"] = labels[0] if swapped else labels[1]
            count += (piece["start"] <= time) & (time <= piece["end"]) & may_meet(codes, *labels)
        for shift in range(0, vectors * WIDE_LANES, WIDE_LANES):
            kept = keep_pairs(lot.pairs, first + shift, eventful >> shift, kept)
    return count, kept


@intrinsic(np.int64, first=np.int64, radius=np.float64, every_span=np.bool_)
def _measure(
    emitter: Emitter,
    lot: Argument,
    first: Argument,
    radius: Argument,
    every_span: Argument,
    measured: Argument,
) -> Any:
    """Fill MEASURED, and return a bit for each span wanted, then each that may signal."""
    pairs = SegmentPairs.load(emitter, lot, first)
    one, other, start, end, before, after = pairs
    limit, after = start.alike(radius.value) * radius.value, before.where(one.are(HELD), after)
    drift = after.less(before)
    closing = -before.dot(drift)
    share = (closing.at_least(0) / (drift.dot(drift) + 1e-300)).at_most(1)
    gap, time = before.plus(drift.times(share)), (start + share * (end - start)).at_most(end)
    # A contact's start is moved in the same way.
    time = strictly_after(start, time).where(before.dot(before) > limit, time)
    until = end.where(after.dot(after) <= limit, time)
    for name, values in (("time", time), ("until", until), ("squared", _level_squared(gap, pairs))):
        values.store(emitter.field(measured, name, DOUBLE))
    onward = (one.kind | other.kind).equals(ONWARD)
    wanted = (closing > 0) | ~onward | every_span.value
    wanted &= (start < end) & pairs.distinct() & (gap.dot(gap) <= limit)
    inside = (before.dot(before) < limit) & (after.dot(after) < limit) & onward
    eventful = ~((start < end) & (inside | (gap.dot(gap) > limit * 1.001)))
    return wanted.picked(range(2 * WIDE_LANES), eventful).bits()


def _level_squared(gap: Points, pairs: SegmentPairs) -> Lanes:
    """The squared gap without its height, since a chord runs below the Earth's surface."""
    one, other = pairs.one, pairs.other
    # Where a hold leads depends on whether a watermark has cut it, so that must play no part.
    own, its = (each.origin.where(each.are(HELD), each.target) for each in (one, other))
    up = one.origin.plus(own).plus(other.origin.plus(its))
    return (gap.dot(gap) - gap.dot(up) * gap.dot(up) / up.dot(up)).at_least(0)
