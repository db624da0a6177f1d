"""A step: one batch on its way from a task through an agent, and its outcome on the way back."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from tidewalk.runtime.processor import Processor, Result
from tidewalk.runtime.task import Task
from tidewalk.storage.kafka.reader import Batch

AnyProcessor = TypeVar("AnyProcessor", bound=Processor)


class Step(Generic[AnyProcessor]):
    """What an agent finds on its channel. The agent works on it inside `running`.

    The network awaits `finished`, and abandons the step by cancelling that.
    """

    def __init__(self, task: Task, batch: Batch) -> None:
        self._task, self._batch = task, batch
        self.finished: asyncio.Future[None] = asyncio.Future()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Send any failure in the block to the network, and end the block if the step is abandoned.

        The agent lives on in either case. Faust's supervisor would drop the batch and carry on
        with an engine in an unknown state, whereas the network recovers or halts.
        """
        finished = self.finished
        try:
            async with _until_done(finished):
                yield
            if not finished.done():
                finished.set_result(None)
        except Exception as error:
            if not finished.done():
                finished.set_exception(error)
        except asyncio.CancelledError:
            finished.cancel()
            # aiokafka also raises this of its own accord, when nobody is stopping the agent.
            if (agent := asyncio.current_task()) and agent.cancelling():
                raise
        finally:
            # Faust keeps a channel's last value, which must not keep a discarded engine in memory.
            vars(self).clear()

    async def process(self, update: Callable[[AnyProcessor, Batch], Result | None]) -> None:
        """Call `update` in the network's thread. It returns None if nothing happened."""
        self._processed = await self._task.process(self._batch, update)

    async def commit(self) -> None:
        """Commit the journal entry, the results and the rejects in one Kafka transaction."""
        await self._task.commit(self._processed)

    async def checkpoint_if_due(self) -> None:
        """Start a checkpoint if one is due. Call it last, after `commit`."""
        await self._task.checkpoint_if_due()


@asynccontextmanager
async def _until_done(future: asyncio.Future[Any]) -> AsyncIterator[None]:
    """Interrupt the block with TimeoutError as soon as the future is done."""
    inside = True
    async with asyncio.timeout(None) as deadline:

        def interrupt(_: object) -> None:
            if inside:
                deadline.reschedule(0)

        future.add_done_callback(interrupt)
        try:
            yield
        finally:
            inside = False
