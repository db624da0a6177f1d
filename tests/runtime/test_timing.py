import json

from redis import RedisError

from tests.runtime.rig import NAME, edge, graph, pair, space
from tests.runtime.stand_ins import EPOCH, FakeClock
from tidewalk.agents.graph.agent import update_graph
from tidewalk.agents.graph.processor import BACKLOG_MESSAGES, BACKLOG_SECONDS, GraphProcessor
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.reader import Batch, Position
from tidewalk.storage.kafka.records import Records


async def ping_every_second_until(rig, end):
    while rig.time.now < end:
        await rig.send(pair([rig.time.now]))
        await rig.wait(1)


async def test_checkpoints_come_at_their_interval_and_only_after_a_step(rig):
    async with rig.running(space(centrality_seconds=0) | {"checkpoint_seconds": 10}) as network:
        await rig.wait(5)
        assert rig.checkpoints.attempted_at == []
        await ping_every_second_until(rig, 30)
        for _ in range(5):
            await rig.wait(10)
        assert rig.checkpoints.attempted_at == [5, 15, 25, 40]
        assert network.status.checkpoint_at == EPOCH + 40


async def test_slow_checkpoints_take_a_tenth_of_the_time_of_all_the_workers_networks(rig):
    rig.checkpoints.seconds, rig.network_count = 1, 2
    async with rig.running(space() | {"checkpoint_seconds": 10}) as network:
        await ping_every_second_until(rig, 50)
        assert rig.checkpoints.attempted_at == [0, 20, 40]
        assert network.status.checkpoint_seconds == 3


async def test_a_failed_checkpoint_is_reported_and_tried_again_while_the_steps_go_on(rig):
    rig.checkpoints.failure = RedisError("away")
    async with rig.running(space() | {"checkpoint_seconds": 10}) as network:
        await ping_every_second_until(rig, 15)
        assert "away" in network.status.checkpoint_trouble
        rig.checkpoints.failure = None
        await ping_every_second_until(rig, 25)
        assert rig.checkpoints.attempted_at == [0, 10, 20]
        assert (network.status.checkpoint_trouble, network.status.events) == (None, 50)


async def test_a_clean_stop_leaves_a_checkpoint_of_the_last_step(rig):
    async with rig.running(space(), clean_stop=True):
        await ping_every_second_until(rig, 3)
    assert rig.checkpoints.attempted_at == [0, 3]


async def test_a_spaces_centrality_waits_for_its_interval(rig):
    async with rig.running(space(centrality_seconds=60, max_delay=5)):
        await rig.send(pair([0]))
        await rig.send(pair(range(1, 40)))
        await rig.wait(59)
        assert not any(row["degree"] for row in rig.read("centrality"))
        await rig.wait(1)
        assert [row["degree"] for row in rig.read("centrality")[-2:]] == [1, 1]


def refresh_times(rig, lags):
    """Give a graph one new edge a second, each with so many messages unread behind it."""
    time = FakeClock()
    processor = GraphProcessor(NAME, Settings.model_validate(graph()), time.clock)
    times = []
    for second, lag in enumerate(lags):
        time.now, version = second, processor.engine.version
        rig.kafka.append("edges", None, json.dumps(edge(second, second + 1)).encode())
        records = Records.of(rig.kafka.logs["edges", 0][-1:])
        result = update_graph(processor, Batch(records, Position("id", [second + 1]), lag))
        assert bool(result.afterwards) == (processor.engine.version > version)  # ranks wait too
        if result.afterwards:
            times.append(second)
    return times


def test_a_backlog_holds_a_graphs_refresh_until_it_is_read(rig):
    assert refresh_times(rig, [BACKLOG_MESSAGES + 1] * 5 + [BACKLOG_MESSAGES, 0]) == [5, 6]


def test_an_endless_backlog_holds_a_refresh_only_for_a_while(rig):
    lags = [10 * BACKLOG_MESSAGES] * (2 * BACKLOG_SECONDS + 5)
    assert refresh_times(rig, lags) == [BACKLOG_SECONDS, 2 * BACKLOG_SECONDS]
