"""The kernels that read and write Kafka's record batches, against aiokafka's own code."""

import gc
import struct
import weakref
from random import Random
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c

from tidewalk.core.byte_strings import ByteStrings
from tidewalk.storage.kafka.internals.records import InColumns
from tidewalk.storage.kafka.record_batches import FetchedBatches, outgoing_batches
from tidewalk.storage.kafka.records import Records

PARTITION = TopicPartition("in", 3)
APPEND_TIME, CONTROL = 0x08, 0x20
NAMES = ["name", "name", "nave", "names", ""]


def some_bytes(random):
    return random.choice([None, b"", b"a" * 63, b"b" * 64, random.randbytes(9), b"c" * 9000])


def batch(offset, messages, codec=0, producer=-1, flags=0):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 10**7)
    for message in messages:
        builder.append(*message)
    built = builder.build()
    built[22] |= flags
    struct.pack_into(">q", built, 0, offset)
    struct.pack_into(">I", built, 17, calc_crc32c(bytes(built[21:])))
    return bytes(built)


def random_log(random):
    """A partition's batches, each with the offset after it, and its aborted transactions."""
    log, aborted, begun, offset = [], [], {}, 0
    for _ in range(random.randrange(3)):
        builder = LegacyRecordBatchBuilder(random.randrange(2), 0, 10**6)
        builder.append(offset, 1000, None, b"old")
        log.append((bytes(builder.build()), offset := offset + 1))
    for _ in range(20):
        producer = random.randrange(-1, 3)
        if producer in begun and random.random() < 0.5:
            commit, first = random.randrange(2), begun.pop(producer)
            aborted += [] if commit else [(producer, first, offset)]
            marker = 0, 1, struct.pack(">hh", 0, commit), bytes(6), []
            log.append((batch(offset, [marker], 0, producer, CONTROL), offset := offset + 1))
            continue
        begun |= {producer: begun.get(producer, offset)} if producer >= 0 else {}
        deltas = sorted(random.sample(range(200), random.randrange(1, 6)))  # as if compacted
        headers = [(random.choice(NAMES), some_bytes(random)) for _ in range(random.randrange(4))]
        messages = [
            (delta, random.randrange(1, 2**41), some_bytes(random), some_bytes(random), headers)
            for delta in deltas
        ]
        flags = random.choice([0, APPEND_TIME])
        data = batch(offset, messages, random.randrange(5), producer, flags)
        log.append((data, offset := offset + deltas[-1] + 1))
    return log, aborted


def prefixed(record, header):
    if header and record.value is not None:
        record.value = (dict(record.headers).get(header) or b"") + record.value
    return record


def consumed(log, aborted, offset, random, deserializer, header=""):
    """Play the broker and the consumer around aiokafka's fetch results."""
    state, found = SimpleNamespace(paused=False, position=offset), []
    state.consumed_to = lambda position: setattr(state, "position", position)
    assignment = SimpleNamespace(active=True, state_value=lambda _: state)
    while rest := [data for data, end in log if end > state.position]:
        rest = [data for data in rest if data[16] == rest[0][16]]  # aiokafka cannot mix formats
        data = b"".join(rest)[: len(rest[0]) + random.randrange(30_000)]
        known = [(producer, first) for producer, first, last in aborted if last >= state.position]
        records = fetcher.PartitionRecords(
            PARTITION, fetcher.MemoryRecords(data), known, state.position, None, deserializer, 1, 1
        )
        result = fetcher.FetchResult(
            PARTITION, assignment=assignment, partition_records=records, backoff=0
        )
        while result.has_more() and random.random() < 0.9:  # or else a successor reads on
            taken = result.getall(most := random.randrange(1, 9))
            assert len(taken) == most or not result.has_more()
            found += taken if deserializer else Records.of([prefixed(r, header) for r in taken])
    return found, state.position


@pytest.mark.parametrize("seed", range(40))
def test_a_partition_is_read_as_aiokafka_reads_it(seed):
    log, aborted = random_log(random := Random(seed))
    offset = random.choice([0, random.randrange(300)])
    form = InColumns(FetchedBatches, Records.of, prefix_header=["", "name"][seed % 2])
    ours = consumed(log, aborted, offset, random, form)
    assert ours == consumed(log, aborted, offset, random, None, form.prefix_header)
    assert ours[0]


def test_a_fetch_is_freed_once_it_is_read_without_waiting_for_a_collection(monkeypatch):
    fetches, fetched = [], fetcher.MemoryRecords

    def noted(data):
        fetches.append(weakref.ref(records := fetched(data)))
        return records

    monkeypatch.setattr(fetcher, "MemoryRecords", noted)
    log = [(batch(0, [(0, 5, None, b"value", [])]), 1)]
    gc.disable()
    try:
        consumed(log, [], 0, Random(0), InColumns(FetchedBatches, Records.of))
        assert [each() for each in fetches] == [None]
    finally:
        gc.enable()


@pytest.mark.parametrize(("check_crcs", "header"), [(True, ""), (False, ""), (False, "name")])
def test_a_damaged_batch_is_refused_or_at_least_read_within_its_bytes(check_crcs, header):
    random, refused = Random(0), 0
    whole = batch(0, [(delta, 5, b"key", b"value", [("name", b"1")]) for delta in range(5)])
    for _ in range(2000):
        damaged, at = bytearray(whole), random.randrange(57, len(whole))
        damaged[at] ^= random.randrange(1, 256)
        damaged[at + 1 : at + 10] = random.choice([damaged[at + 1 : at + 10], b"\xff" * 9])
        try:
            fetched = FetchedBatches(PARTITION, bytes(damaged), 0, (), check_crcs, False, header)
            values = fetched.take(9).values
        except CorruptRecordException:
            refused += 1
        else:
            assert ((values.starts >= 0) & (values.starts + values.sizes <= len(values.data))).all()
    assert refused == 2000 if check_crcs else 0 < refused < 2000


def test_aiokafka_reads_the_batches_that_are_written():
    random = Random(0)
    keys = [some_bytes(random) for _ in range(200)] + [None] * 9000 + [b"large"]
    values = [some_bytes(random) for _ in range(200)] + [b"1"] * 9000 + [b"v" * 2**20]
    found = []
    for each in outgoing_batches(ByteStrings.of(keys), ByteStrings.of(values), 17, 300_000):
        read = MemoryRecords(data := bytes(each.sealed(True, (7, 2, len(found))))).next_batch()
        assert len(data) <= 300_000 or each.records == 1
        assert read.validate_crc() and read.is_transactional
        assert (read.producer_id, read.producer_epoch, read.base_sequence) == (7, 2, len(found))
        records = list(read)
        assert [record.offset for record in records] == list(range(read.next_offset))
        found += [(record.key, record.value, record.timestamp) for record in records]
    assert found == [(key, value, 17) for key, value in zip(keys, values, strict=True)]
