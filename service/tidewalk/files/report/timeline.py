"""Charts how many intervals, such as contacts, were open over time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.files.report.page import UNITS, on_calendar

BINS = 240
_HOUR, _DAY = 3600, 86_400
_TIME_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR)

Floats = NDArray[np.float64]


class Chart(NamedTuple):
    """A line and its axis labels, placed in percent of the plot from its top left."""

    line: str
    levels: list[tuple[float, str]]
    moments: list[tuple[float, str]]


class Timeline:
    """Keeps the mean number of open intervals in each bin of time, in constant memory."""

    def __init__(self, first: float, last: float) -> None:
        self._first, self.span = first, max(last - first, 1e-3)
        self._whole, self._partial = np.zeros(BINS + 1), np.zeros(BINS + 1)

    def add(self, start: Floats, end: Floats, weight: NDArray[Any] | int = 1) -> None:
        for times, sign in ((start, 1), (end, -1)):
            place = np.clip((times - self._first) / self.span, 0, 1) * BINS
            bins, step = place.astype(np.int64), np.full(len(times), sign) * weight
            self._whole += np.bincount(bins, step, BINS + 1)
            self._partial += np.bincount(bins, step * (place - bins), BINS + 1)

    def means(self) -> Floats:
        return np.maximum(np.cumsum(self._whole) - self._partial, 0)[:BINS]

    def chart(self) -> Chart:
        means = self.means()
        step = round_step((means.max() or 1) / 4)
        count = max(math.ceil(means.max() / step - 1e-9), 1)
        heights = 100 - 100 * means / (count * step)
        places = np.linspace(0, 100, BINS)
        return Chart(
            " ".join(f"{x:.2f},{y:.1f}" for x, y in zip(places, heights, strict=True)),
            [(100 - 100 * n / count, f"{n * step:,.10g}") for n in range(count + 1)],
            self._moments(),
        )

    def _moments(self) -> list[tuple[float, str]]:
        least = self.span / 7
        days = round_step(max(least / _DAY, 1)) * _DAY
        step = next((step for step in _TIME_STEPS if step >= least), days)
        times = np.arange(math.ceil(self._first / step) * step, self._first + self.span, step)
        return [(100 * (time - self._first) / self.span, self._label(time, step)) for time in times]

    def _label(self, time: float, step: float) -> str:
        moment = on_calendar(time)
        if moment is None:
            unit, size = next((each for each in UNITS if step % each[1] == 0), ("s", 1))
            return f"{time / size:,.0f} {unit}"
        if step >= _DAY:
            return f"{moment.day} {moment:%b %Y}"
        if time % _DAY == 0:
            return f"{moment.day} {moment:%b}"
        return f"{moment:%H:%M}" if step >= 60 else f"{moment:%H:%M:%S}"


def round_step(least: float) -> float:
    """Return the first of 1, 2, 5, 10, 20 and so on that is not below `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
