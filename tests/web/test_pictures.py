"""How pictures are shared and paced, on a clock that the test moves."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from tidewalk import ProximityNetwork
from tidewalk.agents.space.processor import SpaceProcessor
from tidewalk.core.clock import SYSTEM_CLOCK
from tidewalk.settings import Settings
from tidewalk.web import combining, pictures, space_picture
from tidewalk.web.questions import Subject


@pytest.fixture
def clock(monkeypatch):
    """It stands still, and making a picture costs `cost` seconds of CPU time."""
    clock = SimpleNamespace(now=100.0, cost=0.0, spent=0.0)
    readings = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.spent)
    monkeypatch.setattr(pictures, "time", readings)
    return clock


def viewer(clock, space):
    class Costly:
        def __getattr__(self, name):
            clock.spent += clock.cost * (name == "snapshot")
            return getattr(space, name)

    async def ask(question):
        return question(Costly())

    settings = Settings(spaces={"fleet": {"radius": 50, "max_gap": 300}})
    processor = SpaceProcessor("fleet", settings, SYSTEM_CLOCK)
    network = SimpleNamespace(ask=ask, processor=processor, status=SimpleNamespace(engine={}))
    subject = Subject(SimpleNamespace(networks={"fleet": network}), "fleet")
    return lambda **asked: json.loads(
        asyncio.run(space_picture.picture(subject, space_picture.DrawingSpace(**asked)))
    )


def fleet_of(count):
    space = ProximityNetwork(radius=50, max_gap=300)
    space.push(range(count), [0] * count, x=range(0, 100 * count, 100), y=[0] * count)
    return space


def test_a_later_viewer_gets_the_same_picture_and_waits_only_for_the_rest_of_its_time(clock):
    space = fleet_of(2)
    look = viewer(clock, space)
    first = look()
    space.push([0, 1], [1, 1], x=[0, 100], y=[0, 0])
    clock.now += 0.2
    assert look() == {"seconds": pytest.approx(first["seconds"] - 0.2), "picture": first["picture"]}
    clock.now += 0.06
    assert (first["picture"]["time"], look()["picture"]["time"]) == (0, 1)


@pytest.mark.parametrize(
    ("objects", "settled", "cost", "pause"),
    [
        (10_000, False, 0.015, 0.5),
        (10_000, False, 0.09, 1),
        (10_000, False, 0.3, 3),
        (10_000, True, 0.09, 3),
        (10_001, False, 0.09, 3),
    ],
)
def test_a_whole_present_may_take_more_of_a_core_to_stay_live(clock, objects, settled, cost, pause):
    clock.cost = cost
    assert viewer(clock, fleet_of(objects))(settled=settled)["seconds"] == pytest.approx(pause)


def test_a_shard_whose_stream_has_ended_is_shown_only_once_all_have(clock):
    def whole(*spaces):
        answers = [viewer(clock, space)() for space in spaces]
        picture = combining.space_picture(answers, None)["picture"]
        return picture["moment"], picture["node_count"]

    two, three, none = fleet_of(2), fleet_of(3), ProximityNetwork(radius=50, max_gap=300)
    two.advance(0, flush=True)
    assert whole(two, three, none) == ("now", 3)
    three.advance(0, flush=True)
    assert whole(two, three, none) == ("last", 5)


def test_the_charts_of_shards_begin_where_every_shard_still_has_its_pings():
    def shard(since, lacks_earlier, step, until=0):
        counts = dict.fromkeys(("contact_count", "triangle_count", "component_count"), 0)
        times = range(since, until + 1, step) if step else ()
        instants = [{"time": time, "node_count": 1} | counts for time in times]
        part = {"since": since, "lacks_earlier": lacks_earlier, "step": step, "max_gap": 3}
        return {"seconds": 1, "picture": part | {"instants": instants}}

    def objects(*shards):
        instants = combining.space_counts(list(shards), None)["picture"]["instants"]
        return {each["time"]: each["node_count"] for each in instants}

    long = shard(0, False, 4, until=16)
    assert objects(long, shard(6, False, 2, until=8)) == {0: 1, 4: 1, 8: 2, 12: 2, 16: 1}
    assert objects(long, shard(10, True, 2, until=16)) == {12: 2, 16: 2}
    assert objects(long, shard(None, True, 0)) == {}
