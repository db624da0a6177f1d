"""All that tidewalk uses of aiokafka beyond its public interface.

Check this module, and no other, before raising the bound on aiokafka's version.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

import aiokafka.client
import orjson
from aiokafka import AIOKafkaClient, AIOKafkaProducer
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from aiokafka.errors import UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Schema,
    TaggedFields,
)

# aiokafka would have the broker create any topic that it misses, and has no option against that.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)

_SET_ON_TOPIC = 1  # the source of a topic's setting that is not a broker's default

TopicsByMember = Mapping[str, set[str]]


class TopicMetadata(NamedTuple):
    """A topic's id, which changes if the topic is created again, and its number of partitions."""

    id: str
    partitions: int


class _Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(16)


_TEXT = CompactString("utf-8")
_TAGS = ("tags", TaggedFields)
_NODES = CompactArray(Int32)


# aiokafka's metadata request stops at a version without topic ids. This is version 10, which Kafka
# has had since 2.8.
class _MetadataResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        (
            "brokers",
            CompactArray(("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS),
        ),
        ("cluster", _TEXT),
        ("controller", Int32),
        (
            "topics",
            CompactArray(
                *(("error", Int16), ("name", _TEXT), ("id", _Uuid), ("internal", Boolean)),
                (
                    "partitions",
                    CompactArray(
                        *(("error", Int16), ("index", Int32), ("leader", Int32), ("epoch", Int32)),
                        *(("replicas", _NODES), ("in_sync", _NODES), ("offline", _NODES), _TAGS),
                    ),
                ),
                *(("operations", Int32), _TAGS),
            ),
        ),
    )


class _MetadataRequestStruct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _MetadataResponse
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("name", _TEXT), _TAGS)),
        ("create", Boolean),
        ("cluster_operations", Boolean),
        ("topic_operations", Boolean),
        _TAGS,
    )


class _MetadataRequest(Request[_MetadataRequestStruct]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topic: str, create: bool) -> None:
        self._struct = _MetadataRequestStruct([(bytes(16), topic, {})], create, False, False, {})

    def build(self, _: type) -> _MetadataRequestStruct:
        return self._struct


class Cluster:
    """A connection to the brokers that only asks them for metadata."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._client = AIOKafkaClient(**options)

    async def connect(self) -> None:
        await self._client.bootstrap()

    async def close(self) -> None:
        await self._client.close()

    @property
    def broker_count(self) -> int:
        return len(self._client.cluster.brokers())

    async def describe(self, topic: str, create: bool = False) -> TopicMetadata | None:
        """Ask a broker about a topic, bypassing any cache. Returns None if it does not exist."""
        broker = self._client.get_random_node()
        response = await self._client.send(broker, _MetadataRequest(topic, create))
        ((error, _, topic_id, _, partitions, *_),) = response.topics
        if error == UnknownTopicOrPartitionError.errno:
            return None
        if error:
            raise for_code(error)(topic)
        return TopicMetadata(topic_id.hex(), len(partitions))


async def try_first_broker(options: Mapping[str, Any]) -> None:
    """Connect to one broker and hang up. Unlike a client, this raises the cause of a failure."""
    options = dict(options)
    (host, port, _), *_ = collect_hosts(options.pop("bootstrap_servers"))
    (await create_conn(host, port, request_timeout_ms=3000, **options)).close()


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
        await (client.client if is_producer else client._client).close()


def creation_errors(response: Any) -> dict[str, Any]:
    """Return the error of each topic that the admin client's `create_topics` did not create."""
    return {topic: for_code(code) for topic, code, *_ in response.topic_errors if code}


def described_settings(responses: Any) -> tuple[dict[str, str], dict[str, str]]:
    """From `describe_configs` of one topic, return all its settings, and those made on it."""
    entries = responses[0].resources[0][-1]
    own = {name: value for name, value, _, source, *_ in entries if source == _SET_ON_TOPIC}
    return {name: value for name, value, *_ in entries}, own


def alteration_error(responses: Any) -> Any:
    """Return the error with which `alter_configs` of one topic failed, or None."""
    code = responses[0].resources[0][0]
    return for_code(code) if code else None


class TopicAssignor:
    """A consumer group's strategy that hands out topics of one partition each.

    `assign_topics` gets the topics that each member subscribes to and those that it holds now, and
    returns those that each is to hold.
    """

    name = "tidewalk-1"

    def __init__(
        self, assign_topics: Callable[[TopicsByMember, TopicsByMember], TopicsByMember]
    ) -> None:
        self._assign_topics = assign_topics
        self._held: list[str] = []

    def metadata(self, topics: Iterable[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), orjson.dumps(self._held))

    def assign(self, _cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        known = {member: set(each.subscription) for member, each in members.items()}
        held = {member: set(orjson.loads(each.user_data)) for member, each in members.items()}
        return {
            member: ConsumerProtocolMemberAssignment(0, [(topic, [0]) for topic in topics], b"")
            for member, topics in self._assign_topics(known, held).items()
        }

    def on_assignment(self, assignment: Any) -> None:
        self._held = [partition.topic for partition in assignment.partitions()]
