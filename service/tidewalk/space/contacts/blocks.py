"""Pieces of segments, stored sixteen to a block so that one vector comparison tests them all.

A piece is known by its *address*: its block's number times LANES, plus its lane.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tidewalk.core.jit import Argument, Emitter, intrinsic
from tidewalk.space.lanes import DOUBLE, LANES, LONG, SINGLE, WORD, Lanes
from tidewalk.space.records import layout

# x, y, z and `half` are as in a piece. Only `end` has to be exact: it must tell a piece that ends
# as another starts from one that overlaps it.
BLOCK = layout(
    end=("f8", LANES),
    **dict.fromkeys(("start", "x", "y", "z", "half"), ("f4", LANES)),
    segment=("u4", LANES),
)

# The pieces that search together lie in this block. Beside it they have a record of SEARCHERS.
SEARCHING = 1
SEARCHERS = layout(since=("f8", LANES), until=("f4", LANES), piece=("u4", LANES))


class _Probe(NamedTuple):
    """It looks for the pieces of its time that come within `outer`, and do not stay in `inner`."""

    since: Lanes
    until: Lanes
    x: Lanes
    y: Lanes
    z: Lanes
    outer: Lanes
    inner: Lanes

    def matches(self, field: Callable[[str, Any], Lanes]) -> Lanes:
        x, y, z = (
            field("x", SINGLE) - self.x,
            field("y", SINGLE) - self.y,
            field("z", SINGLE) - self.z,
        )
        squared, half = x * x + y * y + z * z, field("half", SINGLE)
        reach, room = self.outer + abs(half), (self.inner - half).where(half > 0, 0)
        near = (squared <= reach * reach) & (room * abs(room) <= squared)
        return (self.since < field("end", DOUBLE)) & (field("start", SINGLE) <= self.until) & near


def _lanes_of(emitter: Emitter, record: Argument) -> Callable[[str, Any], Lanes]:
    return lambda name, kind: Lanes.load(emitter, emitter.field(record, name, kind))


def _append(emitter: Emitter, found: Lanes, count: Any, *rows: tuple[Any, Lanes]) -> Any:
    for first, numbers in rows:
        numbers.store(emitter.builder.gep(first, [count]))
    return emitter.builder.add(count, found.count())


@intrinsic(
    np.int64,
    number=np.int32,
    filled=np.int32,
    probe=(np.float64, *[np.float32] * 6),
    count=np.int64,
)
def match_block(
    emitter: Emitter,
    blocks: Argument,
    number: Argument,
    filled: Argument,
    probe: Argument,
    addresses: Argument,
    count: Argument,
) -> Any:
    """For kernels: append the addresses in a block that match a probe, and return the new count.

    It needs room for LANES more.
    """
    block = emitter.record(blocks, emitter.builder.zext(number.value, LONG))
    wanted = _Probe(*(Lanes.spread(emitter, each) for each in emitter.items(probe)))
    lanes = Lanes.numbered(emitter)
    found = (lanes < filled.value) & wanted.matches(_lanes_of(emitter, block))
    own = lanes + emitter.builder.mul(number.value, WORD(LANES))
    return _append(emitter, found, count.value, (emitter.data(addresses), own.packed(found)))


@intrinsic(np.int64, size=np.int32, radii=(np.float32, np.float32), count=np.int64)
def match_searchers(
    emitter: Emitter,
    blocks: Argument,
    searchers: Argument,
    size: Argument,
    radii: Argument,
    addresses: Argument,
    pairs: Argument,
    count: Argument,
) -> Any:
    """For kernels: pair the searchers with the pieces at these addresses, and return the new count.

    `radii` are the outer and the inner. A searcher's own address is paired with those after it.
    """
    builder, lanes = emitter.builder, Lanes.numbered(emitter)
    own, extra = (
        _lanes_of(emitter, r) for r in (emitter.record(blocks, LONG(SEARCHING)), searchers)
    )
    (outer, inner), half = emitter.items(radii), own("half", SINGLE)
    probes = _Probe(
        extra("since", DOUBLE),
        extra("until", SINGLE),
        own("x", SINGLE),
        own("y", SINGLE),
        own("z", SINGLE),
        abs(half) + outer,
        (-half + inner).where(half > 0, 0),
    )
    pieces, own_addresses = (
        extra("piece", WORD),
        (lanes + SEARCHING * LANES).where(lanes < size.value, 0),
    )
    rows: Sequence[Any] = [emitter.element(pairs, [LONG(row), LONG(0)]) for row in (0, 1)]

    def pair(address: Any, count: Any) -> Any:
        wide = builder.zext(address, LONG)
        block = emitter.record(blocks, builder.udiv(wide, LONG(LANES)))

        def other(name: str, kind: Any) -> Lanes:
            place = builder.gep(emitter.field(block, name, kind), [builder.urem(wide, LONG(LANES))])
            return Lanes.spread(emitter, builder.load(place))

        is_own = builder.icmp_unsigned("<", address, WORD((SEARCHING + 1) * LANES))
        found = (own_addresses > builder.select(is_own, address, WORD(0))) & probes.matches(other)
        return _append(
            emitter,
            found,
            count,
            (rows[0], pieces.packed(found)),
            (rows[1], other("segment", WORD)),
        )

    return emitter.fold(pair, addresses, count.value)


@intrinsic(number=np.int64, filled=np.int32, first=np.int32)
def copy_searchers(
    emitter: Emitter, blocks: Argument, number: Argument, filled: Argument, first: Argument
) -> None:
    """For kernels: put the searchers from this one on behind the lanes that a block has filled."""
    builder, kept = emitter.builder, Lanes.numbered(emitter) < filled.value
    source, target = (emitter.record(blocks, each) for each in (LONG(SEARCHING), number.value))
    shift = builder.sub(first.value, filled.value)
    for name in BLOCK.names or ():
        kind = DOUBLE if name == "end" else WORD
        new = Lanes.load(emitter, builder.gep(emitter.field(source, name, kind), [shift]))
        place = emitter.field(target, name, kind)
        Lanes.load(emitter, place).where(kept, new).store(place)
