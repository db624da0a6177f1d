"""Turns the kernels' records into the tables that callers get."""

import numpy as np

from tidewalk.core.coded import AnyColumn, Coded, IdLists
from tidewalk.space.compiled import Array
from tidewalk.space.geodesy import place_columns
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.records import Rows, drained
from tidewalk.space.sorting import order_by
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tables import DETAILED, ENDED_BY, Table

INTERVALS = "ended_contacts", "ended_triangles", "degree_rows", "membership_rows", "component_rows"

_START_OR_END = np.array(["start", "end"], object)
_CAUSES = np.array([*ENDED_BY, None], object)
_COMPONENT_OPS = np.array(["split", "dissolve", "merge", "form"], object)
_BOTH_SIDES = (
    ("origin", "target"),
    ("time", "time"),
    ("origin_size", "target_size"),
    ("target", "origin"),
)

# JSON may spell a byte of an id as six, so this keeps a component event under 250 KB.
_MEMBER_BYTES = 40_000
_MAX_MEMBERS = 1000


def tables_of(
    rows: Rows, ids: ObjectIds, geographic: bool, details: bool = False
) -> dict[str, Table]:
    """The tables and event tables that have rows. It empties `rows`."""
    if not (records := {name: drained(parts) for name, parts in rows.items() if parts}):
        return {}
    names, tables, columns = ids.named, [], DETAILED if details else {}
    arrays: list[AnyColumn]
    if (ended := records.get("ended_contacts")) is not None:
        arrays = [names(ended["a"]), names(ended["b"]), ended["start"], ended["end"]]
        tables.append(Table("places", *(places := place_of(ended, geographic))))
        arrays += [*places, *closest_columns(ended)] if details else []
        tables.append(Table("contacts", *arrays, columns=columns.get("contacts")))
    if (ended := records.get("ended_triangles")) is not None:
        corners = (names(ended[corner]) for corner in "abc")
        tables.append(Table("triangles", *corners, ended["start"], ended["end"]))
    for table, name in (("degrees", "degree_rows"), ("memberships", "membership_rows")):
        if (found := records.get(name)) is not None:
            others = (found[field] for field in (found.dtype.names or ())[1:])
            tables.append(Table(table, ids.named_in_place(found["node"]), *others))
    if (found := records.get("component_rows")) is not None:
        tables.append(Table("components", *(found[field] for field in found.dtype.names or ())))
    if (found := records.get("contact_changes")) is not None:
        places = _places_of_starts(found, geographic)
        arrays = [*_starts_and_ends(found, "ab", ids), *places]
        arrays += closest_columns(found) if details else []
        tables.append(Table("contact_events", *arrays, columns=columns.get("contact_events")))
    if (found := records.get("triangle_changes")) is not None:
        tables.append(Table("triangle_events", *_starts_and_ends(found, "abc", ids)))
    if (found := records.get("move_rows")) is not None:
        tables.append(_component_events(found, ids))
    if (found := records.get("pair_rows")) is not None:
        totals = (found[field] for field in ("contacts", "seconds", "both_present_seconds"))
        tables.append(
            Table("pairs", found["window"], names(found["a"]), names(found["b"]), *totals)
        )
    return {table.name: table for table in tables}


def nodes_table(sweep: Sweep, ids: ObjectIds, slots: Array) -> Table:
    """The totals of nodes that have no contact open."""
    slots = ids.in_id_order(slots)
    contacts = sweep.contacts_started(slots)
    return Table("nodes", ids.names(slots), contacts, *sweep.integrals(slots, 0.0))


def closest_columns(intervals: Array) -> list[Array]:
    """The columns min_distance, closest_time and ended_by, which are blank until the end."""
    ends = intervals["end"] < np.inf
    return [
        *(np.where(ends, intervals[name], np.nan) for name in ("min_distance", "closest_time")),
        _CAUSES.take(np.where(ends, intervals["ended_by"], len(ENDED_BY))),
    ]


def place_of(contacts: Array, geographic: bool) -> tuple[Array, ...]:
    return place_columns(contacts["x"], contacts["y"], contacts["z"], geographic)


def _places_of_starts(contacts: Array, geographic: bool) -> tuple[Array, ...]:
    starts, places = np.flatnonzero(contacts["end"] == np.inf), np.full((4, len(contacts)), np.nan)
    x, y, z = (contacts[axis][starts] for axis in "xyz")
    columns = place_columns(x, y, z, geographic)
    for used in (0, 1) if geographic else (2, 3):
        places[used][starts] = columns[used]
    return tuple(places)


def op_column(intervals: Array) -> Coded:
    return Coded(_START_OR_END, (intervals["end"] < np.inf).astype(np.int64))


def _starts_and_ends(intervals: Array, corners: str, ids: ObjectIds) -> list[AnyColumn]:
    """The columns op, the ids, time and start."""
    ends = intervals["end"] < np.inf
    return [
        op_column(intervals),
        *(ids.coded(intervals[corner]) for corner in corners),
        np.where(ends, intervals["end"], intervals["start"]),
        np.where(ends, intervals["start"], np.nan),
    ]


def _component_events(moves: Array, ids: ObjectIds) -> Table:
    """Each flow of members as seen by the component that it leaves, and by the one it joins."""
    # Most moves follow one of the same flow, so only the first of each such run is sorted.
    firsts = np.flatnonzero(_begin_flows(moves))
    runs = moves.take(firsts)
    order = order_by(runs["time"], runs["origin"], runs["target"])
    begins, flow_of_run = _begin_flows(runs := runs.take(order)), np.empty_like(order)
    flow_of_run[order] = np.cumsum(begins) - 1
    lengths = np.diff(firsts, append=len(moves))
    ranks, in_order = ids.ranks(moves["node"])
    codes = np.sort(np.repeat(flow_of_run << 32, lengths) | ranks) & 0xFFFFFFFF
    if len(codes) < len(in_order):  # a few moves are not to cost a pass over all objects
        in_order, codes = in_order.take(codes), np.arange(len(codes))

    # A large flow takes several events.
    sizes, most = np.bincount(flow_of_run, lengths).astype(np.int64), _most_members(ids)
    counts = -(-sizes // most)
    earlier = np.cumsum(sizes) - sizes - most * (np.cumsum(counts) - counts)
    cuts = np.repeat(earlier, counts) + most * np.arange(counts.sum())
    members = IdLists(ids.names(in_order), codes, cuts, np.append(cuts[1:], len(codes)))

    flows = runs.take(np.repeat(np.flatnonzero(begins), counts))
    op = np.concatenate([flows["origin_size"] == 0, 2 + flows["formed"]])
    component, time, size, other = (
        np.concatenate([flows[leaving], flows[joining]]) for leaving, joining in _BOTH_SIDES
    )
    rows = np.flatnonzero(component)
    rows = rows[order_by(time[rows], op[rows])]
    columns = (component[rows], time[rows], size[rows].astype(np.int64), other[rows])
    ops = Coded(_COMPONENT_OPS, op[rows])
    return Table("component_events", ops, *columns, members[rows % len(flows)])


def _begin_flows(moves: Array) -> Array:
    """Whether each move differs from the one before it in more than its node."""
    begins = np.zeros(len(moves), bool)
    begins[0] = True
    for field in ("time", "origin", "target"):
        begins[1:] |= moves[field][1:] != moves[field][:-1]
    return begins


def _most_members(ids: ObjectIds) -> int:
    return min(max(_MEMBER_BYTES // ids.longest_id, 1), _MAX_MEMBERS)
