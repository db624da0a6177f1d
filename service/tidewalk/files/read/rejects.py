"""Collects the rows that could not be used, each with its reason."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from tidewalk.files.locations import Location
from tidewalk.files.read.external_sort import OrderedRows, Store
from tidewalk.files.words import counted
from tidewalk.files.write.tables import CsvFile

LINES_PER_FILE = 2**40
"""A row's `origin` is its file's number times this, plus its line."""

# The reasons for lines that are counted but not rejected, since nothing is wrong with them.
TITLES = "lines of titles and comments"
EMPTY = "lines with no value in the columns taken"
NO_CHANGE = "tombstones and other messages that change no edge"

Fault = tuple[pl.Expr, str | pl.Expr, pl.Expr | None]
"""The condition that makes a row wrong, the reason, and any value to show."""


class Rejects:
    def __init__(self, store: Store | None = None) -> None:
        self.files: list[Location] = []
        self.reasons: Counter[str] = Counter()
        self.passed_over: Counter[str] = Counter()
        self.rows = OrderedRows("origin", store=store)

    def __len__(self) -> int:
        return len(self.rows)

    def add_file(self, name: Location) -> int:
        """Return the number of a file whose rows come next."""
        self.files.append(name)
        return len(self.files) - 1

    def add(self, rows: pl.DataFrame) -> None:
        """Record rejected rows, which have the columns `origin`, `reason` and `value`."""
        rows = rows.select("origin", pl.col("reason", "value").cast(pl.String))
        for (reason,), part in rows.group_by("reason", maintain_order=True):
            passed_over = reason in (TITLES, EMPTY, NO_CHANGE)
            (self.passed_over if passed_over else self.reasons)[str(reason)] += len(part)
            self.rows.add(part.clear() if passed_over else part)

    def add_refused(self, batch: pl.DataFrame, rows: Sequence[int], reasons: Sequence[str]) -> None:
        """Record the rows of a batch that an engine refused."""
        if len(rows):
            refused = batch.select(pl.col("origin").gather(rows), value=None)
            self.add(refused.with_columns(reason=pl.Series(reasons, dtype=pl.String)))

    def sift(self, rows: pl.DataFrame, *faults: Fault) -> pl.DataFrame:
        """Reject each row for its first fault, and return the others."""
        for wrong, reason, value in faults:
            failed = rows.select(wrong.fill_null(False)).to_series()
            if failed.any():
                why = pl.lit(reason) if isinstance(reason, str) else reason
                self.add(rows.filter(failed).select("origin", reason=why, value=value))
                rows = rows.filter(~failed)
        return rows

    def example(self, reason: str, file: int) -> str:
        """Describe the first line of a file that was rejected for this reason."""
        wanted = (pl.col("reason") == reason) & (pl.col("origin") // LINES_PER_FILE == file)
        origin, _, value = next(row for rows in self.rows for row in rows.filter(wanted).rows())
        return f"line {origin % LINES_PER_FILE}: {reason}" + (f" ({value!r})" if value else "")

    def summary(self, path: Location) -> str:
        lines = [f"{reason}: {count:,}" for reason, count in sorted(self.passed_over.items())]
        lines += [
            f"{counted(len(self), 'row')} rejected, see {path}" if self else "no rows rejected"
        ]
        usual = sorted(self.reasons.items(), key=lambda item: (-item[1], item[0]))[:5]
        return "\n".join(lines + [f"  {n:,}: {why}" for why, n in usual])

    def write(self, path: Path) -> None:
        names = pl.Series([str(file) for file in self.files])
        with CsvFile(path, ["file", "line", "reason", "value"]) as table:
            for rows in self.rows:
                file, line = rows["origin"] // LINES_PER_FILE, rows["origin"] % LINES_PER_FILE
                table.write(rows.with_columns(file=names[file], line=line))
