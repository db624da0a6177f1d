import json
import math
from collections import defaultdict

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.space.tables import Results

from . import oracle
from .drive import push, rows, run, wanderers

OPTIONS = {"radius": 10, "max_gap": 4, "triangles": True, "events": True}
STREAMS = ("contact_events", "component_events", "triangle_events")
each_motion = pytest.mark.parametrize("motion", ["linear", "hold"])


def messages(table):
    return table.to_polars().to_dicts()


def test_a_pairs_events_go_out_while_a_silent_object_holds_back_the_sweep():
    space = ProximityNetwork(radius=10, max_gap=600, lateness=0, events=True)
    push(space, [("silent", 0, 900, 900), ("a", 0, 0, 4), ("b", 0, 20, 4)])
    push(space, [("a", 10, 0, 4), ("b", 10, 0, 4)])
    blank = {"a": "a", "b": "b", "start": None, "lat": None, "lon": None, "x": None, "y": None}
    assert messages(space.advance(11).contact_events) == [
        blank | {"op": "start", "time": 5, "x": 5, "y": 4}
    ]
    results = push(space, [("a", 20, 0, 4), ("b", 20, 20, 4)]) + space.advance(21)
    assert messages(results.contact_events) == [blank | {"op": "end", "time": 15, "start": 5}]
    assert (results.contacts.rows, results.degrees.rows) == (1, 0)
    assert space.advance(601).degrees.rows == 2


def test_under_hold_motion_a_start_needs_no_further_ping():
    space = ProximityNetwork(radius=10, max_gap=600, motion="hold", events=True)
    push(space, [("a", 0, 0, 0), ("b", 3, 5, 0)])
    assert [(m["op"], m["time"]) for m in messages(space.advance(4).contact_events)] == [
        ("start", 3)
    ]
    assert space.advance(600).contact_events.rows == 0
    assert rows(space.advance(600.5).contacts) == [("a", "b", 3, 600)]


@each_motion
def test_a_final_watermark_publishes_exactly_what_finish_does(motion):
    pings, space = wanderers(4), ProximityNetwork(motion=motion, **OPTIONS)
    watermarked = push(space, pings) + space.advance(pings[-1][1] + 4.001)
    finished = run(pings, motion=motion, **OPTIONS)
    for name in (*STREAMS, "contacts", "degrees", "triangles", "components", "memberships"):
        assert messages(watermarked[name]) == messages(finished[name])
    assert space.stats()["open_contacts"] == space.stats()["objects"] == 0


@each_motion
@pytest.mark.parametrize(("stream", "table"), [(STREAMS[0], "contacts"), (STREAMS[2], "triangles")])
def test_starts_and_ends_alternate_and_add_up_to_their_table(motion, stream, table):
    pings = wanderers(1, side=25, lattice=True)
    results, started, ended = run(pings, range(0, 300, 7), motion=motion, **OPTIONS), {}, []
    for event in messages(results[stream]):
        key = tuple(event[corner] for corner in "abc" if corner in event)
        assert (key in started) == (event["op"] == "end")
        if event["op"] == "start":
            started[key] = event["time"]
        else:
            assert started.pop(key) == event["start"]
            ended.append((*key, event["start"], event["time"]))
    assert ended == rows(results[table]) and ended and not started


@each_motion
def test_component_events_let_a_consumer_follow_every_components_members(motion):
    pings = wanderers(3, count=30, lattice=True)
    results, members, instants = run(pings, motion=motion, **OPTIONS), {}, defaultdict(list)
    for event in messages(results.component_events):
        instants[event["time"]].append(event)
    for time, events in instants.items():
        known = set(members)
        for event in events:
            assert (event["op"] == "form") == (event["component"] not in known)
            assert (event["op"] == "dissolve") == (event["size"] == 0)
            members.setdefault(event["component"], set()).symmetric_difference_update(
                event["members"]
            )
        assert all(len(members[event["component"]]) == event["size"] for event in events)
        assert {(node, number) for number in members for node in members[number]} == {
            row[:2] for row in rows(results.memberships) if row[2] <= time < row[3]
        }
    assert {e["op"] for e in messages(results.component_events)} == {
        "form",
        "merge",
        "split",
        "dissolve",
    }
    rebatched = run(pings, range(0, len(pings), 5), motion=motion, **OPTIONS)
    assert messages(rebatched.component_events) == messages(results.component_events)


@pytest.mark.parametrize(("count", "padding"), [(100_000, ""), (2000, "\x01" * 250)])
def test_a_giant_component_is_announced_in_messages_of_bounded_size(count, padding):
    space = ProximityNetwork(radius=10, max_gap=5, motion="hold", events=True)
    ids = [f"{padding}object-{number}" for number in range(count)]
    space.push(ids, np.zeros(count), x=np.arange(count) * 9, y=np.zeros(count))
    events = messages(space.advance(1).component_events)
    assert sorted(member for event in events for member in event["members"]) == sorted(ids)
    assert max(len(json.dumps(event)) for event in events) < 250_000


def test_centrality_rows_keep_a_consumer_equal_to_the_oracle():
    pings, space, latest = wanderers(5), ProximityNetwork(max_delay=2, **OPTIONS), {}
    contacts = rows(run(pings, **OPTIONS).contacts)
    for first in range(40, len(pings), 40):
        push(space, pings[first - 40 : first])
        news = messages(space.take_centrality())
        latest |= {row["node"]: row for row in news}
        for row in news:
            so_far = [(*c[:3], min(c[3], row["time"])) for c in contacts if c[2] < row["time"]]
            totals = {each[0]: each[2:] for each in oracle.tables(so_far, latest)["nodes"]}
            assert list(row.values())[-4:-1] == pytest.approx(totals[row["node"]])
        graph = oracle.graph_at(contacts, math.nextafter(space.stats().get("swept_until", 0), 0))
        assert {node: row["degree"] for node, row in latest.items() if row["degree"]} == dict(
            graph.degree
        )
        present = space.snapshot().objects
        assert {n: row["now"]["degree"] for n, row in latest.items() if row["now"]["degree"]} == {
            node: degree for node, *_, degree, _, _, _ in rows(present) if degree
        }
        assert space.take_centrality().rows == 0
    space.republish()
    assert space.take_centrality().rows == len(latest) == 12


def test_an_object_forgotten_between_two_calls_still_gets_its_last_centrality_row():
    space = ProximityNetwork(radius=10, max_gap=5, max_departed=0, history=0, events=True)
    calls = [push(space, [(name, t, 0, 0) for t in (0, 4) for name in "ab"]), space.advance(100)]
    assert Results.joined(calls).nodes.rows == 2 and space.stats()["known_objects"] == 0
    last = messages(ProximityNetwork.from_state(space.state()).take_centrality())
    assert [(m["node"], m["degree"], m["component"], m["contact_seconds"]) for m in last] == [
        ("a", 0, None, 4),
        ("b", 0, None, 4),
    ]


def test_events_that_are_read_later_keep_the_ids_of_objects_forgotten_meanwhile():
    space = ProximityNetwork(radius=10, max_gap=4, max_departed=0, history=0, events=True)
    crowd = [f"early-{index}" for index in range(8)]
    push(space, [(name, time, 0, 0) for time in (0, 1) for name in crowd])
    events = space.advance(100, flush=True).contact_events
    assert space.stats()["known_objects"] == 0
    pairs = [(a, b) for a in crowd for b in crowd if a < b]
    assert sorted(zip(events["a"], events["b"], strict=True)) == sorted(2 * pairs)


def test_a_caller_who_wants_only_events_gets_the_same_ones_and_no_intervals():
    found = []
    for only_events in (False, True):
        space = ProximityNetwork(radius=10, max_gap=4, events=True)
        space.only_events = only_events
        found.append(push(space, wanderers(2)) + space.finish())
    for name in ("component_events", "nodes"):
        assert rows(found[0][name]) == rows(found[1][name]) != []
    for name in ("contacts", "degrees", "components", "memberships"):
        assert found[0][name].rows > found[1][name].rows == 0
