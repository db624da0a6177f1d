"""Speaks the protocol by which a consumer group's leader hands out the work."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import orjson
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)

TopicsByMember = Mapping[str, set[str]]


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
