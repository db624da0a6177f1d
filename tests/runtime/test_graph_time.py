"""A graph's clock on topics: record times, watermarks, backlogs and recovery."""

import json

import numpy as np
import pytest

from tests.graph.oracle import PlainTimedGraph, arcs_of
from tests.runtime.rig import NAME, edge, graph, until
from tests.runtime.stand_ins import EPOCH
from tidewalk.storage.kafka import reader

PAST = EPOCH - 1e6
TOPIC = f"tidewalk.{NAME}.edges"


def timed(*times):
    return [edge(f"a{time}", f"b{time}") | {"time": PAST + time} for time in times]


def sources(network):
    return set(network.processor.engine.edges()[0])


async def test_a_graph_without_time_takes_any_time_field(rig):
    async with rig.running(graph()) as network:
        odd = ["noon", {"a": 1}, -1e300, [], True, None]
        await rig.send([edge(0, n + 1) | {"time": time} for n, time in enumerate(odd)])
        assert (network.status.rejected, network.status.engine["edges"]) == (0, 6)


async def test_an_event_without_a_time_or_from_the_future_has_its_records(rig):
    async with rig.running(graph(expire_after=100)) as network:
        await rig.send([edge("old", 0), edge("fast", 0) | {"time": EPOCH + 9000}])
        await rig.send([edge("bad", 0) | {"time": "noon"}])
        await rig.wait(99)
        await rig.send([edge("new", 0)])
        assert sources(network) == {"old", "fast", "new"}
        # The clock stands still with the stream, and at the present one event is enough to move it.
        await rig.wait(50)
        assert sources(network) == {"old", "fast", "new"}
        await rig.send([edge("newest", 0)])
        assert sources(network) == {"new", "newest"}
    (rejected,) = rig.read("rejected")
    assert rejected["reason"].startswith("time should be a number or ISO 8601")
    gone = {record.key for record in rig.records("embeddings") if record.value is None}
    assert gone == {b"old", b"fast"}


async def test_one_event_of_the_present_does_not_expire_a_recording(rig):
    async with rig.running(graph(expire_after=100)) as network:
        for events in (timed(1, 2, 3), [edge("untimed", 0)], timed(4), timed(1e9), timed(5)):
            await rig.send(events)
        assert (len(sources(network)), network.status.engine["clock"]) == (7, PAST + 5)


async def test_a_watermark_moves_the_clock_but_not_into_the_future(rig):
    async with rig.running(graph(expire_after=100)) as network:
        await rig.send([*timed(1), {"watermark": PAST + 102}, *timed(2, 3), {"watermark": 4e9}])
        assert sources(network) == {"a3"}
    assert [each["offset"] for each in rig.read("rejected")] == [4]
    rig.checkpoints.kept.clear()
    async with rig.running(graph(expire_after=100)) as network:
        assert sources(network) == {"a3"}
    async with rig.running(graph(expire_after=99)) as network:
        assert sources(network) == set()


async def test_a_running_graph_can_take_up_expiry(rig):
    async with rig.running(graph()):
        await rig.send([edge("undated", 0)])
    async with rig.running(graph(expire_after=100)) as network:
        await rig.send(timed(0, 1, 2, 20, 40, 60, 80, 99))
        assert "undated" in sources(network)
        await rig.send(timed(101))
        assert sources(network) == {f"a{time}" for time in (2, 20, 40, 60, 80, 99, 101)}


@pytest.mark.parametrize("checkpoints", [True, False])
async def test_uneven_partitions_with_a_backlog_give_the_graph_of_the_stream_in_order(
    rig, monkeypatch, checkpoints
):
    monkeypatch.setattr(reader, "MAX_MESSAGES", 60)
    monkeypatch.setattr(reader, "_LEAST_SHARE", 1)
    generator = np.random.default_rng(0)
    rig.kafka.partition_counts[TOPIC] = 4
    plain = PlainTimedGraph(directed=True, expire_after=60)
    for time in range(1500):
        # One partition is busy, one has an endless supply of new ids, and one only two events.
        partition = 2 if time in (1470, 1480) else int(generator.random() < 0.3)
        source = time if partition else int(generator.integers(12))
        event = edge(f"p{partition}.{source}", "shop") | {"time": PAST + time, "op": "increment"}
        plain.apply([event])
        rig.kafka.append(TOPIC, None, json.dumps(event).encode(), partition)

    # With all of the second partition read at once, it would have too many nodes.
    settings = graph(directed=True, expire_after=60, max_nodes=150) | {"checkpoint_seconds": 0}
    for _ in range(2):
        async with rig.running(settings) as network:
            await until(lambda: sum(network.status.offsets or ()) == 1500)
            assert arcs_of(network.processor.engine) == plain.arcs()
            assert set(network.processor.engine.nodes()) == set(plain.ways)
            assert network.status.engine["late_events"] == 0
        rig.checkpoints.kept = rig.checkpoints.kept[:3] if checkpoints else []


async def test_the_journal_the_checkpoints_and_the_copies_stay_flat_on_new_ids(rig):
    settings = graph(expire_after=50, link_vectors=True)
    sizes = []
    async with rig.running(settings | {"checkpoint_seconds": 0, "journal_bytes": 0}) as network:
        for start in range(1000, 5000, 100):
            await rig.send(timed(*range(start, start + 100)))
            await rig.wait(1)
            journal = rig.records("journal")[rig.kafka.starts[f"tidewalk.{NAME}.journal", 0] :]
            state = rig.checkpoints.kept[-1]["state"]
            checkpoint = sum(array.nbytes for array in state.arrays.values())
            shown = network.processor.published.sample(10**6).out_of
            sizes.append((sum(len(each.value) for each in journal), checkpoint, shown))
    # The journal grows to three times its last base, which is smaller than a checkpoint.
    _, checkpoint, shown = sizes[3]
    assert (np.max(sizes, axis=0) <= [2 * checkpoint, 1.05 * checkpoint, shown]).all()
    latest = {record.key.decode(): record.value for record in rig.records("embeddings")}
    window = {f"{end}{time}" for end in "ab" for time in range(4950, 5000)}
    assert {node for node, value in latest.items() if value} == window
