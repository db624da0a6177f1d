"""Answers questions about the network at the instant that the sweep has reached."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from tidewalk.core.centrality import centrality
from tidewalk.errors import InputError
from tidewalk.input_rules.times import to_instant
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.stage import Contacts
from tidewalk.space.geodesy import place_columns
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tables import EVENTS, Table
from tidewalk.space.tracing import trace
from tidewalk.space.tracks.stage import Tracks

Coordinates = Literal["planar", "geographic"]

_VALUES = tuple(column.name for column in EVENTS["centrality"][2:])
LEADER_MEASURES = tuple(name for name in (*_VALUES, "contacts") if name != "component")

_CONTACTS_PER_OBJECT = 10  # a snapshot of a crowd shows no more than this many for its limit
_LISTED = 1000  # triangles and members in a node's description


class Snapshot(NamedTuple):
    """`objects` and `contacts` may be a sample; the two counts are those of the whole network."""

    time: float
    objects: Table
    contacts: Table
    object_count: int
    contact_count: int


class Queries:
    """The part of `ProximityNetwork` that changes nothing. An unknown node raises KeyError."""

    options: SpaceOptions
    coordinates: Coordinates | None  # those of the first accepted ping
    _ids: ObjectIds
    _tracks: Tracks
    _contacts: Contacts
    _sweep: Sweep

    @property
    def _geographic(self) -> bool:
        return self.coordinates == "geographic"

    def snapshot(self, limit: int = 10_000) -> Snapshot:
        """The objects present, and their contacts. Above `limit`, those nearest to the middle."""
        names = self._ids.names
        slots, points = self._contacts.positions()
        present = len(slots)
        if present > limit:
            offsets = points - np.median(points, axis=1, keepdims=True)
            nearest = np.argpartition((offsets * offsets).sum(axis=0), limit)[:limit]
            slots, points = slots[nearest], points[:, nearest]
        places = place_columns(points[0], points[1], points[2], self._geographic)
        objects = Table("objects", names(slots), *places, *self._sweep.measures(slots))
        a, b = self._sweep.contacts_among(slots)
        shown = slice(None, None, math.ceil(len(a) / max(_CONTACTS_PER_OBJECT * limit, 1)) or 1)
        contacts = Table("pairs", names(slots[a[shown]]), names(slots[b[shown]]))
        open_contacts = self._sweep.contact_count
        return Snapshot(self._tracks.known_until, objects, contacts, present, open_contacts)

    def describe(self, node: Any) -> dict[str, Any]:
        """A node's `centrality` fields and count of `contacts`, as plain values, and three lists.

        These are its `neighbours`, and up to 1,000 each of `triangle_pairs` (the other two corners)
        and of its component's `members`.
        """
        ids, sweep, time = self._ids, self._sweep, self._tracks.known_until
        slot = np.array([ids.slot(node)])
        values = {name: column.item() for name, column in self._values(slot).items()}
        neighbours = ids.in_id_order(sweep.edges(slot)[1].astype(np.int64))
        a, b = self._sweep.contacts_among(neighbours)
        pairs = np.column_stack([a, b])[np.lexsort((b, a))[:_LISTED]]
        members = sweep.component_members(slot.item())
        return {
            "node": ids.names(slot).item(),
            "time": time if math.isfinite(time) else None,
            **values,
            "component": values["component"] or None,
            "neighbours": ids.names(neighbours).tolist(),
            "triangle_pairs": ids.names(neighbours[pairs]).tolist(),
            "members": ids.names(ids.in_id_order(members)[:_LISTED]).tolist(),
        }

    def leaders(self, measure: str = "degree", count: int = 10) -> Table:
        """The `count` nodes with the highest value of one of LEADER_MEASURES, if it is above 0."""
        if measure not in LEADER_MEASURES:
            raise InputError(f"measure is one of {', '.join(LEADER_MEASURES)}, not {measure!r}")
        slots = self._tracks.seen_slots()
        values = self._values(slots)[measure]
        least = np.partition(values, -count)[-count] if 0 < count < len(values) else 0
        contenders = (values >= least) & (values > 0)
        return self._ranked(slots[contenders], values[contenders], max(count, 0))

    def centrality(self, measure: str) -> dict[Any, float]:
        """Degree, betweenness, closeness or eigenvector centrality of each object present."""
        slots = self._ids.in_id_order(self._contacts.positions()[0])
        scores = centrality(measure, len(slots), *self._sweep.contacts_among(slots), directed=False)
        names = self._ids.names(slots)
        return dict(zip(names.tolist(), scores.tolist(), strict=True))

    def reachable(self, node: Any, since: Any = None) -> Table:
        """Who could have been reached from a node since a time: by default, as far back as kept."""
        source = self._ids.slot(node)
        earliest = self._contacts.history_from
        time = earliest if since is None else to_instant(since, "since")
        if time < earliest:
            raise InputError(
                f"contacts are kept back to {math.ceil(earliest)}, not to {time:.0f}; ask from a "
                "later time, or raise history and max_history"
            )
        past, ongoing = self._contacts.past_contacts(), self._contacts.open_contacts()
        a, b = ongoing["a"], ongoing["b"]
        known = np.full(len(a), self._tracks.frontier)
        if self.options.motion == "linear":
            heard = self._tracks.last_heard
            known = np.nextafter(np.minimum(heard(a), heard(b)), math.inf)
        columns = {"a": a, "b": b, "start": ongoing["start"], "end": known}
        contacts = tuple(np.concatenate([past[name], values]) for name, values in columns.items())
        return trace(self._ids, contacts, source, time)

    def _values(self, slots: Array) -> dict[str, Array]:
        sweep, time = self._sweep, self._tracks.known_until
        columns = (*sweep.measures(slots), *sweep.integrals(slots, time if time > -math.inf else 0))
        return dict(zip(_VALUES, columns, strict=True), contacts=sweep.contacts_started(slots))

    def _ranked(self, slots: Array, values: Array, count: int) -> Table:
        ids = self._ids
        order = np.lexsort((*ids.sort_keys[slots].T[::-1], -values))[:count]
        return Table("scores", ids.names(slots[order]), values[order].astype(float))
