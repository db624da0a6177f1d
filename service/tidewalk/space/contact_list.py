"""The sweep on its own, for contacts that are already known."""

from collections import defaultdict
from typing import Any

import numpy as np

from tidewalk.space import report
from tidewalk.space.compiled import Array
from tidewalk.space.intake import Screen, to_seconds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import in_time_order, order_by, whole_instants
from tidewalk.space.roster import Roster
from tidewalk.space.sweep import CHANGE, Rows, Sweep
from tidewalk.space.tables import Results, Table
from tidewalk.space.triangles import Triangles

_MAX_TRIANGLES = SpaceOptions.model_fields["max_triangles"].default
_CHANGES_AT_A_TIME = 16_384


def sweep_contacts(a: Any, b: Any, start: Any, end: Any, triangles: bool = False) -> Results:
    """The six tables of the contacts between `a[i]` and `b[i]` over [`start[i]`, `end[i]`).

    A pair's intervals that overlap or touch are one contact. Unusable rows come back `rejected`.
    """
    screen, roster = Screen(len(a)), Roster()
    start, end = to_seconds(start, "start", len(a)), to_seconds(end, "end", len(a))
    screen.reject(~(np.isfinite(start) & np.isfinite(end)), "the start or the end is blank")
    screen.reject(end <= start, "the end is not after the start")
    one, other = screen.admit(roster, a, b)
    start, end = screen.select(start), screen.select(end)
    if screen.reject_among_kept(alone := one == other, "a and b are the same id"):
        one, other, start, end = (column[~alone] for column in (one, other, start, end))
    contacts = _merged(roster, one, other, start, end)
    changes = changes_of(*contacts)
    rows: Rows = defaultdict(list)
    sweep = Sweep(moves=False)
    sweep.make_room(roster.ids.slot_count)
    sweep.run(changes, roster.sort_keys, rows)
    if triangles:
        _list_triangles(changes, roster, rows)

    tables = report.tables_of(rows, roster, geographic=False)
    tables["contacts"] = Table("contacts", *map(roster.ids.names, contacts[:2]), *contacts[2:])
    tables["nodes"] = report.nodes_table(sweep, roster, np.flatnonzero(sweep.tallies["contacts"]))
    return Results(tables | screen.rejected(), roster.ids.numeric)


def changes_of(a: Array, b: Array, start: Array, end: Array) -> Array:
    """The starts and ends of contacts between slots, in time order."""
    changes = np.empty((2, len(a)), CHANGE)
    changes["a"], changes["b"] = a, b
    changes["time"], changes["starts"] = (start, end), [[1], [0]]
    return in_time_order(changes.ravel())


def _merged(roster: Roster, one: Array, other: Array, start: Array, end: Array) -> list[Array]:
    """The columns a, b, start and end of the maximal intervals, with each pair in id order."""
    slots = roster.in_id_order(roster.taken_slots())
    ranks = np.argsort(slots)
    one, other = ranks[one], ranks[other]
    pairs = np.minimum(one, other) * len(slots) + np.maximum(one, other)
    by_start, by_end = order_by(pairs, start), order_by(pairs, end)
    pairs, start, end = pairs[by_start], start[by_start], end[by_end]
    # With a pair's starts and ends each sorted, nothing is open from an end to a later next start.
    begins = np.ones(len(pairs), bool)
    begins[1:] = (pairs[1:] != pairs[:-1]) | (start[1:] > end[:-1])
    a, b = np.divmod(pairs[begins], max(len(slots), 1))
    return [slots[a], slots[b], start[begins], end[np.roll(begins, -1)]]


def _list_triangles(changes: Array, roster: Roster, rows: Rows) -> None:
    lister = Triangles(_MAX_TRIANGLES)
    for step in whole_instants(changes, _CHANGES_AT_A_TIME):
        rows["ended_triangles"].append(report.ended(lister.run(step, roster.sort_keys)))
