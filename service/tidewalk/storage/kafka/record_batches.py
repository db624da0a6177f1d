"""Reads and writes Kafka's record batches (message format 2) as columns.

aiokafka makes several Python objects for each message, which costs more than all else that a
worker does with it.
"""

import struct
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import google_crc32c
import numpy as np
from aiokafka.errors import CorruptRecordException

from tidewalk.core.byte_strings import Bytes, ByteStrings, Indices, as_array, copy_bytes
from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.core.words import same_bytes
from tidewalk.storage.kafka.internals.records import decompressed
from tidewalk.storage.kafka.records import NO_RECORDS, Records

_MAGIC = 2
_HEADER = struct.Struct(">qiibIhiqqqhii")
_SIZE_FROM, _MAGIC_AT, _CRC_AT, _CHECKED_FROM = 12, 16, 17, 21  # places in the header
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20  # its attributes
_LEAST_RECORD_BYTES, _MOST_FRAMING_BYTES = 7, 24


class _Header(NamedTuple):
    base_offset: int
    size: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    records: int


class FetchedBatches:
    """The committed messages from `offset` on, in what a broker has sent for one partition.

    `aborted` has the producer's id and the first offset of each transaction that was rolled back.
    If a message has the header `prefix_header`, that is put before its value.
    """

    def __init__(
        self,
        partition: tuple[str, int],
        data: bytes,
        offset: int,
        aborted: Iterable[tuple[int, int]],
        check_crcs: bool,
        keyed: bool = False,
        prefix_header: str = "",
    ) -> None:
        self._keyed, self._prefix_header = keyed, as_array(prefix_header.encode())
        self._partition, self._first, self._check_crcs = partition, offset, check_crcs
        self._unpacked, self._unpacked_until = NO_RECORDS, offset
        self._batches = self._committed(data, deque(sorted(aborted, key=lambda each: each[1])))
        self._data, self._at_end = as_array(data), False

    @staticmethod
    def can_read(data: bytes) -> bool:
        """Whether the first batch has format 2. Reading stops before a later one that has not."""
        return data[_MAGIC_AT] == _MAGIC

    @property
    def next_offset(self) -> int:
        return int(self._unpacked.offset[0]) if self._unpacked else self._unpacked_until

    @property
    def exhausted(self) -> bool:
        return self._at_end and not self._unpacked

    def take(self, count: int) -> Records:
        """Return the next messages, and decompress no more batches than those need."""
        while len(self._unpacked) < count and not self._at_end:
            self._unpacked = Records.joined([self._unpacked, self._unpack(count)])
        records, self._unpacked = self._unpacked, self._unpacked.take(slice(count, None))
        return records.take(slice(count))

    def _committed(
        self, data: bytes, aborted: deque[tuple[int, int]]
    ) -> Iterator[tuple[_Header, int, int]]:
        """Yield each batch that holds committed messages, and where those start and stop."""
        view, stop, aborting = memoryview(data), 0, set()
        while (at := stop) + _HEADER.size <= len(data):
            header = _Header(*_HEADER.unpack_from(data, at))
            stop = at + _SIZE_FROM + header.size
            if stop > len(data) or header.magic != _MAGIC:
                return  # a broker cuts the last batch off at the size that was asked for
            if stop < at + _HEADER.size or (
                self._check_crcs and _checksum(view[at:stop]) != header.crc
            ):
                raise self._corrupt()
            end = header.base_offset + header.last_offset_delta + 1
            self._unpacked_until = max(self._unpacked_until, end)
            while aborted and aborted[0][1] <= header.base_offset:
                aborting.add(aborted.popleft()[0])
            if header.attributes & _CONTROL:  # the marker that ends its producer's transaction
                aborting.discard(header.producer_id)
            elif not (header.attributes & _TRANSACTIONAL and header.producer_id in aborting):
                yield header, at + _HEADER.size, stop

    def _unpack(self, wanted: int) -> Records:
        """Read the next batches. Unless one is compressed, their messages stay where they are."""
        data, headers, spans, count = self._data, [], [], 0
        compressed = False
        for header, start, stop in self._batches:
            headers.append(header)
            spans.append((start, stop))
            compressed |= bool(header.attributes & _CODEC)
            if (count := count + header.records) + len(self._unpacked) > wanted and compressed:
                break
        else:
            self._at_end = True
        if compressed:
            bodies = [
                decompressed(header.attributes & _CODEC, data.data[start:stop])
                for header, (start, stop) in zip(headers, spans, strict=True)
            ]
            data = as_array(b"".join(bodies))
            spans = list(pairwise(accumulate(map(len, bodies), initial=0)))
        batches = np.array(list(map(_summary, headers, spans)), np.int64).reshape(-1, 6)
        counts, sizes = batches[:, 2], batches[:, 1] - batches[:, 0]
        if ((counts < 0) | (counts * _LEAST_RECORD_BYTES > sizes)).any():
            raise self._corrupt()
        columns = np.empty((8, count), np.int64)
        if not _read_records(data, batches, self._prefix_header, columns):
            raise self._corrupt()
        (topic, partition), (offset, timestamp) = self._partition, columns[:2]
        values, keys = ByteStrings(data, *columns[2:4]), ByteStrings(data, *columns[4:6])
        if len(self._prefix_header) and columns[7].any():
            values = _prefixed(ByteStrings(data, *columns[6:]), values)
        partitions = np.full(count, partition)
        records = Records(
            topic, partitions, offset, timestamp, values, keys if self._keyed else None
        )
        return records.take(slice(offset.searchsorted(self._first), None))

    def _corrupt(self) -> Exception:
        topic, partition = self._partition
        error: Exception = CorruptRecordException(
            f"a batch in partition {partition} of {topic} is damaged"
        )
        return error


def _prefixed(prefixes: ByteStrings, values: ByteStrings) -> ByteStrings:
    """Join the rows of two columns that share their data. A null value stays null."""
    starts = np.column_stack([prefixes.starts, values.starts]).ravel()
    sizes = np.column_stack([prefixes.sizes, values.sizes]).ravel()
    both = ByteStrings.joined([ByteStrings(values.data, starts, sizes)])
    sizes = np.where(values.sizes < 0, -1, prefixes.sizes + values.sizes)
    return ByteStrings(both.data, both.starts[::2].copy(), sizes)


def _summary(header: _Header, span: tuple[int, int]) -> tuple[int, ...]:
    """Where a batch's records start and stop, their count, their base offset and timestamp, and
    whether their own timestamps count."""
    stamped = header.attributes & _APPEND_TIME
    time = header.max_timestamp if stamped else header.base_timestamp
    return *span, header.records, header.base_offset, time, not stamped


class OutgoingBatch(NamedTuple):
    """A batch that lacks only its header, which has to wait for the producer's sequence number."""

    buffer: bytearray
    records: int
    timestamp: int

    def sealed(self, transactional: bool, producer: tuple[int, int, int]) -> bytearray:
        """`producer` is its id, its epoch, and the sequence number of the first message."""
        buffer, count, time = self
        start = 0, len(buffer) - _SIZE_FROM, -1, _MAGIC, 0, transactional * _TRANSACTIONAL
        _HEADER.pack_into(buffer, 0, *start, count - 1, time, time, *producer, count)
        struct.pack_into(">I", buffer, _CRC_AT, _checksum(buffer))
        return buffer


def outgoing_batches(
    keys: ByteStrings, values: ByteStrings, timestamp: int, max_bytes: int
) -> Iterator[OutgoingBatch]:
    """Put messages into batches of up to `max_bytes`. A larger message gets one of its own."""
    sizes = np.maximum(keys.sizes, 0) + np.maximum(values.sizes, 0) + _MOST_FRAMING_BYTES
    bounds, first = np.concatenate([[0], np.cumsum(sizes)]), 0
    while first < len(sizes):
        room = bounds[first] + max_bytes - _HEADER.size
        stop = max(int(bounds.searchsorted(room, "right")) - 1, first + 1)
        buffer = bytearray(_HEADER.size + bounds[stop] - bounds[first])
        key, value = keys.take(slice(first, stop)), values.take(slice(first, stop))
        parts = key.data, key.starts, key.sizes, value.data, value.starts, value.sizes
        del buffer[_write_records(*parts, np.frombuffer(buffer, np.uint8), _HEADER.size) :]
        yield OutgoingBatch(buffer, stop - first, timestamp)
        first = stop


def _checksum(batch: memoryview | bytearray) -> int:
    """aiokafka's own CRC-32C is ten times as slow."""
    return int(google_crc32c.value(np.frombuffer(batch, np.uint8, offset=_CHECKED_FROM)))


@inlined_kernel
def _read_varint(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Return a zigzag number and the place after it, which is past `stop` if there is none."""
    bits = shift = 0
    while 0 <= at < stop and shift < 64:
        byte = data[at]
        bits |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return ((bits >> 1) & (2**63 - 1)) ^ -(bits & 1), at
    return 0, stop + 1


@inlined_kernel
def _find_header(data: Bytes, at: int, stop: int, name: Bytes) -> tuple[int, int]:
    """Return the start and size of the last value under that name. Damage gives the size -1."""
    found, found_size = at, 0
    count, at = _read_varint(data, at, stop)
    for _ in range(count):
        name_size, name_at = _read_varint(data, at, stop)
        if not 0 <= name_size <= stop - name_at:
            return at, -1
        size, at = _read_varint(data, name_at + name_size, stop)
        value_size = max(size, 0)
        if value_size > stop - at:
            return at, -1
        if name_size == len(name) and same_bytes(data, name_at, name, widen(0), name_size):
            found, found_size = at, value_size
        at += value_size
    return found, found_size


@kernel
def _read_records(data: Bytes, batches: Indices, header: Bytes, columns: Indices) -> bool:
    """Fill in each record's offset and timestamp, and the start and size of its value, of its key
    and, if a `header` is named, of that one's value.

    `batches` has the `_summary` of each. Returns whether all are sound.
    """
    row = 0
    for batch in range(len(batches)):
        at, batch_stop = batches[batch, 0], batches[batch, 1]
        for _ in range(batches[batch, 2]):
            size, at = _read_varint(data, at, batch_stop)
            if not 0 < size <= batch_stop - at:
                return False
            stop = at + size
            time_delta, at = _read_varint(data, at + 1, stop)
            offset_delta, at = _read_varint(data, at, stop)
            key_size, at = _read_varint(data, at, stop)
            columns[4, row], columns[5, row] = at, max(key_size, -1)
            size, at = _read_varint(data, at + min(max(key_size, 0), size), stop)
            if max(size, 0) > stop - at:
                return False
            columns[0, row] = batches[batch, 3] + offset_delta
            columns[1, row] = batches[batch, 4] + batches[batch, 5] * time_delta
            columns[2, row], columns[3, row] = at, max(size, -1)
            if len(header):
                start, size = _find_header(data, at + max(size, 0), stop, header)
                if size < 0:
                    return False
                columns[6, row], columns[7, row] = start, size
            at, row = stop, row + 1
        if at != batch_stop:
            return False
    return True


@inlined_kernel
def _varint_size(number: int) -> int:
    """For a number from -1 to 2**31."""
    return 1 + (number >= 2**6) + (number >= 2**13) + (number >= 2**20) + (number >= 2**27)


@inlined_kernel
def _write_varint(target: Bytes, at: int, number: int) -> int:
    bits = (number << 1) ^ (number >> 63)
    while bits >= 0x80:
        target[at] = (bits & 0x7F) | 0x80
        at, bits = at + 1, bits >> 7
    target[at] = bits
    return at + 1


@kernel
def _write_records(
    keys: Bytes,
    key_starts: Indices,
    key_sizes: Indices,
    values: Bytes,
    value_starts: Indices,
    value_sizes: Indices,
    zeros: Bytes,
    at: int,
) -> int:
    """Write from `at`, and return the end. Attributes, time deltas and header counts stay 0."""
    for row in range(len(key_sizes)):
        key_size, value_size = key_sizes[row], value_sizes[row]
        key_bytes, value_bytes = max(key_size, 0), max(value_size, 0)
        framing = 3 + _varint_size(row) + _varint_size(key_size) + _varint_size(value_size)
        at = _write_varint(zeros, at, framing + key_bytes + value_bytes) + 2
        at = _write_varint(zeros, _write_varint(zeros, at, row), key_size)
        copy_bytes(zeros, at, keys, key_starts[row], key_bytes)
        at = _write_varint(zeros, at + key_bytes, value_size)
        copy_bytes(zeros, at, values, value_starts[row], value_bytes)
        at += value_bytes + 1
    return at
