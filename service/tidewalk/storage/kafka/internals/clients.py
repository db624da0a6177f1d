"""Keeps aiokafka's clients from creating topics, and stops them when they would not stop."""

import asyncio
from functools import partial
from typing import Any

import aiokafka.client
from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import murmur2
from aiokafka.protocol.metadata import MetadataRequest

# aiokafka would have the broker create any topic that it misses, and has no option against that.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


def java_hash(key: bytes) -> int:
    """What Kafka's own producer divides by the number of partitions."""
    return int(murmur2(key)) & 0x7FFFFFFF


async def force_stop(client: Any) -> None:
    """Stop a consumer or a producer, whatever state it is in.

    While the broker is away its own `stop` may wait for ever, or raise CancelledError.
    """
    is_producer = isinstance(client, AIOKafkaProducer)
    stopping = asyncio.create_task(client.stop())
    try:
        await asyncio.wait([stopping], timeout=2)
    finally:
        sending = client._sender.sender_task if is_producer else None
        for task in filter(None, (stopping, sending)):
            task.cancel()
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        # If `stop` was cancelled while it closed a connection, closing again raises CancelledError.
        connections = client.client if is_producer else client._client
        await asyncio.gather(connections.close(), return_exceptions=True)
