"""Puts the messages of several partitions in one order, by event time, whatever clocks are wrong.

A partition's own order stays, and the partition that is *due* earliest goes next. It is due at the
time of its next message, or at that of an earlier one close behind, so a ping from a fast clock
holds up no others.

But the earlier ping may be the odd one, from a late device. It is taken for that if it is before
the *level*, which is the time that most of the latest messages had, or if it would overtake
messages that were written first. It then hurries its partition only to a *deadline*, at which it
has used up half of `max_delay`. A ping that is too late anyway hurries nothing, and no deadline is
far before the time of the next message, unless that seems to be from a fast clock.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import helper_kernel, inlined_kernel, kernel

LOOK_AHEAD = 32
_LONGEST_LOOK = 256


class Interleaving(NamedTuple):
    rows: NDArray[np.int64]
    due: NDArray[np.float64]  # the time at which each of them goes
    certain: int  # so many rows have their place whatever else comes


class Rows(NamedTuple):
    """A row for each message, grouped by partition. One without a ping has the times -inf."""

    times: NDArray[np.float64]
    earliest: NDArray[np.float64]  # differs from `times` for an array of pings
    written: NDArray[np.float64]


class _Queues(NamedTuple):
    times: NDArray[np.float64]
    earliest: NDArray[np.float64]
    earliest_left: NDArray[np.float64]  # from each row to the end of its partition
    written: NDArray[np.float64]  # likewise the earliest left, since a timestamp may be wrong too
    heads: NDArray[np.int64]  # this and the rest are by partition
    stops: NDArray[np.int64]
    complete: NDArray[np.bool_]
    due: NDArray[np.float64]
    deadline: NDArray[np.float64]
    hurried_by: NDArray[np.int64]  # the row that made it due, which counts until it has gone


def interleave(
    messages: Rows,
    stops: NDArray[np.int64],
    complete: NDArray[np.bool_],
    reached: float,
    max_delay: float,
) -> Interleaving:
    """Order the rows of partitions, where partition `p` ends at row `stops[p]`.

    The order ends where a partition that is not `complete` has too few rows left to tell when it is
    due. The level is never before `reached`, nor before the time at which any row went.
    """
    times, earliest, written = messages
    heads, (due, deadline) = np.concatenate([[0], stops[:-1]]), np.empty((2, len(stops)))
    left = np.where(earliest > -np.inf, earliest, np.inf)
    hurried_by = np.full(len(stops), -1)
    queues = _Queues(
        times, earliest, left, written.copy(), heads, stops, complete, due, deadline, hurried_by
    )
    rows, went_at = np.empty(len(times), np.int64), np.empty(len(times))
    count, certain = _merge(queues, reached, max_delay, rows, went_at, np.empty(len(times)))
    return Interleaving(rows[:count], went_at[:count], certain)


@kernel
def _merge(
    queues: _Queues,
    reached: float,
    max_delay: float,
    rows: NDArray[np.int64],
    went_at: NDArray[np.float64],
    gone: NDArray[np.float64],  # room for the times of the rows, in their new order
) -> tuple[int, int]:
    heads, stops, left = queues.heads, queues.stops, queues.earliest_left
    count, certain, ended, level = 0, len(rows), False, reached
    for partition in range(len(heads)):
        for row in range(stops[partition] - 1, heads[partition], -1):
            left[row - 1] = min(left[row - 1], left[row])
            queues.written[row - 1] = min(queues.written[row - 1], queues.written[row])
        if stops[partition] - heads[partition] < LOOK_AHEAD:
            certain, ended = 0, ended or not queues.complete[partition]
    while count < len(rows) and not ended:
        if count % LOOK_AHEAD == 0:
            level = max(reached, _median(gone[max(count - LOOK_AHEAD, 0) : count]))
            for partition in range(len(heads)):
                _look_ahead(queues, partition, level, max_delay)
        partition = _next_partition(queues)
        rows[count], went_at[count] = heads[partition], queues.due[partition]
        gone[count], reached = queues.times[heads[partition]], max(reached, went_at[count])
        count += 1
        heads[partition] += 1
        _look_ahead(queues, partition, level, max_delay)
        if stops[partition] - heads[partition] < LOOK_AHEAD:
            certain, ended = min(certain, count), not queues.complete[partition]
    return count, min(certain, count)


@inlined_kernel
def _look_ahead(queues: _Queues, partition: int, level: float, max_delay: float) -> None:
    """Work out when a partition is due, and its deadline."""
    head, stop, patience = queues.heads[partition], queues.stops[partition], max_delay / 2
    due = deadline = queues.times[head] if head < stop else np.inf
    if head <= queues.hurried_by[partition]:
        due, deadline = min(due, queues.due[partition]), min(due, queues.deadline[partition])
    for row in range(head, min(head + _LONGEST_LOOK, stop)):
        # A time far ahead may be one of a long run from fast clocks, so the search goes on past it.
        far_enough = row >= head + LOOK_AHEAD and due <= level + patience
        if far_enough or due <= queues.earliest_left[row]:
            break
        time, earliest = queues.times[row], queues.earliest[row]
        earliest = earliest if earliest > level - max_delay else time
        if earliest > level - max_delay:
            deadline = min(deadline, earliest + patience)
            sooner = min(deadline, time) if time >= level else deadline
            if sooner < due:
                due, queues.hurried_by[partition] = sooner, row
    if head < stop and deadline < queues.times[head] - patience:
        deadline = (
            deadline if _seems_fast(queues, head, stop, patience) else queues.times[head] - patience
        )
    queues.due[partition], queues.deadline[partition] = due, deadline


@inlined_kernel
def _seems_fast(queues: _Queues, head: int, stop: int, margin: float) -> bool:
    """Whether this row was written long after its time, and most of the next are far earlier."""
    following, earlier = queues.times[head + 1 : stop][:LOOK_AHEAD], 0
    for time in following:
        earlier += time < queues.times[head] - margin
    return 2 * earlier > len(following) and bool(queues.times[head] < queues.written[head] - margin)


@inlined_kernel
def _next_partition(queues: _Queues) -> int:
    chosen = 0
    for other in range(1, len(queues.heads)):
        chosen = other if queues.deadline[other] < queues.deadline[chosen] else chosen
    written = queues.written[queues.heads[chosen]]
    for other in range(len(queues.heads)):
        sooner = queues.due[other] < queues.due[chosen]
        chosen = other if sooner and queues.written[queues.heads[other]] <= written else chosen
    return chosen


@helper_kernel
def _median(times: NDArray[np.float64]) -> float:
    """The lower median, or -inf of no times."""
    median = -np.inf
    for time in times:
        if time > median:
            earlier = 0
            for other in times:
                earlier += other < time
            median = time if 2 * earlier < len(times) else median
    return median


def warm_up() -> None:
    interleave(Rows(*np.zeros((3, 1))), np.ones(1, np.int64), np.ones(1, bool), 0.0, 1.0)
