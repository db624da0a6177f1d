"""Starts a task: fences the network's former owner, recovers its state, and opens its input."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from tidewalk.core.state import pack
from tidewalk.events.encode import tombstones
from tidewalk.runtime.checkpointer import Checkpointer
from tidewalk.runtime.context import WorkerContext
from tidewalk.runtime.formats import prefix_header
from tidewalk.runtime.recovery import InThread, recover
from tidewalk.runtime.status import Status
from tidewalk.runtime.task import Task
from tidewalk.settings import COMPACTED, topic_name
from tidewalk.storage.journal import Journal, JournalReader
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.publisher import Publisher, fencing_publisher
from tidewalk.storage.kafka.reader import InputReader, edge_position, input_consumer
from tidewalk.storage.kafka.tail import tail


@asynccontextmanager
async def take_over(
    context: WorkerContext, status: Status, in_thread: InThread
) -> AsyncIterator[Task]:
    """Yield a task for the network that `status` names, and close its Kafka clients afterwards."""
    name, kafka, clock = status.name, context.kafka, context.clock
    started, checkpoints = clock.monotonic(), context.checkpoints_of(name)
    new_processor = partial(context.agents.processor_class(name), name, kafka.settings, clock)
    header = prefix_header(kafka.settings, name)
    await kafka.create_topics(name)
    await kafka.partitions(topic := kafka.settings.input_topic(name))
    async with (
        fencing_publisher(kafka, name) as publisher,
        input_consumer(kafka, header) as consumer,
    ):
        journal = Journal(publisher)
        async with kafka.consumer(fetch_max_wait_ms=20) as journal_consumer:
            journal_reader = JournalReader(journal_consumer, name, await journal.claim())
            recovered = await recover(new_processor, journal_reader, checkpoints, in_thread)
        journal.place, processor = recovered.place, recovered.processor
        processor.max_rejected_bytes = min(processor.max_rejected_bytes, publisher.room("rejected"))
        processor.memory = context.memory
        if recovered.just_reset:
            await _empty_compacted_topics(kafka, publisher, name)
        position = processor.position or await edge_position(kafka, consumer, topic)
        if processor.starts_with_state:
            # Once this base is committed, no worker needs the file that the state came from.
            processor.position = position
            base = await in_thread(lambda: pack(processor.base(processor.state())))
            await journal.append("base", base)
        reader = InputReader(kafka, consumer, topic, position, clock)
        checkpointer = Checkpointer(
            kafka, checkpoints, journal, recovered, in_thread, clock, context.network_count
        )
        status.busy, status.offsets = True, position.offsets
        status.recoveries += 1
        status.recovery_seconds = clock.monotonic() - started
        yield Task(processor, publisher, journal, reader, checkpointer, status, in_thread)


async def _empty_compacted_topics(kafka: Kafka, publisher: Publisher, name: str) -> None:
    for suffix in COMPACTED:
        if await kafka.describe(topic := topic_name(name, suffix)):
            alive = {
                record.key: record.value is not None
                async for records in tail(kafka, topic)
                for record in records
            }
            await publisher.commit([tombstones(suffix, [key for key in alive if alive[key]])])
