"""Puts the messages of several partitions in one order, by event time, whatever clocks are wrong.

A partition's own order stays. The partition to go next is the one with the earliest time among its
next few messages, so a ping from a fast clock holds up nothing behind it. Times that the merge has
already passed do not count, so a late ping pulls nothing forward.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import kernel

LOOK_AHEAD = 32


class Interleaving(NamedTuple):
    rows: NDArray[np.int64]
    reached: NDArray[np.float64]  # the time that the merge has reached with each row
    certain: int  # so many rows have their place whatever else comes


def interleave(
    times: NDArray[np.float64], stops: NDArray[np.int64], complete: NDArray[np.bool_], slack: float
) -> Interleaving:
    """Order rows that are grouped by partition, where partition `p` ends at row `stops[p]`.

    This ends where a partition that is not `complete` has too few rows left to tell its time.
    Clocks that differ by up to `slack` seconds count as agreeing.
    """
    heads = np.concatenate([[0], stops[:-1]])
    firsts = [times[head:stop][:LOOK_AHEAD] for head, stop in zip(heads, stops, strict=True)]
    known = np.concatenate(firsts)
    known = known[np.isfinite(known)]
    start = float(np.quantile(known, 0.5, method="lower")) - slack if len(known) else -np.inf
    rows, reached = np.empty(len(times), np.int64), np.empty(len(times))
    count, certain = _merge(
        times, heads, stops, complete, start, slack, np.empty(len(stops)), rows, reached
    )
    return Interleaving(rows[:count], reached[:count], certain)


@kernel
def _merge(
    times: NDArray[np.float64],
    heads: NDArray[np.int64],
    stops: NDArray[np.int64],
    complete: NDArray[np.bool_],
    level: float,
    slack: float,
    due: NDArray[np.float64],
    rows: NDArray[np.int64],
    reached: NDArray[np.float64],
) -> tuple[int, int]:
    count, certain, ended = 0, len(rows), False
    for partition in range(len(heads)):
        due[partition] = _next_time(times, heads[partition], stops[partition], level, slack)
        if stops[partition] - heads[partition] < LOOK_AHEAD:
            certain, ended = 0, ended or not complete[partition]
    while count < len(rows) and not ended:
        partition = 0
        for other in range(1, len(heads)):
            partition = other if due[other] < due[partition] else partition
        level = max(level, due[partition])
        rows[count], reached[count] = heads[partition], due[partition]
        count += 1
        heads[partition] += 1
        due[partition] = _next_time(times, heads[partition], stops[partition], level, slack)
        if stops[partition] - heads[partition] < LOOK_AHEAD:
            certain, ended = min(certain, count), not complete[partition]
    return count, min(certain, count)


@kernel
def _next_time(
    times: NDArray[np.float64], head: int, stop: int, level: float, slack: float
) -> float:
    """The earliest time from `level` on among a partition's next rows, or else their latest."""
    earliest, latest, row = np.inf, -np.inf, head
    # A time far ahead may be one of a long run from a fast clock, so the search goes on past it.
    while row < stop and (row < head + LOOK_AHEAD or level + slack < earliest < np.inf):
        earliest = min(earliest, times[row] if times[row] >= level else np.inf)
        latest = max(latest, times[row])
        row += 1
    return earliest if earliest < np.inf or head == stop else latest


def warm_up() -> None:
    interleave(np.zeros(1), np.ones(1, np.int64), np.ones(1, bool), 1.0)
