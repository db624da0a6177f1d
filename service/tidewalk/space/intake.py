"""Columns as callers hold them, checked and turned into pings."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from tidewalk.core.ids import is_id
from tidewalk.core.jit import kernel
from tidewalk.errors import InputError
from tidewalk.input_rules.columns import to_numbers
from tidewalk.input_rules.ids import restored_id
from tidewalk.input_rules.positions import (
    MAX_PLANAR,
    axis_limits,
    is_in_range,
    is_null_island,
    wrapped,
)
from tidewalk.input_rules.times import (
    EARLIEST,
    MILLISECONDS_FROM,
    Seconds,
    epoch_seconds,
    is_future,
    to_seconds,
)
from tidewalk.space.compiled import Array, Point, least, most
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.records import where
from tidewalk.space.tables import Table
from tidewalk.space.tracks.pings import PING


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
        if set(map(len, columns)) != {len(self.kept)}:
            raise InputError("the columns of ids differ in length")
        try:
            return [known.admit(self.select(column), limit) for column in columns]
        except InputError:
            cleaned = [self._without_blanks(column) for column in columns]
            return [known.admit(self.select(column), limit) for column in cleaned]

    def _without_blanks(self, ids: Any) -> list[Any]:
        listed = [restored_id(name) for name in (ids.tolist() if hasattr(ids, "tolist") else ids)]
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


def frame_attributes(frame: Any, names: Sequence[str]) -> dict[str, Any]:
    """Those of these columns that a frame has. In polars, a dotted path also leads into structs."""
    found = {name: frame[name] for name in names if name in frame.columns}
    for name in names:
        first, *rest = name.split(".")
        if name not in found and first in frame.columns:
            column = frame[first]
            while rest and rest[0] in (
                each.name for each in getattr(column.dtype, "fields", None) or ()
            ):
                column = column.struct.field(rest.pop(0))
            found |= {} if rest else {name: column}
    return found


def read_pings(given: dict[str, Any], now: float) -> tuple[RowFilter, Array, bool]:
    """Which rows can be right, all rows as pings with no slot yet, and if they are geographic."""
    axes = [axis for axis in ("x", "y", "lat", "lon") if given[axis] is not None]
    if isinstance(given["id"], str) or not hasattr(given["id"], "__len__"):
        raise InputError("ids must be a column, with one id for each ping")
    count = len(given["id"])
    if axes not in (["x", "y"], ["lat", "lon"]) and (count or axes):
        raise InputError("give either x and y, or lat and lon")
    # Plain numbers are nearly always seconds, which their extremes will show.
    plain = isinstance(times := given["time"], np.ndarray) and times.dtype.kind in "fi"
    times = to_numbers(times, "times", count) if plain else to_seconds(times, "times", count)
    first, second = [to_numbers(given[axis], axis, count) for axis in axes] or (times, times)
    row_filter, geographic = RowFilter(count), "lat" in axes
    pings = np.empty(count, PING)
    low, high, blank = _fill(
        pings, _in_one_piece(times), _in_one_piece(first), _in_one_piece(second)
    )
    if plain and max(-low[0], high[0]) >= MILLISECONDS_FROM:
        return read_pings(given | {"time": Seconds(epoch_seconds(times))}, now)
    # Every limit is a range, so where the extremes are within them, all pings are.
    timely = low[0] >= EARLIEST and not is_future(high[0], now)
    placed = is_in_range(low[1], low[2], geographic) and is_in_range(high[1], high[2], geographic)
    if count and (blank or not (timely and placed)):
        _reject_impossible(row_filter, times, first, second, geographic, now)
    if geographic:
        if low[1] <= 0 <= high[1]:
            reason = "the position is latitude 0, longitude 0"
            row_filter.reject(is_null_island(first, second), reason)
        if high[2] > axis_limits(geographic)[1]:
            pings["second"] = wrapped(second)
    return row_filter, pings, geographic


def _in_one_piece(column: Array) -> Array:
    """Any other kind of array would compile the kernel again."""
    return column if column.flags.carray else column.copy()


@kernel
def _fill(pings: Array, times: Array, first: Array, second: Array) -> tuple[Point, Point, bool]:
    """Returns the least of each column, the greatest, and whether any value may be blank."""
    low, high, total = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf), 0.0
    for row in range(len(pings)):
        ping, (t, u, v) = pings[row], (times[row], first[row], second[row])
        ping["time"], ping["first"], ping["second"], ping["slot"], ping["label"] = t, u, v, 0, 0
        low = least(t, low[0]), least(u, low[1]), least(v, low[2])
        high = most(t, high[0]), most(u, high[1]), most(v, high[2])
        total += t + u + v
    return low, high, bool(np.isnan(total))


def _reject_impossible(
    row_filter: RowFilter, times: Array, first: Array, second: Array, geographic: bool, now: float
) -> None:
    row_filter.reject(np.isnan(times), "the time is blank")
    row_filter.reject(times < EARLIEST, "the time is out of range")
    ahead = "the time is in the future: over an hour ahead of the wall clock"
    row_filter.reject(is_future(times, now), ahead)
    row_filter.reject(np.isnan(first) | np.isnan(second), "the position is blank")
    limits = "latitude ±90, longitude −180 to 360" if geographic else f"±{MAX_PLANAR:g} metres"
    placed = is_in_range(first, second, geographic)
    row_filter.reject(~placed, f"the position is out of range ({limits})")
