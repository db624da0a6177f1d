"""Each node's neighbours, laid out so that most lists are one cache line and one vector."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from tidewalk.core.intrinsics import lowest_bit, prefetch
from tidewalk.core.jit import Argument, Emitter, intrinsic, kernel
from tidewalk.core.lists import Lists, bounds, extend, grown, sized_lists
from tidewalk.space.compiled import Array, inner_kernel
from tidewalk.space.lanes import LANES, WORD, Lanes, aligned_zeros


def laid_out(neighbours: Lists, nodes: int) -> Lists:
    """The same lists for this many nodes, with room to grow.

    One that is shorter than LANES starts at its node's number times that.
    """
    sizes = grown(neighbours.spans, nodes)["size"][:nodes]
    away = np.where(sizes < LANES, 0, 2 * sizes)
    spare = 2 * nodes + int(away.sum()) + 64
    spans, items, used = sized_lists(np.append(np.full(nodes, LANES), away), np.uint32, spare)
    spans, items = (
        spans.take(np.arange(nodes) + nodes * (away > 0)),
        aligned_zeros(len(items), "u4"),
    )
    _copy_lists(neighbours, laid := Lists(spans, items, used))
    return laid


@kernel
def _copy_lists(source: Lists, target: Lists) -> None:
    for node in range(len(source.spans)):
        for index in range(*bounds(source, node)):
            target.items[extend(target, node)] = source.items[index]


@inner_kernel
def prefetch_neighbours(neighbours: Lists, node: int) -> None:
    prefetch(neighbours.spans, node)
    prefetch(neighbours.items, node * LANES)


@inner_kernel
def index_of(neighbours: Lists, node: int, other: int) -> int:
    """Where in `items` a node has this neighbour."""
    index = neighbours.spans[node]["start"]
    while not _lanes_with(neighbours.items, index, other):
        index += LANES
    return int(index + lowest_bit(_lanes_with(neighbours.items, index, other)))


@inner_kernel
def copy_neighbours(neighbours: Lists, node: int, wanted: bool, target: Array, place: int) -> int:
    """Append a node's neighbours if `wanted`. It may write LANES past the end that it returns."""
    span = neighbours.spans[node]
    start, size, done = span["start"], span["size"] * wanted, LANES
    _copy_lanes(neighbours.items, start, target, place)
    while done < size:
        _copy_lanes(neighbours.items, start + done, target, place + done)
        done += LANES
    return int(place + size)


@inner_kernel
def common_of_few(neighbours: Lists, a: int, b: int, common: Array) -> int:
    """List the common neighbours of two nodes that have at most LANES each, and count them."""
    count: int = _shared(neighbours.items, bounds(neighbours, a), bounds(neighbours, b), common)
    return count


@intrinsic(np.int64, first=np.int64, node=np.uint32)
def _lanes_with(emitter: Emitter, items: Argument, first: Argument, node: Argument) -> Any:
    nodes = Lanes.load(emitter, emitter.element(items, [first.value]))
    return nodes.equals(node.value).bits()


@intrinsic(first=np.int64, place=np.int64)
def _copy_lanes(
    emitter: Emitter, items: Argument, first: Argument, target: Argument, place: Argument
) -> None:
    nodes = Lanes.load(emitter, emitter.element(items, [first.value]))
    nodes.store(emitter.element(target, [place.value]))


@intrinsic(np.int64)
def _shared(
    emitter: Emitter, items: Argument, one: Argument, other: Argument, common: Argument
) -> Any:
    def load(span: Argument, blank: int) -> Lanes:
        start, end = emitter.items(span)
        size = emitter.builder.trunc(emitter.builder.sub(end, start), WORD)
        nodes = Lanes.load(emitter, emitter.element(items, [start]))
        return nodes.where(Lanes.numbered(emitter) < size, blank)

    own, others = load(one, -1), load(other, -2)
    shared = reduce(
        operator.or_, (own.equals(others.picked([lane] * LANES)) for lane in range(LANES))
    )
    own.packed(shared).store(emitter.data(common))
    return shared.count()
