"""Hands out a file's rows as they fall due, so that it plays like a live stream."""

import math
import time
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

_TICK_SECONDS = 0.1

Schedule = Iterator[tuple[pl.DataFrame, NDArray[np.float64]]]
"""Frames, each with the seconds after the start at which its rows are due."""


def by_time(
    frames: Iterable[pl.DataFrame], speed: float, longest_pause: float = math.inf
) -> Schedule:
    """Play `speed` seconds of the column `time` a second. A frame without it is due at once.

    A silence counts for `longest_pause` of the file's seconds at most.
    """
    latest, elapsed = -math.inf, 0.0
    for frame in filter(len, frames):
        if "time" not in frame:
            yield frame, np.zeros(len(frame))
            continue
        times = np.maximum.accumulate(np.maximum(frame["time"].to_numpy(), latest))
        pauses = np.diff(times, prepend=times[0] if latest == -math.inf else latest)
        played = elapsed + pauses.clip(max=longest_pause).cumsum()
        latest, elapsed = times[-1], played[-1]
        yield frame, played / speed


def evenly(frames: Iterable[pl.DataFrame], rows_a_second: float) -> Schedule:
    done = 0
    for frame in frames:
        yield frame, (done + np.arange(len(frame))) / rows_a_second
        done += len(frame)


def length_of(schedule: Schedule) -> float:
    return max((float(due[-1]) for _, due in schedule), default=0.0)


def when_due(schedule: Schedule) -> Iterator[pl.DataFrame]:
    """Yield the rows that are due. It blocks for a moment at most, so a frame may be empty."""
    started = None
    for frame, due in schedule:
        started, done = started or time.monotonic(), 0
        while True:
            ready = int(np.searchsorted(due, time.monotonic() - started, "right"))
            yield frame[done:ready]
            if (done := ready) == len(frame):
                break
            time.sleep(_TICK_SECONDS)
