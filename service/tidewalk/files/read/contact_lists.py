"""Reads lists of contacts, given as intervals or as the time slots that proximity badges record."""

from collections.abc import Iterator, Sequence

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.locations import Location
from tidewalk.files.read.external_sort import OrderedRows
from tidewalk.files.read.reader import Reader
from tidewalk.files.read.schemas import CONTACTS, SLOTS


class ContactList(OrderedRows):
    """Iterates over batches of `a`, `b`, `start` and `end`, in order of their starts.

    With `slot`, the files have rows t,i,j, each of which covers [t − slot, t).
    """

    def __init__(self, paths: Sequence[Location], reader: Reader, slot: float | None) -> None:
        self._reader, self._slot = reader, slot
        super().__init__("start", ids=("a", "b"))
        self.first, self.last = float("inf"), float("-inf")
        for rows in reader.rows(reader.open(paths, SLOTS if slot else CONTACTS), self._check):
            self.add(rows)
            self.first = rows["start"].to_numpy().min(initial=self.first)
            self.last = rows["end"].to_numpy().max(initial=self.last)
        if not len(self):
            raise InputError("there are no contacts to read")

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (batch.drop("origin") for batch in super().__iter__())

    def _check(self, rows: pl.DataFrame, _source: object) -> pl.DataFrame:
        if self._slot is not None:
            # 0.3 − 0.1 is not 0.2 in floats, and slots that failed to touch would not merge.
            t = pl.col("t")
            rows = rows.with_columns(a="i", b="j", start=(t - self._slot).round(6), end=t.round(6))
        a, b, start, end = map(pl.col, CONTACTS.by_position)
        return self._reader.rejects.sift(
            rows,
            (a.cast(pl.String) == b.cast(pl.String), "both ids are the same", a),
            (end <= start, "end is not after start", pl.format("{} {}", start, end)),
        ).select(a, b, start, end, "origin")
