"""Keeps, for each pair of objects, a list of the contacts that can still count to an encounter."""

from typing import NamedTuple

import numpy as np

from tidewalk.core.hashing import first_cell
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.records import layout, where

_DETAILS = {
    **dict.fromkeys(("x", "y", "z", "min_distance", "closest_time"), "f8"),
    **dict.fromkeys(("label_a", "label_b", "ended_by"), "i8"),
}

# In both, `end` is infinite while it is open, and `a` and `b` are slots in id order.
LISTED_CONTACT = layout(start="f8", end="f8", **_DETAILS, a="u4", b="u4")
ENCOUNTER = layout(start="f8", confirmed="f8", end="f8", seconds="f8", **_DETAILS, a="u4", b="u4")

# `first` and `last` are the ends of the pair's list, and `exposure` is the microseconds in those of
# its contacts that have ended. During a contact, `due` is the microsecond at which that confirms an
# encounter. After one, it is when the encounter ends, or else when the list no longer counts.
PAIR = layout(key="i8", first="i8", last="i8", exposure="f8", due="f8", in_encounter="i8")

_USED = layout(pairs="i8", contacts="i8")

NONE = -1


class Ledger(NamedTuple):
    """Rows are never used twice. When they run out, the caller fills a new ledger from this one."""

    cells: Array  # a hash table of the rows of `pairs`
    pairs: Array
    encounters: Array  # by pair, its open encounter
    contacts: Array
    following: Array  # by contact, the next in its pair's list
    used: Array

    @classmethod
    def with_room(cls, contacts: int) -> "Ledger":
        return cls(
            np.full(1 << (2 * contacts).bit_length(), NONE, np.int32),
            np.zeros(contacts, PAIR),
            np.zeros(contacts, ENCOUNTER),
            np.zeros(contacts, LISTED_CONTACT),
            np.zeros(contacts, np.int64),
            np.zeros(1, _USED),
        )

    @property
    def room(self) -> int:
        return len(self.contacts) - int(self.used["contacts"][0])

    def listed_contacts(self) -> Array:
        """One pair's list after another."""
        rows = np.empty(len(self.contacts) - self.room, np.int64)
        return self.contacts.take(rows[: _list_rows(self, rows)])

    def open_encounters(self) -> Array:
        return where(self.encounters, self.pairs["in_encounter"][: self.used["pairs"][0]])


@inner_kernel
def microseconds(seconds: float) -> float:
    return float(np.rint(seconds * 1e6))


@inner_kernel
def length(contact: Record) -> float:
    """In microseconds."""
    return microseconds(contact["end"]) - microseconds(contact["start"])


@inner_kernel
def find_pair(ledger: Ledger, one: int, other: int) -> int:
    """The row of the pair of these slots, or NONE."""
    return int(ledger.cells[_cell(ledger, _key(one, other))])


@inner_kernel
def admit_pair(ledger: Ledger, one: int, other: int) -> int:
    """The row of the pair of these slots, which is added if it has none."""
    cell = _cell(ledger, _key(one, other))
    if ledger.cells[cell] == NONE:
        ledger.cells[cell] = ledger.used[0]["pairs"]
        ledger.used[0]["pairs"] += 1
        ledger.pairs[ledger.cells[cell]]["key"] = _key(one, other)
        clear(ledger.pairs[ledger.cells[cell]])
    return int(ledger.cells[cell])


@inner_kernel
def in_contact(ledger: Ledger, pair: Record) -> bool:
    return bool(pair["last"] != NONE and ledger.contacts[pair["last"]]["end"] == np.inf)


@inner_kernel
def append(ledger: Ledger, pair: Record, contact: Record) -> None:
    """List a contact. An end takes the place of its start."""
    if not in_contact(ledger, pair):
        row = ledger.used[0]["contacts"]
        ledger.used[0]["contacts"] += 1
        if pair["last"] == NONE:
            pair["first"] = row
        else:
            ledger.following[pair["last"]] = row
        pair["last"] = row
    ledger.contacts[pair["last"]] = contact
    if contact["end"] < np.inf:
        pair["exposure"] += length(contact)


@inner_kernel
def drop_first(ledger: Ledger, pair: Record) -> None:
    """Take the oldest contact off a list of two or more."""
    pair["exposure"] -= length(ledger.contacts[pair["first"]])
    pair["first"] = ledger.following[pair["first"]]


@inner_kernel
def clear(pair: Record) -> None:
    pair["first"], pair["last"], pair["exposure"] = NONE, NONE, 0.0


@inner_kernel
def _key(one: int, other: int) -> int:
    return min(one, other) << 32 | max(one, other)


@inner_kernel
def _cell(ledger: Ledger, key: int) -> int:
    """The key's cell, or the free one where it belongs."""
    cell = first_cell(ledger.cells, key)
    while ledger.cells[cell] != NONE and ledger.pairs[ledger.cells[cell]]["key"] != key:
        cell = (cell + 1) & (len(ledger.cells) - 1)
    return cell


@kernel
def _list_rows(ledger: Ledger, rows: Array) -> int:
    count = 0
    for index in range(ledger.used[0]["pairs"]):
        row, last = ledger.pairs[index]["first"], ledger.pairs[index]["last"]
        while row != NONE:
            rows[count] = row
            count += 1
            row = NONE if row == last else ledger.following[row]
    return count
