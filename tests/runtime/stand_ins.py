"""A clock, a Kafka and a checkpoint store that live in memory, for tests without servers."""

import asyncio
import copy
from collections import defaultdict
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiokafka.errors import OffsetOutOfRangeError
from aiokafka.record.memory_records import MemoryRecords

from tidewalk.core.clock import Clock
from tidewalk.storage.kafka.internals.metadata import TopicMetadata

EPOCH = 1_700_000_000.0


class FakeClock:
    """Moves only when a test moves it, or when something sleeps."""

    def __init__(self):
        self.now, self.sleeps = 0.0, []
        self.clock = Clock(lambda: self.now, lambda: EPOCH + self.now, self._sleep)

    async def _sleep(self, seconds):
        self.sleeps.append(seconds)
        self.now += seconds
        await asyncio.sleep(0)


class MemoryKafka:
    """Holds committed records only. It raises `failures` one by one, each at a commit."""

    def __init__(self, time, settings=None):
        self.time, self.settings, self.failures = time, settings, []
        self.partition_counts = defaultdict(lambda: 1)
        self.logs = defaultdict(list)  # by (topic, partition)
        self.starts = defaultdict(int)
        self.fetches = 0
        self.answers = asyncio.Event()  # commits hang while it is clear
        self.answers.set()

    def append(self, topic, key, value, partition=0):
        log = self.logs[topic, partition]
        log.append(
            SimpleNamespace(
                topic=topic,
                partition=partition,
                offset=len(log),
                timestamp=int(self.time.clock.wall() * 1000),
                key=key,
                value=value,
            )
        )

    async def describe(self, topic):
        return TopicMetadata(f"id of {topic}", self.partition_counts[topic])

    async def describe_shared(self, topic, max_age):
        return await self.describe(topic)

    async def partitions(self, topic):
        return [(topic, index) for index in range(self.partition_counts[topic])]

    async def input_partitions(self, name):
        return await self.partitions(self.settings.input_topic(name))

    async def create_topics(self, name):
        """Every topic exists from the start."""

    def holdup(self, shard, waited):
        return None

    def max_batch_bytes(self, topic):
        return 2**20

    async def end_offsets(self, topic):
        return {each: len(self.logs[topic, each]) for each in range(self.partition_counts[topic])}

    async def commit_offsets(self, group, topic, offsets):
        """Nothing reads them."""

    async def trim(self, topic, before_offset):
        self.starts[topic, 0] = before_offset

    @asynccontextmanager
    async def consumer(self, value_deserializer=None, **_):
        yield _Consumer(self, value_deserializer.convert if value_deserializer else list)

    @asynccontextmanager
    async def producer(self, **_):
        yield _Producer(self)


class _Consumer:
    def __init__(self, kafka, convert):
        self._kafka, self._convert, self._positions = kafka, convert, {}

    def assign(self, partitions):
        self._positions = {each: self._kafka.starts[each] for each in partitions}

    def seek(self, partition, offset):
        self._positions[partition] = offset

    async def position(self, partition):
        return self._positions[partition]

    def last_stable_offset(self, partition):
        return len(self._kafka.logs[partition])

    highwater = last_stable_offset

    def last_poll_timestamp(self, partition):
        return self._kafka.time.clock.wall() * 1000

    async def beginning_offsets(self, partitions):
        return {each: self._kafka.starts[each] for each in partitions}

    async def end_offsets(self, partitions):
        return {each: len(self._kafka.logs[each]) for each in partitions}

    async def getmany(self, *partitions, timeout_ms=0, max_records=2**31):
        await asyncio.sleep(0.001)
        self._kafka.fetches += 1
        fetched = {}
        for each in partitions or self._positions:
            start = self._positions[each]
            if start < self._kafka.starts[each]:
                raise OffsetOutOfRangeError({each: start})
            if records := self._kafka.logs[each][start : start + max_records]:
                fetched[each] = self._convert(records)
                self._positions[each] += len(records)
                max_records -= len(records)
        return fetched


class _Producer:
    _txn_manager = SimpleNamespace(transactional_id="id")

    def __init__(self, kafka):
        self._kafka = kafka

    async def partitions_for(self, topic):
        return await self._kafka.partitions(topic)

    async def begin_transaction(self):
        self._open = []

    async def send_batch(self, batch, topic, partition):
        records = list(MemoryRecords(bytes(batch._build())).next_batch())
        assert len(records) == batch.record_count()
        self._open += [(topic, record.key, record.value, partition) for record in records]
        delivery = asyncio.Future()
        delivery.set_result(SimpleNamespace(offset=len(self._kafka.logs[topic, partition])))
        return delivery

    async def commit_transaction(self):
        await self._kafka.answers.wait()
        if self._kafka.failures:
            raise self._kafka.failures.pop(0)
        for record in self._open:
            self._kafka.append(*record)


class MemoryRedis(dict):
    def set(self, key, value, **_):
        self[key] = value

    def delete(self, key):
        self.pop(key, None)


class MemoryCheckpoints:
    """Keeps every checkpoint. A save takes `seconds` of the fake clock, or raises `failure`."""

    def __init__(self, time):
        self._time, self.seconds, self.failure = time, 0, None
        self.kept, self.attempted_at = [], []

    def manifests(self):
        return self.kept[::-1]

    def save(self, state, place):
        self.attempted_at.append(self._time.now)
        self._time.now += self.seconds
        if self.failure:
            raise self.failure
        self.kept.append({"place": list(place), "saved": self._time.clock.wall(), "state": state})
        return True

    def load(self, manifest):
        return copy.deepcopy(manifest["state"])
