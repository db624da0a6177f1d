"""Puts the messages of several partitions in one order, so that no ping waits behind a later one.

Each partition keeps its own order. A message is *due* at the earliest time of any ping from it on
in its partition, and the one that is due first goes next. So the time at which the next message is
due is also the earliest time of all that stay. No clock has to be judged right or wrong for this.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import kernel


class Interleaving(NamedTuple):
    rows: NDArray[np.int64]
    due: NDArray[np.float64]  # of each of them
    certain: int  # so many rows keep their place even if a complete partition grows


def interleave(
    times: NDArray[np.float64],
    stops: NDArray[np.int64],
    reserves: NDArray[np.int64],
    complete: NDArray[np.bool_],
) -> Interleaving:
    """Order rows that are grouped by partition, where partition `p` ends at row `stops[p]`.

    A row with the time inf follows the one before it. The last `reserves[p]` rows of a partition
    may be due earlier than they seem, so unless it is `complete` the order ends where they begin.
    """
    due = np.empty(len(times))
    _fill_due(times, stops, due)
    rows = np.argsort(due, kind="stable")
    places = np.empty_like(rows)
    places[rows] = np.arange(len(rows))
    has_more = np.diff(stops, prepend=0) > reserves
    limits = np.zeros(len(stops), np.int64)
    limits[has_more] = places[(stops - reserves - 1)[has_more]] + 1
    rows = rows[: limits[~complete].min(initial=len(rows))]
    return Interleaving(rows, due[rows], int(limits.min()))


@kernel
def _fill_due(
    times: NDArray[np.float64], stops: NDArray[np.int64], due: NDArray[np.float64]
) -> None:
    start = 0
    for stop in stops:
        earliest, previous = np.inf, -np.inf
        for row in range(stop - 1, start - 1, -1):
            due[row] = earliest = times[row] if times[row] < earliest else earliest
        for row in range(start, stop):
            due[row] = previous = due[row] if times[row] < np.inf else previous
        start = stop
