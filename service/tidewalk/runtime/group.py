"""Learns which networks this worker owns from a consumer group over the journal topics."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from aiokafka import ConsumerRebalanceListener
from aiokafka.errors import KafkaError

from tidewalk.core.clock import Clock
from tidewalk.runtime.assignment import assign_networks
from tidewalk.settings.worker import topic_name
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.internals.assignor import TopicAssignor

log = logging.getLogger(__name__)


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    """Calls `own` with the names of this worker's networks and shards after each rebalance.

    The group only hands out the work. It is fencing that keeps two owners from both publishing.
    """

    def __init__(self, kafka: Kafka, own: Callable[[set[str]], None], clock: Clock) -> None:
        self._kafka, self._clock = kafka, clock
        self._own = own
        names = (shard.name for shard in kafka.settings.all_shards)
        self._names = {topic_name(name, "journal"): name for name in names}
        self.settled = asyncio.Event()

    async def take_part(self) -> None:
        """Stay in the group until cancelled."""
        session_ms = int(self._kafka.settings.session_seconds * 1000)
        async with self._kafka.consumer(
            group_id=self._kafka.settings.kafka_group,
            partition_assignment_strategy=(TopicAssignor(assign_networks),),
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 3),
            rebalance_timeout_ms=session_ms,
            auto_offset_reset="latest",
        ) as self._consumer:
            self._consumer.subscribe(list(self._names), listener=self)
            while True:
                try:
                    await self._consumer.getmany(timeout_ms=10_000)
                except KafkaError as error:
                    log.warning("cannot join the consumer group: %s", error)
                    await self._clock.sleep(5)

    def on_partitions_revoked(self, revoked: Any) -> None:
        # Every rebalance revokes everything. Most of it comes back, so the networks run on.
        self.settled.clear()

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)
        self._own({self._names[each.topic] for each in assigned})
        self.settled.set()
