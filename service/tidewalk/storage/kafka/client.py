"""Makes Kafka clients with the right security and isolation, and answers for the cluster."""

import asyncio
import logging
import re
import socket
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import (
    InvalidProducerIdMapping,
    KafkaConnectionError,
    KafkaError,
    NodeNotReadyError,
    RequestTimedOutError,
    SaslAuthenticationFailed,
    UnsupportedSaslMechanismError,
)

from tidewalk.core.shards import Shard
from tidewalk.errors import TidewalkError
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.internals import admin
from tidewalk.storage.kafka.internals.clients import force_stop
from tidewalk.storage.kafka.internals.cluster import REQUEST_SECONDS, Cluster
from tidewalk.storage.kafka.internals.metadata import TopicMetadata
from tidewalk.storage.kafka.security import NoToken, security_options
from tidewalk.storage.kafka.topics import limits_in, own_topics, prepare_topics

BATCH_BYTES = 900_000
_BRIEF_WAIT_SECONDS = 3
_LONG_WAIT_SECONDS = 20

# aiokafka logs every retry. Whatever it gives up on is raised, and reported once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


class Kafka:
    """A Kafka cluster. Enter it with `async with`, which raises TidewalkError if it is away."""

    check_crcs = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._options = {"client_id": "tidewalk", **security_options(settings)}
        self.cluster = Cluster(settings.kafka, self._options)
        self._limits: dict[str, int] = {}
        self._warnings: set[str] = set()
        self._described: dict[str, tuple[float, TopicMetadata | None]] = {}  # and when it was asked
        self._describing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def __aenter__(self) -> Self:
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                await self.cluster.connect()
        except (KafkaError, TimeoutError, NotImplementedError) as error:
            await self.cluster.close()
            cause = error.__cause__ if isinstance(error, KafkaError) else error
            raise TidewalkError(_why_unusable(self.settings.kafka, cause)) from None
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cluster.close()

    @property
    def trouble(self) -> str | None:
        silent = self.cluster.silent
        return f"Kafka does not answer at {', '.join(silent)}" if silent else None

    def holdup(self, shard: Shard, waited: float) -> str | None:
        """Say what keeps a shard waiting, whose step has waited for so long."""
        topic = self.settings.input_topic(shard.network)
        cut_off = self.cluster.unreachable_partitions(topic, shard)
        if self.trouble and (cut_off or waited > _BRIEF_WAIT_SECONDS):
            return self.trouble
        if cut_off:
            return f"partition {cut_off[0]} of {topic} has no leader"
        if waited > _LONG_WAIT_SECONDS:
            return f"Kafka has taken over {_LONG_WAIT_SECONDS} s for one step"
        return None

    @asynccontextmanager
    async def consumer(self, **options: Any) -> AsyncIterator[Any]:
        """Start a consumer of committed messages that never skips an expired offset by itself."""
        defaults = {
            "isolation_level": "read_committed",
            "auto_offset_reset": "none",
            "enable_auto_commit": False,
            "check_crcs": self.check_crcs,
            "max_partition_fetch_bytes": 4 * 2**20,
            "fetch_max_bytes": 16 * 2**20,
        }
        consumer = AIOKafkaConsumer(**self._client_options(), **defaults | options)
        try:
            await consumer.start()
            yield consumer
        finally:
            await force_stop(consumer)

    @asynccontextmanager
    async def producer(self, **options: Any) -> AsyncIterator[Any]:
        """Start a producer. Whatever it has not delivered when the block ends is dropped."""
        producer = AIOKafkaProducer(
            **self._client_options(), enable_idempotence=True, max_batch_size=BATCH_BYTES, **options
        )
        try:
            await producer.start()
            yield producer
        finally:
            await force_stop(producer)

    def _client_options(self) -> dict[str, Any]:
        return self._options | {"bootstrap_servers": self.cluster.addresses}

    async def describe(self, topic: str) -> TopicMetadata | None:
        return await self.cluster.describe(topic)

    async def describe_shared(self, topic: str, max_age: float) -> TopicMetadata | None:
        """Describe a topic as it was at most so long ago, so that one answer serves many shards."""
        earliest = time.monotonic() - max_age
        async with self._describing[topic]:
            if topic not in self._described or self._described[topic][0] < earliest:
                self._described[topic] = time.monotonic(), await self.describe(topic)
        return self._described[topic][1]

    async def existing(self, topics: Sequence[str]) -> set[str]:
        return await self.cluster.existing(topics)

    async def delete_topics(self, topics: Sequence[str]) -> None:
        await admin.delete_topics(self.cluster, topics)

    async def partitions(self, topic: str) -> list[Any]:
        if not (metadata := await self.describe(topic)):
            raise TidewalkError(f"the topic {topic} does not exist")
        return [TopicPartition(topic, index) for index in range(metadata.partitions)]

    async def input_partitions(self, name: str) -> list[Any]:
        """Raises TidewalkError unless the network's input has a partition for each shard."""
        topic, shards = self.settings.input_topic(name), self.settings.network(name).shards
        if len(partitions := await self.partitions(topic)) < shards:
            raise TidewalkError(
                f"{name} has {shards} shards, so {topic} needs as many partitions, and has "
                f"{len(partitions)}; add some before sending to it, or lower `shards` and reset it"
            )
        return partitions

    async def create_topics(self, name: str) -> None:
        """Create a network's or a shard's topics, correct those that exist, and learn limits."""
        needs = own_topics(self.settings, name)
        self._limits |= await prepare_topics(self.cluster, needs, self._warnings)

    async def learn_limit(self, topic: str) -> None:
        self._limits |= limits_in(await admin.read_settings(self.cluster, [topic]))

    def max_batch_bytes(self, topic: str) -> int:
        """The `max.message.bytes` of a topic if it has been learnt, or else Kafka's default."""
        return self._limits.get(topic, 2**20)

    async def trim(self, topic: str, before_offset: int) -> None:
        await admin.delete_records(self.cluster, topic, before_offset)

    async def end_offsets(self, topic: str) -> dict[int, int]:
        return await admin.end_offsets(self.cluster, topic)

    async def commit_offsets(self, group: str, topic: str, offsets: Mapping[int, int]) -> None:
        await admin.commit_offsets(self.cluster, group, topic, offsets)


def plainly(error: BaseException) -> str:
    """Put a failure of Kafka into words. aiokafka gives a class's name, and often wraps it."""
    while type(error) is KafkaError and error.__cause__:
        error = error.__cause__
    if isinstance(error, InvalidProducerIdMapping):
        return "it has forgotten this network's transactional id, as it does after a long rest"
    if isinstance(error, TimeoutError | RequestTimedOutError | NodeNotReadyError):
        return "it does not answer in time"
    detail = ", ".join(each for each in error.args if isinstance(each, str) and each)
    if detail and type(error) in (KafkaError, KafkaConnectionError):
        return detail
    name = type(error).__name__.removesuffix("Error")
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return f"{words} ({detail})" if detail else words


def _why_unusable(address: str, cause: BaseException | None) -> str:
    match cause:
        case NotImplementedError():
            return f"Kafka at {address} is too old: tidewalk needs 2.8 or later, for Metadata v10"
        case NoToken():
            return str(cause.args[0])
        case SaslAuthenticationFailed() | UnsupportedSaslMechanismError():
            return (
                f"Kafka at {address} refuses the sign-in; "
                "check kafka_username, kafka_password and kafka_sasl_mechanism"
            )
        case ssl.SSLCertVerificationError():
            return f"cannot trust Kafka at {address}: {cause.verify_message}; see kafka_ca_file"
        case ConnectionRefusedError() | socket.gaierror():
            return f"cannot reach Kafka at {address}; check that it runs there"
    return (
        f"cannot reach Kafka at {address}; check that it runs there, "
        "and whether it expects kafka_tls, a client certificate or a sign-in"
    )
