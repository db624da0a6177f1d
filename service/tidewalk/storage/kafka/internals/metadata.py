"""The request for a cluster's brokers and a topic's id, partitions and leaders."""

from io import BytesIO
from typing import Any, NamedTuple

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


class TopicMetadata(NamedTuple):
    id: str  # changes if the topic is created again
    partitions: int
    leaders: tuple[int, ...] = ()  # each partition's broker, or -1
    replicas: int = 1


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


class MetadataRequest(Request[_MetadataRequestStruct]):  # type: ignore[misc]
    """For the brokers and these topics. An older broker raises NotImplementedError."""

    API_KEY = 3

    def __init__(self, *topics: str, create: bool = False) -> None:
        named: list[Any] = [(bytes(16), topic, {}) for topic in topics]
        self._struct = _MetadataRequestStruct(named, create, False, False, {})

    def build(self, _: type) -> _MetadataRequestStruct:
        return self._struct
