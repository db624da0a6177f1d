"""Tells lag monitors how far a network has read, and measures its lag while it stands still."""

import logging
import math

from aiokafka.errors import KafkaError

from tidewalk.core.clock import Clock
from tidewalk.core.shards import Shard
from tidewalk.runtime.status import Status
from tidewalk.storage.kafka.client import Kafka

_RENEW_SECONDS = 60  # Kafka forgets the offsets of a group that does not commit

log = logging.getLogger(__name__)


class LagReporter:
    """The offsets that it commits are never read back: the journal alone says where to go on."""

    def __init__(self, kafka: Kafka, shard: Shard, status: Status, clock: Clock) -> None:
        self._kafka, self._shard, self._status, self._clock = kafka, shard, status, clock
        self._topic = kafka.settings.input_topic(status.name)
        self._group = f"{kafka.settings.kafka_group}.{status.name}"
        self._committed: list[int] = []
        self._committed_at, self._warned = -math.inf, False

    async def report(self, reading: bool) -> None:
        """A network that is `reading` learns its lag from its fetches."""
        if not (offsets := self._status.offsets):
            return
        try:
            if not reading:
                await self._measure(offsets)
            now = self._clock.monotonic()
            if offsets != self._committed or now > self._committed_at + _RENEW_SECONDS:
                await self._kafka.commit_offsets(self._group, self._topic, self._numbered(offsets))
                self._committed, self._committed_at = offsets, now
        except KafkaError as error:
            if not (error.retriable or self._warned):
                log.warning("lag monitors will not see the group %s: %s", self._group, error)
                self._warned = True

    async def _measure(self, offsets: list[int]) -> None:
        read, ends = self._numbered(offsets), await self._kafka.end_offsets(self._topic)
        if offsets == self._status.offsets:
            own = self._shard.partitions(len(ends))
            self._status.lag = sum(max(ends[index] - read.get(index, 0), 0) for index in own)

    def _numbered(self, offsets: list[int]) -> dict[int, int]:
        return {self._shard.partition(index): offset for index, offset in enumerate(offsets)}
