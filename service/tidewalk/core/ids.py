"""Users' ids, and the dense slots that kernels know them by."""

import re
from itertools import pairwise, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.hashing import first_cell
from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.errors import InputError, LimitError

Slots = NDArray[np.int32]

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_LONG_SERIES = 50_000  # from here on it pays to let polars find the distinct ids


def is_id(name: object) -> bool:
    return isinstance(name, str | int | np.integer) and not isinstance(name, bool) and name != ""


def as_integer(name: str) -> int | None:
    """The 64-bit integer that is the same id as this text: 7 for "7", and none for "007"."""
    if _INTEGER.fullmatch(name) and -(2**63) <= (number := int(name)) < 2**63:
        return number
    return None


class RecurringIds(np.ndarray[Any, Any]):
    """Marks an array of strings in which an id is mostly the very object that it was before.

    `Ids` then finds it by the object's address, several times as fast as a dict would.
    """


class Ids:
    """Ids are strings or integers, and 7 and "7" are one id. Released slots are used again.

    While all ids are integers a compiled hash table holds them, and from then on a dict.
    """

    def __init__(self) -> None:
        self.numeric = True  # while every id was given as an integer
        self.slot_count = 0  # one more than the highest slot ever given out
        self._names: NDArray[Any] = np.zeros(0, np.int64)
        self._taken = np.zeros(0, bool)
        self._free: list[int] = []
        self._by_text: dict[str, int] = {}
        self._by_number = np.full(16, -1, np.int32)
        self._addresses = np.zeros(0, np.int64)  # of the `_names` that came as `RecurringIds`, or 0
        self._cells_used = 0  # those of released ids included

    def __len__(self) -> int:
        return self.slot_count - len(self._free)

    def find(self, ids: Any) -> Slots:
        """The slot of each id, or -1."""
        if isinstance(ids, RecurringIds) and not self.numeric:
            return self._find_recurring(ids)
        column, rows = self._column(ids)
        slots = self._find(column)
        return slots if rows is None else slots[rows]

    def admit(self, ids: Any, limit: int | None = None) -> Slots:
        """The slot of each id, new ones included. Admits none if that would exceed `limit` ids."""
        if isinstance(ids, RecurringIds) and not self.numeric:
            slots = self._find_recurring(ids)
            if len(missing := np.flatnonzero(slots < 0)):
                new = ids[missing].tolist()
                slots[missing] = self._admit_new(new, np.arange(len(new)), limit)
            return slots
        column, rows = self._column(ids)
        slots = self._find(column)
        missing = (slots < 0).nonzero()[0]
        if len(missing):
            slots[missing] = self._admit_new(column, missing, limit)
        elif self.numeric and isinstance(column, list) and column:
            self._switch_to_text()
        return slots if rows is None else slots[rows]

    def release(self, slots: NDArray[Any]) -> None:
        self._taken[slots] = False
        self._free += slots.tolist()
        if not self.numeric:
            for name in self._names[slots]:
                del self._by_text[name]
            self._names[slots] = ""
            self._addresses[slots[slots < len(self._addresses)]] = 0

    def taken_slots(self) -> NDArray[Any]:
        return np.flatnonzero(self._taken)

    def texts(self, slots: NDArray[Any]) -> NDArray[Any]:
        """The ids in these slots, as strings."""
        names = self.names(slots)
        return np.array(list(map(str, names.tolist())), object) if self.numeric else names

    def names(self, slots: NDArray[Any]) -> NDArray[Any]:
        """The ids in these slots: integers if all were given so, and strings otherwise."""
        return self._names.take(slots)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The stored form: slot i's id is `numbers[i]`, or else UTF-8 `text` up to `ends[i]`."""
        names, free = self._names[: self.slot_count], np.array(self._free, np.int32)
        if self.numeric:
            return {"ids.numbers": names.copy(), "ids.free": free}
        # Each name's bytes are dropped at once, since a list of them would take ten times the room.
        sizes = (len(name.encode(errors="surrogatepass")) for name in names)
        return {
            "ids.text": np.frombuffer("".join(names).encode(errors="surrogatepass"), np.uint8),
            "ids.ends": np.cumsum(np.fromiter(sizes, np.int64, len(names))),
            "ids.free": free,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        ids = cls()
        ids.restore(StateReader(State({}, arrays)))
        return ids

    def restore(self, stored: StateReader) -> None:
        """Fill an empty `Ids` with what `arrays` gave."""
        self.numeric = "ids.numbers" in stored.state.arrays
        self._names = stored.array("ids.numbers", np.int64) if self.numeric else _read_texts(stored)
        self.slot_count, free = len(self._names), stored.array("ids.free", np.int32)
        stored.check_range(free, 0, self.slot_count - 1, "ids.free")
        self._free, self._taken = free.tolist(), np.ones(self.slot_count, bool)
        self._taken[free] = False
        slots = self.taken_slots()
        stored.check(len(slots) == len(self), "ids.free lists a slot twice")
        if self.numeric:
            stored.check(np.diff(np.sort(self._names[slots])) != 0, "two slots have one id")
        self._index(slots)
        if not self.numeric:
            stored.check(len(self._by_text) == len(slots), "two slots have one id")
            stored.check((self._names != "") == self._taken, "ids.free does not fit the ids")

    def _column(self, ids: Any) -> tuple[NDArray[np.int64] | list[Any], NDArray[Any] | None]:
        """The ids as integers or as a list. If they were made distinct, also each row's place."""
        if hasattr(ids, "to_physical") and len(ids) >= _LONG_SERIES and not ids.has_nulls():
            import polars as pl

            if ids.dtype in (pl.String, pl.Categorical, pl.Enum):
                distinct = ids.unique(maintain_order=True).cast(pl.String)
                return distinct.to_list(), ids.cast(pl.Enum(distinct)).to_physical().to_numpy()
        if hasattr(ids, "to_numpy"):
            ids = ids.to_numpy()
        integers = isinstance(ids, np.ndarray) and ids.ndim == 1 and ids.dtype.kind in "iu"
        if integers and (ids.dtype != np.uint64 or ids.max(initial=0) < 2**63):
            ready = ids.dtype == np.int64 and ids.flags.carray
            return ids if ready else np.array(ids, np.int64), None
        listed = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
        if listed and not isinstance(listed[0], str) and _all_integers(listed):
            return np.array(listed, np.int64), None
        return listed, None

    def _find(self, column: NDArray[np.int64] | list[Any]) -> Slots:
        if isinstance(column, np.ndarray):
            if self.numeric:
                slots = np.empty(len(column), np.int32)
                _look_up(self._by_number, self._names, self._taken, column, slots)
                return slots
            distinct, rows = np.unique(column, return_inverse=True)
            return self._look_up_texts(list(map(str, distinct.tolist())))[rows]
        if self.numeric and len(self):
            numbers = [as_integer(_text(name)) for name in column]
            slots = self._find(np.array([number or 0 for number in numbers], np.int64))
            slots[[number is None for number in numbers]] = -1
            return slots
        slots = self._look_up_texts(column)
        # Only strings are found as they are, so only the rest needs checking.
        missing = (slots < 0).nonzero()[0]
        names = [column[row] for row in missing.tolist()]
        if set(map(type, names)) - {str} or "" in names:
            slots[missing] = self._look_up_texts(list(map(_text, names)))
        return slots

    def _find_recurring(self, column: RecurringIds) -> Slots:
        """With text ids the table of numbers holds addresses, whose objects `_names` keeps."""
        addresses, slots = (
            np.frombuffer(column.tobytes(), np.int64).copy(),
            np.empty(len(column), np.int32),
        )
        _look_up(self._by_number, self._addresses, self._taken, addresses, slots)
        if len(rows := np.flatnonzero(slots < 0)):
            slots[rows] = self._find(column[rows].tolist())
            rows = rows[slots[rows] >= 0]
            self._addresses = grown(self._addresses, self.slot_count)
            self._names[slots[rows]], self._addresses[slots[rows]] = column[rows], addresses[rows]
            self._enter(self._addresses, slots[rows].astype(np.int64))
        return slots

    def _look_up_texts(self, names: list[Any]) -> Slots:
        try:
            return np.fromiter(map(self._by_text.get, names, repeat(-1)), np.int32, len(names))
        except TypeError as error:
            raise InputError(f"an id is an integer or a string ({error})") from error

    def _admit_new(
        self, column: NDArray[np.int64] | list[Any], rows: NDArray[Any], limit: int | None
    ) -> Slots:
        """Give slots to the unknown ids in these rows, in order of appearance."""
        if isinstance(column, np.ndarray):
            names: Any = column[rows]
            new = _distinct(names)
        else:
            names = [str(column[row]) for row in rows.tolist()]
            new = np.array(list(dict.fromkeys(names)), object)
        if limit is not None and len(self) + len(new) > limit:
            raise LimitError(f"more than {limit:,} ids")
        if self.numeric and new.dtype == object:
            self._switch_to_text()
        reused = [self._free.pop() for _ in range(min(len(new), len(self._free)))]
        first, self.slot_count = self.slot_count, self.slot_count + len(new) - len(reused)
        slots = np.concatenate([np.array(reused, int), np.arange(first, self.slot_count)])
        self._names = grown(self._names, self.slot_count, 0 if self.numeric else "")
        self._taken = grown(self._taken, self.slot_count)
        self._names[slots] = new if new.dtype == self._names.dtype else list(map(str, new.tolist()))
        self._taken[slots] = True
        self._index(slots)
        return self._find(names)

    def _index(self, slots: NDArray[Any]) -> None:
        if self.numeric:
            self._enter(self._names, slots)
        else:
            self._by_text.update(zip(self._names[slots].tolist(), slots.tolist(), strict=True))

    def _enter(self, numbers: NDArray[np.int64], slots: NDArray[Any]) -> None:
        self._cells_used += len(slots)
        if 2 * self._cells_used > len(self._by_number):
            slots = self.taken_slots() if self.numeric else np.flatnonzero(numbers)
            self._by_number = np.full(1 << (3 * len(slots)).bit_length(), -1, np.int32)
            self._cells_used = len(slots)
        _insert(self._by_number, numbers, slots)

    def _switch_to_text(self) -> None:
        self._names = self.texts(np.arange(len(self._names)))
        self._names[~self._taken] = ""
        self.numeric = False
        self._by_number, self._cells_used = np.full(16, -1, np.int32), 0
        self._index(self.taken_slots())


def _read_texts(stored: StateReader) -> NDArray[Any]:
    text, ends = stored.array("ids.text", np.uint8).tobytes(), stored.array("ids.ends", np.int64)
    stored.check_range(ends, 0, len(text), "ids.ends")
    stored.check(np.diff(ends) >= 0, "ids.ends is out of order")
    stored.check(ends.max(initial=0) == len(text), "ids.ends does not fit ids.text")
    spans = pairwise([0, *ends.tolist()])
    try:
        names = [text[start:end].decode(errors="surrogatepass") for start, end in spans]
    except UnicodeDecodeError as error:
        raise stored.state.damaged("an id is not UTF-8") from error
    return np.array(names, object)


def _all_integers(names: list[Any]) -> bool:
    kinds = set(map(type, names))
    integers = all(kind is int or issubclass(kind, np.integer) for kind in kinds)
    return integers and min(names) >= -(2**63) and max(names) < 2**63


def _text(name: object) -> str:
    if not is_id(name):
        raise InputError(f"an id is an integer or a string that is not empty, not {name!r}")
    return str(name)


def _distinct(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each number once, in order of appearance."""
    distinct, count, row = np.empty_like(numbers), 0, 0
    while row < len(numbers):
        cells = np.full(1 << (8 * count + min(len(numbers), 30_000)).bit_length(), -1, np.int32)
        _insert(cells, distinct, np.arange(count))
        count, row = _collect(cells, distinct, count, numbers, row)
    return distinct[:count]


@kernel
def _collect(
    cells: Slots, distinct: NDArray[np.int64], count: int, numbers: NDArray[np.int64], row: int
) -> tuple[int, int]:
    """Append the new numbers from `row` on, until the table is half full."""
    while row < len(numbers) and 2 * count < len(cells):
        cell = first_cell(cells, numbers[row])
        while cells[cell] >= 0 and distinct[cells[cell]] != numbers[row]:
            cell = (cell + 1) & (len(cells) - 1)
        if cells[cell] < 0:
            cells[cell], distinct[count] = count, numbers[row]
            count += 1
        row += 1
    return count, row


@kernel
def _look_up(
    cells: Slots,
    names: NDArray[np.int64],
    taken: NDArray[np.bool_],
    numbers: NDArray[np.int64],
    slots: Slots,
) -> None:
    """Linear probing. A released id's cell stays, matching nothing, until the table is remade."""
    slot = -1
    for row in range(len(numbers)):
        number = numbers[row]
        # Ids often come in the order in which they first came, and then need no hashing.
        slot += 1
        if not (slot < len(names) and names[slot] == number and taken[slot]):
            cell = first_cell(cells, number)
            slot = cells[cell]
            while slot >= 0 and not (names[slot] == number and taken[slot]):
                cell = (cell + 1) & (len(cells) - 1)
                slot = cells[cell]
        slots[row] = slot


@kernel
def _insert(cells: Slots, names: NDArray[np.int64], slots: NDArray[np.int64]) -> None:
    for slot in slots:
        cell = first_cell(cells, names[slot])
        while cells[cell] >= 0:
            cell = (cell + 1) & (len(cells) - 1)
        cells[cell] = slot
