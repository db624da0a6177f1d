"""Runs the sweep on its own, for contacts that are already known."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tidewalk.core.options import checked_options
from tidewalk.input_rules.times import to_intervals
from tidewalk.space import tabulation
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.details import DETAILED_CONTACT
from tidewalk.space.encounters.stage import Encounters
from tidewalk.space.encounters.tables import timing_columns
from tidewalk.space.intake import RowFilter
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.pairs.stage import Pairs
from tidewalk.space.records import Rows, copied, whole_instants
from tidewalk.space.sorting import in_time_order, order_by, stable_order
from tidewalk.space.sweep.changes import CHANGE
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tables import Results, Table

_CHANGES_AT_A_TIME = 32_768


class ContactColumns(NamedTuple):
    """Columns of contacts between slots."""

    a: Array
    b: Array
    start: Array
    end: Array

    def where(self, wanted: Array) -> "ContactColumns":
        rows = np.flatnonzero(wanted)
        return ContactColumns(*(column.take(rows) for column in self))

    def records(self) -> Array:
        records = np.zeros(len(self.a), DETAILED_CONTACT)
        for field, column in self._asdict().items():
            records[field] = column
        return records


def sweep_contacts(
    a: Any, b: Any, start: Any, end: Any, triangles: bool = False, **options: Any
) -> Results:
    """The tables of the contacts between `a[i]` and `b[i]` over [`start[i]`, `end[i]`).

    A pair's intervals that overlap or touch are one contact. Unusable rows come back `rejected`.
    The options are `min_duration`, `within`, `every` and `time_zone`, as a space has them.
    """
    sweep = ContactSweep(triangles, **options)
    return Results.joined([*sweep.push(a, b, start, end), *sweep.finish()])


class ContactSweep:
    """`sweep_contacts` for a list that comes in batches, and need not fit in memory.

    No contact may start before one of an earlier batch, so all that precedes the latest start is
    final. Both calls work as they are iterated, and yield the rows a few at a time.
    """

    def __init__(
        self,
        triangles: bool = False,
        *,
        min_duration: float | str | None = None,
        within: float | str | None = None,
        every: float | str | None = None,
        time_zone: str = "UTC",
    ) -> None:
        given = {"min_duration": min_duration, "within": within, "every": every}
        # A list needs no radius and no max_gap, but a space's options do.
        unused = {"radius": 1, "max_gap": 1}
        chosen = {"triangles": bool(triangles), "time_zone": time_zone, **given, **unused}
        self.options = checked_options(SpaceOptions, chosen)
        self._ids = ObjectIds()
        self._encounters, self._pairs = (
            Encounters.of(self.options),
            Pairs.of(self.options, self._ids),
        )
        self._sweep = Sweep(max_triangles=self.options.max_triangles if triangles else None)
        self._open = ContactColumns(*np.zeros((2, 0), np.int32), *np.zeros((2, 0)))
        self._swept = -math.inf

    def push(self, a: Any, b: Any, start: Any, end: Any) -> Iterator[Results]:
        row_filter = RowFilter(len(a))
        start, end = to_intervals(start, end, len(a))
        row_filter.reject(~(np.isfinite(start) & np.isfinite(end)), "the start or the end is blank")
        row_filter.reject(end <= start, "the end is not after the start")
        row_filter.reject(
            start < self._swept, "late: it starts before a contact of an earlier batch"
        )
        a, b = row_filter.admit(self._ids, a, b)
        new = ContactColumns(a, b, row_filter.select(start), row_filter.select(end))
        if row_filter.reject_among_kept(a == b, "a and b are the same id"):
            new = new.where(a != b)
        yield self._results(row_filter.rejected())
        together = ContactColumns(*map(np.concatenate, zip(self._open, new, strict=True)))
        self._open = _merged(together, self._ids)
        yield from self._advance(new.start.max(initial=self._swept))

    def finish(self) -> Iterator[Results]:
        yield from self._advance(math.inf)
        slots = np.flatnonzero(self._sweep.contacts_started(np.arange(self._ids.slot_count)))
        yield self._results({"nodes": tabulation.nodes_table(self._sweep, self._ids, slots)})

    def _advance(self, time: float) -> Iterator[Results]:
        """Sweep every start and end before this time."""
        contacts, ids = self._open, self._ids
        started = contacts.where((self._swept <= contacts.start) & (contacts.start < time))
        ended = contacts.where(contacts.end < time)
        self._open, self._swept = contacts.where(contacts.end >= time), time
        self._sweep.make_room(ids.slot_count)
        for changes in whole_instants(changes_of(started, ended), _CHANGES_AT_A_TIME):
            rows: Rows = defaultdict(list)
            self._sweep.apply(changes, ids.sort_keys, rows)
            yield self._results(tabulation.tables_of(rows, ids, geographic=False))
        a, b = ids.names(ended.a), ids.names(ended.b)
        contacts_table = Table("contacts", a, b, ended.start, ended.end)
        yield self._results({"contacts": contacts_table, **self._summaries(started, ended, time)})

    def _summaries(
        self, started: ContactColumns, ended: ContactColumns, time: float
    ) -> dict[str, Table]:
        """The rows of `encounters` and `pairs` that are final at this time."""
        rows: Rows = defaultdict(list)
        if self._pairs:
            self._pairs.add([ended.records()])
            self._pairs.settle(time, self._open.records, rows)
            for part in rows["pair_rows"]:
                part["both_present_seconds"] = np.nan  # a list does not say who was there
        tables = tabulation.tables_of(rows, self._ids, geographic=False)
        if self._encounters:
            starts = started.records()
            starts["end"] = np.inf
            order = stable_order(np.concatenate([started.start, ended.end]))
            self._encounters.step([copied(starts, ended.records()).take(order)], [], time, rows)
            for past in rows["ended_encounters"]:
                tables["encounters"] = Table("encounters", *timing_columns(past, self._ids))
        return tables

    def _results(self, tables: dict[str, Table]) -> Results:
        return Results(tables, self._ids.numeric)


def changes_of(started: ContactColumns, ended: ContactColumns) -> Array:
    """The starts of some contacts and the ends of others, in time order."""
    changes = np.empty(len(started.a) + len(ended.a), CHANGE)
    starts, ends = np.split(changes, [len(started.a)])
    starts["time"], starts["a"], starts["b"] = started.start, started.a, started.b
    ends["time"], ends["a"], ends["b"] = ended.end, ended.a, ended.b
    starts["starts"], ends["starts"] = True, False
    return in_time_order(changes)


def _merged(contacts: ContactColumns, ids: ObjectIds) -> ContactColumns:
    """The maximal intervals, with each pair in id order."""
    ranks = np.zeros(ids.slot_count, np.int64)
    ranks[contacts.a] = ranks[contacts.b] = 1
    slots = ids.in_id_order(np.flatnonzero(ranks))
    ranks[slots] = np.arange(len(slots))
    one, other = ranks[contacts.a], ranks[contacts.b]
    pairs = np.minimum(one, other) * len(slots) + np.maximum(one, other)
    by_start, by_end = order_by(pairs, contacts.start), order_by(pairs, contacts.end)
    pairs, start, end = pairs[by_start], contacts.start[by_start], contacts.end[by_end]
    # With a pair's starts and ends each sorted, nothing is open from an end to a later next start.
    begins = np.ones(len(pairs), bool)
    begins[1:] = (pairs[1:] != pairs[:-1]) | (start[1:] > end[:-1])
    a, b = np.divmod(pairs[begins], max(len(slots), 1))
    return ContactColumns(slots[a], slots[b], start[begins], end[np.roll(begins, -1)])
