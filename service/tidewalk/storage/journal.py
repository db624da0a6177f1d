"""A network's journal: a Kafka topic whose entries are committed together with their results."""

import uuid
from collections.abc import AsyncIterator, Iterable
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson
from aiokafka import TopicPartition

from tidewalk.core.byte_strings import ByteStrings, as_array
from tidewalk.core.state import State, unpack
from tidewalk.errors import Halt
from tidewalk.events.encode import Messages, Output
from tidewalk.settings.worker import topic_name
from tidewalk.storage.kafka.publisher import Publisher

FORMAT = 2  # runtime/migrations.py upgrades the entries of earlier formats
PART_BYTES = 512 * 1024
_KEY_BYTES = 200  # at most

Kind = Literal["claim", "step", "base", "reset"]


class Place(NamedTuple):
    """The end of an entry. Its owner and number tell this journal from any other."""

    owner: str = ""
    number: int = 0
    offset: int = -1
    grown: int = 0  # bytes since the last base
    base_bytes: int = 0

    def after(self, kind: Kind, owner: str, number: int, offset: int, size: int) -> "Place":
        if kind == "step":
            return Place(owner, number, offset, self.grown + size, self.base_bytes)
        return Place(owner, number, offset, 0, size)


class Entry(NamedTuple):
    """An entry as it is read back. `offset` is that of its last record."""

    kind: Kind
    body: State
    format: int  # the one that it was written in
    owner: str
    number: int
    offset: int
    size: int


class Journal:
    """Appends entries for one owner."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._owner = uuid.uuid4().hex
        self.place = Place()

    async def claim(self) -> int:
        """Mark the journal's end, and return its offset. What lies before it is settled."""
        return (await self._publisher.commit(self._parts("claim", 0, [b""])))["journal"][0]

    async def append(
        self, kind: Kind, body: bytes | list[Any], outputs: Iterable[Output] = ()
    ) -> int:
        """Commit an entry together with its results, and return the offset at which it starts.

        A body may be a list of buffers, which are sent one after another and never joined.
        """
        buffers = body if isinstance(body, list) else [body]
        number = 0 if kind == "reset" else self.place.number + 1
        parts = self._parts(kind, number, buffers)
        start = (await self._publisher.commit([*parts, *outputs]))["journal"][0]
        last = start + sum(each.rows for each in parts) - 1
        self.place = self.place.after(kind, self._owner, number, last, sum(map(len, buffers)))
        return start

    def _parts(self, kind: Kind, number: int, buffers: list[Any]) -> list[Messages]:
        size = min(PART_BYTES, max(self._publisher.room("journal") - _KEY_BYTES, _KEY_BYTES))
        columns = [_cut(buffer, size) for buffer in buffers]
        label = {"format": FORMAT, "kind": kind, "owner": self._owner, "number": number}
        count = sum(map(len, columns))
        keys = (orjson.dumps(label | {"part": part, "parts": count}) for part in range(count))
        return [Messages("journal", list(islice(keys, len(each))), each) for each in columns]


def _cut(buffer: Any, size: int) -> ByteStrings:
    starts = np.arange(0, len(buffer) or 1, size)
    return ByteStrings(as_array(buffer), starts, np.minimum(len(buffer) - starts, size))


class JournalReader:
    """Reads the entries that were committed before a claim."""

    def __init__(self, consumer: Any, name: str, claim: int) -> None:
        self._consumer = consumer
        self._partition = TopicPartition(topic_name(name, "journal"), 0)
        self._claim = claim
        consumer.assign([self._partition])

    async def start(self) -> int:
        """Return the offset of the oldest record that is left."""
        offset: int = (await self._consumer.beginning_offsets([self._partition]))[self._partition]
        return offset

    async def holds(self, place: Place) -> bool:
        """Whether this journal has that very entry at that offset."""
        if place.offset >= self._claim:
            return False
        labels = [_label(record) async for record in self._records(place.offset, place.offset + 1)]
        return [(label["owner"], label["number"]) for label in labels] == [place[:2]]

    async def _records(self, start: int, stop: int) -> AsyncIterator[Any]:
        # What lies just before `stop` may be a marker or aborted, so the position says when to end.
        self._consumer.seek(self._partition, start)
        while await self._consumer.position(self._partition) < stop:
            for record in (await self._consumer.getmany(timeout_ms=20)).get(self._partition, ()):
                if record.offset < stop:
                    yield record

    async def entries(self, start: int) -> AsyncIterator[Entry]:
        """Yield the whole entries from this offset on, other than claims."""
        parts: list[bytes] = []
        async for record in self._records(start, self._claim):
            label = _label(record)
            if label["kind"] == "claim" or label["part"] != len(parts):
                continue  # an entry that lost its first parts shows as a gap in the numbers
            parts.append(record.value)
            if len(parts) == label["parts"]:
                packed, parts = b"".join(parts), []
                yield Entry(
                    kind=label["kind"],
                    body=unpack(packed),
                    format=label["format"],
                    owner=label["owner"],
                    number=label["number"],
                    offset=record.offset,
                    size=len(packed),
                )


def _label(record: Any) -> dict[str, Any]:
    try:
        label: dict[str, Any] = orjson.loads(record.key)
        newer = label["format"] > FORMAT
    except (orjson.JSONDecodeError, KeyError, TypeError):
        raise Halt.until_reset(
            f"{record.topic} has a message at offset {record.offset} that tidewalk did not write"
        ) from None
    if newer:
        raise Halt(f"the journal has format {label['format']}; upgrade tidewalk on this worker")
    return label
