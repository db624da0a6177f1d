"""The sweep on its own, for contacts that are already known."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tidewalk.space import report
from tidewalk.space.compiled import Array
from tidewalk.space.intake import Screen, to_seconds
from tidewalk.space.object_ids import Roster
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import in_time_order, order_by, whole_instants
from tidewalk.space.sweep.changes import CHANGE, Rows, Sweep
from tidewalk.space.sweep.triangles import Triangles
from tidewalk.space.tables import Results, Table

_MAX_TRIANGLES = SpaceOptions.model_fields["max_triangles"].default
_CHANGES_AT_A_TIME = 32_768


class Contacts(NamedTuple):
    """Columns of contacts between slots."""

    a: Array
    b: Array
    start: Array
    end: Array

    def where(self, wanted: Array) -> "Contacts":
        rows = np.flatnonzero(wanted)
        return Contacts(*(column.take(rows) for column in self))


def sweep_contacts(a: Any, b: Any, start: Any, end: Any, triangles: bool = False) -> Results:
    """The six tables of the contacts between `a[i]` and `b[i]` over [`start[i]`, `end[i]`).

    A pair's intervals that overlap or touch are one contact. Unusable rows come back `rejected`.
    """
    sweep = ContactSweep(triangles)
    return Results.joined([*sweep.push(a, b, start, end), *sweep.finish()])


class ContactSweep:
    """`sweep_contacts` for a list that comes in batches, and need not fit in memory.

    No contact may start before one of an earlier batch, so all that precedes the latest start is
    final. Both calls work as they are iterated, and yield the rows a few at a time.
    """

    def __init__(self, triangles: bool = False) -> None:
        self._roster, self._sweep = Roster(), Sweep(moves=False)
        self._triangles = Triangles(_MAX_TRIANGLES) if triangles else None
        self._open = Contacts(*np.zeros((2, 0), np.int32), *np.zeros((2, 0)))
        self._swept = -math.inf

    def push(self, a: Any, b: Any, start: Any, end: Any) -> Iterator[Results]:
        screen = Screen(len(a))
        start, end = to_seconds(start, "start", len(a)), to_seconds(end, "end", len(a))
        screen.reject(~(np.isfinite(start) & np.isfinite(end)), "the start or the end is blank")
        screen.reject(end <= start, "the end is not after the start")
        screen.reject(start < self._swept, "late: it starts before a contact of an earlier batch")
        a, b = screen.admit(self._roster, a, b)
        new = Contacts(a, b, screen.select(start), screen.select(end))
        if screen.reject_among_kept(a == b, "a and b are the same id"):
            new = new.where(a != b)
        yield self._results(screen.rejected())
        together = Contacts(*map(np.concatenate, zip(self._open, new, strict=True)))
        self._open = _merged(together, self._roster)
        yield from self._advance(new.start.max(initial=self._swept))

    def finish(self) -> Iterator[Results]:
        yield from self._advance(math.inf)
        slots = np.flatnonzero(self._sweep.tallies["contacts"])
        yield self._results({"nodes": report.nodes_table(self._sweep, self._roster, slots)})

    def _advance(self, time: float) -> Iterator[Results]:
        """Sweep every start and end before this time."""
        contacts, roster = self._open, self._roster
        started = contacts.where((self._swept <= contacts.start) & (contacts.start < time))
        ended = contacts.where(contacts.end < time)
        self._open, self._swept = contacts.where(contacts.end >= time), time
        self._sweep.make_room(roster.ids.slot_count)
        for changes in whole_instants(changes_of(started, ended), _CHANGES_AT_A_TIME):
            rows: Rows = defaultdict(list)
            self._sweep.run(changes, roster.sort_keys, rows)
            if self._triangles:
                self._triangles.check(self._sweep.count("open_triangles"))
                found = self._triangles.run(changes, roster.sort_keys)
                rows["ended_triangles"].append(report.ended(found))
            yield self._results(report.tables_of(rows, roster, geographic=False))
        a, b = roster.ids.names(ended.a), roster.ids.names(ended.b)
        yield self._results({"contacts": Table("contacts", a, b, ended.start, ended.end)})

    def _results(self, tables: dict[str, Table]) -> Results:
        return Results(tables, self._roster.ids.numeric)


def changes_of(started: Contacts, ended: Contacts) -> Array:
    """The starts of some contacts and the ends of others, in time order."""
    changes = np.empty(len(started.a) + len(ended.a), CHANGE)
    starts, ends = np.split(changes, [len(started.a)])
    starts["time"], starts["a"], starts["b"] = started.start, started.a, started.b
    ends["time"], ends["a"], ends["b"] = ended.end, ended.a, ended.b
    starts["starts"], ends["starts"] = True, False
    return in_time_order(changes)


def _merged(contacts: Contacts, roster: Roster) -> Contacts:
    """The maximal intervals, with each pair in id order."""
    ranks = np.zeros(roster.ids.slot_count, np.int64)
    ranks[contacts.a] = ranks[contacts.b] = 1
    slots = roster.in_id_order(np.flatnonzero(ranks))
    ranks[slots] = np.arange(len(slots))
    one, other = ranks[contacts.a], ranks[contacts.b]
    pairs = np.minimum(one, other) * len(slots) + np.maximum(one, other)
    by_start, by_end = order_by(pairs, contacts.start), order_by(pairs, contacts.end)
    pairs, start, end = pairs[by_start], contacts.start[by_start], contacts.end[by_end]
    # With a pair's starts and ends each sorted, nothing is open from an end to a later next start.
    begins = np.ones(len(pairs), bool)
    begins[1:] = (pairs[1:] != pairs[:-1]) | (start[1:] > end[:-1])
    a, b = np.divmod(pairs[begins], max(len(slots), 1))
    return Contacts(slots[a], slots[b], start[begins], end[np.roll(begins, -1)])
