"""Judges by a column's first values whether it may hold a field."""

from typing import Protocol

import polars as pl

_NUMBER = r"^[-−+]?[.,]?\d[\d.,\s']*([eE][-+]?\d+)?$"
_MOMENT = r"\d:\d\d|^1\d{9}(\d{3})*([.,]\d*)?$"  # a time of day, or an epoch from 2001 to 2033
_DATE = r"^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}$"
_NO_ID = rf"(^|[ T])\d\d?:\d\d(:\d\d)?($|[^:\w]|Z)|{_DATE}"
_FRACTION = r"^-?\d+[.,]\d*[1-9]\d*$"


class Table(Protocol):
    names: list[str]

    def sample(self, index: int, large: bool = False) -> pl.Series: ...


def fits(kind: str, table: Table, index: int, strictly: bool = False) -> bool:
    """Whether a column is not blank, and holds this kind of value.

    `strictly` is for a column whose name says little: a time is then no mere count, for example.
    """
    if not len(values := table.sample(index)) and not len(values := table.sample(index, True)):
        return False
    if kind == "id":
        return not _mostly(values, f"{_NO_ID}|{_FRACTION}" if strictly else _NO_ID)
    pattern = _NUMBER if kind == "number" else f"{_MOMENT}|{_DATE}"
    return kind == "word" or _mostly(values, pattern if strictly else r"\d")


def repeats(table: Table, index: int, share: float = 1) -> bool:
    """Whether under this share of a column's values differ, as an object's ids do."""
    samples = (table.sample(index, large) for large in (False, True))
    return any(values.n_unique() < share * len(values) for values in samples)


def holds_objects(table: Table, index: int) -> bool:
    several = any(table.sample(index, large).n_unique() > 1 for large in (False, True))
    return several and fits("id", table, index, True) and repeats(table, index, 0.51)


def counts_rows(values: pl.Series) -> bool:
    return len(values) >= 8 and bool(
        (values.cast(pl.Int64, strict=False).diff()[1:] == 1).all(ignore_nulls=False)
    )


def is_finer_time(values: pl.Series, than: pl.Series) -> bool:
    """Whether `than` is only a day, or a second of the minute, beside these whole times."""
    coarse = not _mostly(than, _MOMENT) and values.n_unique() > than.n_unique()
    return coarse and _mostly(values, _MOMENT)


def _mostly(values: pl.Series, pattern: str) -> bool:
    return 2 * values.str.contains(pattern).sum() > len(values)
