"""Lists of contacts: intervals, or the slots that proximity badges record."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.reader import Reader
from tidewalk.files.shapes import CONTACTS, SLOTS


def read_contacts(paths: Sequence[Path], reader: Reader, slot: float | None) -> pl.DataFrame:
    """The columns `a`, `b`, `start` and `end`. With `slot`, a row t,i,j covers [t − slot, t)."""

    def check(rows: pl.DataFrame) -> pl.DataFrame:
        if slot is not None:
            rows = rows.select("origin", a="i", b="j", start=_slot_start(slot), end="t")
        a, b, start, end = map(pl.col, CONTACTS.fields)
        return reader.rejects.sift(
            rows,
            (a.cast(pl.String) == b.cast(pl.String), "both ids are the same", a),
            (end <= start, "end is not after start", pl.format("{} {}", start, end)),
        ).select(a, b, start, end)

    blocks = list(reader.rows(paths, CONTACTS if slot is None else SLOTS, check))
    if not sum(map(len, blocks)):
        raise InputError("there are no contacts to read")
    contacts = pl.concat(blocks, how="vertical_relaxed")
    if pl.String in contacts.dtypes:
        return contacts.cast({"a": pl.String, "b": pl.String})
    return contacts


def _slot_start(slot: float) -> pl.Expr:
    # 0.3 − 0.1 is not 0.2 in floats, and slots that fail to touch would not merge.
    time = pl.col("t")
    start = time - slot
    nearest = time.sort().gather(time.sort().search_sorted(start - 1e-6).clip(0, pl.len() - 1))
    return pl.when((nearest - start).abs() < min(1e-6, slot / 2)).then(nearest).otherwise(start)
