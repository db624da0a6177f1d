"""Tells the two ends of an edge apart by their kinds, so that user 7 is not item 7."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.ids import Ids
from tidewalk.core.lists import grown
from tidewalk.graph.arrays import Ints
from tidewalk.graph.changes import ABOUT_NODE, Changes


def kind_of(node: object) -> str | None:
    """Return the text before the first colon of an id, or None if it has no colon."""
    kind, colon, _ = str(node).partition(":")
    return kind if colon else None


def full_ids(
    changes: Changes, kinds: tuple[str, str] | None, cells: NDArray[np.bool_]
) -> NDArray[Any]:
    """Return the ids that a mask of [rows, 2] selects, each with its kind if there are kinds."""
    names: NDArray[Any] = changes.ends()[cells]
    if kinds:
        rows, ends = np.nonzero(cells)
        # A row about a node has the full id already.
        prefixes = np.array([f"{kinds[0]}:", f"{kinds[1]}:", ""], object)
        texts = np.array(list(map(str, names.tolist())), object)
        names = prefixes[np.where(ABOUT_NODE[changes.op[rows]], 2, ends)] + texts
    return names


def kindless_nodes(changes: Changes, kinds: tuple[str, str] | None) -> list[tuple[int, str]]:
    """Return the rows about a node whose id lacks its kind, each with the reason."""
    if not kinds or not len(rows := ABOUT_NODE[changes.op].nonzero()[0]):
        return []
    nodes = np.array(changes.source, object)[rows]
    return [
        (row, f"a node is named with its kind, such as '{kinds[0]}:7', and {node!r} is not")
        for row, node in zip(rows.tolist(), nodes.tolist(), strict=True)
        if kind_of(node) not in kinds
    ]


class Kinds:
    """Finds the slots of a batch's ends, which come without their kinds."""

    def __init__(self, kinds: tuple[str, str], ids: Ids) -> None:
        self._kinds, self._ids = kinds, ids
        self._caches = _SlotCache(), _SlotCache()

    def find(self, changes: Changes) -> Ints:
        """Return [rows, 2] of slots, with -1 for an unknown id."""
        columns = changes.source, changes.target
        slots = np.empty((len(changes.op), 2), np.int32)
        for end, cache in enumerate(self._caches):
            slots[:, end] = cache.find(columns[end])
        about_node = ABOUT_NODE[changes.op]
        slots[about_node] = -1
        if (missed := slots < 0).any():
            slots[missed] = self._ids.find(full_ids(changes, self._kinds, missed))
            found, bare = missed & (slots >= 0) & ~about_node[:, None], changes.ends()
            for end, cache in enumerate(self._caches):
                cache.add(bare[found[:, end], end], slots[found[:, end], end])
        return slots

    def release(self, slots: Ints) -> None:
        for cache in self._caches:
            cache.release(slots)


class _SlotCache:
    """Remembers slots by their ids without the kind, so that most events need no new string."""

    def __init__(self) -> None:
        self._bare_ids = Ids()
        self._slots = np.full(1, -1, np.int32)  # by place in `_bare_ids`; the last stays -1
        self._places = np.zeros(0, np.int32)  # by slot, or -1

    def find(self, bare_ids: Any) -> Ints:
        return self._slots[self._bare_ids.find(bare_ids)]

    def add(self, bare_ids: NDArray[Any], slots: Ints) -> None:
        if len(slots):
            places = self._bare_ids.admit(bare_ids)
            self._slots = grown(self._slots, self._bare_ids.slot_count + 1, -1)
            self._places = grown(self._places, slots.max() + 1, -1)
            self._slots[places], self._places[slots] = slots, places

    def release(self, slots: Ints) -> None:
        slots = slots[slots < len(self._places)]
        places = self._places[slots]
        self._bare_ids.release(places[places >= 0])
        self._places[slots] = -1
