"""Makes Kafka clients with the right security and isolation, and creates networks' topics."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    KafkaError,
    SaslAuthenticationFailed,
    TopicAlreadyExistsError,
    UnsupportedSaslMechanismError,
)

from tidewalk.errors import TidewalkError
from tidewalk.settings import COMPACTED, Settings, topic_name
from tidewalk.storage.kafka import internals
from tidewalk.storage.kafka.internals import TopicMetadata

BATCH_BYTES = 900_000
CONNECT_SECONDS = 10

# The settings without which a topic would lose what it holds.
_NEEDED = {suffix: {"cleanup.policy": "compact"} for suffix in COMPACTED} | {
    "journal": {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
}
# Disk is freed, and a compacted topic cleaned, a whole segment at a time.
_SMALL_SEGMENTS = {"segment.bytes": str(64 * 2**20)}

# aiokafka logs every retry. Whatever it gives up on is raised, and reported once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


class Kafka:
    """A Kafka cluster. Enter it with `async with`, which raises TidewalkError if it is away."""

    check_crcs = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._options = _connection_options(settings)

    async def __aenter__(self) -> Self:
        self.cluster = internals.Cluster(self._options)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await self.cluster.connect()
        except (KafkaError, TimeoutError):
            await self.cluster.close()
            raise TidewalkError(await self._why_unreachable()) from None
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cluster.close()

    async def _why_unreachable(self) -> str:
        """Try one broker again to learn the cause, since a client does not report it."""
        address = self.settings.kafka
        try:
            await internals.try_first_broker(self._options)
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
        """Start a consumer of committed messages that never skips an expired offset by itself."""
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
            await internals.force_stop(consumer)

    @asynccontextmanager
    async def producer(self, **options: Any) -> AsyncIterator[Any]:
        """Start a producer. Whatever it has not delivered when the block ends is dropped."""
        producer = AIOKafkaProducer(
            **self._options, enable_idempotence=True, max_batch_size=BATCH_BYTES, **options
        )
        try:
            await producer.start()
            yield producer
        finally:
            await internals.force_stop(producer)

    async def describe(self, topic: str) -> TopicMetadata | None:
        return await self.cluster.describe(topic)

    async def partitions(self, topic: str) -> list[Any]:
        if not (metadata := await self.describe(topic)):
            raise TidewalkError(f"the topic {topic} does not exist")
        return [TopicPartition(topic, index) for index in range(metadata.partitions)]

    @asynccontextmanager
    async def _admin(self) -> AsyncIterator[Any]:
        admin = AIOKafkaAdminClient(**self._options)
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()

    def _own_topics(self, name: str) -> dict[str, dict[str, str]]:
        """Return the topics that belong to a network, each with the settings that it needs."""
        network = self.settings.network(name)
        suffixes = [*network.outputs, "journal"]
        if self.settings.input_topic(name) == topic_name(name, network.INPUT):
            suffixes.append(network.INPUT)
        return {topic_name(name, suffix): _NEEDED.get(suffix, {}) for suffix in suffixes}

    async def create_topics(self, name: str) -> None:
        """Create a network's topics, and correct those that a broker created on first use."""
        topics = self._own_topics(name)
        async with self._admin() as admin:
            replicas = min(3, self.cluster.broker_count)
            missing = [
                NewTopic(topic, 1, replicas, topic_configs=needed and needed | _SMALL_SEGMENTS)
                for topic, needed in topics.items()
                if not await self.describe(topic)
            ]
            if missing:
                errors = internals.creation_errors(await admin.create_topics(missing))
                for topic, error in errors.items():
                    if error is not TopicAlreadyExistsError:
                        raise TidewalkError(f"cannot create {topic}: {error.message}")
            async with asyncio.timeout(CONNECT_SECONDS):
                for topic, needed in topics.items():
                    while not await self.describe(topic):
                        await asyncio.sleep(0.05)
                    if needed:
                        await _configure(admin, topic, needed)

    async def trim(self, topic: str, before_offset: int) -> None:
        async with self._admin() as admin:
            await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(before_offset)})


async def _configure(admin: Any, topic: str, needed: dict[str, str]) -> None:
    resource = ConfigResource(ConfigResourceType.TOPIC, topic)
    in_force, own = internals.described_settings(await admin.describe_configs([resource]))
    if needed.items() <= in_force.items():
        return
    # Altering replaces every setting made on the topic, so the others are stated again.
    resource = ConfigResource(ConfigResourceType.TOPIC, topic, _SMALL_SEGMENTS | own | needed)
    if error := internals.alteration_error(await admin.alter_configs([resource])):
        wanted = ", ".join(f"{name}={value}" for name, value in needed.items())
        raise TidewalkError(f"cannot set {wanted} on {topic}: {error.message}")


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
