"""Keeps the longest encounters for the report's table."""

import polars as pl

from tidewalk.files.report.page import duration, on_calendar
from tidewalk.files.words import counted
from tidewalk.space.options import SpaceOptions
from tidewalk.space.tables import Table

_SHOWN = 12


class LongestEncounters:
    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._longest = pl.DataFrame()
        self._attributes: list[str] = []
        self.count = 0

    def add(self, encounters: Table) -> None:
        if encounters.rows:
            self.count += encounters.rows
            self._attributes = [column.name for column in encounters.columns if column.attribute]
            known = pl.concat([self._longest, encounters.to_polars()], how="diagonal_relaxed")
            order = ("seconds", "start", "a", "b")
            self._longest = known.sort(order, descending=[True, False, False, False]).head(_SHOWN)

    @property
    def description(self) -> str:
        least, within = self._options.min_duration or 0, self._options.within
        rule = f"{duration(least)} or more" + (f" within {duration(within)}" if within else "")
        return f"{counted(self.count, 'encounter')}, each with {rule} in contact."

    def rows(self) -> list[list[str]]:
        """The headings, and then each encounter's cells."""
        placed = "min_distance" in self._longest.columns
        table = [["a", "b", "start", "in contact", *["closest"] * placed, *self._attributes]]
        for row in self._longest.iter_rows(named=True):
            date = on_calendar(row["start"])
            start = f"{date:%Y-%m-%d %H:%M:%S} UTC" if date else f"{row['start']:,.0f} s"
            closest = [f"{row['min_distance']:,.1f} m"] if placed else []
            values = (row[name] for name in self._attributes)
            table.append([row["a"], row["b"], start, duration(row["seconds"]), *closest, *values])
        return table
