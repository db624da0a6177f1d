"""Tells from the dates in files whether they have the day or the month first."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from tidewalk.errors import InputError

DAY_AND_MONTH = r"^\s*(\d{1,2})[-/](\d{1,2})[-/](?:\d{4}|\d\d)\b"


class DayOrder(NamedTuple):
    day_first: bool | None  # None if no date shows it
    doubtful: str | None = None  # then, a date that it would matter to

    @classmethod
    def of(cls, columns: Iterable[pl.Series]) -> "DayOrder":
        """Read dates until a number above 12 shows the order."""
        doubtful = None
        for cells in columns:
            dates = cells.cast(pl.String).unique(maintain_order=True)
            first, second = (dates.str.extract(DAY_AND_MONTH, n).cast(pl.Int8) for n in (1, 2))
            day_first, month_first = dates.filter(first > 12), dates.filter(second > 12)
            if len(day_first) and len(month_first):
                raise InputError(
                    f"has the day first in {day_first[0]!r} and the month first in "
                    f"{month_first[0]!r}; export it again with one spelling"
                )
            if len(day_first) or len(month_first):
                return cls(len(day_first) > 0)
            doubtful = doubtful or next(iter(dates.filter(first != second)), None)
        return cls(None, doubtful)

    @classmethod
    def first_among(cls, orders: Iterable["DayOrder"]) -> "DayOrder":
        doubtful = None
        for order in orders:
            if order.day_first is not None:
                return order
            doubtful = doubtful or order.doubtful
        return cls(None, doubtful)

    def is_day_first(self) -> bool:
        if self.doubtful:
            raise InputError(
                f"the date {self.doubtful!r} may have the day or the month first; "
                "give --time-format day-first or --time-format month-first"
            )
        return self.day_first is not False
