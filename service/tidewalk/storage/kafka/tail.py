"""Reads a topic as its consumers see it."""

from collections.abc import AsyncGenerator
from typing import Any

from tidewalk.storage.kafka.client import Kafka


async def tail(
    kafka: Kafka, topic: str, from_start: bool = True, follow: bool = False
) -> AsyncGenerator[list[Any]]:
    """Yield batches of committed records, up to the present end or, with `follow`, for ever."""
    partitions = await kafka.partitions(topic)
    async with kafka.consumer(auto_offset_reset="earliest" if from_start else "latest") as consumer:
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        # The last offset may be a transaction marker, so the position says when to stop.
        while follow or any([await consumer.position(each) < ends[each] for each in partitions]):
            for records in (await consumer.getmany(timeout_ms=100)).values():
                yield records
