"""A worker is one process of the service, which runs its share of the networks."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from aiokafka.errors import KafkaError

from tidewalk.core.clock import Clock
from tidewalk.runtime.context import Agents, WorkerContext
from tidewalk.runtime.crashes import Attempts
from tidewalk.runtime.formats import warm_up_messages
from tidewalk.runtime.group import Group
from tidewalk.runtime.memory import MemoryGuard, machine_limit
from tidewalk.runtime.network import Network
from tidewalk.runtime.reporter import Reporter
from tidewalk.runtime.roster import WorkerStatus
from tidewalk.runtime.sharding import require_same_count
from tidewalk.runtime.status import Status
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.redis.checkpoints import Checkpoints
from tidewalk.storage.redis.claims import Claims
from tidewalk.storage.redis.client import connect

_SHUTDOWN_SECONDS = 20
_REPORT_SECONDS = 1.0

log = logging.getLogger(__name__)


class Worker:
    """Runs the networks that the consumer group assigns to it, and reports on them to Redis."""

    def __init__(self, kafka: Kafka, client: Any, agents: Agents, clock: Clock) -> None:
        self.settings = kafka.settings
        self.redis = client  # blocking, so for use in threads
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.networks: dict[str, Network] = {}  # those owned here, or their shards, by name
        self._agents, self._clock = agents, clock
        self._group = Group(kafka, self._own, clock)
        self._context = WorkerContext(
            owner=self.name,
            kafka=kafka,
            checkpoints_of=partial(Checkpoints, client),
            claims_of=partial(Claims, client, clock=clock),
            agents=agents,
            clock=clock,
            group_settled=self._group.settled.wait,
            network_count=lambda: len(self.networks),
            memory=MemoryGuard(self.settings.max_memory or machine_limit()),
            attempts=Attempts(client),
        )
        self.reporter = Reporter(client, self.settings, clock, self.networks, self._describe)
        self._started_at = clock.wall()
        self._leaving: set[asyncio.Task[None]] = set()
        self._stopping = False
        self.joined = False  # whether it has taken its place among the workers

    async def statuses(self) -> list[Status]:
        """Return every network's status. While Redis fails, other workers' are `unknown`."""
        survey, _ = await self.reporter.survey(self.settings.all_shards)
        return survey.networks(self.settings)

    def _describe(self) -> WorkerStatus:
        owned: dict[str, list[int]] = {}
        for shard in self.settings.all_shards:
            if shard.name in self.networks:
                owned.setdefault(shard.network, []).extend([shard.index] if shard.is_part else [])
        return WorkerStatus(
            name=self.name,
            state="working" if owned else "standby" if self.joined else "starting",
            networks=owned,
            started_at=self._started_at,
            reported_at=self._clock.wall(),
            kafka_trouble=self._context.kafka.trouble,
        )

    async def run(self) -> None:
        """Run until cancelled, and then shut the networks down cleanly."""
        reporting = asyncio.create_task(self.reporter.run())
        try:
            # Compiling holds the interpreter for seconds, and would miss the group's heartbeats.
            await asyncio.to_thread(self._warm_up)
            async with self._agents.running():
                work = self._group.take_part(), self._report_lag()
                duties = [reporting, *map(asyncio.create_task, work)]
                try:
                    (ended, *_), _ = await asyncio.wait(duties, return_when="FIRST_COMPLETED")
                    ended.result()
                finally:
                    await self._shut_down(duties)
        finally:
            reporting.cancel()
            await self.reporter.withdraw()

    def _warm_up(self) -> None:
        warm_up_messages(keyed=any(shard.is_part for shard in self.settings.all_shards))
        for name in self.settings.networks:
            self._agents.processor_class(name).warm_up(name, self.settings)

    async def _shut_down(self, duties: list[asyncio.Task[None]]) -> None:
        # The checkpoints come before leaving the group, so that successors find them.
        self._stopping = True
        await asyncio.gather(*(each.stop(_SHUTDOWN_SECONDS) for each in self.networks.values()))
        await self.reporter.withdraw()
        self.networks.clear()
        for duty in duties:
            duty.cancel()
        await asyncio.wait([*duties, *self._leaving], timeout=10)

    def _own(self, names: set[str]) -> None:
        if self._stopping:
            return
        self.joined = True
        for name in self.networks.keys() - names:
            log.info("%s: moves to another worker", name)
            leaving = asyncio.create_task(self.networks.pop(name).stop(0))
            self._leaving.add(leaving)
            leaving.add_done_callback(self._leaving.discard)
        for name in sorted(names - self.networks.keys()):
            self.networks[name] = Network(name, self._context)

    async def _report_lag(self) -> None:
        while True:
            await self._clock.sleep(_REPORT_SECONDS)
            await asyncio.gather(*(network.report_lag() for network in self.networks.values()))


@asynccontextmanager
async def connected_worker(kafka: Kafka, agents: Agents, clock: Clock) -> AsyncIterator[Worker]:
    """Yield a worker that is ready to run. Wrong servers or settings raise TidewalkError."""
    settings = kafka.settings
    settings.require_networks()
    async with kafka:
        with await asyncio.to_thread(connect, settings) as client:
            for name in settings.networks:
                # A worker with wrong settings must not take networks from the healthy ones.
                for shard in settings.shards(name):
                    for stored in Checkpoints(client, shard.name).manifests()[:1]:
                        agents.processor_class(name).check_settings(name, settings, stored["meta"])
                await require_same_count(kafka, name)
                # A network whose topics cannot be made just now says so, and tries again.
                with suppress(KafkaError, TimeoutError):
                    await kafka.create_topics(name)
            yield Worker(kafka, client, agents, clock)
