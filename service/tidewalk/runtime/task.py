"""A task runs one shard on this worker, from its recovery until it fails or is revoked."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tidewalk.errors import Halt, LimitError
from tidewalk.events.encode import Messages, Output
from tidewalk.runtime import rejects
from tidewalk.runtime.checkpointer import Checkpointer
from tidewalk.runtime.keying import WrongKeys
from tidewalk.runtime.processor import Processor, Result, Transaction
from tidewalk.runtime.recovery import InThread
from tidewalk.runtime.status import Skipped, Status
from tidewalk.storage.journal import Journal
from tidewalk.storage.kafka.publisher import Publisher
from tidewalk.storage.kafka.reader import MAX_MESSAGES, Batch, InputReader, Position, SkippableHalt
from tidewalk.storage.kafka.records import Records

_PIECE_BYTES = 8 * 2**20
_MOST_ROWS_IN_FLIGHT = 3 * MAX_MESSAGES  # beside the next step's, more would raise the peak memory
_BUSY_POLL_SECONDS = 0.05
_IDLE_POLL_SECONDS = 1.0

log = logging.getLogger(__name__)

Update = Callable[[Any, Batch], Result | None]
"""An agent's work on a batch, given the network's processor."""


class Processed(NamedTuple):
    """What a batch left to commit, and the figures that the status shows once it is committed."""

    batch: Batch
    transaction: Transaction | None
    figures: dict[str, Any]


class _Skipping(NamedTuple):
    """Where the batch that halted the network ends, and the status before it was skipped."""

    halted_at: Position
    messages: int
    rejected: int


@dataclass
class Task:
    """Connects a processor to its input, its journal and its output. One failure ends it."""

    processor: Processor
    publisher: Publisher
    journal: Journal
    reader: InputReader
    checkpointer: Checkpointer
    status: Status
    in_thread: InThread
    is_first: bool  # since the network began or was reset
    may_work_ahead: bool = False  # whether a step may begin while the last is being committed
    _committing: asyncio.Task[None] | None = None
    _skipping: "_Skipping | None" = None
    _dropped: int = 0

    async def fetch(self) -> Batch:
        """Return the next batch, which is empty if nothing arrives for a moment."""
        seconds = _BUSY_POLL_SECONDS if self.status.busy else _IDLE_POLL_SECONDS
        return await self.reader.fetch(seconds, self.processor.paused_partitions)

    async def process(self, batch: Batch, update: Update) -> Processed:
        """Run `update` in a thread, so that heartbeats go on. Raises Halt if the engine fails."""
        processed: Processed = await self.in_thread(self._process, batch, update)
        return processed

    def _process(self, fetched: Batch, update: Update) -> Processed:
        held, selected = self.processor.held_records, None

        def in_hand() -> Batch:
            """All the messages that a skip would pass over."""
            return selected or fetched._replace(records=Records.joined([held, fetched.records]))

        try:
            batch = selected = self.processor.select(fetched)
            transaction = self.processor.conclude(batch, update(self.processor, batch))
            if batch.records:
                self.processor.require_memory()
        except (ConnectionError, Halt):
            raise
        except WrongKeys as error:
            raise _halt_for(error, in_hand()) from None
        except LimitError as error:
            remedy = "then restart, or `tidewalk skip` rejects what caused it"
            error.__traceback__ = error.__context__ = None  # they hold the discarded engine
            raise SkippableHalt(f"{error}; {remedy}", in_hand(), error) from None
        except Exception as error:
            log.exception("%s: the engine failed", self.processor.name)
            remedy = "`tidewalk skip` rejects the batch that it failed on"
            raise SkippableHalt(f"the engine failed with {error!r}; {remedy}", in_hand()) from None
        return Processed(batch, transaction, self.processor.summary())

    async def commit(self, processed: Processed) -> None:
        """Publish what a batch gave, and then show it in the status.

        In a backlog it returns as soon as the transaction has begun, so that the engine need not
        wait for Kafka. Transactions still go one at a time, and `wait_for_commit` raises a failure.
        """
        await self.wait_for_commit()
        # If the transaction fails, the task ends before anything relies on this.
        self.reader.consumed = processed.batch.position
        passed_over = self.processor.passed_over.copy()
        self.processor.passed_over.clear()
        self._committing = asyncio.create_task(self._commit_and_show(processed, passed_over))
        if not (self.may_work_ahead and _allows_work_ahead(processed)):
            await self.wait_for_commit()

    async def wait_for_commit(self) -> None:
        """Return once the journal has every step that `commit` was given."""
        if committing := self._committing:
            self._committing = None
            await committing

    def abandon_commit(self) -> None:
        """Give up the open transaction, if any. The next task's publisher settles it."""
        if self._committing and not (self._committing.cancel() or self._committing.cancelled()):
            self._committing.exception()  # the task is ending already, so this is no news

    async def checkpoint_if_due(self) -> None:
        if self.checkpointer.is_due:
            await self.wait_for_commit()
            await self.checkpointer.begin()

    async def _commit_and_show(self, processed: Processed, passed_over: Counter[str]) -> None:
        batch = processed.batch
        if processed.transaction:
            await self._commit(processed.transaction)
            self.status.messages += len(batch.records)
        self.status.passed_over = dict(Counter(self.status.passed_over) + passed_over)
        self._show(processed.figures | {"lag": batch.lag, "offsets": batch.position.offsets})
        self._count_skipped()

    async def skip(self, halt: SkippableHalt) -> None:
        """Reject what halted the network, now or in the steps that read its batch again."""
        status, processor = self.status, self.processor
        processor.position = processor.position or self.reader.consumed
        self._skipping = _Skipping(halt.batch.position, len(halt.batch.records), status.rejected)
        try:
            transaction = await (
                self.in_thread(processor.stand_still)  # the key check rejects them from now on
                if isinstance(halt.limit, WrongKeys)
                else self.in_thread(processor.skip, halt)
            )
        except WrongKeys as error:
            raise _halt_for(error, halt.batch) from None
        await self._commit(transaction)
        self.reader.move_to(processor.position)
        status.offsets, self._dropped = (
            processor.position.offsets,
            transaction.result.dropped_events,
        )
        self._count_skipped()

    def _count_skipped(self) -> None:
        if self._skipping and self._skipping.halted_at.is_reached_by(self.status.offsets):
            (_, messages, rejected), self._skipping = self._skipping, None
            self.status.skipped = Skipped(
                messages=messages, rejected=self.status.rejected - rejected, dropped=self._dropped
            )

    async def _commit(self, transaction: Transaction) -> None:
        result, outputs = transaction.result, transaction.outputs
        await self.journal.append("step", transaction.entry, outputs)
        self._count(outputs)
        pieces = iter(result.afterwards)
        while result.afterwards and (piece := await self.in_thread(_next_piece, pieces)):
            await self.publisher.commit(piece)
            self._count(piece)
        status = self.status
        status.steps += 1
        status.stepped_at = self.processor.clock.wall()
        status.events += result.events
        rejects.add(status, transaction.rejects)

    def _count(self, outputs: Iterable[Output]) -> None:
        published = self.status.published = dict(self.status.published)
        for messages in outputs:
            published[messages.suffix] = published.get(messages.suffix, 0) + messages.rows

    def _show(self, figures: dict[str, Any]) -> None:
        place = self.journal.place
        figures |= {
            "checkpoint_at": self.checkpointer.saved_at,
            "checkpoint_seconds": self.checkpointer.seconds,
            "checkpoint_trouble": self.checkpointer.trouble,
            "journal_bytes": place.grown + place.base_bytes,
        }
        vars(self.status).update(figures)


def _allows_work_ahead(processed: Processed) -> bool:
    """Without a backlog, that would only make more and smaller steps."""
    transaction = processed.transaction
    if not transaction or processed.batch.lag < MAX_MESSAGES:
        return False
    if transaction.result.afterwards:  # these are read from the engine as they are sent
        return False
    return sum(output.rows for output in transaction.outputs) <= _MOST_ROWS_IN_FLIGHT


def _halt_for(error: WrongKeys, batch: Batch) -> SkippableHalt:
    return SkippableHalt(str(error), batch, error.with_traceback(None))


def _next_piece(pieces: Iterable[Messages]) -> list[Messages]:
    """Take enough messages to be worth a transaction."""
    piece, size = [], 0
    for messages in pieces:
        piece.append(messages)
        size += len(messages.values) * len(messages.values[0] or messages.keys[0] or b"")
        if size > _PIECE_BYTES:
            break
    return piece
