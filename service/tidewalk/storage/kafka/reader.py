"""Reads a network's input from known offsets, and halts rather than leave a gap."""

import math
from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from operator import ge
from typing import Any, NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from tidewalk.core.clock import Clock
from tidewalk.core.shards import WHOLE, Shard
from tidewalk.errors import Halt, LimitError, TidewalkError
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.internals.metadata import TopicMetadata
from tidewalk.storage.kafka.internals.records import InColumns
from tidewalk.storage.kafka.record_batches import FetchedBatches
from tidewalk.storage.kafka.records import NO_RECORDS, Records

MAX_MESSAGES = 100_000
_LEAST_SHARE = 256
_PATIENCE_SECONDS = 20
_IDLE_METADATA_SECONDS = 1.0


class Position(NamedTuple):
    """The next offset of each of a shard's partitions, in the topic with this id."""

    topic_id: str
    offsets: list[int]

    def is_reached_by(self, offsets: Sequence[int]) -> bool:
        return all(map(ge, offsets, self.offsets))

    def to_json(self) -> dict[str, Any]:
        return {"topic_id": self.topic_id, "offsets": self.offsets}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Position":
        return cls(stored["topic_id"], stored["offsets"])


class End(NamedTuple):
    """Where a partition ended, open transactions included, when its broker last answered."""

    offset: float  # inf until it has
    age: float  # in seconds


_UNKNOWN_END = End(math.inf, math.inf)


class Batch(NamedTuple):
    """Messages, and where they leave the reader."""

    records: Records  # each partition's in their order
    position: Position  # after these records
    lag: int = 0  # the messages that are still unread
    ends: Sequence[End] = ()  # of each partition


class SkippableHalt(Halt):
    """A halt that `tidewalk skip` can end, by passing over `batch`."""

    def __init__(self, reason: str, batch: Batch, limit: LimitError | None = None) -> None:
        super().__init__(reason)
        self.batch = batch
        self.limit = limit  # if one was passed


async def edge_position(
    kafka: Kafka, consumer: Any, topic: str, end: bool = False, shard: Shard = WHOLE
) -> Position:
    """Return the position of a topic's oldest messages, or the one after its newest."""
    if not (metadata := await kafka.describe(topic)):
        raise TidewalkError(f"the input topic {topic} does not exist")
    partitions = [TopicPartition(topic, index) for index in shard.partitions(metadata.partitions)]
    offsets = await (consumer.end_offsets if end else consumer.beginning_offsets)(partitions)
    return Position(metadata.id, [offsets[partition] for partition in partitions])


def input_consumer(
    kafka: Kafka, header: str | None, keyed: bool
) -> AbstractAsyncContextManager[Any]:
    """Start a consumer whose `getmany` gives `Records`, as `InputReader` needs.

    If a message has this `header`, that is put before its value. Keys come only if `keyed`.
    """
    form = InColumns(FetchedBatches, partial(Records.of, keyed=keyed), keyed, header or "")
    return kafka.consumer(value_deserializer=form)


class InputReader:
    """Fetches batches from a shard's partitions, which it numbers from 0, from a position on."""

    def __init__(
        self, kafka: Kafka, consumer: Any, shard: Shard, position: Position, clock: Clock
    ) -> None:
        self._kafka, self._clock = kafka, clock
        self._consumer, self._shard = consumer, shard
        self._topic = kafka.settings.input_topic(shard.network)
        self.move_to(position)

    def move_to(self, position: Position) -> None:
        # Messages past this were at most fetched, so after a halt they must be read again.
        self.consumed = position
        self._seek(position)

    def _seek(self, position: Position) -> None:
        self._topic_id, self._offsets = _, offsets = position
        numbers = map(self._shard.partition, range(len(offsets)))
        self._partitions = [TopicPartition(self._topic, number) for number in numbers]
        self._consumer.assign(self._partitions)
        for partition, offset in zip(self._partitions, offsets, strict=True):
            self._consumer.seek(partition, offset)

    async def fetch(self, seconds: float, paused: Collection[int] = ()) -> Batch:
        """Return what arrives within `seconds`, on all partitions but the `paused` ones.

        Raises Halt if messages expired unread, or the topic is no longer the same one.
        """
        wanted = [each for index, each in enumerate(self._partitions) if index not in paused]
        try:
            records = await self._fetch_evenly(wanted, seconds)
        except OffsetOutOfRangeError:
            raise await self._halt() from None
        # Taken at once, before the next fetch moves the ends on.
        offsets = [await self._consumer.position(each) for each in self._partitions]
        self._offsets, moved = offsets, offsets != self._offsets
        ends, lag = list(map(self._end, self._partitions)), self._lag()
        # Asked after the fetch, the id vouches for what was fetched.
        metadata = await self._metadata(0 if moved else _IDLE_METADATA_SECONDS)
        if metadata.id != self._topic_id:
            metadata = await self._metadata(0)  # the older answer may be from before the position
        if metadata.id != self._topic_id:
            raise await self._halt()
        if added := max(len(self._shard.partitions(metadata.partitions)) - len(offsets), 0):
            self._seek(Position(self._topic_id, self._offsets + [0] * added))
        if self._shard.is_part:
            records = replace(records, partition=records.partition // self._shard.count)
        position = Position(self._topic_id, self._offsets)
        return Batch(records, position, lag, ends + [_UNKNOWN_END] * added)

    async def _fetch_evenly(self, partitions: list[Any], seconds: float) -> Records:
        """Take a like share from each partition, so that a backlog can be merged as it is read."""
        fetch, share = self._consumer.getmany, max(MAX_MESSAGES // len(partitions), _LEAST_SHARE)
        fetched = await fetch(*partitions, timeout_ms=seconds * 1000, max_records=share)
        parts = list(fetched.values())
        if sum(map(len, parts)) == share and len(partitions) > 1:
            for partition in partitions:
                if (room := share - len(fetched.get(partition, ()))) > 0:
                    parts += (await fetch(partition, max_records=room)).values()
        return Records.joined(parts)

    def _end(self, partition: Any) -> End:
        """Fetches bring this with them. A request of its own would wait behind a long poll."""
        offset = self._consumer.highwater(partition)
        answered = self._consumer.last_poll_timestamp(partition)
        if offset is None or answered is None:
            return _UNKNOWN_END
        return End(offset, self._clock.wall() - answered / 1000)

    async def _metadata(self, max_age: float) -> TopicMetadata:
        """Describe the topic. Wait out a broker's restart, since a failure costs a recovery."""
        deadline = self._clock.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                metadata = await self._kafka.describe_shared(self._topic, max_age)
                break
            except KafkaError:
                if self._clock.monotonic() > deadline:
                    raise
                await self._clock.sleep(0.5)
        if not metadata:
            raise TidewalkError(f"the input topic {self._topic} does not exist")
        return metadata

    def _lag(self) -> int:
        ends = (self._consumer.last_stable_offset(each) or 0 for each in self._partitions)
        return sum(max(end - offset, 0) for end, offset in zip(ends, self._offsets, strict=True))

    async def _halt(self) -> Exception:
        edge = partial(edge_position, self._kafka, self._consumer, self._topic, shard=self._shard)
        first, last = await edge(), await edge(end=True)
        if first.topic_id != self._topic_id:
            cause, resume = f"{self._topic} was deleted and created again", first
        else:
            consumed = self.consumed.offsets + [0] * (
                len(self._offsets) - len(self.consumed.offsets)
            )
            bounds = zip(consumed, first.offsets, last.offsets, strict=False)
            offsets = [min(max(offset, low), high) for offset, low, high in bounds]
            lost = sum(abs(new - old) for new, old in zip(offsets, consumed, strict=True))
            if not lost:
                return TidewalkError(f"an offset of {self._topic} was out of range for a moment")
            expired = any(new > old for new, old in zip(offsets, consumed, strict=True))
            fate = "expired before they were read" if expired else "that were read are gone"
            cause = f"{lost:,} messages of {self._topic} {fate}"
            resume = Position(self._topic_id, offsets)
        remedy = "`tidewalk skip` goes on with the messages that the topic has now"
        return SkippableHalt(f"{cause}; {remedy}", Batch(NO_RECORDS, resume))
