"""The operator's commands `reset` and `skip`, which act on a network from outside its worker."""

from contextlib import suppress
from typing import Any

from aiokafka.errors import KafkaError
from redis.exceptions import OutOfMemoryError

from tidewalk.core.clock import Clock
from tidewalk.core.state import State, pack
from tidewalk.errors import TidewalkError
from tidewalk.runtime.status import Status, give_order, read_statuses, require_room
from tidewalk.settings import Settings, topic_name
from tidewalk.storage.journal import Journal
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.publisher import fencing_publisher
from tidewalk.storage.kafka.reader import edge_position
from tidewalk.storage.redis.checkpoints import Checkpoints

_RESET_ATTEMPTS = 3
_SKIP_SECONDS = 60


async def reset(settings: Settings, client: Any, name: str, from_now: bool, clock: Clock) -> None:
    """Forget a network's state, whether or not a worker is running it.

    A graph that follows it starts again too, and with the contacts published from here on.
    """
    async with Kafka(settings) as kafka:
        starts = {name: from_now} | dict.fromkeys(settings.followers(name), True)
        for each, at_end in starts.items():
            await kafka.create_topics(each)
            position = None
            if at_end:
                async with kafka.consumer() as consumer:
                    position = await edge_position(
                        kafka, consumer, settings.input_topic(each), True
                    )
            entry = pack(State({"position": position and position.to_json()}, {}))
            offset = await _journal_reset(kafka, each, entry, clock)
            await kafka.trim(topic_name(each, "journal"), offset)
    for each in starts:
        Checkpoints(client, each).clear()
        with suppress(OutOfMemoryError):  # the owner then finds out at its next step
            give_order(client, each, "recover")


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


async def skip(settings: Settings, client: Any, name: str, clock: Clock) -> Status:
    """Have a halted network's owner pass over what halted it, and return the halted status."""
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
            return halted
        await clock.sleep(0.2)
    raise TidewalkError(f"{halted.owner} has not skipped yet; see `tidewalk status`")
