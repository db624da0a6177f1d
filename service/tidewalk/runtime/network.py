"""A network on the worker that owns it: run, recover after a failure, or wait while halted."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from aiokafka.errors import KafkaError

from tidewalk.errors import Halt, TidewalkError
from tidewalk.runtime.processor import Processor
from tidewalk.runtime.status import Order, Status
from tidewalk.runtime.task import Task, take_over
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.reader import Batch, SkippableHalt
from tidewalk.storage.redis.checkpoints import Checkpoints

# Longer than a heartbeat, so that a fenced worker hears of its loss before it fences back.
_RETRY_SECONDS = 2.0
_MAX_RETRY_SECONDS = 15.0

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")


class Host(NamedTuple):
    """What a network needs from its worker."""

    kafka: Kafka
    redis: Any
    owner: str
    hand_to_agent: Callable[[Task, Batch], Awaitable[None]]
    group_settled: Callable[[], Awaitable[Any]]
    networks_here: Callable[[], int]


class NotRunning(TidewalkError):
    """The network cannot answer now."""


class Network:
    def __init__(self, name: str, host: Host) -> None:
        self.name = name
        self._host = host
        kind = host.kafka.settings.network(name).KIND
        self._status = Status(name=name, kind=kind, phase="recovering", owner=host.owner)
        # One thread, so that steps, copies and queries take turns at the engine.
        self._thread = ThreadPoolExecutor(1, f"tidewalk-{name}")
        self._tenure: Task | None = None
        self._orders: asyncio.Queue[Order] = asyncio.Queue()
        self._stopping = False
        self._pause, self._steps_at_failure = _RETRY_SECONDS, -1
        self._last_offset = -1  # of the journal, when the last tenure ended
        self._step_started: float | None = None
        self._worked_at = -math.inf
        self._task = asyncio.create_task(self._run())

    @property
    def status(self) -> Status:
        figures, now = {"reported_at": time.time()}, time.monotonic()
        if self._step_started:
            figures["step_seconds"] = now - self._step_started
            figures["waiting_seconds"] = max(now - max(self._step_started, self._worked_at), 0)
        return self._status.model_copy(update=figures, deep=True)

    @property
    def processor(self) -> Processor:
        """A step may be changing it, so reach its engine through `ask`."""
        if not self._tenure:
            raise NotRunning(f"{self.name} is {self._status.phase}")
        return self._tenure.processor

    async def ask(self, question: Callable[[Any], Answer]) -> Answer:
        """Call `question` on the engine between two steps, which wait for it: keep it short."""
        processor = self.processor
        return await asyncio.wrap_future(self._thread.submit(lambda: question(processor.engine)))

    def obey(self, order: Order) -> None:
        self._orders.put_nowait(order)

    async def stop(self, seconds: float) -> None:
        """Finish the step and leave a checkpoint, if that takes no longer than `seconds`."""
        self._stopping = True
        if self._tenure and seconds:
            await asyncio.wait([self._task], timeout=seconds)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=5)
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _in_thread(self, work: Callable[..., Any], *arguments: Any) -> Any:
        self._worked_at = math.inf
        try:
            return await asyncio.wrap_future(self._thread.submit(work, *arguments))
        finally:
            self._worked_at = time.monotonic()

    async def _run(self) -> None:
        skipping: tuple[SkippableHalt, int] | None = None
        while not self._stopping:
            try:
                await self._own(skipping)
            except Halt as halt:
                skipping = await self._wait_halted(halt)
            except (Exception, asyncio.CancelledError) as error:
                # Only `stop` may end this loop, whatever a library lets escape.
                if self._task.cancelling():
                    raise
                await self._wait_failed(error)

    async def _own(self, skipping: tuple[SkippableHalt, int] | None) -> None:
        host, status = self._host, self._status
        status.phase, status.skippable = "recovering", False
        checkpoints = Checkpoints(host.redis, self.name)
        async with take_over(
            host.kafka, checkpoints, status, self._in_thread, host.networks_here
        ) as tenure:
            try:
                # If the journal has moved on since the halt, the obstacle is behind us already.
                if skipping and skipping[1] == tenure.journal.place.offset:
                    await tenure.skip(skipping[0])
                self._tenure, status.phase, status.reason = tenure, "running", None
                log.info(
                    "%s: running, after %.1f s of recovery", self.name, status.recovery_seconds
                )
                await self._pump(tenure)
            finally:
                self._last_offset = tenure.journal.place.offset
                self._tenure = self._step_started = None

    async def _pump(self, tenure: Task) -> None:
        while not self._stopping:
            if not self._orders.empty() and self._orders.get_nowait() == "recover":
                return
            self._step_started = time.monotonic()
            await self._host.hand_to_agent(tenure, await tenure.fetch())
        await tenure.checkpointer.finish()

    async def _wait_halted(self, halt: Halt) -> tuple[SkippableHalt, int] | None:
        status = self._status
        status.phase, status.reason = "halted", str(halt)
        status.skippable = isinstance(halt, SkippableHalt)
        log.error("%s: halted: %s", self.name, halt)
        halt.__traceback__ = halt.__context__ = None  # they hold the discarded engine
        if (
            self._stopping
            or await self._orders.get() != "skip"
            or not isinstance(halt, SkippableHalt)
        ):
            return None
        return halt, self._last_offset

    async def _wait_failed(self, error: BaseException) -> None:
        if isinstance(error, KafkaError):
            reason = f"Kafka fails: {str(error) or type(error).__name__}"
        elif isinstance(error, TimeoutError | asyncio.CancelledError):
            reason = "Kafka did not answer in time"
        else:
            reason = str(error)
        if reason != self._status.reason:
            expected = isinstance(error, KafkaError | OSError | TidewalkError)
            log.warning("%s: will recover: %s", self.name, reason, exc_info=not expected)
        self._status.phase, self._status.reason = "recovering", reason
        if not self._stopping:
            # The pause grows for as long as no step succeeds.
            progressed = self._status.steps > self._steps_at_failure
            self._steps_at_failure = self._status.steps
            self._pause = (
                _RETRY_SECONDS if progressed else min(1.5 * self._pause, _MAX_RETRY_SECONDS)
            )
            await asyncio.sleep(self._pause)
            await self._host.group_settled()
