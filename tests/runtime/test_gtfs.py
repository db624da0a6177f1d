"""A space reads GTFS Realtime feeds as agencies really serve them."""

import random
import socket
import sys

import pytest
from click.testing import CliRunner

from tests.feeds import bus, feed
from tests.runtime.bare_space import BareSpace
from tests.runtime.stand_ins import EPOCH
from tidewalk.cli.main import main

NOW = int(EPOCH)


def decoded(*messages, **options):
    space = BareSpace(1, format="gtfs-realtime", **options)
    space.send(0, *messages)
    space.step()
    space.step(600)
    return space


def test_a_vehicle_falls_back_on_its_entity_s_id_and_the_header_s_time():
    messages = [feed(time, bus("a", time), bus(None, None)) for time in (NOW - 20, NOW - 10)]
    (contact,) = decoded(*messages).read("contacts")
    assert (contact["a"], contact["b"], contact["time"]) == ("a", "entity-None", NOW - 20)


def test_rules_see_a_trip_s_fields_and_a_direction_of_0_is_not_blank():
    def buses(time):
        ways = {"a": 0, "b": 0, "back": 1, "unknown": None}
        return [bus(name, time, route_id="007", direction_id=way) for name, way in ways.items()]

    rules = {"same": "route_id,direction_id", "where": "current_status = 'IN_TRANSIT_TO'"}
    space = decoded(*(feed(time, *buses(time)) for time in (NOW - 20, NOW - 10)), **rules)
    assert [(each["a"], each["b"]) for each in space.read("contacts")] == [("a", "b")]
    assert space.processor.engine.stats()["ruled_out"] == 2


def test_an_id_may_come_from_a_label_even_one_that_is_not_utf_8():
    labelled = bus("7", NOW)
    labelled["vehicle"]["vehicle"]["label"] = "caf?"
    space = decoded(feed(NOW, labelled).replace(b"caf?", b"caf\xe9"), fields={"id": "label"})
    assert {row["node"] for row in space.read("centrality")} == {"caf\\xe9"}


def test_entities_without_a_position_are_counted_and_wrong_positions_are_rejected():
    space = decoded(
        feed(
            None,
            {"id": "1", "alert": {"cause": "STRIKE"}},
            {"id": "2", "trip_update": {"trip": {"trip_id": "t"}}},
            {"id": "3", "vehicle": {"vehicle": {"id": "lost"}}},
            bus("gone", NOW) | {"is_deleted": True},
            bus("good", NOW),
            bus("timeless", None),
            bus("half", NOW, lat=None),
            bus("nowhere", NOW, 0, 0),
        ),
        feed(NOW),
    )
    assert +space.processor.passed_over == {"no_position": 3, "deleted": 1}
    assert space.processor.engine.stats()["pings"] == 1
    (rejected,) = space.read("rejected")
    causes = {reason.split(" should")[0]: items for reason, items in rejected["items"].items()}
    assert causes == {"time": [1], "lat": [2], "the position is latitude 0, longitude 0": [3]}


def test_damage_to_a_message_never_stops_the_space():
    whole, chance = feed(NOW, *(bus(str(name), NOW) for name in range(5))), random.Random(0)
    broken = [whole[:-3], b'{"id": 1}', b"<html>503</html>", b"\x18\x01"]
    reasons = [each["reason"] for each in decoded(*broken).read("rejected")]
    assert [reason.split(":")[0] for reason in reasons] == ["not valid GTFS Realtime"] * 4
    places = (chance.randrange(len(whole)) for _ in range(2000))
    space = decoded(*(whole[:at] + chance.randbytes(1) + whole[at + 1 :] for at in places))
    assert not space.unconsumed and space.read("rejected")


def polls(count):
    """Every 10 s: two buses that report every 30 s, and many that were parked at various times."""
    for poll in range(count):
        time = NOW + 10 * (poll - 4 * (poll % 7 == 6))  # now and then a cache serves an old copy
        running = [
            bus(name, time - (time - NOW + phase) % 30) for name, phase in (("a", 0), ("b", 7))
        ]
        parked = [bus(f"p{index}", NOW - 500 * index, lat=index + 1) for index in range(5)]
        moving = [bus(f"m{index}", time, lat=-1 - index) for index in range(8)]
        yield feed(time, *running, *parked, *moving)


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("restarts", [False, True])
def test_repeated_positions_neither_flood_rejected_nor_raise_lateness(restarts, partitions):
    space = BareSpace(partitions, format="gtfs-realtime")
    for number, message in enumerate(polls(200)):
        space.send(number % partitions, message)
        space.step(10)
        if restarts and number % 40 == 20:
            space.checkpoint()
        if restarts and number % 40 == 0:
            space.restart()
    stats = space.processor.engine.stats()
    assert (stats["lateness"], stats["duplicates"], space.read("rejected")) == (2, 0, [])
    assert [(each["op"], each["time"]) for each in space.read("contacts")] == [("start", NOW)]
    assert space.processor.passed_over["repeated"] > 5 * 39


def test_a_backlog_of_polls_on_several_partitions_loses_nothing():
    space = BareSpace(3, format="gtfs-realtime")
    for number, message in enumerate(polls(600)):
        space.send(number % 3, message)
        space.time.now += 10
    while space.unconsumed:
        space.step(0.1, lambda: 50)
    assert (space.processor.engine.stats()["lateness"], space.read("rejected")) == (2, [])
    assert [(each["op"], each["time"]) for each in space.read("contacts")] == [("start", NOW)]


def test_serve_names_the_missing_extra_before_it_starts(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.transit", None)
    settings = tmp_path / "tidewalk.toml"
    settings.write_text('[spaces.a]\nradius = 1\nmax_gap = 1\nformat = "gtfs-realtime"')
    with socket.socket() as no_server:
        no_server.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{no_server.getsockname()[1]}"
        flags = ["--config", settings, "--kafka", address, "--redis", f"redis://{address}"]
        said = CliRunner().invoke(main, ["serve", *flags]).output
    assert said == (
        "Error: GTFS Realtime input needs the extra `gtfs`; "
        "in tidewalk's folder: pip install '.[gtfs]'\n"
    )
