"""Starts a task: fences the network's former owner, recovers its state, and opens its input."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from tidewalk.core.shards import Shard
from tidewalk.core.state import pack_in_place
from tidewalk.runtime.checkpointer import Checkpointer
from tidewalk.runtime.context import WorkerContext
from tidewalk.runtime.formats import prefix_header
from tidewalk.runtime.recovery import InThread, recover
from tidewalk.runtime.resetting import empty_compacted_topics
from tidewalk.runtime.status import Status
from tidewalk.runtime.task import Task
from tidewalk.storage.journal import Journal, JournalReader
from tidewalk.storage.kafka.publisher import fencing_publisher
from tidewalk.storage.kafka.reader import InputReader, edge_position, input_consumer


@asynccontextmanager
async def take_over(
    context: WorkerContext, shard: Shard, status: Status, in_thread: InThread
) -> AsyncIterator[Task]:
    """Yield a task for a network or a shard of it, and close its Kafka clients afterwards."""
    name, kafka, clock = shard.name, context.kafka, context.clock
    started, checkpoints = clock.monotonic(), context.checkpoints_of(name)
    settings, network = kafka.settings, shard.network
    new_processor = partial(context.agents.processor_class(network), name, settings, clock)
    header, topic = prefix_header(settings, network), settings.input_topic(network)
    await kafka.create_topics(name)
    await kafka.input_partitions(network)
    async with (
        fencing_publisher(kafka, name) as publisher,
        input_consumer(kafka, header, keyed=shard.is_part) as consumer,
    ):
        journal = Journal(publisher)
        async with kafka.consumer(fetch_max_wait_ms=20) as journal_consumer:
            journal_reader = JournalReader(journal_consumer, name, await journal.claim())
            recovered = await recover(new_processor, journal_reader, checkpoints, in_thread)
        journal.place, processor = recovered.place, recovered.processor
        processor.max_rejected_bytes = min(processor.max_rejected_bytes, publisher.room("rejected"))
        processor.memory = context.memory
        if processor.key_check:
            processor.key_check.claims = context.claims_of(network)
        if recovered.just_reset:
            await empty_compacted_topics(kafka, publisher, name)
        position = processor.position or await edge_position(kafka, consumer, topic, shard=shard)
        if processor.starts_with_state:
            # Once this base is committed, no worker needs the file that the state came from.
            processor.position = position
            base = await in_thread(lambda: pack_in_place(processor.base(processor.state())))
            await journal.append("base", base)
        reader = InputReader(kafka, consumer, shard, position, clock)
        checkpointer = Checkpointer(
            kafka, checkpoints, journal, recovered, in_thread, clock, context.network_count
        )
        status.busy, status.offsets = True, position.offsets
        status.recoveries += 1
        status.recovery_seconds = clock.monotonic() - started
        is_first = not recovered.place.number
        yield Task(processor, publisher, journal, reader, checkpointer, status, in_thread, is_first)
