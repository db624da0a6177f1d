"""Sends events to a network's input topic."""

import asyncio
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from functools import cache
from typing import Any

import polars as pl
from aiokafka.errors import KafkaError

from tidewalk.errors import InputError, TidewalkError
from tidewalk.events.encode import json_lines
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.client import Kafka, plainly
from tidewalk.storage.kafka.internals.clients import java_hash
from tidewalk.storage.kafka.publisher import batch_bytes, deliver

KEY = "@"  # the column that has the messages' keys, which is the name of no field
_HASHES: dict[str, Callable[[bytes], int]] = {"murmur2": cache(java_hash), "crc32": zlib.crc32}
_ROWS_AT_ONCE = 50_000
_DELIVERY_SECONDS = 60


def require_own_format(settings: Settings, name: str) -> None:
    """Refuse a network whose input is not JSON events as tidewalk defines them."""
    chosen = settings.network(name).model_dump(
        include={"follows", "format", "fields"}, exclude_defaults=True
    )
    if setting := next(iter(chosen), None):
        raise InputError(
            f"{name} sets `{setting}`, so it would not read a file's rows as they are sent; "
            "send them to a network without that setting"
        )


def partitions_of(keys: pl.Series, partitioner: str, count: int) -> pl.Series:
    """Return each key's partition among so many."""
    distinct = keys.unique()
    numbers = [_HASHES[partitioner](key.encode()) % count for key in distinct]
    return keys.replace_strict(distinct, numbers).cast(pl.Int64)


def send_events(
    settings: Settings, name: str, frames: Iterable[pl.DataFrame], partitioner: str | None = None
) -> int:
    """Send each row as one message, in order, and return their number.

    With a partitioner rows go by their KEY, and a frame without one goes to each shard that has had
    rows. Otherwise all go to one partition, since only that keeps a file's order.
    """
    require_own_format(settings, name)

    async def connect_and_send() -> int:
        async with Kafka(settings) as kafka:
            return await send_frames(kafka, name, in_thread(frames), partitioner)

    return asyncio.run(connect_and_send())


async def in_thread(frames: Iterable[pl.DataFrame]) -> AsyncIterator[pl.DataFrame]:
    """Yield the frames that have rows. Reading or awaiting one does not hold up the event loop."""
    remaining = iter(frames)
    while (frame := await asyncio.to_thread(next, remaining, None)) is not None:
        for rows in frame.iter_slices(_ROWS_AT_ONCE):
            yield rows


async def send_frames(
    kafka: Kafka, name: str, frames: AsyncIterable[pl.DataFrame], partitioner: str | None = None
) -> int:
    """`send_events`, for a caller that has a connection."""
    settings = kafka.settings
    topic, shards, sent = settings.input_topic(name), settings.network(name).shards, 0
    used: dict[int, int] = {}  # a partition of each shard that has had rows
    try:
        if not await kafka.describe(topic):
            await kafka.create_topics(name)
        count = len(await kafka.input_partitions(name))
        await kafka.learn_limit(topic)
        async with kafka.producer() as producer:
            async for rows in frames:
                if partitioner and KEY in rows:
                    parts = _by_partition(rows, partitions_of(rows[KEY], partitioner, count))
                    used |= {partition % shards: partition for partition in parts}
                else:
                    parts = dict.fromkeys(used.values() or [0], rows)
                sending = (_deliver(kafka, producer, topic, *each) for each in parts.items())
                await asyncio.wait_for(asyncio.gather(*sending), _DELIVERY_SECONDS)
                sent += len(rows)
    except (KafkaError, TimeoutError) as error:
        cause = plainly(error)
        raise TidewalkError(f"Kafka failed after at least {sent:,} events: {cause}") from None
    return sent


def _by_partition(rows: pl.DataFrame, partitions: pl.Series) -> dict[int, pl.DataFrame]:
    groups = rows.group_by(partitions.alias(KEY + KEY))
    return {partition: group for (partition,), group in groups}


async def _deliver(
    kafka: Kafka, producer: Any, topic: str, partition: int, rows: pl.DataFrame
) -> None:
    keys = rows[KEY].cast(pl.Binary).to_list() if KEY in rows else None
    values = json_lines(rows.drop(KEY, KEY + KEY, strict=False))
    await deliver(producer, topic, partition, values, keys, batch_bytes(kafka, topic))
