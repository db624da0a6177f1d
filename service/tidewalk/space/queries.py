"""Answers questions about the network as it is now, or as far as it is settled."""

import copy
import math
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from tidewalk.core.centrality import centrality
from tidewalk.core.options import checked_options
from tidewalk.errors import InputError
from tidewalk.input_rules.times import to_instant
from tidewalk.space.compiled import Array
from tidewalk.space.contact_list import ContactColumns
from tidewalk.space.contacts.stage import Contacts
from tidewalk.space.encounters.stage import Encounters
from tidewalk.space.encounters.tables import EncounterTables
from tidewalk.space.geodesy import place_columns
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.present import Instant, present_instant
from tidewalk.space.records import where
from tidewalk.space.rules.matching import NO_CODES
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tables import EVENTS, Table
from tidewalk.space.tracing import TraceOptions, trace
from tidewalk.space.tracks.stage import Tracks
from tidewalk.space.window import Window, WindowedTable

if TYPE_CHECKING:
    from tidewalk.space.rules.stage import Rules

Coordinates = Literal["planar", "geographic"]

_VALUES = tuple(column.name for column in EVENTS["centrality"][2:] if "." not in column.name)
LEADER_MEASURES = tuple(name for name in (*_VALUES, "contacts") if name != "component")
PRESENT_MEASURES = ("degree", "triangles", "component_size")

_CONTACTS_PER_OBJECT = 10  # a snapshot of a crowd shows no more than this many for its limit
_LISTED = 1000  # triangles and members in a node's description


class Snapshot(NamedTuple):
    """`objects` and `contacts` may be a sample; the counts are those of the whole network."""

    time: float
    objects: Table
    contacts: Table
    object_count: int
    contact_count: int
    triangle_count: int
    component_count: int
    settled: bool


class Queries:
    """The part of `ProximityNetwork` that changes nothing. An unknown node raises KeyError.

    Answers hold for now and are provisional, unless they are asked for as `settled`. Counts of
    contacts and the integrals are always settled.
    """

    options: SpaceOptions
    coordinates: Coordinates | None  # those of the first accepted ping
    _ids: ObjectIds
    _tracks: Tracks
    _contacts: Contacts
    _sweep: Sweep
    _encounters: Encounters | None
    _encounter_tables: EncounterTables
    _rules: "Rules | None"
    _present: Instant | None  # kept until the next change

    @property
    def _geographic(self) -> bool:
        return self.coordinates == "geographic"

    @property
    def _codes(self) -> Array:
        return self._rules.codes if self._rules else NO_CODES

    def _instant(self, settled: bool) -> Instant:
        if settled:
            return Instant(self._tracks.known_until, *self._contacts.positions(), self._sweep)
        if self._present is None:
            self._present = present_instant(
                self.options, self._ids, self._tracks, self._geographic, self._codes
            )
        return self._present

    def _network(self, settled: bool) -> Sweep:
        return self._sweep if settled else self._instant(False).sweep

    def instant(self, settled: bool = False) -> float | None:
        """The time that answers hold for, or None if there is none yet."""
        time = self._tracks.known_until if settled else self._tracks.present()[0]
        return time if math.isfinite(time) else None

    def at_last_ping(self) -> Self:
        """A view whose present is the latest ping's, even if every object has left since.

        It is for questions only, and holds until this network changes.
        """
        view = copy.copy(self)
        view._present = present_instant(
            self.options, self._ids, self._tracks, self._geographic, self._codes, at_last_ping=True
        )
        return view

    def snapshot(self, limit: int = 10_000, settled: bool = False) -> Snapshot:
        """The objects present, and their contacts. Above `limit`, those nearest to the middle."""
        names, (time, slots, points, sweep) = self._ids.names, self._instant(settled)
        present = len(slots)
        if present > limit:
            offsets = points - np.median(points, axis=1, keepdims=True)
            nearest = np.argpartition((offsets * offsets).sum(axis=0), limit)[:limit]
            slots, points = slots[nearest], points[:, nearest]
        places = place_columns(points[0], points[1], points[2], self._geographic)
        objects = Table("objects", names(slots), *places, *sweep.measures(slots))
        a, b = sweep.contacts_among(slots)
        shown = slice(None, None, math.ceil(len(a) / max(_CONTACTS_PER_OBJECT * limit, 1)) or 1)
        contacts = Table("links", names(slots[a[shown]]), names(slots[b[shown]]))
        counts = present, sweep.contact_count, sweep.triangle_count, sweep.component_count
        return Snapshot(time, objects, contacts, *counts, settled)

    def describe(self, node: Any, settled: bool = False) -> dict[str, Any]:
        """A node's `centrality` fields and count of `contacts`, as plain values, and three lists.

        These are its `neighbours`, and up to 1,000 each of `triangle_pairs` (the other two corners)
        and of its component's `members`.
        """
        ids, slot = self._ids, np.array([self._ids.slot(node)])
        sweep = self._network(settled)
        values = {name: column.item() for name, column in self._values(slot, sweep).items()}
        neighbours = ids.in_id_order(sweep.edges(slot)[1].astype(np.int64))
        a, b = sweep.contacts_among(neighbours)
        pairs = np.column_stack([a, b])[np.lexsort((b, a))[:_LISTED]]
        members = sweep.component_members(slot.item())
        return {
            "node": ids.names(slot).item(),
            "time": self.instant(settled),
            "settled": settled,
            "settled_time": self.instant(settled=True),
            **values,
            "component": values["component"] or None,
            "neighbours": ids.names(neighbours).tolist(),
            "triangle_pairs": ids.names(neighbours[pairs]).tolist(),
            "members": ids.names(ids.in_id_order(members)[:_LISTED]).tolist(),
        }

    def is_present(self, node: Any, settled: bool = False) -> bool:
        """Whether a node is there at that instant. One that is not has no contact either."""
        return self._ids.slot(node) in self._instant(settled).slots

    def last_ping(self, node: Any) -> float | None:
        """The time of a node's latest ping that is final, if it has one."""
        time = self._tracks.last_heard(np.array([self._ids.slot(node)])).item()
        return time if math.isfinite(time) else None

    def leaders(self, measure: str = "degree", count: int = 10, settled: bool = False) -> Table:
        """The `count` nodes with the highest value of one of LEADER_MEASURES, if it is above 0."""
        if measure not in LEADER_MEASURES:
            raise InputError(f"measure is one of {', '.join(LEADER_MEASURES)}, not {measure!r}")
        settled = settled or measure not in PRESENT_MEASURES
        slots = self._tracks.seen_slots() if settled else self._instant(False).slots
        values = self._values(slots, self._network(settled))[measure]
        least = np.partition(values, -count)[-count] if 0 < count < len(values) else 0
        contenders = (values >= least) & (values > 0)
        return self._ranked(slots[contenders], values[contenders], max(count, 0))

    def centrality(self, measure: str, settled: bool = False) -> dict[Any, float]:
        """Degree, betweenness, closeness or eigenvector centrality of each object present."""
        instant = self._instant(settled)
        slots = self._ids.in_id_order(instant.slots)
        pairs = instant.sweep.contacts_among(slots)
        scores = centrality(measure, len(slots), *pairs, directed=False)
        names = self._ids.names(slots)
        return dict(zip(names.tolist(), scores.tolist(), strict=True))

    def reachable(self, node: Any, since: Any = None, **options: Any) -> WindowedTable:
        """Who could have been reached from a node since a time: by default, as far back as kept.

        `options` are the fields of `TraceOptions`.
        """
        source, chosen = self._ids.slot(node), checked_options(TraceOptions, options)
        return trace(self._ids, self._known_contacts()[0], source, self._window(since), chosen)

    def recent_contacts(self, node: Any, since: Any = None) -> WindowedTable:
        """A node's contacts since a time, latest first: by default, as far back as kept."""
        ids, slot, window = self._ids, self._ids.slot(node), self._window(since)
        (a, b, start, end), open_count = self._known_contacts(only=slot)
        rows = np.flatnonzero(end > window.since)
        others = np.where(a[rows] == slot, b[rows], a[rows])
        order = np.lexsort((*ids.sort_keys[others].T[::-1], -start[rows]))
        rows, others = rows[order], others[order]
        ended = np.where(rows < open_count, np.nan, end[rows])
        columns = ids.names(others), start[rows], ended, (end[rows] - start[rows]).round(6)
        return WindowedTable("recent_contacts", *columns, window=window)

    def encounters(self, limit: int = 100) -> Table:
        """Up to 1,000 encounters, open or ended, with the one that was confirmed last first."""
        tables = self._encounter_tables
        if self._encounters is None:
            return Table.empty("encounters", self._ids.numeric, tables.columns["encounters"])
        return tables.table("encounters", self._encounters.latest(limit), self._geographic)

    def _known_contacts(self, only: int | None = None) -> tuple[ContactColumns, int]:
        """The open contacts, as far as both objects have reported, and then the history.

        Also returns how many are open. With `only`, they are those of that slot.
        """
        past, ongoing = self._contacts.past_contacts(), self._contacts.open_contacts()
        if only is not None:
            past, ongoing = (where(c, (c["a"] == only) | (c["b"] == only)) for c in (past, ongoing))
        a, b = ongoing["a"], ongoing["b"]
        covered = self._tracks.covered
        known = np.nextafter(np.minimum(covered(a), covered(b)), math.inf)
        columns = {"a": a, "b": b, "start": ongoing["start"], "end": known}
        joined = (np.concatenate([own, past[name]]) for name, own in columns.items())
        return ContactColumns(*joined), len(ongoing)

    def _window(self, since: Any) -> Window:
        """The times from `since` of which all contacts are kept. An earlier one is refused."""
        tracks, earliest = self._tracks, self._contacts.history_from
        asked = earliest if since is None else to_instant(since, "since")
        if asked < earliest:
            raise InputError(
                f"contacts are kept back to {math.ceil(earliest)}, not to {asked:.0f}; ask from a "
                "later time, or raise history and max_history"
            )
        truncated = earliest > -math.inf
        if not truncated:
            earliest = float(tracks.first_heard(tracks.seen_slots()).min(initial=math.inf))
        until = tracks.present()[0]
        return Window(max(asked, earliest), until, tracks.known_until, truncated and since is None)

    def _values(self, slots: Array, network: Sweep) -> dict[str, Array]:
        sweep, time = self._sweep, self._tracks.known_until
        totals = sweep.integrals(slots, time if time > -math.inf else 0)
        columns = (*network.measures(slots), *totals)
        return dict(zip(_VALUES, columns, strict=True), contacts=sweep.contacts_started(slots))

    def _ranked(self, slots: Array, values: Array, count: int) -> Table:
        ids = self._ids
        order = np.lexsort((*ids.sort_keys[slots].T[::-1], -values))[:count]
        return Table("scores", ids.names(slots[order]), values[order].astype(float))
