"""A topic's messages as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tidewalk.core.byte_strings import ByteStrings, Indices


class Record(NamedTuple):
    """One row of `Records`."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    value: bytes | None


@dataclass(frozen=True, eq=False)
class Records:
    """Messages, with their keys only if a reader has asked for those."""

    topic: str
    partition: Indices
    offset: Indices
    timestamp: Indices  # in epoch milliseconds, or -1
    values: ByteStrings
    keys: ByteStrings | None = None

    @classmethod
    def of(cls, records: Sequence[Any], keyed: bool = False) -> "Records":
        """Convert an ordinary consumer's records."""
        rows = [(each.partition, each.offset, each.timestamp or -1) for each in records]
        partition, offset, timestamp = np.array(rows, np.int64).reshape(-1, 3).T
        values = ByteStrings.of([each.value for each in records])
        keys = ByteStrings.of([each.key for each in records]) if keyed else None
        return cls(records[0].topic if records else "", partition, offset, timestamp, values, keys)

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> "Records":
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else NO_RECORDS
        keys = [part.keys for part in parts if part.keys]
        return cls(
            parts[0].topic,
            np.concatenate([part.partition for part in parts]),
            np.concatenate([part.offset for part in parts]),
            np.concatenate([part.timestamp for part in parts]),
            ByteStrings.joined([part.values for part in parts]),
            ByteStrings.joined(keys) if len(keys) == len(parts) else None,
        )

    def take(self, rows: Any) -> "Records":
        partition, offset, timestamp = self.partition[rows], self.offset[rows], self.timestamp[rows]
        keys = self.keys.take(rows) if self.keys else None
        return Records(self.topic, partition, offset, timestamp, self.values.take(rows), keys)

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, row: int) -> Record:
        numbers = int(self.partition[row]), int(self.offset[row]), int(self.timestamp[row])
        return Record(self.topic, *numbers, self.values[row])

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))


NO_RECORDS = Records.of([])
