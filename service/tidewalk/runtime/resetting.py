"""The operator's command `reset`, which acts on a network whether or not a worker runs it."""

import asyncio
import math
from contextlib import suppress
from typing import Any

from aiokafka.errors import KafkaError
from redis.exceptions import OutOfMemoryError

from tidewalk.core.clock import Clock
from tidewalk.core.shards import Shard
from tidewalk.core.state import State, pack
from tidewalk.errors import TidewalkError
from tidewalk.events.encode import tombstones
from tidewalk.runtime.sharding import former_counts
from tidewalk.runtime.status import give_order, read_statuses, rejects_key
from tidewalk.settings.worker import COMPACTED, Settings, topic_name
from tidewalk.storage.journal import Journal
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.publisher import Publisher, fencing_publisher
from tidewalk.storage.kafka.reader import Position, edge_position
from tidewalk.storage.kafka.tail import tail
from tidewalk.storage.redis.checkpoints import Checkpoints
from tidewalk.storage.redis.claims import Claims

_ATTEMPTS = 3


async def reset(settings: Settings, client: Any, name: str, since: float, clock: Clock) -> int:
    """Forget a network's state.

    It starts again with the messages that were written from the time `since` on: -inf takes them
    all, and inf none. With a time, returns about how many those are. A graph that follows it starts
    again too, and with the contacts published from here on.
    """
    shards, followers = settings.shards(name), list(map(Shard, settings.followers(name)))
    async with Kafka(settings) as kafka:
        if await kafka.describe(settings.input_topic(name)):
            await kafka.input_partitions(name)
        former = await _fence_former_shards(kafka, client, name)
        for each in (name, *settings.followers(name)):
            await kafka.create_topics(each)
        position, unread = await _position_at(kafka, settings.input_topic(name), since)
        if len(shards) == 1:
            await _reset(kafka, shards[0], position, clock)
        else:
            # No shard can empty the topics that all share, so all are held while that is done here.
            await asyncio.gather(*(_reset(kafka, each, None, clock, True) for each in shards))
            async with fencing_publisher(kafka, name) as publisher:
                await empty_compacted_topics(kafka, publisher, name)
        Claims(client, name, clock).clear()
        for follower in followers:
            end, _ = await _position_at(kafka, settings.input_topic(follower.name), math.inf)
            await _reset(kafka, follower, end, clock)
        if len(shards) > 1:
            await asyncio.gather(*(_reset(kafka, each, position, clock) for each in shards))
        # Last, since no worker starts while they are there.
        await _delete_journals(kafka, former)
    for shard in (*former, *shards, *followers):
        Checkpoints(client, shard.name).clear()
        client.delete(rejects_key(shard.name))
    for shard in (*shards, *followers):
        with suppress(OutOfMemoryError):  # the owner then finds out at its next step
            give_order(client, shard.name, "recover")
    return unread


async def empty_compacted_topics(kafka: Kafka, publisher: Publisher, name: str) -> None:
    for suffix in COMPACTED:
        if await kafka.describe(topic := topic_name(name, suffix)):
            alive = {
                record.key: record.value is not None
                async for records in tail(kafka, topic)
                for record in records
            }
            await publisher.commit([tombstones(suffix, [key for key in alive if alive[key]])])


async def _fence_former_shards(kafka: Kafka, client: Any, name: str) -> list[Shard]:
    """Return the network's shards under other counts, with their open transactions ended."""
    counts = await former_counts(kafka, name)
    former = [shard for count in counts for shard in Shard.all_of(name, count)]
    for shard, status in zip(former, read_statuses(client, kafka.settings, former), strict=True):
        if status.owner:
            raise TidewalkError(
                f"{status.owner} runs {name} with shards = {shard.count}, and these settings have "
                f"{kafka.settings.network(name).shards}; use its settings, or stop all its workers"
            )
    for shard in former:
        async with fencing_publisher(kafka, shard.name):
            pass
    return former


async def _delete_journals(kafka: Kafka, shards: list[Shard]) -> None:
    if topics := [topic_name(shard.name, "journal") for shard in shards]:
        try:
            await kafka.delete_topics(topics)
        except KafkaError as error:
            raise TidewalkError(f"cannot delete {topics[0]} and its like: {error}") from None


async def _position_at(kafka: Kafka, topic: str, time: float) -> tuple[Position | None, int]:
    """Return where each partition first has a message of this time or later, and what follows."""
    if time == -math.inf:
        return None, 0
    async with kafka.consumer() as consumer:
        end = await edge_position(kafka, consumer, topic, end=True)
        if time == math.inf:
            return end, 0
        partitions = (await kafka.partitions(topic))[: len(end.offsets)]
        # To Kafka, a negative time is a code for one of the ends.
        milliseconds = max(round(time * 1000), 0)
        found = await consumer.offsets_for_times(dict.fromkeys(partitions, milliseconds))
    offsets = [
        min(found[partition].offset, last) if found[partition] else last
        for partition, last in zip(partitions, end.offsets, strict=True)
    ]
    return end._replace(offsets=offsets), sum(end.offsets) - sum(offsets)


async def _reset(
    kafka: Kafka, shard: Shard, start: Position | None, clock: Clock, on_hold: bool = False
) -> None:
    """Journal that a shard starts again, at its part of a position in the whole topic."""
    own = start.offsets[shard.index :: shard.count] if start else []
    position = start._replace(offsets=own).to_json() if start and own else None
    entry = pack(State({"position": position} | ({"on_hold": True} if on_hold else {}), {}))
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            async with fencing_publisher(kafka, shard.name) as publisher:
                offset = await Journal(publisher).append("reset", entry)
            break
        except KafkaError:
            if not attempts_left:
                raise
            await clock.sleep(0.5)  # a worker that was recovering fenced this one in turn
    await kafka.trim(topic_name(shard.name, "journal"), offset)
