"""Follows how close the objects of each contact come, and under which labels it began."""

import numpy as np

from tidewalk.core.hashing import first_cell
from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.contacts import pair_table
from tidewalk.space.contacts.crossings import BY_DISTANCE, BY_RULE, BY_SILENCE
from tidewalk.space.contacts.pair_table import FREE, SLOT_BITS, find, vacate
from tidewalk.space.records import MAX_TIME, layout
from tidewalk.space.tables import ENDED_BY

# What the spans of one contact have shown so far. The labels are those of its `earliest` span.
_SHOWN = {
    **dict.fromkeys(("start", "squared", "closest_time", "earliest"), "f8"),
    **dict.fromkeys(("label_low", "label_high"), "u4"),
}

# A cell of a pair table, for the pair's open contact. While a lot is applied, `last_row` is that of
# the pair's latest start or end in it, and the cell stays even if the contact has ended.
_CELL = layout(pair="i8", **_SHOWN, last_row="i8")

# Row for row with a lot's starts and ends. `earlier` is the row of the pair's one before.
_ROW = layout(**_SHOWN, earlier="i8")

# A start, whose `end` is infinite and whose closest approach is blank, or an end.
DETAILED_CONTACT = layout(
    **dict.fromkeys(("start", "end", "x", "y", "z", "min_distance", "closest_time"), "f8"),
    **dict.fromkeys(("a", "b", "label_a", "label_b"), "u4"),
    ended_by="i8",
)

_NONE = -1
_CLOSED = np.inf  # the `start` of a cell whose pair has no open contact
_LOOK_AHEAD = 12
_CAUSES = np.zeros(4, np.int64)
_CAUSES[[BY_DISTANCE, BY_RULE, BY_SILENCE]] = [
    *map(ENDED_BY.index, ("distance", "rule", "silence"))
]


class Details:
    def __init__(self, radius: float) -> None:
        self._radius = radius
        self._cells, self._count = pair_table.table_of(np.zeros(0, _CELL)), 0

    def apply(self, contacts: Array, verdicts: Array, spans: Array) -> Array:
        """The starts and ends of one lot as `DETAILED_CONTACT`, given that lot's spans.

        `min_distance` is still a squared chord, for `in_metres`.
        """
        starts = int(np.count_nonzero(contacts["end"] == np.inf))
        if 2 * (self._count + starts) > len(self._cells):
            self._cells = pair_table.table_of(pair_table.entries_of(self._cells), starts)
        self._count += 2 * starts - len(contacts)
        rows, detailed = np.empty(len(contacts), _ROW), np.empty(len(contacts), DETAILED_CONTACT)
        _open_and_close(self._cells, contacts, self._radius**2, rows)
        _credit_spans(self._cells, spans, contacts, rows)
        _write_details(self._cells, contacts, rows, detailed)
        detailed["ended_by"] = _CAUSES.take(verdicts)
        return detailed

    def labels_in_use(self) -> Array:
        entries = pair_table.entries_of(self._cells)
        return np.concatenate([entries["label_low"], entries["label_high"]])

    def state(self) -> dict[str, Array]:
        return {"contacts.details": pair_table.with_slots(pair_table.entries_of(self._cells))}

    def restore(
        self, stored: StateReader, slot_count: int, label_count: int, open_contacts: Array
    ) -> None:
        entries = pair_table.read_entries(stored, "contacts.details", _CELL, slot_count)
        stored.check_range(entries["squared"], 0, np.inf, "a closest approach")
        stored.check(entries["last_row"] == _NONE, "contacts.details was stored within a step")
        self._cells, self._count = pair_table.table_of(entries), len(entries)
        stored.check(self.labels_in_use() < label_count, "a contact's label is out of range")
        key = ["a", "b", "start"]
        own, others = (
            np.sort(each[key]) for each in (pair_table.with_slots(entries), open_contacts)
        )
        agree = all(np.array_equal(own[field], others[field]) for field in key)
        stored.check(agree, "contacts.details disagrees with the open contacts")


def in_metres(detailed: Array, geographic: bool) -> Array:
    """Turn each `min_distance` from a squared chord into metres, in place."""
    chords = np.sqrt(detailed["min_distance"])
    detailed["min_distance"] = geodesy.arc(chords) if geographic else chords
    return detailed


@inner_kernel
def pair_key(contact: Record) -> int:
    """The key in a pair table of a record with the slots `a` and `b`."""
    a, b = widen(contact["a"]), widen(contact["b"])
    return min(a, b) << SLOT_BITS | max(a, b)


@inner_kernel
def _copy_shown(source: Record, target: Record) -> None:
    target["start"], target["earliest"] = source["start"], source["earliest"]
    target["squared"], target["closest_time"] = source["squared"], source["closest_time"]
    target["label_low"], target["label_high"] = source["label_low"], source["label_high"]


@kernel
def _open_and_close(cells: Array, contacts: Array, limit: float, rows: Array) -> None:
    """Give each start a fresh cell, and move each end from its cell to its row."""
    for index in range(len(contacts)):
        ahead = contacts[min(index + _LOOK_AHEAD, len(contacts) - 1)]
        prefetch(cells, first_cell(cells, pair_key(ahead)))
        contact, pair = contacts[index], pair_key(contacts[index])
        cell = cells[find(cells, pair)]
        rows[index]["earlier"] = _NONE if cell["pair"] == FREE else cell["last_row"]
        cell["pair"], cell["last_row"] = pair, index
        if contact["end"] < np.inf:
            _copy_shown(cell, rows[index])
            cell["start"] = _CLOSED
        else:
            cell["start"] = cell["closest_time"] = contact["start"]
            cell["squared"], cell["earliest"] = limit, MAX_TIME
            cell["label_low"] = cell["label_high"] = 0


@kernel
def _credit_spans(cells: Array, spans: Array, contacts: Array, rows: Array) -> None:
    """Note each span with the contact of its time, which may be one that the lot has ended."""
    for index in range(len(spans)):
        prefetch(cells, first_cell(cells, spans[min(index + _LOOK_AHEAD, len(spans) - 1)]["pair"]))
        span = spans[index]
        cell = cells[find(cells, span["pair"])]
        if cell["pair"] == FREE:
            continue
        if cell["start"] <= span["time"]:
            _credit(cell, span)
            continue
        row = cell["last_row"]
        while row != _NONE and not contacts[row]["start"] <= span["time"] <= _end(contacts[row]):
            row = rows[row]["earlier"]
        if row != _NONE:
            _credit(rows[row], span)


@inner_kernel
def _end(contact: Record) -> float:
    """A start's row holds no time, since its contact is in a cell or in a later row."""
    return float(contact["end"] if contact["end"] < np.inf else -np.inf)


@inner_kernel
def _credit(shown: Record, span: Record) -> None:
    squared, time = span["squared"], span["time"]
    closer = (squared < shown["squared"]) | (
        (squared == shown["squared"]) & (time < shown["closest_time"])
    )
    shown["squared"] = squared if closer else shown["squared"]
    shown["closest_time"] = time if closer else shown["closest_time"]
    if time < shown["earliest"]:
        shown["earliest"] = time
        shown["label_low"], shown["label_high"] = span["label_low"], span["label_high"]


@kernel
def _write_details(cells: Array, contacts: Array, rows: Array, detailed: Array) -> None:
    """Write each row's details, and free the cells of the pairs that have parted."""
    # Going backwards, each end is met before its own start, and hands it its labels.
    for index in range(len(contacts) - 1, -1, -1):
        contact, row, out = contacts[index], rows[index], detailed[index]
        ends, place = contact["end"] < np.inf, find(cells, pair_key(contacts[index]))
        if cells[place]["pair"] != FREE and cells[place]["last_row"] == index:
            cells[place]["last_row"] = _NONE
            if ends:
                vacate(cells, place)
            else:
                _copy_shown(cells[place], row)
        if ends and row["earlier"] != _NONE:
            _copy_shown(row, rows[row["earlier"]])
        out["start"], out["end"] = contact["start"], contact["end"]
        out["x"], out["y"], out["z"] = contact["x"], contact["y"], contact["z"]
        out["a"], out["b"] = contact["a"], contact["b"]
        out["min_distance"] = row["squared"] if ends else np.nan
        out["closest_time"] = row["closest_time"] if ends else np.nan
        in_order = contact["a"] < contact["b"]
        out["label_a"] = row["label_low"] if in_order else row["label_high"]
        out["label_b"] = row["label_high"] if in_order else row["label_low"]
