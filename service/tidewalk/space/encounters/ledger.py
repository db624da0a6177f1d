"""Keeps, for each pair of objects, a list of the contacts that can still count to an encounter."""

from typing import NamedTuple

import numpy as np

from tidewalk.core.hashing import first_cell
from tidewalk.core.intrinsics import prefetch
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.contacts.details import DETAILED_CONTACT
from tidewalk.space.contacts.pair_table import FREE, find, table_of
from tidewalk.space.records import layout, where

# Its `end` is infinite while it is open.
ENCOUNTER = np.dtype([("confirmed", "f8"), ("seconds", "f8"), *DETAILED_CONTACT.descr], align=True)

# `first` and `last` are the ends of the pair's list, and `exposure` is the microseconds in those of
# its contacts that have ended. During a contact, `due` is the microsecond at which that confirms an
# encounter. After one, it is when the encounter ends, or else when the list no longer counts.
PAIR = layout(first="i8", last="i8", exposure="f8", due="f8", in_encounter="i8")

_CELL = layout(pair="i8", row="i8")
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
            table_of(np.zeros(0, _CELL), contacts),
            np.zeros(contacts, PAIR),
            np.zeros(contacts, ENCOUNTER),
            np.zeros(contacts, DETAILED_CONTACT),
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
def find_pair(ledger: Ledger, key: int) -> int:
    """The row of the pair with this key, or NONE."""
    cell = ledger.cells[find(ledger.cells, key)]
    return NONE if cell["pair"] == FREE else int(cell["row"])


@inner_kernel
def prefetch_pairs(ledger: Ledger, soon: int, later: int) -> None:
    """Fetch what is kept for two keys. The one that comes `later` must be given as `soon` next."""
    prefetch(ledger.cells, first_cell(ledger.cells, later))
    prefetch(ledger.pairs, ledger.cells[first_cell(ledger.cells, soon)]["row"])


@inner_kernel
def admit_pair(ledger: Ledger, key: int) -> int:
    """The row of the pair with this key, which is added if it has none."""
    cell = ledger.cells[find(ledger.cells, key)]
    if cell["pair"] == FREE:
        cell["pair"], cell["row"] = key, ledger.used[0]["pairs"]
        ledger.used[0]["pairs"] += 1
        clear(ledger.pairs[cell["row"]])
    return int(cell["row"])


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
