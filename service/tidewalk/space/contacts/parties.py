"""Gathers pieces into *parties*, which search the grid together and are filed together.

A party is up to sixteen pieces of one cell and much the same time. It finds once what is near any
of them, and compares each such piece with all of its own at once.
"""

from typing import Any

import numpy as np

from tidewalk.core.jit import Argument, Emitter, intrinsic
from tidewalk.space.contacts.blocks import SEARCHING
from tidewalk.space.contacts.pieces import SLACK, GridScale
from tidewalk.space.geodesy import PLANE_HEIGHT
from tidewalk.space.lanes import (
    DOUBLE,
    LANES,
    LONG,
    SINGLE,
    WIDE_LANES,
    WORD,
    Lanes,
    strictly_before,
    transposed,
)

SINGLE_ERROR = 2.0**-23  # twice the rounding of a number to single precision


@intrinsic((np.int64, *[np.float64] * 9), first=np.int64, most=np.int32, face=np.int64)
def gather(
    emitter: Emitter,
    pieces: Argument,
    order: Argument,
    first: Argument,
    most: Argument,
    face: Argument,
    scale: Argument,
    blocks: Argument,
    searchers: Argument,
) -> Any:
    """For kernels: make searchers of the party whose first piece is `order[first]`, on this face.

    Returns its size; the least x, y and z, and the greatest; and the least `since`, the greatest
    `end` and the greatest `half`. It reads LANES rows of `order`, and a little past each piece.
    """
    builder, measures = emitter.builder, GridScale(*emitter.items(scale))
    start, end, *point, last_word = _load(emitter, pieces, order, first)
    half = last_word.cast("bitcast", LONG).cast("trunc", WORD).cast("bitcast", SINGLE)
    alike = _like_the_first(start, end, point, face.value, measures)
    unlike = ~(alike & (Lanes.numbered(emitter) < most.value))
    size = builder.cttz(builder.or_(unlike.bits(), LONG(1 << LANES)), unlike.value.type.element(0))
    # An exit takes no time, and concerns the segments that end at its very instant too.
    since = start.where(start < end, strictly_before(start, start))

    x, y, z = point[0], point[1], point[2].where(~point[2].equals(PLANE_HEIGHT), 0)
    length = abs(half).cast("fpext", DOUBLE)
    ball = (length * SLACK + (abs(x) + abs(y) + abs(z) + 1e-9) * SINGLE_ERROR).single()
    block = emitter.record(blocks, LONG(SEARCHING))
    for record, field, values in (
        (block, "start", (start - measures.epoch).single()),
        (block, "end", end),
        *((block, axis, each.single()) for axis, each in zip("xyz", (x, y, z), strict=True)),
        (block, "half", ball.where(half.cast("bitcast", WORD) >= 0, -ball)),
        (block, "segment", (last_word.cast("bitcast", LONG) >> 32).cast("trunc", WORD)),
        (searchers, "since", since),
        (searchers, "until", (end - measures.epoch).single()),
        (searchers, "piece", Lanes.load(emitter, emitter.element(order, [first.value]))),
    ):
        values.store(emitter.field(record, field, values.value.type.element))

    members = Lanes.numbered(emitter) < builder.trunc(size, WORD)
    low, high = (
        [each.where(members, blank).folded(pick) for each in (*point, *more)]
        for pick, blank, more in (
            (Lanes.at_most, np.inf, [since]),
            (Lanes.at_least, -np.inf, [end, length]),
        )
    )
    return emitter.tuple_of([size, *low[:3], *high[:3], low[3], *high[3:]])


def _load(emitter: Emitter, pieces: Argument, order: Argument, first: Argument) -> list[Lanes]:
    """The six words of each of sixteen pieces."""
    builder = emitter.builder

    def words(lane: int) -> Lanes:
        index = builder.load(emitter.element(order, [builder.add(first.value, LONG(lane))]))
        piece = emitter.record(pieces, builder.zext(index, LONG))
        return Lanes.load(emitter, emitter.field(piece, "start", DOUBLE), WIDE_LANES)

    rows = [words(lane) for lane in range(LANES)]
    halves = zip(transposed(rows[:WIDE_LANES]), transposed(rows[WIDE_LANES:]), strict=True)
    return [lower.picked(range(LANES), upper) for lower, upper in halves][:6]


def _like_the_first(
    start: Lanes, end: Lanes, point: list[Lanes], face: Any, scale: GridScale
) -> Lanes:
    """Which pieces are filed where the first is, and start at much the same time."""

    def agree(values: Lanes) -> Lanes:
        return values.equals(values.picked([0] * LANES))

    x, y, z = map(abs, point)
    upright = z >= x.at_least(y)
    alike = agree(upright) & (upright | agree(y >= x))
    faces = Lanes.of(start.emitter, [face] * LANES)
    for axis, metres in enumerate(point):
        alike &= agree((metres * scale.cells_per_metre).floor()) | faces.equals(axis)
    for time in (start, end):
        alike &= agree((time * scale.slabs_per_second).floor())
    apart = abs(start - start.picked([0] * LANES))
    return alike & (apart <= scale.party_seconds)
