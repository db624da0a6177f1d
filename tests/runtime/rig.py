"""One network on the real runtime and the real Faust agents, with stand-ins for the servers."""

import asyncio
import json
from contextlib import asynccontextmanager

from tests.runtime.stand_ins import EPOCH, FakeClock, MemoryCheckpoints, MemoryKafka, MemoryRedis
from tests.site import PATIENCE, SMALL_GRAPH
from tidewalk.agents.app import FaustAgents
from tidewalk.runtime.context import WorkerContext
from tidewalk.runtime.crashes import Attempts
from tidewalk.runtime.memory import MemoryGuard
from tidewalk.runtime.network import Network
from tidewalk.settings.worker import Settings, topic_name

NAME = "net"


def graph(**options):
    return {"graphs": {NAME: SMALL_GRAPH | options}}


def space(**options):
    return {"spaces": {NAME: {"radius": 50, "max_gap": 10} | options}}


def edge(source, target):
    return {"source": source, "target": target}


def pair(seconds):
    """The pings of two objects that are in contact."""
    return [
        {"id": name, "time": EPOCH - 1000 + second, "x": x, "y": 0}
        for second in seconds
        for name, x in (("a", 0), ("b", 40))
    ]


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.001)


class Rig:
    """Its topics and checkpoints outlast each `running` block, as servers outlast a worker."""

    def __init__(self):
        self.time = FakeClock()
        self.kafka = MemoryKafka(self.time)
        self.checkpoints = MemoryCheckpoints(self.time)
        self.redis, self.network_count = MemoryRedis(), 1

    @asynccontextmanager
    async def running(self, settings, clean_stop=False):
        self.kafka.settings = Settings.model_validate(settings)
        self.agents = FaustAgents(self.kafka.settings)
        self.context = WorkerContext(
            owner="here",
            kafka=self.kafka,
            checkpoints_of=lambda _: self.checkpoints,
            claims_of=None,
            agents=self.agents,
            clock=self.time.clock,
            group_settled=lambda: asyncio.sleep(0),
            network_count=lambda: self.network_count,
            memory=MemoryGuard(2**50),
            attempts=Attempts(self.redis),
        )
        async with self.agents.running():
            self.network = Network(NAME, self.context)
            try:
                await self.settle()
                yield self.network
            finally:
                await self.network.stop(PATIENCE if clean_stop else 0)

    async def settle(self):
        """Wait until the network has halted, or has done all that is due at this time."""
        quiet_from, seen = self.kafka.fetches, None

        def settled():
            nonlocal quiet_from, seen
            status = self.network.status
            if seen != (latest := (status.phase, status.steps, status.recoveries)):
                quiet_from, seen = self.kafka.fetches, latest
            quiet = status.phase == "running" and self.kafka.fetches >= quiet_from + 3
            return status.phase == "halted" or (quiet and not self.checkpointing)

        await until(settled)
        # The status shows a checkpoint from the step after it.
        goal = self.kafka.fetches + 2
        await until(lambda: self.network.status.phase != "running" or self.kafka.fetches >= goal)

    @property
    def checkpointing(self):
        return any("Checkpointer" in task.get_coro().__qualname__ for task in asyncio.all_tasks())

    async def send(self, events, partition=0):
        for event in events:
            topic = self.kafka.settings.input_topic(NAME)
            self.kafka.append(topic, None, json.dumps(event).encode(), partition)
        await self.settle()

    async def wait(self, seconds):
        self.time.now += seconds
        await self.settle()

    def records(self, suffix):
        return self.kafka.logs[topic_name(NAME, suffix), 0]

    def read(self, suffix):
        return [json.loads(record.value or "null") for record in self.records(suffix)]
