"""Lets whole record batches pass through aiokafka's consumer and producer."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from aiokafka import codec
from aiokafka.consumer import fetcher
from aiokafka.errors import UnsupportedCodecError
from aiokafka.protocol import produce
from aiokafka.protocol.types import Array, Bytes, Int32, Schema

_CODECS = {
    0: bytes,
    1: codec.gzip_decode,
    2: codec.snappy_decode,
    3: codec.lz4_decode,
    4: codec.zstd_decode,
}


def decompressed(codec_number: int, body: memoryview) -> bytes:
    if codec_number not in _CODECS:
        raise UnsupportedCodecError(f"a batch has the unknown compression {codec_number}")
    return bytes(_CODECS[codec_number](bytes(body)))


class InColumns(NamedTuple):
    """As a consumer's `value_deserializer`, this makes `getmany` return columns and not lists."""

    batches: Any  # `record_batches.FetchedBatches`
    convert: Callable[[list[Any]], Any]  # for the records of an older message format
    keyed: bool = False  # whether the batches are to give their keys too
    prefix_header: str = ""  # the header, if any, that they are to put before each value

    def __call__(self, value: bytes | None) -> bytes | None:
        return value


class _MemoryRecords(fetcher.MemoryRecords):  # type: ignore[misc]
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.data = data


class _FetchResult(fetcher.FetchResult):  # type: ignore[misc]
    _partition_records: Any
    _batches: Any = None

    def getall(self, max_records: int | None = None) -> Any:
        partition, source = self._topic_partition, self._partition_records
        if not (source and isinstance(form := source._value_deserializer, InColumns)):
            return super().getall(max_records)
        if not form.batches.can_read(data := source._records.data):
            return form.convert(super().getall(max_records))
        if not self.check_assignment(partition):
            return []
        source._records_iterator = None  # a cycle, which would keep the data until a collection
        self._batches = batches = self._batches or form.batches(
            partition,
            data,
            source.next_fetch_offset,
            source._aborted_transactions,
            source._check_crcs,
            form.keyed,
            form.prefix_header,
        )
        records, source.next_fetch_offset = batches.take(max_records), batches.next_offset
        self._update_position()
        if batches.exhausted:
            self._partition_records = None
        return records


# Any other consumer behaves as it did.
fetcher.MemoryRecords, fetcher.FetchResult = _MemoryRecords, _FetchResult


def _pieces(field: Any, value: Any) -> Iterator[bytes]:
    if isinstance(field, Schema):
        for each in zip(field.fields, value, strict=True):
            yield from _pieces(*each)
    elif isinstance(field, Array):
        yield Int32.encode(len(value))
        for item in value:
            yield from _pieces(field.array_of, item)
    elif field is Bytes:
        yield from (Int32.encode(len(value)), value)
    else:
        yield field.encode(value)


# aiokafka would copy each batch once more for every level of the request's structure.
_PRODUCE = produce.ProduceRequest_v3.SCHEMA
_PRODUCE.encode = lambda values: b"".join(_pieces(_PRODUCE, values))


class ReadyBatch:
    """Gives `send_batch` a `record_batches.OutgoingBatch` in place of aiokafka's own builder."""

    def __init__(self, producer: Any, batch: Any) -> None:
        self._batch, self._producer_state = batch, (-1, -1, 0)
        self._transactional = producer._txn_manager.transactional_id is not None

    def _set_producer_state(self, producer_id: int, epoch: int, sequence: int) -> None:
        self._producer_state = producer_id, epoch, sequence

    def _build(self) -> Any:
        return self._batch.sealed(self._transactional, self._producer_state)

    def record_count(self) -> int:
        return int(self._batch.records)

    def closed(self) -> bool:
        return True

    def close(self) -> None:
        """It is closed from the start."""
