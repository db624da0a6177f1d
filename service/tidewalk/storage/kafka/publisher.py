"""Sends messages in whole batches, with or without a transaction."""

import asyncio
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from tidewalk.events.encode import Messages
from tidewalk.settings import topic_name
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.internals import filled_batches


async def deliver(
    producer: Any, topic: str, partition: int, pairs: Iterable[tuple[Any, Any]]
) -> list[int]:
    """Send (key, value) pairs in order, and return each batch's offset once all have arrived."""
    deliveries: list[asyncio.Future[Any]] = []
    try:
        for batch in filled_batches(producer, pairs, int(time.time() * 1000)):
            deliveries.append(await producer.send_batch(batch, topic, partition=partition))
        return [(await delivery).offset for delivery in deliveries]
    finally:
        for delivery in deliveries:
            if not delivery.cancel() and not delivery.cancelled():
                delivery.exception()  # only the first failure is worth reporting


class Publisher:
    """The one producer that may write a network's journal and results."""

    def __init__(self, producer: Any, name: str, seconds: float) -> None:
        self._producer = producer
        self._name = name
        self._seconds = seconds

    async def commit(self, outputs: Iterable[Messages]) -> dict[str, list[int]]:
        """Publish all of it or none, and return the batches' offsets by suffix.

        After an error the outcome is unknown, and only a new publisher can settle it.
        """
        async with asyncio.timeout(self._seconds):
            await self._producer.begin_transaction()
            by_suffix: dict[str, list[Messages]] = defaultdict(list)
            for messages in outputs:
                if messages.values:
                    by_suffix[messages.suffix].append(messages)
            # aiokafka would commit even after a failed send, so every delivery is awaited first.
            sending = [asyncio.create_task(self._send(*each)) for each in by_suffix.items()]
            try:
                offsets = await asyncio.gather(*sending)
            finally:
                for task in sending:
                    task.cancel()
            await self._producer.commit_transaction()
        return dict(zip(by_suffix, offsets, strict=True))

    async def _send(self, suffix: str, outputs: list[Messages]) -> list[int]:
        topic = topic_name(self._name, suffix)
        pairs = (pair for each in outputs for pair in zip(each.keys, each.values, strict=True))
        count = len(await self._producer.partitions_for(topic))
        if count == 1 or suffix == "journal":
            return await deliver(self._producer, topic, 0, pairs)
        shares = defaultdict(list)
        for pair in pairs:
            shares[zlib.crc32(pair[0] or b"") % count].append(pair)
        for partition, share in shares.items():
            await deliver(self._producer, topic, partition, share)
        return []


@asynccontextmanager
async def fencing_publisher(kafka: Kafka, name: str) -> AsyncIterator[Publisher]:
    """Start a publisher. Kafka settles the former one's transaction, and bars it for good."""
    seconds = kafka.settings.transaction_seconds
    async with kafka.producer(
        transactional_id=f"tidewalk.{name}",
        transaction_timeout_ms=int(seconds * 1000),
        retry_backoff_ms=20,
    ) as producer:
        yield Publisher(producer, name, seconds)
