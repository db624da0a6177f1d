"""Finds the walks through a node in a stored state, reading only small parts of its arrays."""

import zlib
from collections.abc import Iterable
from itertools import count
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tidewalk.graph.arrays import Ints
from tidewalk.graph.topology.topology import Topology
from tidewalk.graph.walks.sampling import sample_walks
from tidewalk.graph.walks.steps import STOP

_EMPTY = -1


class StoredArrays(Protocol):
    """The arrays of a state, somewhere from which they can be read in parts."""

    shapes: dict[str, list[int]]

    def read(self, name: str, start: int, stop: int) -> NDArray[Any]:
        """Return these items of the flattened array."""


def _cell_count(slot_count: int) -> int:
    return 1 << (2 * slot_count).bit_length()


def _first_cells(names: Iterable[str], slot_count: int) -> NDArray[np.int64]:
    checksums = (zlib.crc32(name.encode(errors="surrogatepass")) for name in names)
    return np.fromiter(checksums, np.int64) % _cell_count(slot_count)


def slot_table(topology: Topology) -> Ints:
    """Build a hash table of the nodes' slots, keyed by the CRC-32 of their ids.

    It uses linear probing. In place of wrapping around, it runs on past its last cell.
    """
    slots, slot_count = topology.slots(), topology.ids.slot_count
    first = _first_cells(topology.ids.texts(slots).tolist(), slot_count)
    order, rank = np.argsort(first, kind="stable"), np.arange(len(slots))
    # Each slot takes its first cell, or else the cell after the one that the slot before it took.
    cells = np.maximum.accumulate(first[order] - rank) + rank
    table = np.full(cells.max(initial=_cell_count(slot_count)) + 2, _EMPTY, np.int32)
    table[cells] = slots[order]
    return table


class StoredWalks:
    """Reads the walks of a state that `EvolvingGraph.state(with_index=True)` returned."""

    def __init__(self, arrays: StoredArrays) -> None:
        self._arrays = arrays

    def postings(self, node: str) -> Ints | None:
        """Return a node's posting list, or None if there is no such node."""
        (first,) = _first_cells([node], self._arrays.shapes["index.sizes"][0]).tolist()
        for cell in count(first):
            if (slot := self._item("index.slots", cell)) == _EMPTY:
                return None
            if self._name(slot) == node:
                break
        start, size = self._item("index.starts", slot), self._item("index.sizes", slot)
        return self._arrays.read("index.postings", start, start + size)

    def sample(self, postings: Ints, count: int) -> tuple[list[list[str]], int]:
        """Return up to `count` of the walks that these postings name, and how many they name."""
        length = self._arrays.shapes["walks"][1]
        walks, total = sample_walks(postings, length, count)
        starts = (walk * length for walk in walks.tolist())
        rows = [self._arrays.read("walks", start, start + length).tolist() for start in starts]
        return [[self._name(slot) for slot in row if slot != STOP] for row in rows], total

    def _item(self, name: str, index: int) -> int:
        return int(self._arrays.read(name, index, index + 1)[0])

    def _name(self, slot: int) -> str:
        if "ids.numbers" in self._arrays.shapes:
            return str(self._item("ids.numbers", slot))
        *before, end = self._arrays.read("ids.ends", max(slot - 1, 0), slot + 1).tolist()
        text = self._arrays.read("ids.text", before[0] if before else 0, end)
        return text.tobytes().decode(errors="surrogatepass")
