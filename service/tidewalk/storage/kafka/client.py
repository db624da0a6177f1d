"""The way to Kafka: clients with the right security and isolation, and the topics' settings."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

import aiokafka.client
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    KafkaError,
    SaslAuthenticationFailed,
    TopicAlreadyExistsError,
    UnsupportedSaslMechanismError,
    for_code,
)
from aiokafka.protocol.metadata import MetadataRequest

from tidewalk.errors import TidewalkError
from tidewalk.settings import Settings, topic_name
from tidewalk.storage.kafka.internals import TopicFacts, describe

BATCH_BYTES = 900_000
CONNECT_SECONDS = 10
COMPACTED = ("embeddings", "centrality")

# The settings without which a topic would lose what it holds.
_NEEDED = {suffix: {"cleanup.policy": "compact"} for suffix in COMPACTED} | {
    "journal": {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
}
# Disk is freed, and a compacted topic cleaned, a whole segment at a time.
_SMALL_SEGMENTS = {"segment.bytes": str(64 * 2**20)}
_SET_ON_TOPIC = 1

# aiokafka logs every retry. Whatever it gives up on is raised, and reported once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
# Its clients would have the broker create any topic that they miss, and have no option against it.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


class Kafka:
    """Use as `async with`, which raises TidewalkError if no broker answers."""

    check_crcs = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._options = _connection_options(settings)

    async def __aenter__(self) -> Self:
        self._client = AIOKafkaClient(**self._options)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await self._client.bootstrap()
        except (KafkaError, TimeoutError):
            await self._client.close()
            raise TidewalkError(await self._why_unreachable()) from None
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def _why_unreachable(self) -> str:
        """Bootstrapping keeps its errors to itself, so one broker is tried once more."""
        address, options = self.settings.kafka, dict(self._options)
        (host, port, _), *_ = collect_hosts(options.pop("bootstrap_servers"))
        try:
            (await create_conn(host, port, request_timeout_ms=3000, **options)).close()
        except (SaslAuthenticationFailed, UnsupportedSaslMechanismError):
            return (
                f"Kafka at {address} refuses the sign-in; "
                "check kafka_username, kafka_password and kafka_sasl_mechanism"
            )
        except ssl.SSLCertVerificationError as error:
            return f"cannot trust Kafka at {address}: {error.verify_message}; see kafka_ca_file"
        except (ConnectionRefusedError, socket.gaierror):
            return f"cannot reach Kafka at {address}; check that it runs there"
        except (KafkaError, OSError):
            pass
        return (
            f"cannot reach Kafka at {address}; check that it runs there, "
            "and whether it expects kafka_tls, a client certificate or a sign-in"
        )

    @asynccontextmanager
    async def consumer(self, **options: Any) -> AsyncIterator[Any]:
        """A consumer of committed messages that never skips an expired offset by itself."""
        defaults = {
            "isolation_level": "read_committed",
            "auto_offset_reset": "none",
            "enable_auto_commit": False,
            "check_crcs": self.check_crcs,
            "max_partition_fetch_bytes": 4 * 2**20,
            "fetch_max_bytes": 16 * 2**20,
        }
        consumer = AIOKafkaConsumer(**self._options, **defaults | options)
        try:
            await consumer.start()
            yield consumer
        finally:
            await _stop(consumer, consumer._client)

    @asynccontextmanager
    async def producer(self, **options: Any) -> AsyncIterator[Any]:
        """On leaving, whatever has not been delivered is dropped."""
        producer = AIOKafkaProducer(
            **self._options, enable_idempotence=True, max_batch_size=BATCH_BYTES, **options
        )
        try:
            await producer.start()
            yield producer
        finally:
            await _stop(producer, producer.client)

    async def describe(self, topic: str) -> TopicFacts | None:
        return await describe(self._client, topic)

    async def partitions(self, topic: str) -> list[Any]:
        if not (facts := await self.describe(topic)):
            raise TidewalkError(f"the topic {topic} does not exist")
        return [TopicPartition(topic, index) for index in range(facts.partitions)]

    @asynccontextmanager
    async def _admin(self) -> AsyncIterator[Any]:
        admin = AIOKafkaAdminClient(**self._options)
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()

    def _own_topics(self, name: str) -> dict[str, dict[str, str]]:
        """A network's topics, but for one that it only borrows, with the settings they need."""
        network = self.settings.network(name)
        suffixes = [*network.outputs, "journal"]
        if self.settings.input_topic(name) == topic_name(name, network.INPUT):
            suffixes.append(network.INPUT)
        return {topic_name(name, suffix): _NEEDED.get(suffix, {}) for suffix in suffixes}

    async def create_topics(self, name: str) -> None:
        """Create a network's topics, and correct those that a broker created on first use."""
        topics = self._own_topics(name)
        async with self._admin() as admin:
            replicas = min(3, len(self._client.cluster.brokers()))
            missing = [
                NewTopic(topic, 1, replicas, topic_configs=needed and needed | _SMALL_SEGMENTS)
                for topic, needed in topics.items()
                if not await self.describe(topic)
            ]
            if missing:
                for topic, code, *_ in (await admin.create_topics(missing)).topic_errors:
                    if code not in (0, TopicAlreadyExistsError.errno):
                        raise TidewalkError(f"cannot create {topic}: {for_code(code).message}")
            async with asyncio.timeout(CONNECT_SECONDS):
                for topic, needed in topics.items():
                    while not await self.describe(topic):
                        await asyncio.sleep(0.05)
                    if needed:
                        await _configure(admin, topic, needed)

    async def trim(self, topic: str, before_offset: int) -> None:
        async with self._admin() as admin:
            await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(before_offset)})


async def _stop(user: Any, client: Any) -> None:
    """Stop a consumer or a producer, whatever state it is in.

    While the broker is away `stop` may wait for ever, or raise CancelledError of its own accord.
    """
    stopping = asyncio.create_task(user.stop())
    try:
        await asyncio.wait([stopping], timeout=2)
    finally:
        sending = user._sender.sender_task if isinstance(user, AIOKafkaProducer) else None
        for task in filter(None, (stopping, sending)):
            task.cancel()
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        await client.close()


async def _configure(admin: Any, topic: str, needed: dict[str, str]) -> None:
    (answer,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    entries = answer.resources[0][-1]
    if needed.items() <= {(name, value) for name, value, *_ in entries}:
        return
    # Altering replaces every setting made on the topic, so the others are stated again.
    kept = {name: value for name, value, _, source, *_ in entries if source == _SET_ON_TOPIC}
    resource = ConfigResource(ConfigResourceType.TOPIC, topic, _SMALL_SEGMENTS | kept | needed)
    (answer,) = await admin.alter_configs([resource])
    if code := answer.resources[0][0]:
        wanted = ", ".join(f"{name}={value}" for name, value in needed.items())
        raise TidewalkError(f"cannot set {wanted} on {topic}: {for_code(code).message}")


def _connection_options(settings: Settings) -> dict[str, Any]:
    protocol = "SSL" if settings.kafka_tls else "PLAINTEXT"
    options: dict[str, Any] = {
        "bootstrap_servers": [address.strip() for address in settings.kafka.split(",")],
        "client_id": "tidewalk",
        "security_protocol": protocol,
    }
    if settings.kafka_tls:
        options["ssl_context"] = context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    if settings.kafka_password:
        options |= {
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options
