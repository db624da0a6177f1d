"""Cuts a stream of edges into periods, for a snapshot at the end of each."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.write.times import as_text
from tidewalk.space.pairs.windows import Windows

_MANY_EMPTY_PERIODS = 100
_BATCH_ROWS = 250_000


def snapshot_times(batches: Iterable[pl.DataFrame], periods: Windows) -> list[float]:
    """Return the end of each period, from that of the first row to that of the last."""
    parts = [np.unique(periods.numbers(batch["time"].to_numpy())) for batch in batches]
    if not parts:
        return []
    used = np.concatenate(parts)
    first, last, gaps = used[0], used[-1], np.diff(used, prepend=used[0])
    place = gaps.argmax()
    if gaps[place] > max(_MANY_EMPTY_PERIODS, (last - first) / 2):
        borders = periods.starts(np.array([used[place - 1] + 1, used[place]]))
        start, end = as_text(pl.Series(borders))
        raise InputError(
            f"no row has a time from {start} to {end}, which is most of the "
            f"{last - first + 1:,} snapshots; correct any wrong times, or give a longer --every"
        )
    ends: list[float] = np.unique(periods.starts(np.arange(first, last + 1) + 1)).tolist()
    return ends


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
