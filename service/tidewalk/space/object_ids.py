"""Keeps the objects' ids, with keys that let kernels break ties by id and never by slot."""

import hashlib
from typing import Any

import numpy as np

from tidewalk.core.ids import Ids, as_integer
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


class ObjectIds(Ids):
    """`Ids` that also keep a sort key for each slot."""

    def __init__(self) -> None:
        super().__init__()
        self.sort_keys = np.zeros((0, 2), np.uint64)
        self.longest_id = 20  # in bytes
        self.admitted = 0  # how many ids have ever been given a slot

    def admit(self, ids: Any, limit: int | None = None) -> Array:
        """The slot of each id, new ones included."""
        known = len(self)
        try:
            slots = super().admit(ids, limit)
        except LimitError:
            raise LimitError(f"more than {limit:,} objects; raise max_objects") from None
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


@inner_kernel
def precedes(sort_keys: Array, one: int, other: int) -> bool:
    """Whether the id in slot `one` sorts before the id in slot `other`."""
    word = 0
    while word < sort_keys.shape[1] - 1 and sort_keys[one, word] == sort_keys[other, word]:
        word += 1
    return bool(sort_keys[one, word] < sort_keys[other, word])
