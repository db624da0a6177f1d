"""In a backlog, a step begins while the one before it is being committed."""

import json

import pytest
from aiokafka.errors import KafkaError

from tests.runtime.rig import NAME, pair, space, until
from tidewalk import ProximityNetwork
from tidewalk.runtime import task
from tidewalk.storage.kafka import reader

BATCH = 256
MESSAGES = 6 * BATCH
# Every hundredth is rejected, so that `rejected` shows whether a batch came out once.
BAD = list(range(50, MESSAGES, 100))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for module in (reader, task):
        monkeypatch.setattr(module, "MAX_MESSAGES", BATCH)


async def send_backlog(rig):
    """Take one step, and then send six batches while Kafka leaves commits hanging."""
    await rig.send(["bad"])
    rig.kafka.answers.clear()
    pings = iter(pair(second / 10 for second in range(MESSAGES)))
    for offset in range(1, MESSAGES):
        event = "bad" if offset in BAD else next(pings)
        rig.kafka.append(rig.kafka.settings.input_topic(NAME), None, json.dumps(event).encode())


def engine_offset(network):
    return network.processor.position.offsets[0]


def rejected_offsets(rig):
    return [each["offset"] for each in rig.read("rejected")]


async def test_the_engine_gets_one_batch_ahead_of_kafka_and_the_status_does_not(rig):
    async with rig.running(space()) as network:
        await send_backlog(rig)
        await until(lambda: engine_offset(network) == 1 + 2 * BATCH)
        assert (network.status.offsets, rejected_offsets(rig)) == ([1], [0])
        rig.kafka.answers.set()
        await rig.settle()
        assert (network.status.messages, rejected_offsets(rig)) == (MESSAGES, [0, *BAD])


async def test_a_commit_that_fails_behind_the_engine_loses_and_repeats_nothing(rig):
    async with rig.running(space()) as network:
        await send_backlog(rig)
        await until(lambda: engine_offset(network) == 1 + 2 * BATCH)
        rig.kafka.failures = [KafkaError()]
        rig.kafka.answers.set()
        await until(lambda: network.status.messages == MESSAGES)
        assert (network.status.recoveries, rejected_offsets(rig)) == (2, [0, *BAD])
        assert [each["op"] for each in rig.read("contacts")] == ["start"]


async def test_a_halt_waits_for_the_batch_before_it_so_that_a_skip_rejects_only_its_own(
    rig, monkeypatch
):
    receive, calls = ProximityNetwork.receive, []

    def fail_on_the_second(*arguments):
        calls.append(None)
        return 1 / 0 if len(calls) == 2 else receive(*arguments)

    async with rig.running(space()) as network:
        await send_backlog(rig)
        monkeypatch.setattr(ProximityNetwork, "receive", fail_on_the_second)
        await until(lambda: len(calls) == 2)
        rig.kafka.answers.set()
        await until(lambda: network.status.phase == "halted")
        assert network.status.offsets == [1 + BATCH]
        network.obey("skip")
        await until(lambda: network.status.offsets == [MESSAGES])
        assert rejected_offsets(rig) == sorted({0, *BAD, *range(1 + BATCH, 1 + 2 * BATCH)})


async def test_no_checkpoint_holds_a_step_that_the_journal_lacks(rig):
    async with rig.running(space()) as network:
        await send_backlog(rig)
        await until(lambda: engine_offset(network) == 1 + 2 * BATCH)
        rig.time.now += 3600  # one is due after the second batch
        rig.kafka.answers.set()
        await rig.settle()
    assert rig.checkpoints.kept[-1]["state"].meta["service"]["position"]["offsets"] == [
        1 + 2 * BATCH
    ]
    async with rig.running(space()) as successor:
        assert successor.processor.engine.stats()["pings"] == MESSAGES - 1 - len(BAD)
        assert rejected_offsets(rig) == [0, *BAD]
