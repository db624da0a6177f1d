"""One unbroken spell of owning a network: from the takeover to the first failure."""

import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from tidewalk.core.state import pack
from tidewalk.errors import LimitError
from tidewalk.events.encode import Messages, tombstones
from tidewalk.events.outputs import Rejected
from tidewalk.runtime.checkpointer import Checkpointer
from tidewalk.runtime.processor import Processor, Step
from tidewalk.runtime.recovery import InThread, recover
from tidewalk.runtime.status import Status
from tidewalk.settings import COMPACTED, topic_name
from tidewalk.storage.journal import Journal, JournalReader
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.publisher import Publisher, fencing_publisher
from tidewalk.storage.kafka.reader import Batch, InputReader, SkippableHalt, edge_position
from tidewalk.storage.kafka.tail import tail
from tidewalk.storage.redis.checkpoints import Checkpoints

_LATEST_REJECTS = 20
_PIECE_BYTES = 8 * 2**20
_BUSY_POLL_SECONDS = 0.05
_IDLE_POLL_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass
class Task:
    processor: Processor
    publisher: Publisher
    journal: Journal
    intake: InputReader
    checkpointer: Checkpointer
    status: Status
    in_thread: InThread

    async def fetch(self) -> Batch:
        seconds = _BUSY_POLL_SECONDS if self.status.busy else _IDLE_POLL_SECONDS
        return await self.intake.fetch(seconds, self.processor.waiting)

    async def step(self, batch: Batch) -> None:
        # 1. Validate and apply, in a thread so that heartbeats go on.
        step, entry, figures = await self.in_thread(self._compute, batch)
        # 2. Commit the entry, the results and the rejects as one.
        if step:
            await self._commit(step, entry)
            self.status.messages += len(batch.records)
        self._show(figures | {"lag": batch.lag, "offsets": batch.position.offsets})
        # 3. The state is now wholly committed, so a copy of it may go to Redis.
        await self.checkpointer.between_steps()

    def _compute(self, batch: Batch) -> tuple[Step | None, bytes, dict[str, Any]]:
        try:
            step = self.processor.step(batch)
        except ConnectionError:
            raise
        except LimitError as error:
            remedy = "raise the limit and restart, or `tidewalk skip` rejects what caused it"
            raise SkippableHalt(f"{error}; {remedy}", batch, past_limit=True) from None
        except Exception as error:
            log.exception("%s: the engine failed", self.processor.name)
            remedy = "`tidewalk skip` rejects the batch that it failed on"
            raise SkippableHalt(f"the engine failed with {error!r}; {remedy}", batch) from None
        figures = self.processor.summary() | {"busy": self.processor.busy}
        return step, pack(step.work.entry) if step else b"", figures

    async def skip(self, halt: SkippableHalt) -> None:
        step = await self.in_thread(self.processor.skip, halt)
        await self._commit(step, pack(step.work.entry))
        assert self.processor.position
        self.intake.move_to(self.processor.position)

    async def _commit(self, step: Step, entry: bytes) -> None:
        outputs = step.outputs
        await self.journal.append("step", entry, outputs)
        self._count(outputs)
        pieces = iter(step.work.afterwards)
        while step.work.afterwards and (piece := await self.in_thread(_next_piece, pieces)):
            await self.publisher.commit(piece)
            self._count(piece)
        status = self.status
        status.steps += 1
        status.stepped_at = time.time()
        status.events += step.work.events
        status.rejected += len(step.work.faults)
        latest = [_without_original(each) for each in step.rejected[-_LATEST_REJECTS:]]
        status.latest_rejects = (status.latest_rejects + latest)[-_LATEST_REJECTS:]

    def _count(self, outputs: Iterable[Messages]) -> None:
        published = self.status.published
        for messages in outputs:
            published[messages.suffix] = published.get(messages.suffix, 0) + len(messages.values)

    def _show(self, figures: dict[str, Any]) -> None:
        place = self.journal.place
        figures |= {
            "checkpoint_at": self.checkpointer.saved_at,
            "checkpoint_seconds": self.checkpointer.seconds,
            "checkpoint_trouble": self.checkpointer.trouble,
            "journal_bytes": place.grown + place.base_bytes,
        }
        vars(self.status).update(figures)


def _next_piece(pieces: Iterable[Messages]) -> list[Messages]:
    """Enough messages to be worth a transaction."""
    piece, size = [], 0
    for messages in pieces:
        piece.append(messages)
        size += len(messages.values) * len(messages.values[0] or messages.keys[0] or b"")
        if size > _PIECE_BYTES:
            break
    return piece


def _without_original(rejected: Rejected) -> Rejected:
    return Rejected(
        reason=rejected["reason"],
        topic=rejected["topic"],
        partition=rejected["partition"],
        offset=rejected["offset"],
    )


@asynccontextmanager
async def take_over(
    kafka: Kafka,
    checkpoints: Checkpoints,
    status: Status,
    in_thread: InThread,
    networks_here: Callable[[], int],
) -> AsyncIterator[Task]:
    name, settings, started = status.name, kafka.settings, time.monotonic()
    await kafka.create_topics(name)
    await kafka.partitions(topic := settings.input_topic(name))
    async with fencing_publisher(kafka, name) as publisher, kafka.consumer() as consumer:
        journal = Journal(publisher)
        async with kafka.consumer(fetch_max_wait_ms=20) as journal_consumer:
            reader = JournalReader(journal_consumer, name, await journal.claim())
            recovered = await recover(name, settings, reader, checkpoints, in_thread)
        journal.place, processor = recovered.place, recovered.processor
        if recovered.just_reset:
            await _empty_compacted_topics(kafka, publisher, name)
        position = processor.position or await edge_position(kafka, consumer, topic)
        intake = InputReader(kafka, consumer, topic, position)
        checkpointer = Checkpointer(
            kafka, checkpoints, journal, recovered, in_thread, networks_here
        )
        status.busy = True
        status.recoveries += 1
        status.recovery_seconds = time.monotonic() - started
        yield Task(processor, publisher, journal, intake, checkpointer, status, in_thread)


async def _empty_compacted_topics(kafka: Kafka, publisher: Publisher, name: str) -> None:
    for suffix in COMPACTED:
        if await kafka.describe(topic := topic_name(name, suffix)):
            alive = {
                record.key: record.value is not None
                async for records in tail(kafka, topic)
                for record in records
            }
            await publisher.commit([tombstones(suffix, [key for key in alive if alive[key]])])
