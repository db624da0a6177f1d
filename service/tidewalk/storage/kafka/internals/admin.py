"""Requests about topics, their settings and their offsets.

aiokafka's admin client asks brokers at random, and drops their explanations.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aiokafka.errors import UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.admin import (
    AlterConfigsRequest,
    CreateTopicsRequest,
    DeleteRecordsRequest,
    DeleteTopicsRequest,
    DescribeConfigsRequest,
)
from aiokafka.protocol.commit import OffsetCommitRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.offset import OffsetRequest

from tidewalk.storage.kafka.internals.cluster import REQUEST_SECONDS, Cluster

_TIMEOUT_MS = REQUEST_SECONDS * 800  # so that the broker gives up first
_TOPIC = 2  # the kind of resource
_SET_ON_TOPIC = 1  # the source of a setting that is not a broker's default
_GROUP = 0  # the kind of coordinator
_NO_MEMBER = -1, ""  # a generation and an id
_LATEST, _READ_COMMITTED = -1, 1


class Refusal(NamedTuple):
    """The class of an error, and the broker's own words."""

    error: Any
    explanation: str


class TopicSettings(NamedTuple):
    """All that are in force, and those of them that were made on the topic itself."""

    in_force: dict[str, str]
    own: dict[str, str]


def _refusal(code: int, explanation: str | None) -> Refusal:
    return Refusal(for_code(code), (explanation or for_code(code).message).rstrip("."))


def _raise_for(code: int) -> None:
    if code:
        raise for_code(code)()


async def create_topics(
    cluster: Cluster, topics: Mapping[str, tuple[int, Mapping[str, str]]], replicas: int
) -> dict[str, Refusal]:
    """Create topics with so many partitions and these settings, and return the refusals."""
    new = [
        (topic, partitions, replicas, (), list(settings.items()))
        for topic, (partitions, settings) in topics.items()
    ]
    response = await cluster.ask_controller(CreateTopicsRequest(new, _TIMEOUT_MS, False))
    return {topic: _refusal(code, words) for topic, code, words in response.topic_errors if code}


async def delete_topics(cluster: Cluster, topics: Sequence[str]) -> None:
    response = await cluster.ask_controller(DeleteTopicsRequest(list(topics), _TIMEOUT_MS))
    for _, code in response.topic_error_codes:
        if code != UnknownTopicOrPartitionError.errno:
            _raise_for(code)


async def read_settings(cluster: Cluster, topics: Sequence[str]) -> dict[str, TopicSettings]:
    """A topic whose settings this client may not read has none."""
    request = DescribeConfigsRequest([(_TOPIC, topic, None) for topic in topics])
    return {
        topic: TopicSettings(
            {name: value for name, value, *_ in entries},
            {name: value for name, value, _, source, *_ in entries if source == _SET_ON_TOPIC},
        )
        for *_, topic, entries in (await cluster.ask_any(request)).resources
    }


async def replace_settings(
    cluster: Cluster, topic: str, settings: Mapping[str, str]
) -> Refusal | None:
    """These take the place of all the topic's own settings."""
    request = AlterConfigsRequest([(_TOPIC, topic, list(settings.items()))])
    ((code, words, *_),) = (await cluster.ask_any(request)).resources
    return _refusal(code, words) if code else None


async def delete_records(cluster: Cluster, topic: str, before_offset: int) -> None:
    """Delete the oldest records of a topic's first partition."""
    request = DeleteRecordsRequest([(topic, [(0, before_offset)])], _TIMEOUT_MS)
    response = await cluster.ask_broker((await _leaders(cluster, topic))[0], request)
    _raise_for(response.topics[0][1][0][2])


async def end_offsets(cluster: Cluster, topic: str) -> dict[int, int]:
    """Return where each partition's committed messages end."""
    by_leader = defaultdict(list)
    for partition, leader in enumerate(await _leaders(cluster, topic)):
        by_leader[leader].append((partition, _LATEST))
    asking = (
        cluster.ask_broker(leader, OffsetRequest(-1, _READ_COMMITTED, [(topic, partitions)]))
        for leader, partitions in by_leader.items()
    )
    ends = {}
    for response in await asyncio.gather(*asking):
        for partition, code, _, offset in response.topics[0][1]:
            _raise_for(code)
            ends[partition] = offset
    return ends


async def commit_offsets(
    cluster: Cluster, group: str, topic: str, offsets: Mapping[int, int]
) -> None:
    """Commit each partition's next offset to a consumer group that has no members."""
    found = await cluster.ask_any(FindCoordinatorRequest(group, _GROUP))
    _raise_for(found.error_code)
    partitions = [(partition, offset, "") for partition, offset in offsets.items()]
    retention = OffsetCommitRequest.DEFAULT_RETENTION_TIME
    request = OffsetCommitRequest(group, *_NO_MEMBER, retention, [(topic, partitions)])
    for _, code in (await cluster.ask_broker(found.coordinator_id, request)).topics[0][1]:
        _raise_for(code)


async def _leaders(cluster: Cluster, topic: str) -> tuple[int, ...]:
    if not (metadata := await cluster.describe(topic)):
        raise UnknownTopicOrPartitionError(topic)
    return metadata.leaders
