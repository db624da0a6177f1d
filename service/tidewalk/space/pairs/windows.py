"""Numbers the windows into which `every` cuts time, on the clock of one time zone."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from tidewalk.space.compiled import Array

_HOUR, _DAY, _WEEK = 3600, 86_400, 604_800
_MEAN_MONTH = 365.2425 * _DAY / 12
_FIRST_MONDAY = 4 * _DAY
_EPOCH = datetime(1970, 1, 1)
_CALENDAR = (-6.2e10, 2.5e11)  # the times that a datetime can hold
_RECENT = 1_704_067_200  # 2024-01-01


class Windows:
    """Window 0 begins when the zone's clock shows 1970-01-01 00:00, or for weeks the next Monday.

    Windows of an hour or less are all equally long, so an hour that comes twice is two windows.
    """

    def __init__(self, every: float | str, time_zone: str) -> None:
        self._zone = UTC if time_zone == "UTC" else ZoneInfo(time_zone)
        self._months = int(every.removesuffix("mo")) if isinstance(every, str) else 0
        self._length = self._months * _MEAN_MONTH or float(every)
        self._origin = _FIRST_MONDAY if self._length % _WEEK == 0 and not self._months else 0
        self._usual_offset = self._offset(_RECENT)

    def starts(self, numbers: Array) -> Array:
        """The first instant of each of these windows."""
        local: Array
        if self._months:
            months = (numbers * self._months).astype("datetime64[M]")
            local = months.astype("datetime64[s]").astype(float)
        else:
            local = numbers * self._length + self._origin
        if self._zone is UTC or self._length <= _HOUR:
            return local - self._usual_offset
        distinct, places = np.unique(local, return_inverse=True)
        starts: Array = local - np.array([self._offset(each) for each in distinct])[places]
        return starts

    def numbers(self, times: Array) -> Array:
        """The window that holds each of these times."""
        guesses = (times + self._usual_offset - self._origin) // self._length
        numbers: Array = guesses.astype(np.int64)
        while (early := self.starts(numbers + 1) <= times).any():
            numbers += early
        while (late := self.starts(numbers) > times).any():
            numbers -= late
        return numbers

    def _offset(self, local: float) -> float:
        """The seconds by which the zone is ahead of UTC when its clock first shows this time."""
        shown = _EPOCH + timedelta(seconds=min(max(local, _CALENDAR[0]), _CALENDAR[1]))
        return (self._zone.utcoffset(shown) or timedelta()).total_seconds()
