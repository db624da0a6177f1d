"""Reads a length of time, given in seconds or as text such as `15m`, `2h` and `30d`."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AllowInfNan, BeforeValidator

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PERIODS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "year": "1y"}
_PART = re.compile(r"(\d+(?:\.\d+)?) *(ms|min|[smhdw]) *")


def duration_seconds(duration: Any) -> Any:
    """Convert text or a timedelta to seconds, and pass anything else on. Raises ValueError."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if not isinstance(duration, str):
        return duration
    # Capitals are refused, since 1M may mean a month.
    if (parts := _PART.findall(duration)) and not _PART.sub("", duration).strip():
        return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in parts)
    try:
        return float(duration)
    except ValueError:
        raise ValueError(
            f"{duration!r} is not a duration: give seconds, or text such as 15m, 2h or 30d"
        ) from None


def read_period(every: Any) -> float | str:
    """Convert `every` to seconds, or to a count of months such as `12mo`. Raises ValueError."""
    text = _PERIODS.get(every, every) if isinstance(every, str) else ""
    if found := re.fullmatch(r"([1-9][0-9]{0,3}(?= *mo)|[1-9][0-9]?) *(mo|y)", text):
        return f"{int(found[1]) * (12 if found[2] == 'y' else 1)}mo"
    try:
        if 1 <= (seconds := duration_seconds(text or every)) <= 1e10:
            return float(seconds)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"give a second or more, as in 15m, 1d, 1w, 1mo or 1y, not {every!r}")


Duration = Annotated[float, BeforeValidator(duration_seconds)]
"""The type of an option that is a length of time. Its value is in seconds."""

DurationOrInfinity = Annotated[float, AllowInfNan(), BeforeValidator(duration_seconds)]
