"""Questions about the network as it stands at the instant that the sweep has reached."""

import math
from typing import Any, NamedTuple

import numpy as np

from tidewalk.core.centrality import centrality
from tidewalk.errors import InputError
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.crossings import SLOT_BITS
from tidewalk.space.geodesy import place_columns
from tidewalk.space.intake import to_instant
from tidewalk.space.pipeline import Pipeline
from tidewalk.space.tables import EVENTS, Table
from tidewalk.space.tracing import trace
from tidewalk.space.tracks.motion import UNSEEN
from tidewalk.space.tracks.segments import corners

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

    _pipeline: Pipeline

    def snapshot(self, limit: int = 10_000) -> Snapshot:
        """The objects present, and their contacts. Above `limit`, those nearest to the middle."""
        pipeline, names = self._pipeline, self._pipeline.roster.ids.names
        slots, points = self._positions()
        present = len(slots)
        if present > limit:
            offsets = points - np.median(points, axis=1, keepdims=True)
            nearest = np.argpartition((offsets * offsets).sum(axis=0), limit)[:limit]
            slots, points = slots[nearest], points[:, nearest]
        places = place_columns(points[0], points[1], points[2], pipeline.geographic)
        objects = Table("objects", names(slots), *places, *pipeline.sweep.standing(slots))
        a, b = self._contacts_among(slots)
        shown = slice(None, None, math.ceil(len(a) / max(_CONTACTS_PER_OBJECT * limit, 1)) or 1)
        contacts = Table("pairs", names(slots[a[shown]]), names(slots[b[shown]]))
        open_contacts = pipeline.sweep.count("open_contacts")
        return Snapshot(pipeline.swept_until, objects, contacts, present, open_contacts)

    def describe(self, node: Any) -> dict[str, Any]:
        """A node's `centrality` fields and count of `contacts`, as plain values, and three lists.

        These are its `neighbours`, and up to 1,000 each of `triangle_pairs` (the other two corners)
        and of its component's `members`.
        """
        pipeline, slot = self._pipeline, np.array([self._pipeline.roster.slot(node)])
        roster, sweep = pipeline.roster, pipeline.sweep
        values = {name: column.item() for name, column in self._values(slot).items()}
        neighbours = roster.in_id_order(sweep.edges(slot)[1].astype(np.int64))
        a, b = self._contacts_among(neighbours)
        pairs = np.column_stack([a, b])[np.lexsort((b, a))[:_LISTED]]
        homes = sweep.members["component"]
        members = np.flatnonzero(homes == homes[slot]) if values["component"] else slot
        return {
            "node": roster.ids.names(slot).item(),
            "time": pipeline.swept_until if math.isfinite(pipeline.swept_until) else None,
            **values,
            "component": values["component"] or None,
            "neighbours": roster.ids.names(neighbours).tolist(),
            "triangle_pairs": roster.ids.names(neighbours[pairs]).tolist(),
            "members": roster.ids.names(roster.in_id_order(members)[:_LISTED]).tolist(),
        }

    def leaders(self, measure: str = "degree", count: int = 10) -> Table:
        """The `count` nodes with the highest value of one of LEADER_MEASURES, if it is above 0."""
        if measure not in LEADER_MEASURES:
            raise InputError(f"measure is one of {', '.join(LEADER_MEASURES)}, not {measure!r}")
        slots = np.flatnonzero(self._pipeline.tracks.tracks["state"] != UNSEEN)
        values = self._values(slots)[measure]
        least = np.partition(values, -count)[-count] if 0 < count < len(values) else 0
        contenders = (values >= least) & (values > 0)
        return self._ranked(slots[contenders], values[contenders], max(count, 0))

    def centrality(self, measure: str) -> dict[Any, float]:
        """Degree, betweenness, closeness or eigenvector centrality of each object present."""
        slots = self._pipeline.roster.in_id_order(self._positions()[0])
        scores = centrality(measure, len(slots), *self._contacts_among(slots), directed=False)
        names = self._pipeline.roster.ids.names(slots)
        return dict(zip(names.tolist(), scores.tolist(), strict=True))

    def reachable(self, node: Any, since: Any = None) -> Table:
        """Who could have been reached from a node since a time: by default, as far back as kept."""
        pipeline, source = self._pipeline, self._pipeline.roster.slot(node)
        earliest = pipeline.history.complete_from
        time = earliest if since is None else to_instant(since, "since")
        if time < earliest:
            raise InputError(
                f"contacts are kept back to {math.ceil(earliest)}, not to {time:.0f}; ask from a "
                "later time, or raise history and max_history"
            )
        past, ongoing = pipeline.history.everything(), pipeline.contacts.current()
        a, b = np.divmod(ongoing["pair"], 1 << SLOT_BITS)
        known = np.full(len(a), pipeline.frontier)
        if pipeline.options.motion == "linear":
            heard = pipeline.tracks.tracks["time"]
            known = np.nextafter(np.minimum(heard[a], heard[b]), math.inf)
        columns = {"a": a, "b": b, "start": ongoing["start"], "end": known}
        contacts = tuple(np.concatenate([past[name], values]) for name, values in columns.items())
        return trace(pipeline.roster, contacts, source, time)

    def _values(self, slots: Array) -> dict[str, Array]:
        sweep, time = self._pipeline.sweep, self._pipeline.swept_until
        columns = (*sweep.standing(slots), *sweep.integrals(slots, time if time > -math.inf else 0))
        return dict(zip(_VALUES, columns, strict=True), contacts=sweep.tallies["contacts"][slots])

    def _ranked(self, slots: Array, values: Array, count: int) -> Table:
        roster = self._pipeline.roster
        order = np.lexsort((*roster.sort_keys[slots].T[::-1], -values))[:count]
        return Table("scores", roster.ids.names(slots[order]), values[order].astype(float))

    def _positions(self) -> tuple[Array, Array]:
        """The slots of the objects present just before the frontier, and their points (3, n)."""
        time = self._pipeline.frontier
        segments = self._pipeline.join.covering(time)
        shares = (time - segments["start"]) / (segments["end"] - segments["start"])
        origins, targets = corners(segments, 0), corners(segments, 1)
        return segments["slot"].astype(np.int64), origins + (targets - origins) * shares

    def _contacts_among(self, slots: Array) -> tuple[Array, Array]:
        """Each open contact between two of these nodes, as their two places in `slots`."""
        places = np.full(len(self._pipeline.sweep.members), -1)
        places[slots] = np.arange(len(slots))
        a, b = (places[ends] for ends in self._pipeline.sweep.edges(slots))
        return a[a < b], b[a < b]
