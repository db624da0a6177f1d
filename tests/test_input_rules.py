"""Each table of values goes in by a topic's decoder, by a file and by Python, with one outcome."""

import json
import math
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tidewalk import EvolvingGraph, ProximityNetwork
from tidewalk.agents.space.events import AXES, FAULT, Events
from tidewalk.errors import InputError
from tidewalk.events import columns
from tidewalk.events.decode import Decoder
from tidewalk.events.inputs import GRAPH_EVENTS, SPACE_EVENTS
from tidewalk.files.read.contact_lists import ContactList
from tidewalk.files.read.edges import Edges, as_changes
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.pings import Pings
from tidewalk.files.read.reader import Reader
from tidewalk.files.read.times import parse_time
from tidewalk.files.sweeping import sweep_batches, trace_batches
from tidewalk.input_rules.times import Seconds
from tidewalk.space.contact_list import ContactSweep, sweep_contacts
from tidewalk.space.tables import Results
from tidewalk.space.tracing import TraceOptions, reachable

WAYS = pytest.mark.parametrize("way", ["topic", "file", "python"])
REFUSED = None
MOMENT = 1_700_000_000.5

TIMES = [
    (MOMENT, MOMENT),
    (1_700_000_000_500, MOMENT),
    (1_700_000_000_500_000, MOMENT),
    (1_700_000_000_500_000_000, MOMENT),
    (12, 12),
    (-1_000_000_000_000, -1e9),
    (100_000_000_000, 1e8),
    (100_000_000_000_000, 1e8),
    (100_000_000_000_000_000, 1e8),
    ("1700000000.5", MOMENT),
    ("1700000000500", MOMENT),
    ("1700000000500000", MOMENT),
    ("2023-11-14T22:13:20.5Z", MOMENT),
    ("2023-11-14 22:13:20.500", MOMENT),
    ("2023-11-14t22:13:20,5z", MOMENT),
    ("2023-11-14T23:13:20.5+01:00", MOMENT),
    ("2023-11-14T23:13:20.5+0100", MOMENT),
    ("2023-11-14 23:13:20.5+01", MOMENT),
    ("2023-11-14 22:13:20.500000000 +0000 UTC", MOMENT),
    ("2023-11-14 23:13:20.5 +0100 CET", MOMENT),
    ("2023-11-14 19:13:20.5 -03:00", MOMENT),
    ("2023-11-14 22:13:20.5 UTC", MOMENT),
    ("20231114T221320Z", MOMENT - 0.5),
    ("2023-11-14", 1_699_920_000),
]
IMPOSSIBLE_TIMES = [
    *(None, "", "noon", "2023-02-30T00:00:00", "20230230T000000", 10**20, -9e10),
    *(99_999_999_999, "30000000000", "9999-12-31T00:00:00Z"),  # all in the future
]
PINGS = [
    *(({"time": time}, ("a", seconds)) for time, seconds in TIMES),
    *(({"time": time}, REFUSED) for time in IMPOSSIBLE_TIMES),
    *(({"id": name}, ("7", 5)) for name in (7, "7", 7.0)),
    *(({"id": name}, (str(name), 5)) for name in ("007", 2**64, "é" * 256)),
    *(({"id": name}, REFUSED) for name in ("", None)),
    *(({"lat": lat, "lon": lon}, ("a", 5)) for lat, lon in [(90, -180), (0, 1), (1, 360)]),
    *(({"lat": lat, "lon": lon}, REFUSED) for lat, lon in [(0, 0), (91, 181), (-90.1, 100)]),
    *(({"lat": lat, "lon": lon}, REFUSED) for lat, lon in [(5, -180.1), (5, 360.1), (None, 5)]),
    *(({"x": x, "y": y}, ("a", 5)) for x, y in [(0, 0), (1e9, -1e9)]),
    *(({"x": x, "y": y}, REFUSED) for x, y in [(1.1e9, 0), (0, math.inf)]),
]

# Each follows an event that gives the edge from 1 to 2 a weight of 5.
EDGES = [
    *(({"op": op, "weight": 3}, ("12", [3])) for op in ("add", "insert", "+", None)),
    *(({"op": op}, ("12", [])) for op in ("delete", "remove", "del", "-")),
    *(({"op": op, "node": 2}, ("1", [])) for op in ("delete_node", "remove_node")),
    ({"op": "add_node", "node": 3}, ("123", [5])),
    ({"op": "increment"}, ("12", [6])),
    ({"op": "increment", "source": 1.0, "target": "2"}, ("12", [6])),
    ({"op": "delete", "weight": -1}, ("12", [])),
    ({"op": "like"}, REFUSED),
    ({"weight": None}, ("12", [5])),
    *(({"weight": weight}, REFUSED) for weight in (0, -1, math.inf, math.nan, "heavy")),
    *(({"target": name}, REFUSED) for name in ("", None)),
]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decoded(definitions, *events):
    return Decoder(definitions, {}, 10_000).decode([json.dumps(each).encode() for each in events])


def as_file(*rows):
    """The arguments of a file's reader, for a CSV file of these rows."""
    table = pd.DataFrame(rows, dtype=object).map(lambda cell: "" if cell is None else str(cell))
    table.to_csv("rows.csv", index=False)
    return [Path("rows.csv")], Reader(ReadOptions(), lambda _: None)


def held_space(**options):
    return ProximityNetwork(radius=1, max_gap=1, motion="hold", **options)


def push_twice(way, space, ping):
    """Push the ping and a twin of it, so that their contact shows the id and the time."""
    both = [ping, ping | {"id": "99"}]
    if way == "topic":
        events = Events.of(decoded(SPACE_EVENTS, *both))
        if events.kind[0] == FAULT:
            return space.push([], [])
        position = dict(zip(AXES[events.kind[0]], (events.first, events.second), strict=True))
        return space.push(events.text.tolist(), Seconds(events.time), **position)
    if way == "file":
        return space.push(pl.concat(Pings(*as_file(*both))))
    given = {name: [each[name] for each in both] for name in ping}
    return space.push(given.pop("id"), given.pop("time"), **given)


@WAYS
@pytest.mark.parametrize(("fields", "expected"), PINGS, ids=lambda value: str(value)[:50])
def test_a_ping(way, fields, expected):
    place = {} if "x" in fields else {"lat": 50, "lon": 8}
    space = held_space()
    try:
        results = push_twice(way, space, {"id": "a", "time": 5} | place | fields)
    except InputError:
        found = []
    else:
        contacts = (results + space.finish()).contacts.to_polars().rows()
        found = [(str(b if str(a) == "99" else a), start) for a, b, start, _ in contacts]
    assert found == ([expected] if expected else [])


@WAYS
def test_a_longitude_above_180_is_in_a_western_zone(way):
    ring = [[-75, 40], [-73, 40], [-73, 41], [-75, 41], [-75, 40]]
    Path("zone.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    space = held_space(include="zone.geojson", details=True)
    results = push_twice(way, space, {"id": "a", "time": 5, "lat": 40.5, "lon": 286})
    assert (results + space.finish()).contacts["lon"].tolist() == pytest.approx([-74])


@pytest.mark.parametrize(("step", "advised"), [(0.0001, True), (1.2345, False)])
def test_degrees_given_as_x_and_y_are_advised_against(step, advised):
    space = ProximityNetwork(radius=50, max_gap=60)
    for second in range(5):
        space.push([1, 2], [second] * 2, x=[-74.0712 + step * second, -73.5], y=[40.6441, 40.7])
    assert ("look like degrees" in (space.advice() or "")) == advised


@WAYS
@pytest.mark.parametrize(("fields", "expected"), EDGES, ids=str)
def test_an_edge_event(way, fields, expected):
    blank = {"op": None, "source": None, "target": None, "weight": None, "node": None}
    first = {"op": "add", "source": 1, "target": 2, "weight": 5}
    second = fields if "node" in fields else {"source": 1, "target": 2} | fields
    graph = EvolvingGraph()
    if way == "topic":
        events = decoded(GRAPH_EVENTS, first, second)
        refused = len(events.faults) + len(graph.apply_changes(columns.changes(events)))
    elif way == "file":
        paths, reader = as_file(blank | first, blank | second)
        refused = len(graph.apply_changes(as_changes(pl.concat(Edges(paths, reader)))))
        refused += len(reader.rejects)
    else:
        graph.apply([first])
        try:
            graph.apply([second])
            refused = 0
        except InputError:
            refused = 1
    found = "".join(sorted(map(str, graph.nodes()))), graph.edges()[2].tolist()
    assert (refused, found) == ((0, expected) if expected else (1, ("12", [5])))


@pytest.mark.parametrize(("time", "seconds"), TIMES)
def test_a_watermark_and_the_start_of_a_trace(time, seconds):
    events = decoded(SPACE_EVENTS, {"watermark": time})
    assert columns.times(events, "watermark").tolist() == [seconds]
    assert parse_time(str(time), ReadOptions()) == seconds
    space = held_space()
    space.advance(time)
    assert space.stats()["watermark"] == seconds
    contacts = {"a": [1], "b": [2], "start": [seconds - 1], "end": [seconds + 1]}
    assert reachable(contacts, 1, since=time)["time"].tolist() == [seconds]


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_a_contact_list_in_any_unit(per_second):
    start, end = 1_700_000_000, 1_700_000_060
    row = {"a": 1, "b": 2, "start": start * per_second, "end": end * per_second}
    listed = {name: [value] for name, value in row.items()}
    from_file = Results.joined(
        list(sweep_batches(ContactList(*as_file(row), None), ContactSweep()))
    )
    for results in (from_file, sweep_contacts(**listed)):
        assert results.contacts.to_polars().rows() == [(1, 2, start, end)]
    assert reachable(listed, 1)["time"].tolist() == [start]


def test_a_date_in_the_year_9999_is_not_taken_for_milliseconds():
    last = 253_402_214_400
    for end in ("9999-12-31", date(9999, 12, 31), np.datetime64("9999-12-31")):
        assert sweep_contacts([1], [2], [MOMENT * 1000], [end]).contacts["end"].tolist() == [last]
    row = {"a": 1, "b": 2, "start": "9999-12-30", "end": "9999-12-31"}
    contacts = ContactList(*as_file(row), None)
    assert Results.joined(list(sweep_batches(contacts, ContactSweep()))).contacts[
        "end"
    ].tolist() == [last]
    assert trace_batches(contacts, "1", last - 1, TraceOptions())["time"].tolist() == [last - 1]


@pytest.mark.parametrize("far", [1e11, 1e12, 1e15, 1e18, 2**63 - 1, math.inf])
@pytest.mark.parametrize("lateness", [None, math.inf])
def test_a_huge_number_stands_for_the_far_future(far, lateness):
    space = held_space(lateness=lateness)
    space.push([1, 2], [MOMENT, MOMENT], x=[0, 0], y=[0, 0])
    assert space.advance(far).contacts.rows == 1
    if far < math.inf:
        assert sweep_contacts([1], [2], [MOMENT], [far]).contacts["end"].tolist() == [float(far)]


def test_a_time_known_to_be_in_seconds_is_not_read_as_milliseconds():
    results = held_space().push([1], Seconds([MOMENT * 1000]), x=[0], y=[0])
    assert "future" in results.rejected["reason"][0]


def test_one_column_may_mix_the_forms_of_a_time():
    times = [MOMENT * 1000, "2023-11-14T22:13:20.5", datetime(2023, 11, 14, 22, 13, 20, 500_000)]
    space = held_space()
    results = space.push([1, 2, 3, 4], [*times, None], x=[0] * 4, y=[0] * 4) + space.finish()
    assert results.contacts["start"].tolist() == [MOMENT] * 3
    assert results.rejected["row"].tolist() == [3]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_blanks_in_a_frame_of_events_change_neither_ids_nor_ops(frame):
    events = {"op": [None, "add_node"], "source": [1, None], "target": [2, None], "node": [None, 3]}
    graph = EvolvingGraph()
    graph.apply(frame(events))
    assert (graph.nodes().tolist(), graph.edge_count) == ([1, 2, 3], 1)
