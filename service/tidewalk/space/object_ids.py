"""Keeps the objects' ids, with keys that let kernels break ties by id and never by slot."""

import hashlib
from typing import Any

import numpy as np

from tidewalk.core.coded import Coded
from tidewalk.core.ids import Ids, as_integer
from tidewalk.core.intrinsics import unsigned
from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.errors import LimitError
from tidewalk.space.compiled import Array, inner_kernel
from tidewalk.space.records import MAX_COUNT

# Ids sort with integers first, by value, and then text by its UTF-8 bytes. A key is a row of
# 64-bit words that compare in that order, and is all zero for a free slot.
_INTEGER = 1
_TEXT = b"\x01"
_LONGEST_PREFIX = 54  # longer ids that agree this far sort by their hashes


class TooManyObjects(LimitError):
    """More than `max_objects`."""


class ObjectIds(Ids):
    """`Ids` that also keep a sort key for each slot."""

    def __init__(self) -> None:
        super().__init__()
        self.sort_keys = np.zeros((0, 2), np.uint64)
        self.longest_id = 20  # in bytes
        self.admitted = 0  # how many ids have ever been given a slot
        self._by_id = self._ranks = np.zeros(0, np.int64)  # slots in id order, and their places
        self._ranked = 0  # how many had been admitted when those were worked out

    def admit(self, ids: Any, limit: int | None = None) -> Array:
        """The slot of each id, new ones included."""
        known = len(self)
        try:
            slots = super().admit(ids, limit)
        except LimitError:
            raise TooManyObjects(f"more than {limit:,} objects; raise max_objects") from None
        if len(self) > known:
            self.admitted += len(self) - known
            self.sort_keys = grown(self.sort_keys, self.slot_count)
            unkeyed = np.sort(slots[self.sort_keys[slots, 0] == 0])
            self._make_keys(unkeyed[np.diff(unkeyed, prepend=-1) != 0])
        return slots

    def slot(self, node: Any) -> int:
        slot = int(self.find([node])[0])
        if slot < 0:
            raise KeyError(f"there is no node {node!r}")
        return slot

    def release(self, slots: Array) -> None:
        super().release(slots)
        self.sort_keys[slots] = 0

    def in_id_order(self, slots: Array) -> Array:
        ordered: Array = slots[np.lexsort(self.sort_keys[slots].T[::-1])]
        return ordered

    def ranks(self, slots: Array) -> tuple[Array, Array]:
        """Numbers for these slots that sort as their ids do, and the slot of each number."""
        if self._ranked < self.admitted:
            if 8 * len(slots) < self.slot_count:
                distinct, places = np.unique(slots, return_inverse=True)
                in_order = self.in_id_order(distinct)
                return np.argsort(in_order)[places], in_order
            self._rank()
        return self._ranks.take(slots), self._by_id

    def _rank(self) -> None:
        # A stable sort is quick where little has changed since the last.
        slots = np.append(self._by_id, np.arange(len(self._by_id), self.slot_count))
        keys = self.sort_keys.take(slots, axis=0).astype(">u8")
        self._by_id = slots[keys.view(f"S{8 * keys.shape[1]}").ravel().argsort(kind="stable")]
        self._ranks, self._ranked = np.empty_like(slots), self.admitted
        self._ranks[self._by_id] = np.arange(len(slots))

    def named(self, slots: Array) -> Array:
        """`names`, for a field of records."""
        return self.named_in_place(slots.astype(np.int64))

    def coded(self, slots: Array) -> Array | Coded:
        """`names`, as codes where text ids repeat enough to make that quicker to write out."""
        if self.numeric or len(slots) < 2 * self.slot_count:
            return self.names(slots)
        # A copy, since a slot may have another id by the time the column is read.
        return Coded(self._names[: self.slot_count].copy(), slots.astype(np.int64))

    def named_in_place(self, slots: Array) -> Array:
        """`names`, which may overwrite these 64-bit slots."""
        if not self.numeric or len(slots) < 2:
            return self.names(slots)
        _replace(slots, self._names)
        return slots

    def arrays(self) -> dict[str, Array]:
        """The stored form. The sort keys are left out, since they follow from the ids."""
        counts = {"ids.longest": self.longest_id, "ids.admitted": self.admitted}
        return super().arrays() | {key: np.array([count]) for key, count in counts.items()}

    def restore(self, stored: StateReader) -> None:
        super().restore(stored)
        self.sort_keys = grown(self.sort_keys, self.slot_count)
        if len(self):
            self._make_keys(self.taken_slots())
        longest = stored.scalar("ids.longest", np.int64)
        stored.check(self.longest_id <= longest <= MAX_COUNT, "ids.longest is out of range")
        self.longest_id, self.admitted = longest, stored.scalar("ids.admitted", np.int64)
        stored.check(self.slot_count <= self.admitted <= MAX_COUNT, "ids.admitted is out of range")

    def _make_keys(self, slots: Array) -> None:
        names = self.names(slots)
        if self.numeric:
            self.sort_keys[slots, 0] = _INTEGER
            self.sort_keys[slots, 1] = names.view(np.uint64) ^ np.uint64(1 << 63)
            return
        keys = [self._key(name) for name in names]
        words = max(-(-max(map(len, keys)) // 8), self.sort_keys.shape[1])
        if extra := words - self.sort_keys.shape[1]:
            self.sort_keys = np.pad(self.sort_keys, ((0, 0), (0, extra)))
        self.sort_keys[slots] = np.array(keys, f"S{8 * words}").view(">u8").reshape(-1, words)

    def _key(self, name: str) -> bytes:
        if (number := as_integer(name)) is not None:
            return _INTEGER.to_bytes(8) + (number + (1 << 63)).to_bytes(8)
        text = name.encode(errors="surrogatepass")
        self.longest_id = max(self.longest_id, len(text))
        if len(text) > _LONGEST_PREFIX:
            text = text[:_LONGEST_PREFIX] + hashlib.blake2b(text, digest_size=8).digest()
        return _TEXT + text + _TEXT


@kernel
def _replace(slots: Array, names: Array) -> None:
    for row in range(len(slots)):
        slots[row] = names[unsigned(slots[row])]


@inner_kernel
def precedes(sort_keys: Array, one: int, other: int) -> bool:
    """Whether the id in slot `one` sorts before the id in slot `other`."""
    word = 0
    while word < sort_keys.shape[1] - 1 and sort_keys[one, word] == sort_keys[other, word]:
        word += 1
    return bool(sort_keys[one, word] < sort_keys[other, word])
