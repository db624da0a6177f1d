"""Keeps the open contacts, and turns signals into their starts and ends."""

from typing import NamedTuple

import numpy as np

from tidewalk.core.hashing import first_cell
from tidewalk.core.intrinsics import prefetch, unsigned
from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader, with_fields
from tidewalk.space.compiled import Array
from tidewalk.space.contacts import pair_table
from tidewalk.space.contacts.crossings import (
    BY_SILENCE,
    SIGNAL,
    TOGETHER,
    VERDICT_BITS,
    VERDICT_MASK,
    signal_order,
)
from tidewalk.space.contacts.crowds import TooManyContacts
from tidewalk.space.contacts.pair_table import FREE, SLOT_BITS, SLOT_MASK, find, vacate
from tidewalk.space.lanes import aligned_zeros
from tidewalk.space.object_ids import precedes
from tidewalk.space.records import as_bytes, copied, layout
from tidewalk.space.sorting import in_time_order
from tidewalk.space.sweep.changes import CHANGE
from tidewalk.space.tracks.segments import strictly_after

# When and where an open contact started. It lies apart, so that the cells keep to the cache.
_BEGINNING = layout(start="f8", x="f8", y="f8", z="f8")
_CELL = layout(pair="i8", row="i8")
OPEN_CONTACT = np.dtype([("pair", "i8"), *_BEGINNING.descr], align=True)

# A start, whose `end` is infinite, or an end.
CONTACT = layout(start="f8", end="f8", x="f8", y="f8", z="f8", a="u4", b="u4")

_LOOK_AHEAD = 24
_WORTH_SHRINKING = 500_000  # free rows, which a crowd has left behind


class _Table(NamedTuple):
    cells: Array
    beginnings: Array
    rows: Array  # of `beginnings`: those past the count of open contacts are free


class _Output(NamedTuple):
    contacts: Array
    verdicts: Array  # row for row with `contacts`
    changes: Array
    with_starts: bool  # among `contacts`


class OpenContacts:
    """A hash table from each pair that is in contact to when and where that started."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._fill(np.zeros(0, OPEN_CONTACT))

    def current(self) -> Array:
        """The open contacts in no particular order, each with its lower slot as `a`."""
        return pair_table.with_slots(self._entries())

    def _entries(self) -> Array:
        _list_entries(self._table, entries := np.empty(self.count, OPEN_CONTACT))
        return entries

    def restore(self, stored: StateReader, key: str, slot_count: int) -> None:
        self._fill(pair_table.read_entries(stored, key, OPEN_CONTACT, slot_count))

    def _fill(self, contacts: Array, spare: int = 0) -> None:
        entries = with_fields(contacts, _CELL)
        self.count, entries["row"] = len(contacts), np.arange(len(contacts))
        cells = pair_table.table_of(entries, spare)
        beginnings = aligned_zeros(len(cells) // 2, _BEGINNING)
        beginnings[: self.count] = contacts[["start", "x", "y", "z"]]
        self._table = _Table(cells, beginnings, np.arange(len(cells) // 2, dtype=np.uint32))

    def _double(self) -> None:
        """Call it when every row is in use. One array grows at a time, to keep the peak low."""
        rows = np.arange(2 * self.count, dtype=np.uint32)
        self._table = self._table._replace(cells=pair_table.doubled(self._table.cells), rows=rows)
        beginnings = aligned_zeros(len(rows), _BEGINNING)
        as_bytes(beginnings[: self.count])[:] = as_bytes(self._table.beginnings)
        self._table = self._table._replace(beginnings=beginnings)

    def signal_departures(self, left: Array) -> Array:
        """The signals that end the contacts of objects, given by slot when each left, or inf."""
        signals = np.empty(self.count, SIGNAL)
        return signals[: _signal_departures(self._table.cells, left, signals)]

    def apply(
        self, signals: Array, sort_keys: Array, with_starts: bool
    ) -> tuple[Array, Array, Array]:
        """The starts and ends among signals: as contacts, verdicts, and changes in time order.

        The contacts are the ends alone, unless they are wanted `with_starts`.
        """
        if not self.count and len(signals) > len(self._table.rows):  # a first step, or the present
            self._fill(self._entries(), spare=min(len(signals), self._limit))
        order, count, progress = signal_order(signals), len(signals), (0, 0, 0)
        contacts, changes = np.empty(count, CONTACT), np.empty(count, CHANGE)
        output = _Output(contacts, verdicts := np.empty(count, np.uint8), changes, with_starts)
        while True:
            most = min(len(self._table.rows), self._limit)
            progress, self.count = _apply(
                self._table, self.count, most, signals, order, sort_keys, output, progress
            )
            done, listed, changed = progress
            if done == count:
                if len(self._table.rows) > 8 * self.count + _WORTH_SHRINKING:
                    self._fill(self._entries())
                # The changes wait for long, and must not keep much more memory than they need.
                changes = (
                    changes[:changed] if 4 * changed > 3 * count else copied(changes[:changed])
                )
                return contacts[:listed], verdicts[:listed], in_time_order(changes)
            if self.count >= self._limit:
                raise TooManyContacts
            self._double()


@kernel
def _apply(
    table: _Table,
    count: int,
    most: int,
    signals: Array,
    order: Array,
    sort_keys: Array,
    output: _Output,
    progress: tuple[int, int, int],
) -> tuple[tuple[int, int, int], int]:
    """Go on with `count` contacts open, up to the `most`. Returns the new `progress` and count.

    `progress` counts the signals done, and the contacts and the changes written.
    """
    (first, listed, changed), cells, last = progress, table.cells, len(order) - 1
    for index in range(first, last + 1):
        prefetch(signals, order[unsigned(min(index + 2 * _LOOK_AHEAD, last))])
        ahead = signals[unsigned(order[unsigned(min(index + _LOOK_AHEAD, last))])]["key"]
        ahead >>= VERDICT_BITS
        prefetch(cells, first_cell(cells, ahead))
        prefetch(cells, first_cell(cells, ahead) + 2)
        prefetch(sort_keys, (ahead >> SLOT_BITS) * sort_keys.shape[1])
        prefetch(sort_keys, (ahead & SLOT_MASK) * sort_keys.shape[1])
        soon = signals[unsigned(order[unsigned(min(index + _LOOK_AHEAD // 2, last))])]["key"]
        prefetch(table.beginnings, cells[first_cell(cells, soon >> VERDICT_BITS)]["row"])
        signal = signals[unsigned(order[unsigned(index)])]
        pair, time = signal["key"] >> VERDICT_BITS, signal["time"]
        verdict = signal["key"] & VERDICT_MASK
        place = find(cells, pair)
        cell, starts = cells[place], verdict == TOGETHER
        if starts == (cell["pair"] == pair):
            continue
        if starts:
            if count >= most:
                return (index, listed, changed), count
            cell["pair"], cell["row"] = pair, table.rows[unsigned(count)]
            began, end, count = table.beginnings[unsigned(cell["row"])], np.inf, count + 1
            beginning = time, signal["x"], signal["y"], signal["z"]
            began["start"], began["x"], began["y"], began["z"] = beginning
        else:
            began, count = table.beginnings[unsigned(cell["row"])], count - 1
            table.rows[unsigned(count)] = cell["row"]
            vacate(cells, place)
            beginning = began["start"], began["x"], began["y"], began["z"]
            # Rounding can put a start at the very instant at which one of the two leaves.
            end = time = strictly_after(began["start"], time)
        a, b = pair >> SLOT_BITS, pair & SLOT_MASK
        a, b = (a, b) if precedes(sort_keys, a, b) else (b, a)
        contact, change = output.contacts[unsigned(listed)], output.changes[unsigned(changed)]
        contact["a"], contact["b"], contact["end"] = a, b, end
        contact["start"], contact["x"], contact["y"], contact["z"] = beginning
        change["time"], change["a"], change["b"], change["starts"] = time, a, b, starts
        output.verdicts[unsigned(listed)] = verdict
        listed += output.with_starts | (not starts)
        changed += 1
    return (last + 1, listed, changed), count


@kernel
def _list_entries(table: _Table, entries: Array) -> None:
    count = 0
    for cell in table.cells:
        if cell["pair"] != FREE:
            entry, began = entries[count], table.beginnings[cell["row"]]
            entry["pair"], entry["start"] = cell["pair"], began["start"]
            entry["x"], entry["y"], entry["z"] = began["x"], began["y"], began["z"]
            count += 1


@kernel
def _signal_departures(cells: Array, left: Array, signals: Array) -> int:
    count = 0
    for index in range(len(cells)):
        pair = cells[index]["pair"]
        time = min(left[pair >> SLOT_BITS], left[pair & SLOT_MASK])
        if (pair != FREE) & (time < np.inf):
            signals[count]["time"], signals[count]["key"] = time, pair << VERDICT_BITS | BY_SILENCE
            count += 1
    return count
