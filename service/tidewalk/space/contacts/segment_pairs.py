"""Pairs of segments as vectors, for the intrinsics that work on eight pairs at once."""

from typing import Any, NamedTuple

import numpy as np

from tidewalk.core.intrinsics import prefetch, unsigned, widen
from tidewalk.core.jit import Argument, Emitter, intrinsic
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.contacts.pair_table import SLOT_BITS
from tidewalk.space.lanes import DOUBLE, LONG, WIDE_LANES, WORD, Lanes, transposed
from tidewalk.space.tracks.segments import HELD

VECTORS = 4  # so many are worked out before any is read, so that their divisions overlap

_LOOK_AHEAD = 5 * WIDE_LANES


class Points(NamedTuple):
    x: Lanes
    y: Lanes
    z: Lanes

    def plus(self, other: "Points") -> "Points":
        return Points(*(own + its for own, its in zip(self, other, strict=True)))

    def less(self, other: "Points") -> "Points":
        return Points(*(own - its for own, its in zip(self, other, strict=True)))

    def times(self, factor: Any) -> "Points":
        return Points(*(own * factor for own in self))

    def where(self, mask: Lanes, otherwise: "Points") -> "Points":
        return Points(*(own.where(mask, its) for own, its in zip(self, otherwise, strict=True)))

    def dot(self, other: "Points") -> Lanes:
        return self.x * other.x + self.y * other.y + self.z * other.z


class Segments(NamedTuple):
    start: Lanes
    end: Lanes
    origin: Points
    target: Points
    slot: Lanes
    kind: Lanes

    @classmethod
    def load(cls, emitter: Emitter, segments: Argument, rows: list[Any]) -> "Segments":
        """A segment is eight floats, and a word that begins with its slot and ends in its kind."""
        records = [emitter.record(segments, row) for row in rows]
        floats = (emitter.field(record, "start", DOUBLE) for record in records)
        start, end, *axes = transposed([Lanes.load(emitter, each, WIDE_LANES) for each in floats])
        words = [emitter.builder.load(emitter.field(record, "slot", LONG)) for record in records]
        last = Lanes.of(emitter, words)
        return cls(start, end, Points(*axes[:3]), Points(*axes[3:]), last & 0xFFFFFFFF, last >> 56)

    def are(self, flags: int) -> Lanes:
        return (self.kind & flags).equals(flags)

    def position(self, time: Lanes) -> Points:
        """Exactly the ping at either end, so that neighbouring segments agree to the last bit."""
        share = ((time - self.start) / (self.end - self.start)).where(~self.are(HELD), 0)
        along = self.origin.plus(self.target.less(self.origin).times(share))
        return self.target.where(time >= self.end, along)


class SegmentPairs(NamedTuple):
    """`one` has the piece. They overlap from `start` to `end`, with these gaps at the two."""

    one: Segments
    other: Segments
    start: Lanes
    end: Lanes
    before: Points
    after: Points

    @classmethod
    def load(cls, emitter: Emitter, lot: Argument, first: Argument) -> "SegmentPairs":
        """The pairs of a `Lot` from this one on."""
        builder, (pairs, _, pieces, segments) = emitter.builder, emitter.parts(lot)

        def read(address: Any) -> Any:
            return builder.zext(builder.load(address), LONG)

        places = [builder.add(first.value, LONG(lane)) for lane in range(WIDE_LANES)]
        own, rows = ([read(emitter.element(pairs, [LONG(r), p])) for p in places] for r in (0, 1))
        own = [read(emitter.field(emitter.record(pieces, each), "segment", WORD)) for each in own]
        one, other = (Segments.load(emitter, segments, each) for each in (own, rows))
        start, end = one.start.at_least(other.start), one.end.at_most(other.end)
        before, after = (one.position(time).less(other.position(time)) for time in (start, end))
        return cls(one, other, start, end, before, after)

    def distinct(self) -> Lanes:
        return ~self.one.slot.equals(self.other.slot)


class Lot(NamedTuple):
    """Pairs of a piece and a segment. There is room behind them to fill the last vector."""

    pairs: Array  # a row of pieces and a row of segments
    size: int
    pieces: Array
    segments: Array


@inner_kernel
def begin_vector(lot: Lot, first: int) -> int:
    """Get ready to load the pairs from this one on, and return a bit for each in the lot."""
    pairs, last = lot.pairs, lot.size - 1
    if first + WIDE_LANES + _LOOK_AHEAD > lot.size:
        for place in range(lot.size, first + WIDE_LANES):
            pairs[0, place], pairs[1, place] = pairs[0, last], pairs[1, last]
        return (1 << min(lot.size - first, WIDE_LANES)) - 1
    for lane in range(WIDE_LANES):
        place = unsigned(first + _LOOK_AHEAD + lane)
        prefetch(lot.segments, pairs[1, place])
        prefetch(lot.segments, lot.pieces[pairs[0, place]]["segment"])
    return (1 << WIDE_LANES) - 1


@intrinsic(np.int64, first=np.int64, bits=np.int32, kept=np.int64)
def keep_pairs(
    emitter: Emitter, pairs: Argument, first: Argument, bits: Argument, kept: Argument
) -> Any:
    """For kernels: move a vector's pairs that have a bit behind those kept, and count them all."""
    lane_bits = Lanes.of(emitter, [WORD(1 << lane) for lane in range(WIDE_LANES)])
    wanted = lane_bits & bits.value > 0
    for row in map(LONG, (0, 1)):
        numbers = Lanes.load(emitter, emitter.element(pairs, [row, first.value]), WIDE_LANES)
        numbers.packed(wanted).store(emitter.element(pairs, [row, kept.value]))
    return emitter.builder.add(kept.value, wanted.count())


@inner_kernel
def pair_of(one: Record, other: Record) -> int:
    """One number for the objects of two segments: the lower slot, and then the higher."""
    low, high = widen(min(one["slot"], other["slot"])), widen(max(one["slot"], other["slot"]))
    return low << SLOT_BITS | high
