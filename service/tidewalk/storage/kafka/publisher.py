"""Sends messages in whole batches, with or without a transaction."""

import asyncio
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import numpy as np

from tidewalk.core.byte_strings import ByteStrings, Strings
from tidewalk.errors import TidewalkError
from tidewalk.events.encode import LongTable, Messages, Output
from tidewalk.settings.worker import topic_name
from tidewalk.storage.kafka.client import BATCH_BYTES, Kafka
from tidewalk.storage.kafka.internals.records import ReadyBatch
from tidewalk.storage.kafka.record_batches import outgoing_batches

_FRAMING_BYTES = 100  # of a batch with one message


def batch_bytes(kafka: Kafka, topic: str) -> int:
    return min(BATCH_BYTES, kafka.max_batch_bytes(topic))


async def deliver(
    producer: Any,
    topic: str,
    partition: int,
    values: Strings,
    keys: Strings | None = None,
    batch_bytes: int = BATCH_BYTES,
) -> list[int]:
    """Send messages in order, and return each batch's offset once all have arrived."""
    if keys is None:
        keys = ByteStrings.end_to_end(b"", np.full(len(values), -1))
    columns, now = (ByteStrings.of(keys), ByteStrings.of(values)), int(time.time() * 1000)
    deliveries: list[asyncio.Future[Any]] = []
    try:
        for batch in outgoing_batches(*columns, now, batch_bytes):
            ready = ReadyBatch(producer, batch)
            deliveries.append(await producer.send_batch(ready, topic, partition=partition))
        return [(await delivery).offset for delivery in deliveries]
    finally:
        for delivery in deliveries:
            if not delivery.cancel() and not delivery.cancelled():
                delivery.exception()  # only the first failure is worth reporting


class Publisher:
    """The one producer that may write a network's journal and results."""

    def __init__(self, kafka: Kafka, producer: Any, name: str) -> None:
        self._kafka, self._producer, self._name = kafka, producer, name

    def room(self, suffix: str) -> int:
        """The most bytes that a key and a value together can have on the topic with this suffix."""
        return self._kafka.max_batch_bytes(topic_name(self._name, suffix)) - _FRAMING_BYTES

    async def commit(self, outputs: Iterable[Output]) -> dict[str, list[int]]:
        """Publish all of it or none, and return the batches' offsets by suffix.

        After an error the outcome is unknown, and only a new publisher can settle it.
        """
        async with asyncio.timeout(self._kafka.settings.transaction_seconds):
            await self._producer.begin_transaction()
            by_suffix: dict[str, list[Output]] = defaultdict(list)
            for messages in outputs:
                if messages.rows:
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

    async def _send(self, suffix: str, outputs: list[Output]) -> list[int]:
        return [offset for run in _runs(outputs) for offset in await self._send_run(suffix, run)]

    async def _send_run(self, suffix: str, outputs: list[Messages]) -> list[int]:
        topic = topic_name(self._name, suffix)
        keys = _joined([each.keys for each in outputs])
        values = _joined([each.values for each in outputs])
        largest = int((np.maximum(keys.sizes, 0) + values.sizes).max())
        if largest > self.room(suffix):
            raise TidewalkError(
                f"a message for {topic} is too large for it; "
                f"raise its max.message.bytes to {largest + _FRAMING_BYTES:,} or more"
            )
        send = partial(deliver, self._producer, topic, batch_bytes=batch_bytes(self._kafka, topic))
        count = len(await self._producer.partitions_for(topic))
        if count == 1 or suffix == "journal":
            return await send(0, values, keys)
        partitions = np.array([zlib.crc32(key or b"") for key in keys]) % count
        for partition in np.unique(partitions).tolist():
            rows = np.flatnonzero(partitions == partition)
            await send(partition, values.take(rows), keys.take(rows))
        return []


def _runs(outputs: list[Output]) -> Iterator[list[Messages]]:
    """The messages in order, in as few runs as memory allows."""
    run: list[Messages] = []
    for output in outputs:
        if isinstance(output, LongTable):
            for part in output.parts():
                yield [*run, part]
                run = []
        elif output.suffix == "journal":  # joining the buffers of a base would copy a whole state
            yield [output]
        else:
            run.append(output)
    if run:
        yield run


def _joined(parts: list[Strings]) -> ByteStrings:
    columns = list(map(ByteStrings.of, parts))
    return columns[0] if len(columns) == 1 else ByteStrings.joined(columns)


@asynccontextmanager
async def fencing_publisher(kafka: Kafka, name: str) -> AsyncIterator[Publisher]:
    """Start a publisher. Kafka settles the former one's transaction, and bars it for good."""
    seconds = kafka.settings.transaction_seconds
    async with kafka.producer(
        transactional_id=f"tidewalk.{name}",
        transaction_timeout_ms=int(seconds * 1000),
        retry_backoff_ms=20,
    ) as producer:
        yield Publisher(kafka, producer, name)
