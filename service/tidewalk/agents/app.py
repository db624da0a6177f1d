"""The Faust app, with one agent for the graphs and one for the spaces.

Faust's own consumer stays off. It hands over one message at a time, empties its queues on a
rebalance, and can repeat results. Each network puts whole batches on its agent's channel instead.
"""

import logging
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

import faust
from faust.app.base import BootStrategy

from tidewalk.agents.graph.agent import graph_agent
from tidewalk.agents.graph.follower import FollowerProcessor
from tidewalk.agents.graph.processor import GraphProcessor
from tidewalk.agents.space.agent import space_agent
from tidewalk.agents.space.processor import SpaceProcessor
from tidewalk.runtime.processor import Processor
from tidewalk.runtime.step import Step
from tidewalk.settings.worker import Settings


def processor_class(name: str, settings: Settings) -> type[Processor]:
    """Return the class of a network's processor."""
    if name in settings.spaces:
        return SpaceProcessor
    return FollowerProcessor if settings.graphs[name].follows else GraphProcessor


class _WithoutKafka(BootStrategy):
    enable_kafka = False


class _App(faust.App):
    BootStrategy = _WithoutKafka
    logger = logging.getLogger("faust")

    def _create_directories(self) -> None:
        """Create none, since all state is in Redis and Kafka."""


class FaustAgents:
    """The agents of one worker. `runtime.context.Agents` describes the methods."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.app = _App("tidewalk", web_enabled=False, store="memory://")
        self._channels: dict[str, Any] = {}
        self._add_agent("graph", graph_agent, settings.graphs)
        self._add_agent("space", space_agent, settings.spaces)

    def _add_agent(self, name: str, agent: Any, networks: Collection[str]) -> None:
        channel = self.app.channel(maxsize=2)
        tasks = sum(self._settings.network(each).shards for each in networks)
        # A task has one batch in hand at a time, so none ever waits for another's.
        self.app.agent(channel, name=name, concurrency=max(tasks, 1))(agent)
        self._channels |= dict.fromkeys(networks, channel)

    def processor_class(self, name: str) -> type[Processor]:
        return processor_class(name, self._settings)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.app.start()
        self.app.flow_control.resume()
        try:
            yield
        finally:
            await self.app.stop()

    async def submit(self, name: str, step: Step[Any]) -> None:
        await self._channels[name].put(step)
