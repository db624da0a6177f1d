"""Cuts a stream of edges into periods of equal length, for a snapshot at the end of each."""

from collections.abc import Iterable, Iterator

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.write.times import as_text

_MANY_EMPTY_PERIODS = 100
_BATCH_ROWS = 250_000


def snapshot_times(batches: Iterable[pl.DataFrame], every: float) -> list[float]:
    """Return the multiples of `every` from just after the first row to just after the last."""
    ends = [_period_ends(batch, every).unique(maintain_order=True) for batch in batches]
    if not ends:
        return []
    periods = pl.concat(ends)
    first, last, gaps = periods[0], periods[-1], periods.diff().fill_null(0)
    place = gaps.arg_max() or 0
    if gaps[place] > max(_MANY_EMPTY_PERIODS, (last - first) / 2):
        start, end = as_text(pl.Series([periods[place - 1], periods[place] - 1]) * every)
        raise InputError(
            f"no row has a time from {start} to {end}, which is most of the "
            f"{last - first + 1:,} snapshots; correct any wrong times, or give a longer --every"
        )
    return [period * every for period in range(first, last + 1)]


def with_snapshots(
    batches: Iterable[pl.DataFrame], times: list[float]
) -> Iterator[pl.DataFrame | float]:
    """Yield the rows in order, and each time once exactly the rows before it have come.

    The rows are batched anew, since the borders of the given batches depend on later rows too.
    """
    source = iter(batches)
    rows = next(source, pl.DataFrame())
    for time in times:
        before = _BATCH_ROWS
        while before == _BATCH_ROWS:
            while len(rows) < _BATCH_ROWS and (more := next(source, None)) is not None:
                rows = pl.concat([rows, more])
            before = min(rows["time"].search_sorted(time, "left"), _BATCH_ROWS)
            yield rows[:before]
            rows = rows[before:]
        yield time


def _period_ends(batch: pl.DataFrame, every: float) -> pl.Series:
    periods = (batch["time"] / every).floor().cast(pl.Int64) + 1
    return periods + (periods * every <= batch["time"])  # the division may have rounded down
