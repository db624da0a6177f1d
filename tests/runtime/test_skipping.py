"""`skip` gets a network past each of its halts, and no message goes without a record."""

import json
import random

import networkx as nx
import pytest

from tests.runtime.rig import NAME, edge, graph, pair, space, until
from tests.runtime.stand_ins import EPOCH
from tidewalk.agents.space.events import Events
from tidewalk.agents.space.merge import QUIET_SECONDS
from tidewalk.events import encode
from tidewalk.settings.worker import topic_name
from tidewalk.space.tracks import segments

INPUT = topic_name(NAME, "pings")
START = EPOCH - 1000
LIMITS = {"max_contacts": 20, "max_triangles": 20, "max_objects": 20, "max_buffered_pings": 100}


async def skip(rig):
    recoveries = rig.network.status.recoveries
    rig.network.obey("skip")
    await until(lambda: rig.network.status.recoveries > recoveries)
    await rig.settle()


async def send_and_wait(rig, events):
    await rig.send(events)
    for _ in range(3):
        await rig.wait(QUIET_SECONDS)


def rejected_pings(rig):
    originals = [json.loads(each["original"]) for each in rig.read("rejected")]
    return [ping for each in originals for ping in (each if isinstance(each, list) else [each])]


def crowd(devices, seconds):
    return [{"id": n, "time": START + t, "x": 900, "y": 0} for t in seconds for n in devices]


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize("motion", ["linear", "hold"])
@pytest.mark.parametrize("limit", LIMITS)
async def test_one_skip_gets_a_space_past_a_limit(rig, limit, motion, partitions):
    rig.kafka.partition_counts[INPUT] = partitions
    settings = space(motion=motion, triangles=True, history=0, **{limit: LIMITS[limit]})
    async with rig.running(settings) as network:
        await send_and_wait(rig, pair(range(8)))
        # The crowd gathers over several steps, so some of it is in the state that is recovered.
        for size, seconds in ((5, (8, 9)), (18, (10,)), (60, (11, 12))):
            await send_and_wait(rig, crowd(range(size), seconds))
        if network.status.phase == "running":  # triangles are listed only as the sweep passes
            await send_and_wait(rig, [{"watermark": START + 30}])
        assert limit in network.status.reason
        await skip(rig)
        await send_and_wait(rig, [{"watermark": START + 100}])
        newcomers = [ping | {"id": ping["id"].upper()} for ping in pair(range(200, 205))]
        await send_and_wait(rig, [*newcomers, {"watermark": START + 300}])
        assert (network.status.phase, network.status.lag) == ("running", 0)
        assert network.status.engine["open_contacts"] == 0
    for suffix in ("contacts", "triangles"):
        ops = [event["op"] for event in rig.read(suffix)]
        assert ops.count("start") == ops.count("end")
    last = [(event["op"], event["a"], event["time"]) for event in rig.read("contacts")[-2:]]
    end = {"linear": 204, "hold": 214}[motion]
    assert last == [("start", "A", START + 200), ("end", "A", START + end)]
    assert all(each["reason"].startswith("skipped") for each in rig.read("rejected"))
    at_fault = {900} if limit in ("max_contacts", "max_objects") else set()
    assert {ping["x"] for ping in rejected_pings(rig)} == at_fault
    async with rig.running(settings) as network:
        assert (network.status.phase, network.status.engine["open_contacts"]) == ("running", 0)


async def test_a_skip_past_max_objects_rejects_only_the_objects_that_do_not_fit(rig):
    rig.kafka.partition_counts[INPUT] = 2
    async with rig.running(space(max_objects=20)) as network:
        await rig.send(crowd(range(30), [0]))
        await rig.wait(QUIET_SECONDS - 1)
        await rig.send(pair(range(200, 205)), partition=1)
        await rig.wait(1)
        await skip(rig)
        await rig.wait(QUIET_SECONDS)
        assert (len(rig.read("rejected")), network.status.engine["pings"]) == (10 + 10, 20)


async def test_a_failure_of_the_merge_puts_what_it_held_on_rejected(rig, monkeypatch):
    rig.kafka.partition_counts[INPUT] = 2
    async with rig.running(space()) as network:
        await rig.send(pair(range(5)))
        with monkeypatch.context() as patch:
            patch.setattr(Events, "of_messages", None)
            await until(lambda: network.status.phase == "halted")
        await skip(rig)
    assert [each["offset"] for each in rig.read("rejected")] == list(range(10))


async def test_expired_input_counts_what_was_held_and_a_skip_reads_the_rest_again(rig):
    rig.kafka.partition_counts[INPUT] = 2
    async with rig.running(space()) as network:
        await rig.send(pair(range(5)))
        await rig.send(pair(range(5, 7)), partition=1)
        rig.kafka.append(INPUT, None, b"never read", partition=1)
        rig.kafka.starts[INPUT, 1] = 5
        await until(lambda: network.status.phase == "halted")
        assert network.status.reason.startswith("5 messages")
        await skip(rig)
        await rig.wait(QUIET_SECONDS)
        assert network.status.engine["pings"] == 10


@pytest.mark.parametrize("limit", [{"max_nodes": 30}, {"max_edges": 100}])
async def test_a_graph_skips_only_the_events_that_do_not_fit_and_recovers_the_same(rig, limit):
    chance, expected, refused = random.Random(0), nx.Graph(), []
    pairs = [chance.sample(range(30 + 10 * (row % 7 == 0)), 2) for row in range(300)]
    for row, ends in enumerate(pairs):
        (larger := expected.copy()).add_edge(*map(str, ends))
        if len(larger) > limit.get("max_nodes", 99) or larger.size() > limit.get("max_edges", 999):
            refused.append(row)
        else:
            expected = larger

    def edges(engine):
        return set(map(frozenset, zip(*engine.edges()[:2], strict=True)))

    settings = graph(**limit) | {"checkpoint_seconds": 1e9}
    async with rig.running(settings) as network:
        await rig.send([edge(*map(str, ends)) for ends in pairs])
        assert network.status.phase == "halted"
        await skip(rig)
        assert [each["offset"] for each in rig.read("rejected")] == refused
        assert network.status.skipped == {"messages": 300, "rejected": len(refused), "dropped": 0}
    rig.checkpoints.kept.clear()
    async with rig.running(settings) as network:
        assert await network.ask(edges) == set(map(frozenset, expected.edges))


def pings_in(rows):
    return sorted((str(each["id"]), each["time"]) for each in rows)


@pytest.mark.parametrize("motion", ["linear", "hold"])
@pytest.mark.parametrize("remedy", ["skip", "exclude"])
async def test_a_crowd_is_named_and_passed_without_harm_to_the_others(
    rig, tmp_path, motion, remedy
):
    options = {"motion": motion, "max_contacts": 100}
    async with rig.running(space(**options)) as network:
        await send_and_wait(rig, [*pair(range(5)), *crowd(range(30), [4])])
        await rig.send(crowd(range(30), [5]))
        await rig.wait(QUIET_SECONDS)  # it halts on pings that it had accepted
        assert "most densely at x 900.0, y 0.0" in network.status.reason
        await rig.send([each for t in (6, 7) for each in (*pair([t]), *crowd(range(30), [t]))])
        if remedy == "skip":
            await skip(rig)
            assert network.status.skipped["dropped"] == 60
            assert pings_in(rejected_pings(rig)) == pings_in(crowd(range(30), range(4, 8)))
            for second in range(8, 30):
                await rig.send(pair([second]))
            await rig.send(crowd([0, 1], [29, 30]))  # the order has lapsed
    if remedy == "exclude":
        corners = [[890, -10], [910, -10], [900, 10], [890, -10]]
        (zone := tmp_path / "depot.json").write_text(
            json.dumps({"type": "Polygon", "coordinates": [corners]})
        )
        options["exclude"] = str(zone)
    for checkpoints in (rig.checkpoints.kept[:], []):
        rig.checkpoints.kept = checkpoints
        async with rig.running(space(**options)) as network:
            await send_and_wait(rig, [{"watermark": START + 100}])
            assert network.status.phase == "running"
    ends = {(e["a"], e["start"], e["time"]) for e in rig.read("contacts") if e["op"] == "end"}
    held = 10 * (motion == "hold")
    if remedy == "skip":
        assert ends == {("a", START, START + 29 + held), ("0", START + 29, START + 30 + held)}
    else:
        assert (ends, rig.read("rejected")) == ({("a", START, START + 7 + held)}, [])


async def recovers_the_same(rig, settings):
    before = rig.network.status.engine
    for checkpoints in (rig.checkpoints.kept[:], []):
        rig.checkpoints.kept = checkpoints
        async with rig.running(settings) as network:
            assert (network.status.phase, network.status.engine) == ("running", before)


def spread(devices, seconds):
    return [ping | {"x": 900 * ping["id"]} for ping in crowd(devices, seconds)]


@pytest.mark.parametrize(
    ("options", "first", "second", "rejected", "dropped"),
    [
        ({"lateness": 50}, spread(range(8), range(10)), spread(range(8), range(10, 40)), 0, 0),
        ({}, spread(range(8), range(12)), spread(range(8), range(12, 22)), 0, 0),
        ({"max_gap": 90}, spread(range(9), range(11)), spread(range(8), range(11, 41)), 0, 0),
        ({}, spread(range(80), [0]), spread(range(80, 130), [0]), 30, 0),
        (
            {},
            [*spread(range(8), range(3)), *spread([9], range(600, 670))],
            spread(range(8), range(3, 9)),
            0,
            70,
        ),
    ],
    ids=["waiting", "kept for late ones", "kept for a silent one", "one instant", "a fast clock"],
)
async def test_a_skip_past_max_buffered_pings_rejects_only_what_can_never_fit(
    rig, options, first, second, rejected, dropped
):
    settings = space(max_buffered_pings=100, **options)
    async with rig.running(settings) as network:
        await rig.send(first)
        await rig.send(second)
        if network.status.phase == "running":  # what is kept counts against the next batch
            await rig.send(second := spread(range(8), [22]))
        assert "max_buffered_pings" in network.status.reason
        await skip(rig)
        counts = {"messages": len(second), "rejected": rejected, "dropped": dropped}
        assert (network.status.phase, network.status.skipped) == ("running", counts)
    at_fault = first[len(first) - dropped :] + second[len(second) - rejected :]
    assert pings_in(rejected_pings(rig)) == pings_in(at_fault)
    await recovers_the_same(rig, settings)


async def test_a_skip_past_max_triangles_leaves_out_only_triangles_of_the_crowd(rig):
    settings = space(triangles=True, max_triangles=1000)
    trio = [ping | {"x": 0} for ping in crowd("abc", range(5, 30))]
    async with rig.running(settings) as network:
        await rig.send(sorted(trio + crowd(range(30), range(20)), key=lambda ping: ping["time"]))
        await rig.send([{"watermark": START + 10}])
        await skip(rig)
        assert network.status.engine["triangles"] == 4060 + 1
    await recovers_the_same(rig, settings)
    async with rig.running(settings) as network:
        await rig.send([{"watermark": START + 100}])
        assert len(rig.read("contacts")) == 2 * (435 + 3) and not rig.read("rejected")
        await rig.send([*crowd(range(30), [200, 201]), {"watermark": START + 300}])
        assert "max_triangles" in network.status.reason  # the order has lapsed
    starts, ends = (
        sorted((e["a"], e["b"], e["c"]) for e in rig.read("triangles") if e["op"] == op)
        for op in ("start", "end")
    )
    assert starts == ends and starts[-1] == ("a", "b", "c") and len(starts) < 1000


async def test_the_pings_that_a_skip_discards_are_on_rejected(rig, monkeypatch):
    def far(second, lon):
        return [{"id": "a", "time": START + second, "lat": 10, "lon": lon}]

    monkeypatch.setattr(segments, "MAX_CHORDS", 1)
    async with rig.running(space(max_gap=900)) as network:
        await rig.send(far(0, 10) + far(400, 11))
        await rig.send(far(800, 12))
        assert "chords" in network.status.reason
        await skip(rig)
        assert network.status.skipped == {"messages": 1, "rejected": 1, "dropped": 2}
    assert pings_in(rejected_pings(rig)) == [("a", START + second) for second in (0, 400, 800)]


async def test_a_long_table_of_events_is_sent_in_parts_and_in_order(rig, monkeypatch):
    monkeypatch.setattr(encode, "_ROWS_AT_ONCE", 4)
    async with rig.running(space()) as network:
        later = [*crowd(range(5), [20, 21]), {"watermark": START + 50}]
        await rig.send([*pair([0, 1]), {"watermark": START + 15}, *later])
        assert network.status.published["contacts"] == 22
    times = [event["time"] - START for event in rig.read("contacts")]
    assert times == [0, 1, *[20] * 10, *[21] * 10]


async def test_a_forgotten_object_gets_a_tombstone_after_its_totals(rig):
    async with rig.running(space(max_departed=0, history=0)):
        await send_and_wait(rig, pair(range(5)))
        for second in range(0, 400, 10):
            await send_and_wait(rig, crowd(["c"], [second]))
    rows = [(each.key, each.value and json.loads(each.value)) for each in rig.records("centrality")]
    *_, last_row, tombstone = (value for key, value in rows if key == b"a")
    assert (last_row["contact_seconds"], tombstone) == (4, None)
    assert {key for key, value in dict(rows).items() if value} == {b"c"}
