import asyncio
import gc
import threading
import weakref

import pytest
from aiokafka.errors import KafkaError

from tests.runtime.rig import NAME, edge, graph, pair, space, until
from tidewalk import ProximityNetwork
from tidewalk.runtime.network import Network


async def test_the_pause_before_a_retry_grows_to_a_limit_and_starts_again_after_a_step(rig):
    async with rig.running(space()):
        rig.kafka.failures = [KafkaError() for _ in range(8)]
        await rig.send(pair([0]))
        assert rig.time.sleeps == [2, 3, 4.5, 6.75, 10.125, 15, 15, 15]

        rig.time.sleeps.clear()
        rig.kafka.failures = [KafkaError(), KafkaError()]
        await rig.send(pair([1]))
        assert rig.time.sleeps == [2, 3]


@pytest.mark.parametrize("failure", [KafkaError, TimeoutError, asyncio.CancelledError])
async def test_a_failed_commit_goes_back_to_the_network_which_takes_the_batch_again(rig, failure):
    async with rig.running(space()) as network:
        rig.kafka.failures = [failure()]
        await rig.send([*pair(range(20)), "bad"])
        assert (network.status.recoveries, network.status.events) == (2, 40)
        assert [each["op"] for each in rig.read("contacts")] == ["start"]
        assert [each["offset"] for each in rig.read("rejected")] == [40]


async def test_an_engine_that_fails_halts_its_network_until_the_batch_is_skipped(
    rig, monkeypatch, caplog
):
    caplog.set_level("CRITICAL")  # a captured traceback would hold the engine
    async with rig.running(space()) as network:
        engine = weakref.ref(network.processor.engine)
        with monkeypatch.context() as patch:
            patch.setattr(ProximityNetwork, "receive", lambda *_, **__: 1 / 0)
            await rig.send(pair([0]))
        assert (network.status.phase, network.status.skippable) == ("halted", True)
        assert "ZeroDivisionError" in network.status.reason
        gc.collect()
        assert engine() is None, "the agent keeps the discarded engine in memory"

        network.obey("skip")
        await until(lambda: network.status.phase == "running")
        await rig.send(pair([1]))
        assert [each["offset"] for each in rig.read("rejected")] == [0, 1]
        assert network.status.events == 2


async def test_a_revoked_network_commits_nothing_more_and_frees_its_agent(rig, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    async with rig.running(graph()) as revoked:
        monkeypatch.setattr(
            revoked.processor, "apply_edges", lambda *_: entered.set() or release.wait()
        )
        await until(entered.is_set)
        await revoked.stop(0)
        try:
            rig.network = Network(NAME, rig.context)
            await rig.send([edge("a", "b")])
            assert (rig.network.status.events, revoked.status.steps) == (1, 0)
        finally:
            release.set()
            await rig.network.stop(0)


async def test_rejected_counts_each_message_once_however_many_of_its_events_are_bad(rig):
    async with rig.running(graph()) as network:
        await rig.send([[{"source": 1}, edge("a", "b"), {"target": 2}], {}, edge("b", "c")])
        status = network.status
        assert (status.messages, status.events, status.rejected) == (3, 2, 2)
        assert len(rig.read("rejected")) == 2
