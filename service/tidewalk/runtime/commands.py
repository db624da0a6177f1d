"""The operator's commands `reset` and `skip`, which act on a network from outside its worker."""

import math
from contextlib import suppress
from typing import Any

from aiokafka.errors import KafkaError
from redis.exceptions import OutOfMemoryError

from tidewalk.core.clock import Clock
from tidewalk.core.state import State, pack
from tidewalk.errors import TidewalkError
from tidewalk.runtime.status import Skipped, give_order, read_statuses, require_room
from tidewalk.settings import Settings, topic_name
from tidewalk.storage.journal import Journal
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.publisher import fencing_publisher
from tidewalk.storage.kafka.reader import Position, edge_position
from tidewalk.storage.redis.checkpoints import Checkpoints

_RESET_ATTEMPTS = 3
_SKIP_SECONDS = 60


async def reset(settings: Settings, client: Any, name: str, since: float, clock: Clock) -> int:
    """Forget a network's state, whether or not a worker is running it.

    It starts again with the messages that were written from the time `since` on: -inf takes them
    all, and inf none. With a time, returns about how many those are. A graph that follows it starts
    again too, and with the contacts published from here on.
    """
    async with Kafka(settings) as kafka:
        starts, unread = {name: since} | dict.fromkeys(settings.followers(name), math.inf), 0
        for each, time in starts.items():
            await kafka.create_topics(each)
            position = None
            if time > -math.inf:
                position, count = await _position_at(kafka, settings.input_topic(each), time)
                unread += count
            entry = pack(State({"position": position and position.to_json()}, {}))
            offset = await _journal_reset(kafka, each, entry, clock)
            await kafka.trim(topic_name(each, "journal"), offset)
    for each in starts:
        Checkpoints(client, each).clear()
        with suppress(OutOfMemoryError):  # the owner then finds out at its next step
            give_order(client, each, "recover")
    return unread


async def _position_at(kafka: Kafka, topic: str, time: float) -> tuple[Position, int]:
    """Return where each partition first has a message of this time or later, and what follows."""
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


async def _journal_reset(kafka: Kafka, name: str, entry: bytes, clock: Clock) -> int:
    for _ in range(_RESET_ATTEMPTS - 1):
        try:
            return await _append_reset(kafka, name, entry)
        except KafkaError:
            await clock.sleep(0.5)  # a worker that was recovering fenced this one in turn
    return await _append_reset(kafka, name, entry)


async def _append_reset(kafka: Kafka, name: str, entry: bytes) -> int:
    async with fencing_publisher(kafka, name) as publisher:
        return await Journal(publisher).append("reset", entry)


async def skip(settings: Settings, client: Any, name: str, clock: Clock) -> tuple[str, Skipped]:
    """Have a halted network's owner pass over what halted it. Returns that, and the counts."""
    require_room(client)
    kinds = {name: settings.network(name).KIND}
    (halted,) = read_statuses(client, kinds)
    if halted.phase != "halted":
        raise TidewalkError(f"{name} is {halted.phase}, and only a halted network can skip")
    if not halted.skippable:
        raise TidewalkError(f"{name} has nothing to skip: {halted.reason}")
    give_order(client, name, "skip")
    deadline = clock.monotonic() + _SKIP_SECONDS
    while clock.monotonic() < deadline:
        (now,) = read_statuses(client, kinds)
        if now.owner == halted.owner and now.steps > halted.steps:
            if now.skipped:
                return str(halted.reason).partition(";")[0], now.skipped
            if now.phase == "halted":
                raise TidewalkError(f"{name} has skipped that, and halted again: {now.reason}")
        await clock.sleep(0.2)
    raise TidewalkError(f"{halted.owner} has not skipped yet; see `tidewalk status`")
