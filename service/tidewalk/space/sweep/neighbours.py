"""Each node's neighbours, laid out so that most lists are one cache line and one vector."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from tidewalk.core.intrinsics import lowest_bit, prefetch, unsigned, widen
from tidewalk.core.jit import Argument, Emitter, intrinsic, kernel
from tidewalk.core.lists import Lists, bounds, extend, grown, remove_at, sized_lists
from tidewalk.space.compiled import Array, inner_kernel
from tidewalk.space.lanes import LANES, WORD, Lanes, aligned_zeros

FEW = 8  # most nodes have no more neighbours than this


def laid_out(neighbours: Lists, nodes: int) -> Lists:
    """The same lists for this many nodes, with room to grow.

    One that is shorter than LANES is at *home*: it starts at its node's number times that, and is
    padded with the node itself. The home of a list that has moved away has no padding.
    """
    sizes = grown(neighbours.spans, nodes)["size"][:nodes]
    away = np.where(sizes < LANES, 0, 2 * sizes)
    spare = 2 * nodes + int(away.sum()) + 64
    spans, items, used = sized_lists(np.append(np.full(nodes, LANES), away), np.uint32, spare)
    spans, items = (
        spans.take(np.arange(nodes) + nodes * (away > 0)),
        aligned_zeros(len(items), "u4"),
    )
    items[: nodes * LANES].reshape(nodes, LANES)[:] = (np.arange(nodes) + (away > 0))[:, None]
    _copy_lists(neighbours, laid := Lists(spans, items, used))
    return laid


@kernel
def _copy_lists(source: Lists, target: Lists) -> None:
    for node in range(len(source.spans)):
        for index in range(*bounds(source, node)):
            target.items[extend(target, node)] = source.items[index]


@inner_kernel
def prefetch_home(neighbours: Lists, node: int) -> None:
    prefetch(neighbours.items, node * LANES)


@inner_kernel
def at_home(neighbours: Lists, node: int, place: int) -> int:
    return widen(neighbours.items[unsigned(node * LANES + place)])


@inner_kernel
def has_few_at_home(neighbours: Lists, node: int) -> bool:
    """Whether the first FEW places of a node's home have all its neighbours, and else padding."""
    return at_home(neighbours, node, FEW) == node


@inner_kernel
def remove_neighbour(neighbours: Lists, node: int, other: int) -> None:
    index = neighbours.spans[node]["start"]
    while not _lanes_with(neighbours.items, index, other):
        index += LANES
    remove_at(neighbours, node, index + lowest_bit(_lanes_with(neighbours.items, index, other)))
    neighbours.items[bounds(neighbours, node)[1]] = node


@inner_kernel
def common_of_few(neighbours: Lists, a: int, b: int, common: Array) -> int:
    """List the common neighbours of two nodes that have at most LANES each, and count them."""
    one, other = neighbours.spans[unsigned(a)], neighbours.spans[unsigned(b)]
    own, its = (one["start"], one["size"]), (other["start"], other["size"])
    count: int = _shared(neighbours.items, own, its, common)
    return count


@inner_kernel
def link_or_unlink(neighbours: Lists, a: int, b: int, starts: int, common: Array) -> int:
    """Add or remove an edge of nodes with under LANES neighbours each, with no branch to guess.

    It lists their common neighbours, and returns the count.
    """
    one, other = neighbours.spans[unsigned(a)], neighbours.spans[unsigned(b)]
    count = common_of_few(neighbours, a, b, common)
    _edit(neighbours.items, (one["start"], one["size"]), a, b, starts)
    _edit(neighbours.items, (other["start"], other["size"]), b, a, starts)
    one["size"] += 2 * starts - 1
    other["size"] += 2 * starts - 1
    return count


@intrinsic(np.int64, first=np.int64, node=np.uint32)
def _lanes_with(emitter: Emitter, items: Argument, first: Argument, node: Argument) -> Any:
    nodes = Lanes.load(emitter, emitter.element(items, [first.value]))
    return nodes.equals(node.value).bits()


@intrinsic(node=np.uint32, other=np.uint32, starts=np.int32)
def _edit(
    emitter: Emitter,
    items: Argument,
    span: Argument,
    node: Argument,
    other: Argument,
    starts: Argument,
) -> None:
    """Append `other`, or move the last neighbour to its place and pad the list."""
    builder, (start, size) = emitter.builder, emitter.items(span)
    first, place = (
        emitter.element(items, [start]),
        builder.add(size, builder.sub(starts.value, WORD(1))),
    )
    nodes, last = Lanes.load(emitter, first), builder.load(builder.gep(first, [place]))
    nodes = nodes.where(~nodes.equals(other.value), last)
    new = builder.select(builder.icmp_signed("!=", starts.value, WORD(0)), other.value, node.value)
    nodes.where(~Lanes.numbered(emitter).equals(place), new).store(first)


@intrinsic(np.int64)
def _shared(
    emitter: Emitter, items: Argument, one: Argument, other: Argument, common: Argument
) -> Any:
    def load(span: Argument, blank: int) -> Lanes:
        start, size = emitter.items(span)
        nodes = Lanes.load(emitter, emitter.element(items, [start]))
        return nodes.where(Lanes.numbered(emitter) < size, blank)

    own, others = load(one, -1), load(other, -2)
    shared = reduce(
        operator.or_, (own.equals(others.picked([lane] * LANES)) for lane in range(LANES))
    )
    own.packed(shared).store(emitter.data(common))
    return shared.count()
