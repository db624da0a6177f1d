"""Keeps the open contacts, and turns signals into their starts and ends."""

import numpy as np

from tidewalk.core.hashing import first_cell
from tidewalk.core.intrinsics import prefetch
from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader, with_fields
from tidewalk.errors import LimitError
from tidewalk.space.compiled import Array, inner_kernel
from tidewalk.space.contacts.crossings import (
    APART,
    SIGNAL,
    SLOT_BITS,
    TOGETHER,
    VERDICT_BITS,
    VERDICT_MASK,
)
from tidewalk.space.object_ids import precedes
from tidewalk.space.records import copied, in_time_order, layout, where
from tidewalk.space.sweep.changes import CHANGE
from tidewalk.space.tracks.segments import strictly_after

# A cell of a hash table with linear probing; `pair` is 0 where it is free.
OPEN_CONTACT = layout(pair="i8", start="f8", x="f8", y="f8", z="f8")

# A cell with its pair unpacked: `a` is the lower slot. x, y and z are where the contact started.
STORED_CONTACT = layout(a="u4", b="u4", start="f8", x="f8", y="f8", z="f8")

# A start, whose `end` is infinite, or an end. x, y and z are where the contact started.
CONTACT = layout(start="f8", end="f8", x="f8", y="f8", z="f8", a="u4", b="u4")

_SLOT_MASK = (1 << SLOT_BITS) - 1
_LOOK_AHEAD = 12


class OpenContacts:
    """A hash table from each pair that is in contact to when and where that started."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._fill(np.zeros(0, OPEN_CONTACT))

    def current(self) -> Array:
        """The open contacts as `STORED_CONTACT`, in no particular order."""
        cells = where(self._cells, self._cells["pair"] != 0)
        # The two slots take the place of `pair`, which saves copying the other fields.
        contacts, pairs = cells.view(STORED_CONTACT), cells["pair"].copy()
        contacts["a"], contacts["b"] = pairs >> SLOT_BITS, pairs & _SLOT_MASK
        return contacts

    def restore(self, stored: StateReader, key: str, slot_count: int) -> None:
        contacts = stored.array(key, STORED_CONTACT)
        stored.check_pairs(contacts, slot_count, "an open contact")
        stored.check_finite(contacts, key)
        cells = with_fields(contacts, OPEN_CONTACT)
        cells["pair"] = contacts["a"].astype(np.int64) << SLOT_BITS | contacts["b"]
        stored.check(np.diff(np.sort(cells["pair"])) != 0, "a contact is open twice")
        self._fill(cells)

    def _fill(self, contacts: Array) -> None:
        self.count = len(contacts)
        self._cells = np.zeros(1 << (3 * self.count + 64).bit_length(), OPEN_CONTACT)
        _insert_all(self._cells, contacts)

    def signal_departures(self, left: Array) -> Array:
        """The signals that end the contacts of objects, given by slot when each left, or inf."""
        signals = np.empty(self.count, SIGNAL)
        return signals[: _signal_departures(self._cells, left, signals)]

    def apply(self, signals: Array, sort_keys: Array) -> tuple[Array, Array]:
        """The starts and ends among signals in time order, as contacts and as changes."""
        contacts, changes = np.empty(len(signals), CONTACT), np.empty(len(signals), CHANGE)
        done = written = 0
        while True:
            room = min(len(self._cells) // 2, self._limit) - self.count
            done, written, opened = _apply(
                self._cells, room, signals, done, sort_keys, contacts, changes, written
            )
            self.count += opened
            if done == len(signals):
                return contacts[:written], in_time_order(copied(changes[:written]))
            if self.count >= self._limit:
                raise too_many_contacts(self._limit)
            self._fill(where(self._cells, self._cells["pair"] != 0))


def too_many_contacts(limit: int) -> LimitError:
    return LimitError(
        f"more than {limit:,} contacts at once; look for many objects that report one spot, "
        "lower the radius, or raise max_contacts"
    )


@kernel
def _apply(
    cells: Array,
    room: int,
    signals: Array,
    first: int,
    sort_keys: Array,
    contacts: Array,
    changes: Array,
    written: int,
) -> tuple[int, int, int]:
    """Returns the first signal that there was no room for, the rows written, and the net opened."""
    opened, last = 0, len(signals) - 1
    for index in range(first, last + 1):
        ahead = signals[min(index + _LOOK_AHEAD, last)]["key"] >> VERDICT_BITS
        prefetch(cells, first_cell(cells, ahead))
        prefetch(cells, first_cell(cells, ahead) + 1)
        prefetch(sort_keys, (ahead >> SLOT_BITS) * sort_keys.shape[1])
        prefetch(sort_keys, (ahead & _SLOT_MASK) * sort_keys.shape[1])
        signal = signals[index]
        pair, time = signal["key"] >> VERDICT_BITS, signal["time"]
        verdict = signal["key"] & VERDICT_MASK
        place = _find(cells, pair)
        cell, starts = cells[place], verdict == TOGETHER
        if starts == (cell["pair"] == pair):
            continue
        if starts:
            if opened >= room:
                return index, written, opened
            cell["pair"], cell["start"] = pair, time
            cell["x"], cell["y"], cell["z"] = signal["x"], signal["y"], signal["z"]
        else:
            # Rounding can put a start at the very instant at which one of the two leaves.
            time = strictly_after(cell["start"], time)
        a, b = pair >> SLOT_BITS, pair & _SLOT_MASK
        a, b = (a, b) if precedes(sort_keys, a, b) else (b, a)
        contact, change = contacts[written], changes[written]
        contact["a"], contact["b"] = a, b
        contact["start"], contact["end"] = cell["start"], np.inf if starts else time
        contact["x"], contact["y"], contact["z"] = cell["x"], cell["y"], cell["z"]
        change["time"], change["a"], change["b"], change["starts"] = time, a, b, starts
        written += 1
        opened += 1 if starts else -1
        if not starts:
            _vacate(cells, place)
    return last + 1, written, opened


@kernel
def _signal_departures(cells: Array, left: Array, signals: Array) -> int:
    count = 0
    for index in range(len(cells)):
        pair = cells[index]["pair"]
        time = min(left[pair >> SLOT_BITS], left[pair & _SLOT_MASK])
        if (pair != 0) & (time < np.inf):
            signals[count]["time"], signals[count]["key"] = time, pair << VERDICT_BITS | APART
            count += 1
    return count


@kernel
def _insert_all(cells: Array, contacts: Array) -> None:
    for index in range(len(contacts)):
        cells[_find(cells, contacts[index]["pair"])] = contacts[index]


@inner_kernel
def _find(cells: Array, pair: int) -> int:
    """The pair's cell, or the free one where it belongs."""
    place = first_cell(cells, pair)
    while cells[place]["pair"] != pair and cells[place]["pair"] != 0:
        place = (place + 1) & (len(cells) - 1)
    return place


@inner_kernel
def _vacate(cells: Array, hole: int) -> None:
    """Free a cell, and move back those behind it that a search would no longer reach."""
    mask = len(cells) - 1
    place = (hole + 1) & mask
    while cells[place]["pair"] != 0:
        if (place - first_cell(cells, cells[place]["pair"])) & mask >= (place - hole) & mask:
            cells[hole] = cells[place]
            hole = place
        place = (place + 1) & mask
    cells[hole]["pair"] = 0
