"""The Faust app: one agent for the graphs, and one for the spaces.

Faust's own consumer stays off. It hands over one message at a time, empties its queues on a
rebalance, and can repeat results. Each network puts whole batches on its agent's channel instead.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import faust
from faust.app.base import BootStrategy

from tidewalk.runtime.task import Task
from tidewalk.settings import Settings
from tidewalk.storage.kafka.reader import Batch


class _WithoutKafka(BootStrategy):
    enable_kafka = False


class _App(faust.App):
    BootStrategy = _WithoutKafka
    logger = logging.getLogger("faust")

    def _create_directories(self) -> None:
        """All state is in Redis and Kafka."""


class _Job:
    """A batch on its way to an agent. Whatever goes wrong goes back to the batch's network, since
    Faust's supervisor would drop the batch and carry on."""

    def __init__(self, tenure: Task, batch: Batch) -> None:
        self._work: tuple[Task, Batch] | None = tenure, batch
        self.started: asyncio.Future[asyncio.Task[None]] = asyncio.Future()

    async def run(self) -> None:
        if self._work and not self.started.cancelled():
            (tenure, batch), self._work = self._work, None
            step = asyncio.create_task(tenure.step(batch))
            self.started.set_result(step)
            await asyncio.wait([step])


class Agents:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.app = app = _App("tidewalk", web_enabled=False, store="memory://")
        self._edges: Any = app.channel(maxsize=2)
        self._pings: Any = app.channel(maxsize=2)

        # A network has one batch in hand at a time, so none ever waits for another's.
        @app.agent(self._edges, name="graph", concurrency=max(len(settings.graphs), 1))
        async def graph_agent(jobs: Any) -> None:
            async for job in jobs:
                await job.run()

        @app.agent(self._pings, name="space", concurrency=max(len(settings.spaces), 1))
        async def space_agent(jobs: Any) -> None:
            async for job in jobs:
                await job.run()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.app.start()
        self.app.flow_control.resume()
        try:
            yield
        finally:
            await self.app.stop()

    async def hand_over(self, tenure: Task, batch: Batch) -> None:
        """Return when the batch's step is committed, or raise what it raised."""
        job = _Job(tenure, batch)
        channel = self._edges if tenure.processor.name in self._settings.graphs else self._pings
        await channel.put(job)
        try:
            await (await job.started)
        finally:
            if not job.started.cancelled():
                job.started.result().cancel()  # in case this was cancelled just as the step began
