"""A hash table with linear probing, whose cells are records with the key `pair`."""

from typing import Any

import numpy as np

from tidewalk.core.hashing import first_cell
from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader, with_fields
from tidewalk.space.compiled import Array, inner_kernel
from tidewalk.space.records import where

SLOT_BITS = 26
SLOT_MASK = (1 << SLOT_BITS) - 1

FREE = 0  # a pair is its lower slot and then its higher, so none is 0


def table_of(entries: Array, spare: int = 0) -> Array:
    """Cells that hold these entries, and stay under half full with `spare` more."""
    cells = np.zeros(1 << (3 * len(entries) + 2 * spare + 64).bit_length(), entries.dtype)
    _insert_all(cells, entries)
    return cells


def doubled(cells: Array) -> Array:
    """The same entries in twice as many cells."""
    larger = np.zeros(2 * len(cells), cells.dtype)
    _insert_all(larger, cells)
    return larger


def entries_of(cells: Array) -> Array:
    return where(cells, cells["pair"] != FREE)


def with_slots(entries: Array) -> Array:
    """The same records, with the fields `a` and `b` in the place of `pair`, which comes first."""
    pairs, unpacked = entries["pair"].copy(), entries.view(_unpacked(entries.dtype))
    unpacked["a"], unpacked["b"] = pairs >> SLOT_BITS, pairs & SLOT_MASK
    return unpacked


def read_entries(stored: StateReader, key: str, dtype: np.dtype[Any], slot_count: int) -> Array:
    """The entries that were stored `with_slots`."""
    unpacked = stored.array(key, _unpacked(dtype))
    stored.check_pairs(unpacked, slot_count, key)
    stored.check_finite(unpacked, key)
    entries = with_fields(unpacked, dtype)
    entries["pair"] = unpacked["a"].astype(np.int64) << SLOT_BITS | unpacked["b"]
    stored.check(np.diff(np.sort(entries["pair"])) != 0, f"{key} has a pair twice")
    return entries


def _unpacked(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("a", "u4"), ("b", "u4"), *dtype.descr[1:]], align=True)


@kernel
def _insert_all(cells: Array, entries: Array) -> None:
    for index in range(len(entries)):
        if entries[index]["pair"] != FREE:
            cells[find(cells, entries[index]["pair"])] = entries[index]


@inner_kernel
def find(cells: Array, pair: int) -> int:
    """The pair's cell, or the free one where it belongs."""
    place = first_cell(cells, pair)
    while cells[place]["pair"] != pair and cells[place]["pair"] != FREE:
        place = (place + 1) & (len(cells) - 1)
    return place


@inner_kernel
def vacate(cells: Array, hole: int) -> None:
    """Free a cell, and move back those behind it that a search would no longer reach."""
    mask = len(cells) - 1
    place = (hole + 1) & mask
    while cells[place]["pair"] != FREE:
        if (place - first_cell(cells, cells[place]["pair"])) & mask >= (place - hole) & mask:
            cells[hole] = cells[place]
            hole = place
        place = (place + 1) & mask
    cells[hole]["pair"] = FREE
