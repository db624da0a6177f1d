"""Columns as callers hold them, checked and turned into pings."""

from datetime import UTC, datetime
from itertools import compress
from typing import Any

import numpy as np

from tidewalk.core.ids import is_id
from tidewalk.errors import InputError
from tidewalk.space.compiled import Array
from tidewalk.space.geodesy import MAX_PLANAR
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import MAX_AHEAD
from tidewalk.space.records import where
from tidewalk.space.tables import Table
from tidewalk.space.tracks.motion import PING

_EARLIEST = -6.2e10  # the year 5


class RowFilter:
    """The rows of one call, and why those that were turned away were."""

    def __init__(self, count: int) -> None:
        self.kept = np.ones(count, bool)
        self._reasons: list[tuple[Array, str]] = []

    def reject(self, wrong: Array, reason: str) -> int:
        """Turn away the rows that a mask picks, unless they already are. Returns how many."""
        rows = np.flatnonzero(wrong & self.kept)
        if len(rows):
            self.kept[rows] = False
            self._reasons.append((rows, reason))
        return len(rows)

    def reject_among_kept(self, wrong: Array, reason: str) -> int:
        """`reject`, with a mask over the kept rows only."""
        if not wrong.any():
            return 0
        among_all = np.zeros(len(self.kept), bool)
        among_all[self.kept] = wrong
        return self.reject(among_all, reason)

    def select(self, column: Any) -> Any:
        """The kept rows of a column."""
        if not self._reasons:
            return column
        if isinstance(column, np.ndarray):
            return where(column, self.kept)
        if hasattr(column, "to_physical"):
            return column.filter(self.kept)
        return list(compress(column, self.kept))

    def admit(self, known: ObjectIds, *columns: Any, limit: int | None = None) -> list[Array]:
        """The slots of the kept rows' ids, for each column. Rows with no id are turned away."""
        if any(len(column) != len(self.kept) for column in columns):
            raise InputError("the columns of ids differ in length")
        try:
            return [known.admit(self.select(column), limit) for column in columns]
        except InputError:
            cleaned = [self._without_blanks(column) for column in columns]
            return [known.admit(self.select(column), limit) for column in cleaned]

    def _without_blanks(self, ids: Any) -> list[Any]:
        listed = [_as_given(name) for name in (ids.tolist() if hasattr(ids, "tolist") else ids)]
        wrong = np.array([not is_id(name) for name in listed], bool)
        self.reject(wrong, "the id is blank, or neither a string nor an integer")
        return listed

    def rejected(self) -> dict[str, Table]:
        """The table `rejected` under its name, if it has rows."""
        if not self._reasons:
            return {}
        groups, texts = zip(*self._reasons, strict=True)
        rows = np.concatenate(groups)
        reasons = np.repeat(np.array(texts, object), [len(group) for group in groups])
        order = np.argsort(rows)
        return {"rejected": Table("rejected", rows[order], reasons[order])}


def _as_given(name: Any) -> Any:
    """A frame makes floats of the integers that share a column with a blank."""
    exact = isinstance(name, float) and name.is_integer() and abs(name) < 2**53
    return int(name) if exact else name


def frame_columns(frame: Any, names: dict[str, Any]) -> dict[str, Any]:
    """A frame's columns for `push`, by the names given or else by `push`'s own."""
    if all(names[axis] is None for axis in ("x", "y", "lat", "lon")):
        axes = ("lat", "lon") if "lat" in frame.columns else ("x", "y")
        names = names | {axis: axis for axis in axes}
    names = names | {role: names[role] or role for role in ("id", "time")}
    for role, name in names.items():
        if name is not None and name not in frame.columns:
            raise InputError(
                f"the frame has no column {name!r} for {role}; it has "
                f"{', '.join(map(str, frame.columns))}"
            )
    return {role: None if name is None else frame[name] for role, name in names.items()}


def to_numbers(column: Any, name: str, count: int) -> Array:
    """A column as floats, with NaN for blanks."""
    try:
        numbers = np.asarray(column, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if numbers.shape != (count,):
        raise InputError(f"{name} must have one value for each of the {count:,} ids")
    return numbers


def to_seconds(column: Any, name: str, count: int) -> Array:
    """Epoch seconds from numbers or datetimes. A datetime without a zone is in UTC."""
    if getattr(getattr(column, "dtype", None), "tz", None):
        column = np.asarray(column, f"datetime64[{column.dtype.unit}]")
    values = np.asarray(column)
    if values.dtype.kind == "M":
        # Whole seconds apart from the rest, so that the sum is the float nearest to the instant.
        whole = values.astype("datetime64[s]")
        values = whole.astype(np.int64) + (values - whole) / np.timedelta64(1, "s")
    elif values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    elif values.dtype == object:
        values = np.array([_seconds(value) for value in values.ravel()], object)
    return to_numbers(values, f"{name} (epoch seconds, or datetimes)", count)


def _seconds(time: Any) -> Any:
    if not isinstance(time, datetime):
        return time
    blank = time != time  # pandas' NaT is a datetime too
    return None if blank else (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def to_instant(time: Any, name: str) -> float:
    instant = float(to_seconds([time], name, 1)[0])
    if np.isnan(instant):
        raise InputError(f"{name} is not a time")
    return instant


def read_pings(given: dict[str, Any], now: float) -> tuple[RowFilter, Array, bool]:
    """Which rows can be right, all rows as pings with no slot yet, and if they are geographic."""
    axes = tuple(axis for axis in ("x", "y", "lat", "lon") if given[axis] is not None)
    if isinstance(given["id"], str) or not hasattr(given["id"], "__len__"):
        raise InputError("ids must be a column, with one id for each ping")
    count = len(given["id"])
    if axes not in (("x", "y"), ("lat", "lon")) and (count or axes):
        raise InputError("give either x and y, or lat and lon")
    times = to_seconds(given["time"], "times", count)
    first, second = [to_numbers(given[axis], axis, count) for axis in axes] or (times, times)
    row_filter, geographic = RowFilter(count), "lat" in axes
    _reject_impossible(row_filter, times, first, second, geographic, now)
    pings = np.empty(count, PING)
    pings["time"], pings["first"], pings["second"] = times, first, second
    return row_filter, pings, geographic


def _reject_impossible(
    row_filter: RowFilter, times: Array, first: Array, second: Array, geographic: bool, now: float
) -> None:
    first_limit, second_limit = (90, 180) if geographic else (MAX_PLANAR, MAX_PLANAR)
    placed = (np.abs(first) <= first_limit) & (np.abs(second) <= second_limit)
    timely = (times >= _EARLIEST) & (times <= now + MAX_AHEAD)
    if not (placed & timely).all():
        row_filter.reject(np.isnan(times), "the time is blank")
        row_filter.reject(times < _EARLIEST, "the time is out of range")
        row_filter.reject(
            ~timely, "the time is in the future: over an hour ahead of the wall clock"
        )
        row_filter.reject(np.isnan(first) | np.isnan(second), "the position is blank")
        limits = "latitude ±90, longitude ±180" if geographic else f"±{MAX_PLANAR:g} metres"
        row_filter.reject(~placed, f"the position is out of range ({limits})")
    if geographic:
        row_filter.reject((first == 0) & (second == 0), "the position is latitude 0, longitude 0")
