"""Collects the rows that could not be used, each with its reason."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from tidewalk.files.read.external_sort import OrderedRows
from tidewalk.files.words import counted
from tidewalk.files.write.tables import CsvFile

LINES_PER_FILE = 2**40
"""A row's `origin` is its file's number times this, plus its line."""


class Rejects:
    def __init__(self) -> None:
        self.files: list[Path] = []
        self.reasons: Counter[str] = Counter()
        self._rows = OrderedRows("origin")

    def __len__(self) -> int:
        return self._rows.count

    def add(self, rows: pl.DataFrame) -> None:
        """Record rejected rows, which have the columns `origin`, `reason` and `value`."""
        if len(rows):
            self._rows.add(rows.select("origin", pl.col("reason", "value").cast(pl.String)))
            self.reasons.update(dict(rows["reason"].value_counts().iter_rows()))

    def add_refused(self, batch: pl.DataFrame, rows: Sequence[int], reasons: Sequence[str]) -> None:
        """Record the rows of a batch that an engine refused."""
        if len(rows):
            refused = batch.select(pl.col("origin").gather(rows), value=None)
            self.add(refused.with_columns(reason=pl.Series(reasons, dtype=pl.String)))

    def sift(self, rows: pl.DataFrame, *checks: tuple[pl.Expr, str, pl.Expr]) -> pl.DataFrame:
        """Reject the rows that fail a check, and return the others.

        A check is the condition that makes a row wrong, the reason, and the value to show.
        """
        for wrong, reason, value in checks:
            failed = rows.select(wrong.fill_null(False)).to_series()
            if failed.any():
                self.add(rows.filter(failed).select("origin", reason=pl.lit(reason), value=value))
                rows = rows.filter(~failed)
        return rows

    def example(self, reason: str, file: int) -> str:
        """Describe the first line of a file that was rejected for this reason."""
        wanted = (pl.col("reason") == reason) & (pl.col("origin") // LINES_PER_FILE == file)
        origin, _, value = next(row for rows in self._rows for row in rows.filter(wanted).rows())
        return f"line {origin % LINES_PER_FILE}: {reason}" + (f" ({value!r})" if value else "")

    def summary(self, path: Path) -> str:
        if not self:
            return "no rows rejected"
        causes = "".join(
            f"\n  {count:,}: {reason}" for reason, count in self.reasons.most_common(5)
        )
        return f"{counted(len(self), 'row')} rejected, see {path}{causes}"

    def write(self, path: Path) -> None:
        names = pl.Series([str(file) for file in self.files])
        with CsvFile(path, ["file", "line", "reason", "value"]) as table:
            for rows in self._rows:
                file, line = rows["origin"] // LINES_PER_FILE, rows["origin"] % LINES_PER_FILE
                table.write(rows.with_columns(file=names[file], line=line))
