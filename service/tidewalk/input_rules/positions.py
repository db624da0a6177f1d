"""Says which positions a ping may have. The tests take numpy arrays or polars expressions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_LATITUDE = 90
MIN_LONGITUDE, MAX_LONGITUDE = -180, 360  # Argos and ocean models count east all the way round
MAX_PLANAR = 1e9  # metres from the origin, along either axis
JUDGED_PINGS = 50_000  # enough for `look_like_degrees` to see a large fleet move
_MAX_DEGREES_PER_SECOND = 0.003  # an airliner; in metres, slower than a snail

Floats = NDArray[np.float64]


def axis_limits(geographic: bool) -> tuple[float, float]:
    """The greatest size of each coordinate, once longitudes have been `wrapped`."""
    return (MAX_LATITUDE, 180) if geographic else (MAX_PLANAR, MAX_PLANAR)


def is_in_range(first: Any, second: Any, geographic: bool) -> Any:
    """Whether each latitude and longitude, or each x and y, is within the limits. NaN is not."""
    if geographic:
        return (abs(first) <= MAX_LATITUDE) & (second >= MIN_LONGITUDE) & (second <= MAX_LONGITUDE)
    return (abs(first) <= MAX_PLANAR) & (abs(second) <= MAX_PLANAR)


def wrapped(longitudes: Floats) -> Floats:
    """Bring longitudes from 180 to 360 within ±180."""
    eastern = longitudes > 180
    return longitudes - 360 * eastern if eastern.any() else longitudes


def is_null_island(latitude: Any, longitude: Any) -> Any:
    """Whether each position is exactly 0/0, which devices send when they have no fix."""
    return (latitude == 0) & (longitude == 0)


def look_like_degrees(objects: NDArray[Any], times: Floats, x: Floats, y: Floats) -> bool:
    """Whether planar pings are in the range of degrees, have many decimals and hardly move."""
    inside = is_in_range(y, x, True) | is_in_range(x, y, True)
    rows = np.flatnonzero(inside & ~is_null_island(x, y))
    if len(rows) < 0.8 * len(x) or (x[rows] == x[rows].round(2)).all():
        return False
    rows = rows[np.lexsort((times[rows], objects[rows]))]
    x, y, objects = x[rows], y[rows], objects[rows]
    steps, gaps = np.hypot(np.diff(x), np.diff(y)), np.diff(times[rows])
    moves = (objects[1:] == objects[:-1]) & (steps > 0) & (gaps > 0)
    if moves.any():
        return bool(np.quantile(steps[moves] / gaps[moves], 0.9) < _MAX_DEGREES_PER_SECOND)
    return bool(np.ptp(x) < 1 and np.ptp(y) < 1 and np.abs(y).min() > 5)
