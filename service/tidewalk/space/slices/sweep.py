"""Joins the contacts that cross from one slice into the next, and sweeps all of them in order."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from tidewalk.errors import TidewalkError
from tidewalk.space import tabulation
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.details import in_metres
from tidewalk.space.encounters.stage import Encounters
from tidewalk.space.encounters.tables import EncounterTables
from tidewalk.space.losses import Loss, Losses
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.pairs.stage import Pairs
from tidewalk.space.records import Rows, copied, ended, is_among, pair_keys
from tidewalk.space.rules.stage import Rules
from tidewalk.space.rules.values import as_series
from tidewalk.space.slices.census import JoinedCensus
from tidewalk.space.slices.join import Leg, Summary, contact_type
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tables import DETAILED, Results
from tidewalk.space.tracks.pings import PING

_LABELS = ("label_a", "label_b")
_DISAGREE = "two slices disagree about the contacts at their border; do the machines round alike?"


class SliceSweep:
    """Gives the rows, counts and advice that one `ProximityNetwork` has for all the pings."""

    def __init__(self, options: SpaceOptions, geographic: bool) -> None:
        self._options, self._geographic = options, geographic
        self._ids, self._rules = ObjectIds(), Rules(**options.rules)
        self._sweep = Sweep(max_triangles=options.max_triangles if options.triangles else None)
        self._encounters, self._pairs = Encounters.of(options), Pairs.of(options, self._ids)
        self._encounter_tables = EncounterTables(options, self._ids, self._rules.labels.values)
        self._columns = self._encounter_tables.columns | (DETAILED if options.details else {})
        self._census = JoinedCensus(options.max_gap)
        self._losses = Losses(options, self._ids, self._census)
        self._open = np.zeros(0, contact_type(options))  # at the latest border, by pair
        self._taken_up = 0  # how many of those the slice after it has had

    def push(self, summary: Summary, legs: Iterable[Leg]) -> Iterator[Results]:
        """Take the next slice, and yield the rows that it makes final."""
        slots = self._ids.admit(summary.ids, self._options.max_objects).astype(np.uint32)
        labels, (start, end) = self._labels(summary.values), summary.period
        self._sweep.make_room(self._ids.slot_count)
        self._census.add(summary.census, slots, start)
        if summary.census.rules:
            self._rules.add_tallies(summary.census.rules)
        for changes, contacts, frontier in legs:
            contacts = self._continued(_renumbered(contacts, slots, labels), start)
            yield self._results(self._follow(_renumbered(changes, slots), contacts, frontier))
        ongoing = self._continued(_renumbered(summary.still_open, slots, labels), start)
        if self._taken_up != len(self._open):
            raise TidewalkError(_DISAGREE)
        self._open, self._taken_up = ongoing.take(np.argsort(_keys(ongoing))), 0
        if self._pairs:
            rows: Rows = defaultdict(list)
            spells = summary.spells.copy()
            spells["slot"] = slots[spells["slot"]]
            self._pairs.add([], spells)
            self._pairs.settle(end, lambda: self._open, rows)
            yield self._results(rows)

    def finish(self) -> Results:
        """The table `nodes`, once the slice that ends at infinity is in."""
        nodes = tabulation.nodes_table(self._sweep, self._ids, self._census.seen_slots())
        return Results({"nodes": nodes}, self._ids.numeric, self._columns)

    def _labels(self, values: dict[str, Array]) -> Array | None:
        """The label here of each of a slice's labels, if encounters need them."""
        if not (values and self._encounters):
            return None
        in_use = np.concatenate(
            [self._encounters.labels_in_use(), *map(self._open.__getitem__, _LABELS)]
        )
        self._rules.labels.release(math.inf, lambda: in_use)
        columns = [as_series(texts, name, len(texts)) for name, texts in values.items()]
        pings = np.zeros(len(columns[0]), PING)
        self._rules.labels.give(pings, columns)
        return pings["label"]

    def _continued(self, contacts: Array, border: float) -> Array:
        """Give the contacts that began before the border what the earlier slices know of them."""
        rows = np.flatnonzero(contacts["start"] < border)
        later, known = contacts.take(rows), _keys(self._open)
        if not is_among(_keys(later), known).all():
            raise TidewalkError(_DISAGREE)
        whole = self._open.take(known.searchsorted(_keys(later)))
        whole["end"] = later["end"]
        if self._options.tracks_details:
            closer = later["min_distance"] < whole["min_distance"]
            for field in ("min_distance", "closest_time"):
                whole[field][closer] = later[field][closer]
            whole["ended_by"] = later["ended_by"]
        contacts[rows] = whole
        self._taken_up += len(rows)
        return contacts

    def _follow(self, changes: Array, contacts: Array, frontier: float) -> Rows:
        rows: Rows = defaultdict(list)
        if len(changes):
            self._sweep.apply(changes, self._ids.sort_keys, rows)
        if self._options.tracks_details:
            in_metres(contacts, self._geographic)
        if self._encounters:
            self._encounters.step([contacts], [], frontier, rows)
            contacts = ended(contacts)
        if self._pairs:
            self._pairs.add([contacts])
        rows["ended_contacts"] += [contacts] if len(contacts) else []
        return rows

    def _results(self, rows: Rows) -> Results:
        tables = self._encounter_tables.of_rows(rows, False, self._geographic)
        tables |= tabulation.tables_of(rows, self._ids, self._geographic, self._options.details)
        return Results(tables, self._ids.numeric, self._columns)

    def stats(self) -> dict[str, float]:
        return {"ruled_out": self._rules.ruled_out, **self._census.stats()}

    def losses(self) -> list[Loss]:
        return self._losses.current()

    def advice(self) -> str | None:
        lines = [self._losses.advice(self.losses()), *self._rules.advice(self._geographic)]
        return "\n".join(filter(None, lines)) or None


def _renumbered(records: Array, slots: Array, labels: Array | None = None) -> Array:
    records = copied(records)
    for field in "ab":
        records[field] = slots.take(records[field])
    if labels is not None:
        for field in _LABELS:
            records[field] = labels.take(records[field])
    return records


def _keys(contacts: Array) -> Array:
    return pair_keys(contacts["a"], contacts["b"])
