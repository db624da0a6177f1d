"""The sweep stage, which keeps the network as it stands while contacts start and end."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tidewalk.core.lists import empty_lists, flattened, from_flat, grown, item_indices
from tidewalk.core.restoring import StateReader, with_fields
from tidewalk.space.compiled import Array
from tidewalk.space.lanes import LANES
from tidewalk.space.records import ReusedMemory, Rows, TimeQueue, copied, ended
from tidewalk.space.sweep import stored as storage
from tidewalk.space.sweep.changes import CHANGE, apply_changes
from tidewalk.space.sweep.components import (
    COMPONENT,
    COMPONENT_ROW,
    MEMBERSHIP_ROW,
    MOVE_ROW,
    Components,
)
from tidewalk.space.sweep.groups import COUNTS, FAR_BEYOND_CACHE, GROUP, MEMBER, RING, Groups
from tidewalk.space.sweep.neighbours import laid_out
from tidewalk.space.sweep.scouting import SCRATCH, Scout
from tidewalk.space.sweep.tallies import DEGREE_ROW, NOTE, TALLY, Tallies
from tidewalk.space.sweep.triangles import Triangles

_ROW_TYPES = {
    "degree_rows": DEGREE_ROW,
    "component_rows": COMPONENT_ROW,
    "membership_rows": MEMBERSHIP_ROW,
    "move_rows": MOVE_ROW,
}
_NOTES = 512
_MANY_CHANGES = 2**18
_TOO_MANY_TO_COPY = 8192


class Sweep:
    """Each node's neighbours, triangles and component, and the changes that are not yet due.

    With `events` it also reports starts and moves. With `max_triangles` it lists each triangle.
    """

    def __init__(self, events: bool = False, max_triangles: int | None = None) -> None:
        self._events = events
        self._memories = {name: ReusedMemory(dtype) for name, dtype in _ROW_TYPES.items()}
        self._notes = np.zeros(_NOTES, NOTE)
        self._triangles = None if max_triangles is None else Triangles(max_triangles)
        self._pending = TimeQueue(CHANGE)
        self._neighbours = empty_lists(np.uint32)
        self._tallies = np.zeros(0, TALLY)
        self._members, self._rings = np.zeros(0, MEMBER), np.zeros(0, RING)
        self._groups = np.zeros(0, GROUP)
        self._components = np.zeros(0, COMPONENT)
        self._counts = np.zeros(1, COUNTS)
        self._room = -1
        self.keep_rows(True)

    def keep_rows(self, wanted: bool) -> None:
        """Say whether to return the rows of degrees, components and memberships."""
        self._counts["keeps_rows"] = wanted

    def make_room(self, slot_count: int) -> None:
        if slot_count <= self._room:
            return
        self._tallies = grown(self._tallies, slot_count)
        self._members = grown(self._members, slot_count)
        self._rings = grown(self._rings, slot_count)
        room = self._room = len(self._members)
        # Within an instant, the groups and components that end are held beside those that begin.
        self._groups = grown(self._groups, 2 * room + 2)
        self._components = grown(self._components, room + 2)
        moved, touched = np.zeros((2, len(self._groups)), np.uint32)
        kept = self._members, self._rings, self._groups, self._counts
        queue = np.zeros(2 * (room + LANES), np.uint32)
        self._state = Groups(*kept, np.zeros(room, np.uint16), moved, touched, queue)
        self._neighbours = laid_out(self._neighbours, room)
        scratch = np.zeros(SCRATCH if room > FAR_BEYOND_CACHE else (0, 0), np.uint32)
        self._scout = Scout(scratch, self._components)

    def step(self, runs: list[Array], frontier: float, sort_keys: Array, rows: Rows) -> None:
        """Take runs of changes, each in time order, and apply all those before the frontier."""
        for changes in runs:
            self._pending.add(changes)
        if len(due := self._pending.take_before(frontier)):
            self.apply(due, sort_keys, rows)

    def apply(self, changes: Array, sort_keys: Array, rows: Rows) -> None:
        """Apply whole instants of changes, given in time order, and add their rows to `rows`."""
        instant = done = 0
        while instant < len(changes):
            instant, done = self._go_on(changes, instant, done, sort_keys, rows)
        if self._triangles:
            self._triangles.check(self.triangle_count)
            self._list_triangles(self._triangles, changes, sort_keys, rows)

    def _go_on(
        self, changes: Array, instant: int, done: int, sort_keys: Array, rows: Rows
    ) -> tuple[int, int]:
        """One call of `apply_changes`, with room for so many rows that it is usually the last."""
        # An instant writes at most one row for each node to each output.
        expected = 4 * min(len(changes) - instant, max(_MANY_CHANGES, self._room))
        room = self._room + expected + 1
        outputs = {
            name: memory.records(room if self._events or name != "move_rows" else 0)[:room]
            for name, memory in self._memories.items()
        }
        degree_rows, *others = outputs.values()
        tallies = Tallies(self._tallies, self._notes, degree_rows)
        components = Components(self._components, sort_keys, *others)
        instant, done, pool_full = apply_changes(
            changes, instant, done, self._neighbours, tallies, self._state, components, self._scout
        )
        if pool_full:
            self._neighbours = laid_out(self._neighbours, self._room)
        for name, output in outputs.items():
            if count := self._count(name):
                # Rows that are handed over in place keep the whole output's memory alive.
                few = count < max(_TOO_MANY_TO_COPY, room // 8)
                rows[name].append(copied(output[:count]) if few else output[:count])
                self._counts[name] = 0
        return instant, done

    def thin_triangles(self) -> None:
        if self._triangles:
            self._triangles.thin(self.triangle_count)

    def _list_triangles(
        self, listing: Triangles, changes: Array, sort_keys: Array, rows: Rows
    ) -> None:
        triangles = listing.run(changes, sort_keys)
        if len(past := ended(triangles)):
            rows["ended_triangles"].append(past)
        if self._events and len(triangles):
            rows["triangle_changes"].append(triangles)

    @contextmanager
    def without_listing(self, since: float, sort_keys: Array, rows: Rows) -> Iterator[None]:
        """List no triangle of the changes that the block applies, which may be too many.

        Those that are listed as open end at `since`, which the sweep has reached.
        """
        listing, self._triangles = self._triangles, None
        if listing:
            self._list_triangles(
                listing, self._as_changes(since, False, sort_keys), sort_keys, rows
            )
        yield
        self._triangles = listing
        if listing:
            latest = self._tallies["degree_since"].max(initial=since)
            self._list_triangles(
                listing, self._as_changes(latest, True, sort_keys), sort_keys, rows
            )

    def _as_changes(self, time: float, starts: bool, sort_keys: Array) -> Array:
        """A start or an end for each open contact, with the first of its nodes by id as `a`."""
        by_id = np.lexsort(sort_keys[: self._room].T[::-1])
        a, b = self.contacts_among(by_id)
        changes = np.zeros(len(a), CHANGE)
        changes["time"], changes["starts"] = time, starts
        changes["a"], changes["b"] = by_id[a], by_id[b]
        return changes

    def _count(self, name: str) -> int:
        return int(self._counts[name][0])

    @property
    def contact_count(self) -> int:
        return self._count("open_contacts")

    @property
    def triangle_count(self) -> int:
        return self._count("open_triangles")

    @property
    def component_count(self) -> int:
        return self._count("open_components")

    @property
    def pending_count(self) -> int:
        return self._pending.count

    def pending_changes(self) -> Array:
        """The changes that wait for the frontier, in time order."""
        return self._pending.everything()

    def measures(self, slots: Array) -> tuple[Array, ...]:
        """Each node's degree, triangles, component id (0 if it is alone) and component size."""
        tallies = self._tallies.take(slots)
        components = self._components.take(self._members["component"][slots])
        sizes = np.maximum(components["size"], 1).astype(np.int64)
        return tallies["degree"], tallies["triangles"], components["id"], sizes

    def contacts_started(self, slots: Array) -> Array:
        """How many contacts each node has had, the open ones included."""
        counts: Array = self._tallies["contacts"][slots]
        return counts

    def integrals(self, slots: Array, time: float) -> tuple[Array, ...]:
        """Contact, triangle and connected seconds up to `time`, which the sweep has reached."""
        tallies, members = self._tallies.take(slots), self._members.take(slots)
        components = self._components.take(members["component"])
        others = np.maximum(components["size"] - 1.0, 0)
        in_component = components["integral"] + others * (time - components["since"])
        return (
            tallies["contact_seconds"] + tallies["degree"] * (time - tallies["degree_since"]),
            tallies["triangle_seconds"]
            + tallies["triangles"] * (time - tallies["triangles_since"]),
            members["connected_seconds"] + (in_component - members["joined_integral"]),
        )

    def edges(self, slots: Array) -> tuple[Array, Array]:
        """Each of these nodes, repeated for each of its neighbours, and those neighbours."""
        spans = self._neighbours.spans.take(slots)
        return np.repeat(slots, spans["size"]), self._neighbours.items[item_indices(spans)]

    def contacts_among(self, slots: Array) -> tuple[Array, Array]:
        """Each contact between two of these nodes, as their two places in `slots`."""
        places = np.full(self._room, -1)
        places[slots] = np.arange(len(slots))
        a, b = (places[ends] for ends in self.edges(slots))
        return a[a < b], b[a < b]

    def component_members(self, slot: int) -> Array:
        """All the nodes that are connected to this one, and itself."""
        components = self._members["component"]
        return (
            np.flatnonzero(components == components[slot]) if components[slot] else np.array([slot])
        )

    def idle_among(self, slots: Array) -> Array:
        """Those of these nodes that have no contact."""
        idle: Array = slots[self._tallies["degree"][slots] == 0]
        return idle

    def forget(self, slots: Array) -> None:
        """Clear the slots of idle nodes, so that others can have them."""
        self._tallies[slots] = self._members[slots] = self._rings[slots] = 0

    def state(self, slot_count: int) -> dict[str, Array]:
        """Who is in which component is left out, since it follows from the neighbours."""
        groups = self._groups[: self._count("groups") + 1]
        members = with_fields(self._members[:slot_count], storage.STORED_MEMBER)
        members["next"] = self._rings["next"][:slot_count]
        arrays = {
            **self._pending.blocks("sweep.pending"),
            "sweep.tallies": copied(self._tallies[:slot_count]),
            "sweep.members": members,
            "sweep.neighbours": flattened(self._neighbours),
            "sweep.components": storage.open_components(groups, self._components),
            "sweep.last_component_id": np.array([self._count("last_id")]),
        }
        return arrays | self._triangles.state() if self._triangles else arrays

    def restore(self, stored: StateReader, slot_count: int, frontier: float) -> None:
        self._tallies = storage.read_tallies(stored, slot_count, frontier)
        degrees = self._tallies["degree"]
        neighbours = stored.array("sweep.neighbours", np.uint32, (int(degrees.sum()),))
        edges = storage.checked_edges(stored, degrees, neighbours)
        self._neighbours = from_flat(degrees, neighbours)
        last_id = stored.scalar("sweep.last_component_id", np.int64)
        self._members, self._rings, self._groups, self._components = storage.read_components(
            stored, degrees, neighbours, last_id, frontier
        )
        counts = self._counts
        counts["groups"] = counts["components"] = counts["open_components"] = len(self._groups) - 1
        counts["last_id"], counts["open_contacts"] = last_id, len(neighbours) // 2
        counts["open_triangles"] = self._tallies["triangles"].sum() // 3
        for run in storage.read_pending(stored, slot_count, edges, frontier):
            self._pending.add(run)
        if self._triangles:
            self._triangles.restore(stored, degrees, edges, frontier)
        self._room = -1
        self.make_room(slot_count)
