"""Reads the usual form of ISO 8601 as a column. pydantic takes ten times as long for each time."""

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.byte_strings import Bytes, ByteStrings, Indices
from tidewalk.core.jit import helper_kernel, kernel, with_wide_integers
from tidewalk.events.scalars import QUOTE, peek

_DASH, _COLON, _POINT, _PLUS, _ZERO, _T, _Z = b"-:.+0TZ"
# From 1970 until 2200, in which time a float holds every microsecond exactly.
_MONTH_STARTS = np.arange("1970-01", "2200-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)
_NO_NUMBER = 10**7


def usual_dates(tokens: ByteStrings) -> NDArray[np.float64]:
    """Return the epoch seconds of tokens such as "2023-11-14T22:13:20.5Z", and NaN for others."""
    seconds = np.empty(len(tokens))
    _read_dates(tokens.data, tokens.starts, tokens.sizes, seconds)
    return seconds


@with_wide_integers
@helper_kernel
def _number(data: Bytes, at: int, stop: int, before: int, digits: int) -> int:
    """Read the byte `before` and so many digits, or else return more than any field may be."""
    number = 0 if peek(data, at, stop) == before else _NO_NUMBER
    for place in range(at + 1, at + 1 + digits):
        digit = peek(data, place, stop) - _ZERO
        number = 10 * number + digit if 0 <= digit <= 9 else _NO_NUMBER
    return number


@kernel
def _read_dates(data: Bytes, starts: Indices, sizes: Indices, seconds: NDArray[np.float64]) -> None:
    for row in range(len(sizes)):
        at, stop, seconds[row] = starts[row], starts[row] + sizes[row] - 1, np.nan
        year, month = _number(data, at, stop, QUOTE, 4), _number(data, at + 5, stop, _DASH, 2)
        day, hour = _number(data, at + 8, stop, _DASH, 2), _number(data, at + 11, stop, _T, 2)
        minute = _number(data, at + 14, stop, _COLON, 2)
        second = _number(data, at + 17, stop, _COLON, 2)
        if not (
            1970 <= year < 2200 and 1 <= month <= 12 and hour < 24 and max(minute, second) < 60
        ):
            continue
        month, at, micros, offset = 12 * (year - 1970) + month - 1, at + 20, 0, 0
        zone = stop - 1 if peek(data, stop - 1, stop) == _Z else stop
        sign = peek(data, stop - 6, stop)
        if zone == stop >= at + 6 and (sign == _PLUS or sign == _DASH):  # noqa: SIM109
            zone = stop - 6
            hours, minutes = (
                _number(data, zone, stop, sign, 2),
                _number(data, zone + 3, stop, _COLON, 2),
            )
            if hours >= 24 or minutes >= 60:
                continue
            offset = (60 * hours + minutes) * (1 if sign == _PLUS else -1)
        if zone != at:
            digits = zone - at - 1
            fraction = _number(data, at, stop, _POINT, digits) if 1 <= digits <= 6 else _NO_NUMBER
            micros = fraction * 10 ** (6 - min(max(digits, 1), 6))
        days = _MONTH_STARTS[month] + day - 1
        if day >= 1 and days < _MONTH_STARTS[month + 1] and micros < 10**6:
            whole = ((24 * days + hour) * 60 + minute - offset) * 60 + second
            seconds[row] = (whole * 10**6 + micros) / 1e6
