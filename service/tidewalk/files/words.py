"""Wording that the summaries share."""

from collections.abc import Iterable
from itertools import islice

_UNITS = (("days", 86400), ("h", 3600), ("min", 60))


def lasting(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds / size:,.0f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Iterable[object], most: int = 30) -> str:
    shown = [str(item)[:60] for item in islice(items, most + 1)]
    return ", ".join(shown[:most] + ["…"] * (len(shown) > most))
