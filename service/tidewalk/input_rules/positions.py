"""Says which positions a ping may have. The tests take numpy arrays or polars expressions."""

from typing import Any

MAX_LATITUDE, MAX_LONGITUDE = 90, 180
MAX_PLANAR = 1e9  # metres from the origin, along either axis


def axis_limits(geographic: bool) -> tuple[float, float]:
    return (MAX_LATITUDE, MAX_LONGITUDE) if geographic else (MAX_PLANAR, MAX_PLANAR)


def is_in_range(first: Any, second: Any, geographic: bool) -> Any:
    """Whether each latitude and longitude, or each x and y, is within the limits. NaN is not."""
    limits = axis_limits(geographic)
    return (abs(first) <= limits[0]) & (abs(second) <= limits[1])


def is_null_island(latitude: Any, longitude: Any) -> Any:
    """Whether each position is exactly 0/0, which devices send when they have no fix."""
    return (latitude == 0) & (longitude == 0)
