"""Converts every accepted form of a time to epoch seconds, and says which times a ping may have."""

import functools
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from tidewalk.errors import InputError
from tidewalk.input_rules.columns import to_numbers

EARLIEST = -6.2e10  # the year 5
MAX_AHEAD = 3600.0  # seconds that a ping may be ahead of the wall clock

# As seconds this is the year 5138, and as milliseconds 1973. Each finer unit starts 1,000 times up.
MILLISECONDS_FROM = 1e11
NANOSECONDS_UNTIL = 1e20
_UNIT_LIMITS = np.array([MILLISECONDS_FROM, 1e14, 1e17, NANOSECONDS_UNTIL])
_PER_SECOND = np.array([1, 1e3, 1e6, 1e9, 1])

# An offset after a space, as SQL Server and Ruby write it. Go adds the zone's name: +0200 CEST.
SPACED_OFFSET = r" ([+-][0-9]{2}:?[0-9]{2})(?: [A-Za-z0-9+-]{2,6})?"
_SPACED_ZONE = f"(?:{SPACED_OFFSET}| UTC| GMT)"
# What pydantic lacks: 20231114T221320Z, an offset of hours alone, and a zone after a space.
RARE_ISO_8601 = (
    "[0-9]{8}T[0-9]{6}Z?|[0-9-]{10}[T ][0-9]{2}:[0-9:.]+(?:[+-][0-9]{2}|" + _SPACED_ZONE + ")"
)
_YEAR = 365 * 86_400


class Seconds(NamedTuple):
    """Wraps a time, or a column of them, that is known to be in seconds however large it is."""

    value: Any


def epoch_seconds(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Read each number as seconds, milliseconds, microseconds or nanoseconds, by its size.

    A number that is too large even for nanoseconds stays as it is.
    """
    sizes = np.abs(numbers)
    if not (sizes >= MILLISECONDS_FROM).any():
        return numbers
    seconds: NDArray[np.float64] = numbers / _PER_SECOND[_UNIT_LIMITS.searchsorted(sizes, "right")]
    return seconds


def datetime_seconds(moment: datetime) -> float:
    """Convert a datetime to epoch seconds. One without a zone is in UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_text(text: str) -> float | datetime:
    """Parse a number or ISO 8601, or raise ValueError."""
    if ":" not in text:
        try:
            return float(text)
        except ValueError:
            pass
    if re.fullmatch(RARE_ISO_8601, text):
        return datetime.fromisoformat(re.sub(f"{_SPACED_ZONE}$", r"\1", text))
    return _datetime_parser()(text)


def is_future(seconds: Any, now: float) -> Any:
    """Whether a time, or each of a column or polars expression, is too far ahead for a ping."""
    return seconds > now + MAX_AHEAD


def to_seconds(column: Any, name: str, count: int) -> NDArray[np.float64]:
    """Convert a column of numbers, datetimes or ISO 8601 to epoch seconds, with NaN for blanks."""
    return _in_seconds(*_read(column, name, count))


def to_instant(time: Any, name: str) -> float:
    """Convert one time to epoch seconds."""
    return float(_in_seconds(*_read_one(time, name))[0])


def to_watermark(time: Any, clock: float) -> float:
    """Convert a watermark to epoch seconds.

    A number such as 1e12 may stand for "the far future". It stays in seconds if a finer unit would
    put it over a year behind the clock, where no real watermark is.
    """
    numbers, known = _read_one(time, "the watermark")
    seconds = float(_in_seconds(numbers, known)[0])
    return max(seconds, float(numbers[0])) if seconds < clock - _YEAR else seconds


def to_intervals(
    start: Any, end: Any, count: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Convert the starts and ends of contacts to epoch seconds.

    Where a start is in seconds so is its end, since an end such as 1e12 may stand for "still open".
    """
    starts, start_known = _read(start, "start", count)
    ends, end_known = _read(end, "end", count)
    seconds = _in_seconds(starts, start_known)
    return seconds, _in_seconds(ends, end_known | (seconds == starts))


def _in_seconds(numbers: NDArray[np.float64], known: Any) -> NDArray[np.float64]:
    if known is True:
        return numbers
    seconds = epoch_seconds(numbers)
    return numbers if seconds is numbers else np.where(known, numbers, seconds)


def _read_one(time: Any, name: str) -> tuple[NDArray[np.float64], Any]:
    numbers, known = _read(Seconds([time.value]) if isinstance(time, Seconds) else [time], name, 1)
    if np.isnan(numbers[0]):
        raise InputError(f"{name} is not a time")
    return numbers, known


def _read(column: Any, name: str, count: int) -> tuple[NDArray[np.float64], Any]:
    """Return the column as numbers, and whether all of them, or each, is known to be seconds."""
    if isinstance(column, Seconds):
        return to_numbers(column.value, name, count), True
    if getattr(getattr(column, "dtype", None), "tz", None):
        column = np.asarray(column, f"datetime64[{column.dtype.unit}]")
    values = np.asarray(column)
    known: Any = values.dtype.kind in "Mm"
    if values.dtype.kind == "M":
        # Whole seconds apart from the rest, so that the sum is the float nearest to the instant.
        whole = values.astype("datetime64[s]")
        values = whole.astype(np.int64) + (values - whole) / np.timedelta64(1, "s")
    elif values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    elif values.dtype.kind in "OUT":
        parsed = [_parsed(value) for value in values.ravel().tolist()]
        known = np.array([isinstance(value, datetime) for value in parsed], bool)
        parsed = [datetime_seconds(v) if isinstance(v, datetime) else v for v in parsed]
        values = np.array(parsed, object)
    return to_numbers(values, f"{name} (ISO 8601, epoch seconds, or datetimes)", count), known


def _parsed(time: Any) -> Any:
    """Return a datetime, a number or None. Anything else is left for `to_numbers` to refuse."""
    if isinstance(time, datetime):
        return time if time == time else None  # pandas' NaT is a datetime too
    if isinstance(time, date):
        return datetime(time.year, time.month, time.day)
    if isinstance(time, str):
        try:
            return parse_text(time) if time else None
        except ValueError:
            pass
    return time


@functools.cache
def _datetime_parser() -> Callable[[str], datetime]:
    return TypeAdapter(datetime).validate_python
