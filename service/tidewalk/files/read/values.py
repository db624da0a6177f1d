"""Judges by a column's first values whether it may hold a field."""

import re
import shlex
from collections.abc import Callable
from functools import cached_property

import polars as pl

from tidewalk.files.read.numbers import NUMBER
from tidewalk.files.read.times import TIME_OF_DAY

_MOMENT = r"\d:\d\d|^1\d{9}(\d{3})*([.,]\d*)?$"  # a time of day, or an epoch from 2001 to 2033
_DATE = r"^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}$"
_NO_ID = rf"(^|[ T])\d\d?:\d\d(:\d\d)?($|[^:\w]|Z)|{_DATE}"
_FRACTION = r"^-?\d+[.,]\d*[1-9]\d*$"


class Column:
    """One column of a file. Its values are read only if it is asked about them."""

    def __init__(self, names: list[str], index: int, read: Callable[[int, bool], pl.Series]):
        self.index, self.name, self._read = index, names[index], read
        plain = re.fullmatch(r"(?!(column )?\d+$)[^,]+", self.name) and names.count(self.name) == 1
        self.label = self.name if plain else str(index + 1)  # what singles it out in --fields

    @cached_property
    def head(self) -> pl.Series:
        """The first few values as text, without blanks."""
        return values if len(values := self._read(self.index, False)) else self.block

    @cached_property
    def block(self) -> pl.Series:
        """The same for many more rows."""
        return self._read(self.index, True)

    def fits(self, kind: str, strictly: bool = True) -> bool:
        """Whether it holds this kind of value. Unless `strictly`, a count passes for a time."""
        if kind == "id":
            others = f"{_NO_ID}|{_FRACTION}" if strictly else _NO_ID
            return len(self.head) > 0 and not mostly(self.head, others)
        pattern = NUMBER if kind == "number" else f"{_MOMENT}|{_DATE}"
        return mostly(self.head, "" if kind == "word" else pattern if strictly else r"\d")

    def repeats(self, share: float = 1) -> bool:
        """Whether under this share of its values differ, as an object's ids do."""
        head = self.head
        return head.n_unique() < share * len(head) or self.block.n_unique() < share * len(
            self.block
        )

    def holds_objects(self) -> bool:
        several = self.head.n_unique() > 1 or self.block.n_unique() > 1
        return several and self.fits("id") and self.repeats(0.51)

    def counts_rows(self) -> bool:
        steps = self.head.cast(pl.Int64, strict=False).diff()[1:]
        return len(self.head) >= 8 and steps.eq_missing(1).all()

    def holds_days(self) -> bool:
        return mostly(self.head, _DATE)

    def holds_times_of_day(self) -> bool:
        return mostly(self.head, TIME_OF_DAY)

    def is_finer_time(self, other: "Column") -> bool:
        """Whether the other is only a day, or a second of the minute, beside these whole times."""
        coarse = not mostly(other.head, _MOMENT) and self.head.n_unique() > other.head.n_unique()
        return coarse and mostly(self.head, _MOMENT)


def mostly(values: pl.Series, pattern: str) -> bool:
    return 2 * values.str.contains(pattern).sum() > len(values)


def fields_option(**chosen: Column) -> str:
    """Spell the `--fields` that takes these fields from these columns."""
    return "--fields " + shlex.quote(",".join(f"{f}={c.label}" for f, c in chosen.items()))
