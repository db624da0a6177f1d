"""Reads short stretches of a topic, to learn what it holds without reading all of it."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from aiokafka import TopicPartition

from tidewalk.core.shards import Shard
from tidewalk.storage.kafka.client import BATCH_BYTES, Kafka


def brief_consumer(kafka: Kafka) -> AbstractAsyncContextManager[Any]:
    """A consumer for a short look, which spends no time on waits or on large fetches."""
    return kafka.consumer(
        auto_offset_reset="earliest",
        fetch_max_wait_ms=20,
        retry_backoff_ms=10,
        max_partition_fetch_bytes=BATCH_BYTES,
    )


async def read_stretches(
    kafka: Kafka, topic: str, shard: Shard, stretches: Sequence[Sequence[range]]
) -> list[list[Any]]:
    """Return the committed records of each stretch, which has a range of offsets a partition."""
    found: list[list[Any]] = [[] for _ in stretches]
    async with brief_consumer(kafka) as consumer:
        for records, stretch in zip(found, stretches, strict=True):
            wanted = {
                TopicPartition(topic, shard.partition(index)): each
                for index, each in enumerate(stretch)
                if each
            }
            consumer.assign(list(wanted))
            for partition, offsets in wanted.items():
                consumer.seek(partition, offsets.start)
            for partition, offsets in wanted.items():
                # The last offset may be a transaction marker, so the position says when to stop.
                while (left := offsets.stop - await consumer.position(partition)) > 0:
                    fetched = await consumer.getmany(partition, timeout_ms=20, max_records=left)
                    records += [
                        each for each in fetched.get(partition, ()) if each.offset in offsets
                    ]
    return found
