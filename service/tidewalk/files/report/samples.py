"""Samples points for a report, with the same result in whatever order and parts they come."""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Sample:
    """Keeps the `limit` points whose hashes are least."""

    def __init__(self, limit: int) -> None:
        self._limit, self._count = limit, 0
        self._parts: list[pl.DataFrame] = []
        self._bound = 2**64 - 1  # no greater hash can be among the least

    def add(self, east: Floats, north: Floats, *times: Floats) -> None:
        """`times` tell apart the points at one place."""
        rows = pl.DataFrame([east, north, *times], orient="col")
        self._take(rows.with_columns(hash=rows.hash_rows()), len(rows))

    def merge(self, other: "Sample") -> None:
        if other._parts:
            self._take(other._rows(), other._count)

    def _take(self, rows: pl.DataFrame, count: int) -> None:
        self._count += count
        self._parts.append(rows.filter(rows["hash"].to_numpy() <= self._bound))
        if sum(map(len, self._parts)) > 2 * self._limit:
            self._bound = self._rows()["hash"][-1]

    def _rows(self) -> pl.DataFrame:
        self._parts = [pl.concat(self._parts).sort("hash").head(self._limit).rechunk()]
        return self._parts[0]

    @property
    def points(self) -> Floats:
        """Rows of (x, y), or of (lon, lat)."""
        return self._rows()[:, :2].to_numpy(order="c") if self._parts else np.zeros((0, 2))

    @property
    def share(self) -> float:
        return min(self._limit / max(self._count, 1), 1.0)


class PingSample(Sample):
    def __init__(self) -> None:
        super().__init__(60_000)
        self._first, self._last = math.inf, -math.inf

    def add_pings(self, pings: pl.DataFrame) -> None:
        names = ("lon", "lat", "time") if "lat" in pings.columns else ("x", "y", "time")
        east, north, times = (pings[name].to_numpy() for name in names)
        self.add(east, north, times)
        self._first, self._last = times.min(initial=self._first), times.max(initial=self._last)

    def merge(self, other: Sample) -> None:
        assert isinstance(other, PingSample)
        super().merge(other)
        self._first, self._last = min(self._first, other._first), max(self._last, other._last)

    def period(self) -> tuple[float, float]:
        """Return the first and last time, ignoring a few far outliers as from an unset clock."""
        times = self._rows().to_series(2).to_numpy()
        low, high = np.quantile(times, [0.01, 0.99], method="nearest")
        times = np.append(times, [self._first, self._last])
        usual = times[(times >= 2 * low - high) & (times <= 2 * high - low)]
        return float(usual.min()), float(usual.max())
