"""Sends events to a network's input topic."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from aiokafka.errors import KafkaError

from tidewalk.errors import InputError, TidewalkError
from tidewalk.events.encode import json_lines
from tidewalk.settings import Settings
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.publisher import batch_bytes, deliver

if TYPE_CHECKING:
    import polars as pl

_ROWS_AT_ONCE = 50_000
_DELIVERY_SECONDS = 60


def require_own_format(settings: Settings, name: str) -> None:
    if not settings.reads_own_format(name):
        raise InputError(f"{name} reads messages of another form, so no file can be sent to it")


def send_events(settings: Settings, name: str, frames: Iterable["pl.DataFrame"]) -> int:
    """Send each row as one message, in order, and return their number."""
    require_own_format(settings, name)
    return asyncio.run(_send(settings, name, frames))


async def _send(settings: Settings, name: str, frames: Iterable["pl.DataFrame"]) -> int:
    topic, sent = settings.input_topic(name), 0
    async with Kafka(settings) as kafka:
        try:
            if not await kafka.describe(topic):
                await kafka.create_topics(name)
            await kafka.partitions(topic)
            await kafka.learn_limit(topic)
            async with kafka.producer() as producer:
                for rows in (rows for frame in frames for rows in frame.iter_slices(_ROWS_AT_ONCE)):
                    # Only one partition keeps a file's order.
                    sending = deliver(
                        producer, topic, 0, json_lines(rows), None, batch_bytes(kafka, topic)
                    )
                    await asyncio.wait_for(sending, _DELIVERY_SECONDS)
                    sent += len(rows)
        except (KafkaError, TimeoutError) as error:
            cause = str(error) or "no answer"
            raise TidewalkError(f"Kafka failed after at least {sent:,} events: {cause}") from None
    return sent
