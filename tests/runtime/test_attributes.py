"""Attributes go from a space's topic, through the merge and the journal, to its rules."""

import json
import random

import polars as pl
import pytest

from tests.runtime.bare_space import BareSpace
from tests.runtime.stand_ins import EPOCH
from tidewalk import ProximityNetwork

START = EPOCH - 5000
FLUSH = {"watermark": START + 59, "flush": True}


def fleet():
    """Twelve wanderers whose routes and speeds change, or are missing now and then."""
    chance, routes = random.Random(3), {}
    for second in range(60):
        for name in range(12):
            if chance.random() < 0.1 or not second:
                routes[name] = chance.choice([7, "7", 7.0, "07", None, 10**30, 10**30 + 1])
            ping = {"id": f"bus-{name}", "time": START + second, "y": 0}
            speed = chance.choices([0, 1.5, "1", 9, None], [9, 9, 9, 1, 1])[0]
            yield ping | {"x": chance.uniform(0, 90), "route": routes[name], "speed": speed}


def nested(ping):
    own = {key: value for key, value in ping.items() if key not in ("route", "speed")}
    trip = None if ping["route"] is None else {"routes": [ping["route"]]}
    return own | {"trip": trip, "gps": {"speed": ping["speed"]}}


def ends(events):
    fields = ("a", "b", "start", "time", "min_distance", "ended_by")
    return sorted(tuple(map(each.get, fields)) for each in events if each["op"] == "end")


def drained(space):
    while space.unconsumed:
        space.step(1)
    space.step(10)
    return space


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_topic_gives_what_python_gives_across_partitions_arrays_and_restarts(partitions):
    pings, options = list(fleet()), {"max_gap": 5, "same": ["route"], "details": True}
    direct = ProximityNetwork(radius=50, where="speed < 2", events=True, **options)
    columns = {key: [ping[key] for ping in pings] for key in pings[0]}
    ids, times, x, y = map(columns.pop, ("id", "time", "x", "y"))
    found = direct.push(ids, times, x=x, y=y, attributes=columns) + direct.finish()
    expected = ends(found.contact_events.to_polars().to_dicts())
    assert {each[-1] for each in expected} == {"distance", "silence", "rule"}

    fields = {"route": "trip.routes.0"}
    space = BareSpace(partitions, where="gps.speed < 2", fields=fields, **options)
    for row in range(0, len(pings), 3):
        three, partition = list(map(nested, pings[row : row + 3])), row % 12 // 3 % partitions
        space.send(partition, *([three] if row % 9 else ["no ping", *three]))
    for step in range(12):
        space.step(1, lambda: 45)
        if step % 4 == 1:
            space.checkpoint()
        elif step % 2:
            space.restart()
    drained(space).send(0, FLUSH)
    assert ends(drained(space).read("contacts")) == expected


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_replay_uses_the_condition_and_zone_of_its_own_time(tmp_path, checkpoint):
    def write_zone(west):
        ring = [[west, -1], [west + 10, -1], [west + 10, 1], [west, 1], [west, -1]]
        zone.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))

    def send(seconds):
        for second in seconds:
            for name, x, speed in (("a", 0, 0), ("fast", 1, 9), ("east", 25, 0), ("west", -25, 0)):
                ping = {"id": name, "time": START + second, "x": x, "y": 0}
                space.send(0, ping | {"speed": speed, "kind": "ship"})
        drained(space)

    zone = tmp_path / "zone.geojson"
    write_zone(20)
    space = BareSpace(1, radius=30, max_gap=5, where="speed < 2", exclude=str(zone))
    send(range(5))
    if checkpoint:
        space.checkpoint()
    send(range(5, 10))
    write_zone(-30)
    space.restart(where="kind = 'ship'")
    send(range(10, 20))
    space.restart()
    send(range(20, 30))
    assert sorted((e["time"] - START, e["op"], e["a"], e["b"]) for e in space.read("contacts")) == [
        (0, "start", "a", "west"),
        (9, "end", "a", "west"),
        (10, "start", "a", "east"),
        (10, "start", "a", "fast"),
        (10, "start", "east", "fast"),
    ]


def test_a_value_that_is_no_scalar_rejects_its_ping_alone_and_nan_or_long_text_fails_it():
    space = BareSpace(1, same=["a.b"])
    values = [[1], {"c": 1}, "x" * 257, float("nan"), True, "x"]
    ping = {"time": START, "x": 0, "y": 0}
    space.send(0, [ping | {"id": name, "a.b": value} for name, value in enumerate(values)])
    (rejected,) = drained(space).read("rejected")
    assert sorted(rejected["items"].values()) == [[0], [1]]
    assert rejected["reason"] == "a.b should be a number, a boolean or text, but is [1]"
    stats = space.processor.engine.stats()
    assert (stats["pings"], stats["ruled_out"]) == (4, 2)


def test_a_rule_sees_a_ping_s_own_fields_as_the_engine_does():
    space = BareSpace(1, where=f"time < {START + 1} AND id <> '3' AND lat > 1")
    for second in range(2):
        for name in range(1, 5):
            space.send(0, {"id": name, "time": 1000 * (START + second), "lat": name, "lon": 1})
    space.send(0, {"id": 9, "time": START, "x": 0, "y": 0})
    assert len(drained(space).read("rejected")) == 1
    assert space.processor.engine.stats()["ruled_out"] == 6


def test_a_misspelt_attribute_is_named_in_the_status_and_once_in_the_log(caplog):
    space = BareSpace(1, same=["rout"])
    space.send(0, *fleet())
    for _ in range(3):
        space.step(100)
        assert "no ping has had a value for 'rout'" in space.processor.summary()["advice"]
    assert caplog.text.count("'rout'") == 1


def test_the_pairs_of_each_settled_window_add_up_to_the_contacts():
    space = BareSpace(1, max_gap=5, every="20s")
    space.send(0, *fleet(), {"watermark": START + 100})
    contacts, pairs = ends(drained(space).read("contacts")), pl.DataFrame(space.read("pairs"))
    assert pairs["seconds"].sum() == pytest.approx(sum(each[3] - each[2] for each in contacts))
    assert pairs["window"].n_unique() == 3
