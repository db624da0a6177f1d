"""Each node's degree and triangles, and their integrals over time."""

from typing import NamedTuple

from tidewalk.core.intrinsics import prefetch, unsigned
from tidewalk.core.jit import helper_kernel
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.records import layout

# A node's counts and integrals.
# Each integral is complete up to its `since`. `degree` is as of the last instant.
TALLY = layout(
    triangles="i8",
    triangles_since="f8",
    triangle_seconds="f8",
    degree="i8",
    degree_since="f8",
    contact_seconds="f8",
    contacts="i8",
)

DEGREE_ROW = layout(node="i8", start="f8", end="f8", degree="i8")

# A change in a node's triangles. It is noted, and added once its tally has been fetched.
NOTE = layout(time="f8", node="u4", count="i4")

_AT_ONCE = 4  # notes; to write some too many is quicker than to guess how many there are
_LOOK_AHEAD = 24


class Tallies(NamedTuple):
    records: Array
    notes: Array  # `notes` of the sweep's counts says how many
    degree_rows: Array


@inner_kernel
def count_contact(
    tallies: Tallies,
    counts: Record,
    a: int,
    b: int,
    queue: Array,
    common: int,
    time: float,
    sign: int,
) -> None:
    """Add or take away a contact, and its triangles with so many `common` nodes of the queue."""
    notes, noted, done = tallies.notes, counts["notes"], 0
    while True:
        if noted + _AT_ONCE + 2 + _LOOK_AHEAD > len(notes):
            counts["notes"], noted = noted, 0
            add_noted_triangles(tallies, counts)
        for place in range(_AT_ONCE):
            _note(notes[unsigned(noted + place)], queue[unsigned(done + place)], time, sign)
        noted, done = noted + min(common - done, _AT_ONCE), done + _AT_ONCE
        if done >= common:
            break
    _note(notes[unsigned(noted)], a, time, sign * common)
    _note(notes[unsigned(noted + 1)], b, time, sign * common)
    counts["notes"] = noted + 2
    counts["open_contacts"] += sign
    counts["open_triangles"] += sign * common


@inner_kernel
def _note(note: Record, node: int, time: float, count: int) -> None:
    note["time"], note["node"], note["count"] = time, node, count


@helper_kernel
def add_noted_triangles(tallies: Tallies, counts: Record) -> None:
    for place in range(counts["notes"]):
        note = tallies.notes[place]
        prefetch(tallies.records, tallies.notes[place + _LOOK_AHEAD]["node"])
        tally = tallies.records[note["node"]]
        tally["triangle_seconds"] += tally["triangles"] * (note["time"] - tally["triangles_since"])
        tally["triangles_since"] = note["time"]
        tally["triangles"] += note["count"]
    counts["notes"] = 0


@inner_kernel
def settle_degree(tallies: Tallies, counts: Record, node: int, degree: int, time: float) -> None:
    """Note a node's degree at the end of an instant, and write the row of its last if that ends."""
    tally = tallies.records[unsigned(node)]
    if degree == tally["degree"]:
        return
    row = tallies.degree_rows[unsigned(counts["degree_rows"])]
    counts["degree_rows"] += (tally["degree"] > 0) * counts["keeps_rows"]
    row["node"], row["degree"] = node, tally["degree"]
    row["start"], row["end"] = tally["degree_since"], time
    tally["contact_seconds"] += tally["degree"] * (time - tally["degree_since"])
    tally["degree"], tally["degree_since"] = degree, time
