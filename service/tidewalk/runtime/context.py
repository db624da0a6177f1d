"""What a worker gives to the networks that it owns."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol

from tidewalk.core.clock import Clock
from tidewalk.runtime.crashes import Attempts
from tidewalk.runtime.memory import MemoryGuard
from tidewalk.runtime.processor import Processor
from tidewalk.runtime.step import Step
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.redis.checkpoints import Checkpoints
from tidewalk.storage.redis.claims import Claims


class Agents(Protocol):
    """The runtime's only way to the code that differs by kind of network."""

    def processor_class(self, name: str) -> type[Processor]:
        """Return the class of this network's processor."""

    def running(self) -> AbstractAsyncContextManager[None]:
        """Run the agents for the length of the block."""

    async def submit(self, name: str, step: Step[Any]) -> None:
        """Put a step on the channel of this network's agent."""


class WorkerContext(NamedTuple):
    """The connections and services that a worker's networks share."""

    owner: str  # the worker's name
    kafka: Kafka
    checkpoints_of: Callable[[str], Checkpoints]
    claims_of: Callable[[str], Claims]
    agents: Agents
    clock: Clock
    group_settled: Callable[[], Awaitable[Any]]  # returns once no rebalance is under way
    network_count: Callable[[], int]
    memory: MemoryGuard
    attempts: Attempts
