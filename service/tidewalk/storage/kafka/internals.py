"""A topic's id and partitions.

Only its id tells a recreated topic from the old one, and aiokafka's metadata request stops at a
version without ids. This is version 10, which Kafka has since 2.8.
"""

from io import BytesIO
from typing import Any, NamedTuple

from aiokafka.errors import UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Schema,
    TaggedFields,
)


class TopicFacts(NamedTuple):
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


class _Answer(Response):  # type: ignore[misc]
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


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Answer
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("name", _TEXT), _TAGS)),
        ("create", Boolean),
        ("cluster_operations", Boolean),
        ("topic_operations", Boolean),
        _TAGS,
    )


class _Describe(Request[_Question]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topic: str, create: bool) -> None:
        self._question = _Question([(bytes(16), topic, {})], create, False, False, {})

    def build(self, _: type) -> _Question:
        return self._question


async def describe(client: Any, topic: str, create: bool = False) -> TopicFacts | None:
    """Ask a broker now, not a cache. None if there is no such topic."""
    answer = await client.send(client.get_random_node(), _Describe(topic, create))
    ((error, _, topic_id, _, partitions, *_),) = answer.topics
    if error == UnknownTopicOrPartitionError.errno:
        return None
    if error:
        raise for_code(error)(topic)
    return TopicFacts(topic_id.hex(), len(partitions))
