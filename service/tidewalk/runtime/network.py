"""Supervises a network, or one shard of it, on the worker that owns it."""

import asyncio
import logging
import math
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from aiokafka.errors import KafkaError

from tidewalk.core.shards import Shard
from tidewalk.errors import Halt, TidewalkError
from tidewalk.runtime import rejects
from tidewalk.runtime.context import WorkerContext
from tidewalk.runtime.keying import Skips, WrongKeys
from tidewalk.runtime.lag import LagReporter
from tidewalk.runtime.processor import Processor
from tidewalk.runtime.status import Order, Status
from tidewalk.runtime.step import Step
from tidewalk.runtime.takeover import take_over
from tidewalk.runtime.task import Task
from tidewalk.storage.journal import Place
from tidewalk.storage.kafka.client import plainly
from tidewalk.storage.kafka.reader import SkippableHalt

# Longer than a heartbeat, so that a fenced worker hears of its loss before it fences back.
_RETRY_SECONDS = 2.0
_MAX_RETRY_SECONDS = 15.0
# A recovery is long enough for a worker to die in it by chance, even several times.
_DEATHS_IN_BATCH, _DEATHS_IN_RECOVERY = 3, 8
_COMMAND_WITHOUT_NETWORK = re.compile(r"`tidewalk (skip|reset)(?=`| --)")

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")


class NotRunning(TidewalkError):
    """The network cannot answer now."""


class Network:
    """Runs a task, starts a new one after a failure, and waits for an operator after a halt."""

    def __init__(self, name: str, context: WorkerContext) -> None:
        self.name, self.shard = name, Shard.named(name)
        self._context, self._clock = context, context.clock
        self._status = Status.of(self.shard, context.kafka.settings)
        self._status.phase, self._status.owner = "recovering", context.owner
        self._lag = LagReporter(context.kafka, self.shard, self._status, self._clock)
        # One thread, so that steps, copies and queries take turns at the engine.
        self._thread = ThreadPoolExecutor(1, f"tidewalk-{name}")
        self._task: Task | None = None
        self._orders: asyncio.Queue[Order] = asyncio.Queue()
        self._stopping, self._key_skips = False, Skips()
        self._pause, self._steps_at_failure = _RETRY_SECONDS, -1
        self._last_place = Place()  # of the journal, when the last task ended
        self._step_started: float | None = None
        self._worked_at = -math.inf
        self.has_all_rejects = False  # whether its status includes those of former owners
        self._supervising = asyncio.create_task(self._supervise())

    @property
    def status(self) -> Status:
        # The task replaces its lists and dicts, and never changes them.
        status, now = self._status.model_copy(), self._clock.monotonic()
        status.reported_at = self._clock.wall()
        if self._step_started is not None:
            status.step_seconds = now - self._step_started
            status.waiting_seconds = max(now - max(self._step_started, self._worked_at), 0)
            if cause := self._context.kafka.holdup(self.shard, status.waiting_seconds):
                status.phase, status.reason = "waiting", cause
        elif status.phase == "recovering" and (cause := self._context.kafka.holdup(self.shard, 0)):
            status.reason = cause  # the error that ended the task was only a symptom
        return status

    def inherit_rejects(self, kept: bytes | None) -> None:
        if not self.has_all_rejects:
            rejects.inherit(self._status, kept)
            self.has_all_rejects = True

    async def report_lag(self) -> None:
        await self._lag.report(reading=self.status.phase == "running")

    @property
    def processor(self) -> Processor:
        """The running processor. A step may be changing it, so reach its engine through `ask`."""
        if not self._task:
            raise NotRunning(f"{self.name} is {self._status.phase}")
        return self._task.processor

    async def ask(self, question: Callable[[Any], Answer]) -> Answer:
        """Call `question` on the engine between two steps, which wait for it: keep it short."""
        processor = self.processor
        return await asyncio.wrap_future(self._thread.submit(lambda: question(processor.engine)))

    def obey(self, order: Order) -> None:
        """Queue an operator's order, which takes effect between two steps or ends a halt."""
        self._orders.put_nowait(order)

    async def stop(self, seconds: float) -> None:
        """Finish the step and leave a checkpoint, if that takes no longer than `seconds`."""
        self._stopping = True
        if self._task and seconds:
            await asyncio.wait([self._supervising], timeout=seconds)
        self._supervising.cancel()
        await asyncio.wait([self._supervising], timeout=5)
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _in_thread(self, work: Callable[..., Any], *arguments: Any) -> Any:
        self._worked_at = math.inf
        try:
            return await asyncio.wrap_future(self._thread.submit(work, *arguments))
        finally:
            self._worked_at = self._clock.monotonic()

    async def _supervise(self) -> None:
        skipping: tuple[SkippableHalt, int] | None = None
        while not self._stopping:
            try:
                await self._run_task(skipping)
            except Halt as halt:
                skipping = await self._wait_halted(halt)
            except (Exception, asyncio.CancelledError) as error:
                # Only `stop` may end this loop, whatever a library lets escape.
                if self._supervising.cancelling():
                    raise
                await self._wait_failed(error)

    async def _run_task(self, skipping: tuple[SkippableHalt, int] | None) -> None:
        status = self._status
        status.phase, status.skippable = "recovering", False
        async with AsyncExitStack() as stack:
            stack.callback(self._context.memory.release, self.name)
            async with self._context.attempts.trying(self.name, "recovery") as deaths:
                if deaths >= _DEATHS_IN_RECOVERY:
                    raise Halt(_deadly(deaths, "while it recovered"))
                task = await stack.enter_async_context(
                    take_over(self._context, self.shard, status, self._in_thread)
                )
            if task.is_first or task.journal.place.owner != self._last_place.owner:
                # After another owner's steps, its counts are the ones to go on from.
                status.reject_reasons, status.latest_rejects = [], []
                self.has_all_rejects = task.is_first
            if key_check := task.processor.key_check:
                key_check.skips = self._key_skips
            try:
                # If the journal has moved on since the halt, that batch has been passed already.
                if skipping and skipping[1] == task.journal.place.offset:
                    await task.skip(skipping[0])
                await self._take_steps(task)
            except Halt:
                await task.wait_for_commit()  # a skip must begin where the halted batch does
                raise
            finally:
                task.abandon_commit()
                self._last_place = task.journal.place
                self._task = self._step_started = None

    async def _take_steps(self, task: Task) -> None:
        status = self._status
        await self._lag.report(reading=False)
        # If a batch has killed the former owner, it is the first that this one reads.
        start = status.offsets if status.lag else None
        async with self._context.attempts.trying(self.name, "batch") as deaths:
            if deaths >= _DEATHS_IN_BATCH:
                raise await _halt_for(deaths, task, has_input=start is not None)
            self._task, status.phase, status.reason = task, "running", None
            log.info("%s: running, after %.1f s of recovery", self.name, status.recovery_seconds)
            going_on = await self._go_on(task)
            while going_on and status.offsets == start:
                going_on = await self._go_on(task)
        task.may_work_ahead = True  # earlier, a death would be blamed on the wrong batch
        async with self._context.attempts.running(self.name):
            while going_on:
                going_on = await self._go_on(task)

    async def _go_on(self, task: Task) -> bool:
        """Take a step, unless the task is to end."""
        if self._stopping:
            await task.wait_for_commit()
            await task.checkpointer.finish()
            return False
        if not self._orders.empty() and self._orders.get_nowait() == "recover":
            self._key_skips = Skips()  # it has been reset
            return False
        self._step_started = self._clock.monotonic()
        await self._take_step(task)
        return True

    async def _take_step(self, task: Task) -> None:
        """Hand a batch to the agent, and return once it is committed or raise what went wrong."""
        step: Step[Any] = Step(task, await task.fetch())
        finished = step.finished
        await self._context.agents.submit(self.shard.network, step)
        await finished

    async def _wait_halted(self, halt: Halt) -> tuple[SkippableHalt, int] | None:
        status = self._status
        status.phase, status.reason = "halted", self._naming_network(str(halt))
        status.skippable, status.skipped = isinstance(halt, SkippableHalt), None
        log.error("%s: halted: %s", self.name, status.reason)
        halt.__traceback__ = halt.__context__ = None  # they hold the discarded engine
        if (
            self._stopping
            or await self._orders.get() != "skip"
            or not isinstance(halt, SkippableHalt)
        ):
            return None
        if isinstance(halt.limit, WrongKeys):
            self._key_skips.add(halt.limit, self._clock.monotonic())
        return halt, self._last_place.offset

    async def _wait_failed(self, error: BaseException) -> None:
        if isinstance(error, KafkaError):
            reason = f"Kafka fails: {plainly(error)}"
        elif isinstance(error, TimeoutError | asyncio.CancelledError):
            reason = "Kafka did not answer in time"
        else:
            reason = self._naming_network(str(error))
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
            await self._clock.sleep(self._pause)
            await self._context.group_settled()

    def _naming_network(self, reason: str) -> str:
        """Complete the commands that a reason gives as remedies, so that they can be copied."""
        return _COMMAND_WITHOUT_NETWORK.sub(rf"\g<0> {self.shard.network}", reason)


def _deadly(deaths: int, when: str) -> str:
    return (
        f"{deaths} workers in a row have died {when}, most likely for lack of memory; "
        "give the worker more and restart"
    )


async def _halt_for(deaths: int, task: Task, has_input: bool) -> Halt:
    if not has_input:
        return Halt(_deadly(deaths, "in its first step"))
    batch = await task.fetch()
    while not batch.records and batch.position.offsets == task.status.offsets:
        batch = await task.fetch()
    reason = _deadly(deaths, "on its next batch")
    return SkippableHalt(f"{reason}, or `tidewalk skip` rejects the batch", batch)
