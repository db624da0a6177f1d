"""Many growable lists in one pool.

A full list moves to the pool's free end. Kernels never allocate: they ask `reserve` before they
change anything, and when it says no, Python calls `repacked`, which also reclaims the holes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tidewalk.core.jit import kernel

SPAN = np.dtype([("start", np.int64), ("size", np.int32), ("capacity", np.int32)], align=True)


class Lists(NamedTuple):
    """List `owner` is `items[start : start + size]`, by `spans[owner]`."""

    spans: NDArray[Any]
    items: NDArray[Any]
    used: NDArray[np.int64]  # one number: where the pool's free end begins


def sized_lists(capacities: NDArray[Any], dtype: DTypeLike, spare: int = 0) -> Lists:
    """Empty lists of the given capacities, and `spare` free items behind them."""
    spans = np.zeros(len(capacities), SPAN)
    spans["capacity"] = capacities
    spans["start"] = np.cumsum(capacities, dtype=np.int64) - capacities
    used = int(capacities.sum(dtype=np.int64))
    return Lists(spans, np.zeros(used + spare, dtype), np.array([used]))


def empty_lists(dtype: DTypeLike) -> Lists:
    return sized_lists(np.zeros(0, np.int32), dtype)


def from_flat(sizes: NDArray[Any], items: NDArray[Any]) -> Lists:
    """Full lists of the given sizes, which take their items from `items` in turn."""
    lists = sized_lists(sizes, items.dtype)
    lists.spans["size"] = sizes
    return lists._replace(items=items)


def flattened(lists: Lists) -> NDArray[Any]:
    """A copy of all the items, one list after another."""
    items = np.empty(lists.spans["size"].sum(dtype=np.int64), lists.items.dtype)
    _flatten(lists, items)
    return items


@kernel
def _flatten(lists: Lists, items: NDArray[Any]) -> None:
    count = 0
    for owner in range(len(lists.spans)):
        start, end = bounds(lists, owner)
        for index in range(start, end):
            items[count] = lists.items[index]
            count += 1


def item_indices(spans: NDArray[Any]) -> NDArray[Any]:
    """Where the items of these lists are in their pool, one list after another."""
    sizes = spans["size"]
    indices: NDArray[Any] = np.repeat(spans["start"] - (np.cumsum(sizes) - sizes), sizes)
    indices += np.arange(len(indices))
    return indices


def grown(array: NDArray[Any], length: int, fill: Any = 0) -> NDArray[Any]:
    """`array` itself if it has `length` rows, or else a copy with room to grow further."""
    if len(array) >= length:
        return array
    larger = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill != 0:
        larger[len(array) :] = fill
    return larger


def with_owners(lists: Lists, count: int) -> Lists:
    """The same lists, and empty ones for owners up to `count`."""
    return lists._replace(spans=grown(lists.spans, count))


def repacked(
    lists: Lists, needed: int = 0, slack: float = 0.25, spare: float = 0.5, coming: Any = 0
) -> Lists:
    """The same lists without holes, in a pool where any one of them can take `needed` more.

    Each list gets `slack` times its size in room, and the free end `spare` times their total.
    `coming` has for each list the items that count as if they were in it already.
    """
    sizes = lists.spans["size"] + coming
    free = max(int(spare * sizes.sum(dtype=np.int64)), len(sizes))
    free += 2 * (needed + int(sizes.max(initial=0))) + 64
    packed = sized_lists(sizes + (sizes * slack).astype(np.int32), lists.items.dtype, free)
    _copy_lists(lists, packed)
    return packed


@kernel
def _copy_lists(source: Lists, target: Lists) -> None:
    for owner in range(len(source.spans)):
        old, new = source.spans[owner], target.spans[owner]
        for place in range(old["size"]):
            target.items[new["start"] + place] = source.items[old["start"] + place]
        new["size"] = old["size"]


@kernel
def reserve(lists: Lists, owner: int, extra: int) -> bool:
    """Make room for `extra` more items in a list. False if the pool needs repacking first."""
    span = lists.spans[owner]
    size = span["size"]
    if size + extra <= span["capacity"]:
        return True
    capacity = max(size + extra, size + size // 2, 4)
    start = lists.used[0]
    if start + capacity > len(lists.items):
        return False
    for place in range(size):
        lists.items[start + place] = lists.items[span["start"] + place]
    span["start"], span["capacity"] = start, capacity
    lists.used[0] = start + capacity
    return True


@kernel
def extend(lists: Lists, owner: int) -> int:
    """Lengthen a list into reserved room, and return the new item's index in `items`."""
    span = lists.spans[owner]
    span["size"] += 1
    return int(span["start"] + span["size"] - 1)


@kernel
def remove_at(lists: Lists, owner: int, index: int) -> None:
    """Remove `items[index]` from its list. The list's last item takes its place."""
    span = lists.spans[owner]
    span["size"] -= 1
    lists.items[index] = lists.items[span["start"] + span["size"]]


@kernel
def bounds(lists: Lists, owner: int) -> tuple[int, int]:
    """The range of a list's indices in `items`."""
    span = lists.spans[owner]
    return span["start"], span["start"] + span["size"]
