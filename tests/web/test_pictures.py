"""How pictures are shared and paced, on a clock that the test moves."""

import asyncio
import itertools
import json
from types import SimpleNamespace

import pytest

from tests.runtime.rig import until
from tests.web.test_space_past import NO_ROWS, events
from tidewalk import ProximityNetwork
from tidewalk.agents.space.processor import SpaceProcessor
from tidewalk.core.clock import SYSTEM_CLOCK
from tidewalk.errors import LimitError
from tidewalk.settings.worker import Settings
from tidewalk.web import combining, pictures, space_counts, space_picture
from tidewalk.web.questions import Subject

SETTINGS = Settings(spaces={"fleet": {"radius": 50, "max_gap": 300}})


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

    processor = SpaceProcessor("fleet", SETTINGS, SYSTEM_CLOCK)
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


def shard_with(pings, kept_from=0):
    """A subject that has had these `(id, time, x)`, and has kept those from that row on."""
    processor = SpaceProcessor("fleet", SETTINGS, SYSTEM_CLOCK)
    ids, times, x = zip(*pings, strict=True)
    processor.engine.push(ids, times, x=x, y=[0] * len(x))
    recent, rest = processor.recent_pings, slice(kept_from, None)
    recent.lacks_earlier = bool(kept_from)
    recent.add(events(ids[rest], times[rest], x[rest], [0] * len(x[rest])), NO_ROWS)

    async def ask(question):
        return question(processor.engine)

    network = SimpleNamespace(ask=ask, processor=processor, status=SimpleNamespace(engine={}))
    return Subject(SimpleNamespace(networks={"fleet": network}), "fleet")


def pair_of(city, end):
    return [(f"{city}{x}", time, x) for time in range(0, end + 1, 10) for x in (0, 10)]


async def whole_picture(shards, **asked):
    asked = space_picture.DrawingSpace(**asked)
    answers = [json.loads(await space_picture.picture(each, asked)) for each in shards]
    return combining.space_picture(answers, None)["picture"]


async def test_the_past_goes_beyond_the_clock_of_a_shard_that_lags():
    shards = [shard_with(pair_of("oslo", 1000)), shard_with(pair_of("riga", 900), kept_from=20)]
    picture = await whole_picture(shards, time=950)
    assert (picture["time"], picture["node_count"], picture["contact_count"]) == (950, 4, 2)


async def test_a_shard_that_is_idle_since_a_takeover_leaves_the_others_their_past():
    shards = [shard_with(pair_of("oslo", 1000)), shard_with(pair_of("riga", 100), kept_from=22)]
    assert (await whole_picture(shards))["since"] == 400
    assert (await whole_picture(shards, time=500))["nodes"] == ["oslo0", "oslo10"]
    with pytest.raises(LimitError, match="no longer kept"):
        await whole_picture(shards, time=200)


async def test_the_objects_of_a_shard_that_all_have_left_keep_their_totals():
    shards = [shard_with(pair_of("oslo", 100)), shard_with(pair_of("riga", 100))]
    shards[1].network.processor.engine.advance(100, flush=True)
    leaders = (await whole_picture(shards))["leaders"]
    assert [each["node"] for each in leaders["degree"]] == ["oslo0", "oslo10"]
    assert [each["node"] for each in leaders["contact_seconds"][:2]] == ["riga0", "riga10"]


async def test_no_picture_outlasts_a_reset(clock):
    subject = shard_with(pair_of("oslo", 100))
    assert (await whole_picture([subject]))["nodes"] == ["oslo0", "oslo10"]
    subject.worker.networks.update(shard_with(pair_of("riga", 100)).worker.networks)
    assert (await whole_picture([subject]))["nodes"] == ["riga0", "riga10"]


async def test_viewers_who_leave_do_not_start_a_picture_again(clock):
    subject, drawn, begun = shard_with(pair_of("oslo", 100)), asyncio.Event(), []

    async def draw(_):
        begun.append(None)
        await drawn.wait()
        return {}

    def look():
        return asyncio.create_task(pictures.shared_picture(subject, "now", 1, draw, lambda *_: 1))

    for _ in range(3):
        leaving = look()
        await until(lambda: begun)
        leaving.cancel()
    drawn.set()
    await look()
    assert len(begun) == 1


async def test_the_charts_of_a_costly_space_have_its_latest_instants(monkeypatch):
    spent = itertools.count(step=0.75)
    monkeypatch.setattr(space_counts, "time", SimpleNamespace(thread_time=lambda: next(spent)))
    answer = await space_counts.counts(shard_with(pair_of("oslo", 1000)), space_counts.Counting())
    instants = json.loads(answer)["picture"]["instants"]
    assert {each["time"]: each["contact_count"] for each in instants} == {960: 1, 976: 1, 992: 1}
