"""Reads files of pings, checks them and puts them in time order."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.locations import Location
from tidewalk.files.read.external_sort import OrderedRows
from tidewalk.files.read.formats import Source
from tidewalk.files.read.reader import Reader
from tidewalk.files.read.rejects import Fault
from tidewalk.files.read.schemas import ATTRIBUTE, PINGS, Schema
from tidewalk.files.read.values import Column, fields_option
from tidewalk.input_rules.positions import (
    JUDGED_PINGS,
    is_in_range,
    is_null_island,
    look_like_degrees,
)
from tidewalk.input_rules.times import EARLIEST, is_future


class Pings(OrderedRows):
    """Iterates over batches of `id`, `time`, the two `axes` and `origin`, in time order.

    The batches also hold the `attributes` that are asked for, which the method of that name gives.
    """

    def __init__(
        self, paths: Sequence[Location], reader: Reader, attributes: Sequence[str] = ()
    ) -> None:
        super().__init__("time", ids=("id",))
        check = PingCheck(reader)
        for rows in reader.rows(reader.open(paths, ping_schema(attributes)), check):
            self.add(rows)
        require_pings(len(self))
        self.axes = check.axes

    @staticmethod
    def attributes(batch: pl.DataFrame) -> dict[str, pl.Series]:
        """Return a batch's values of each attribute, as text with null for blank."""
        names = (name for name in batch.columns if name.startswith(ATTRIBUTE))
        return {name.removeprefix(ATTRIBUTE): batch[name] for name in names}


def ping_schema(attributes: Sequence[str]) -> Schema:
    return replace(PINGS, attributes=tuple(attributes))


def require_pings(count: int) -> None:
    if not count:
        raise InputError("there are no pings to read")


class PingCheck:
    """Sifts out the pings that cannot be right, and refuses a file that is being read wrongly."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._judged: Source | None = None  # the last file whose coordinates were judged as a whole
        self.axes: tuple[str, ...] = ()

    def expect(self, axes: tuple[str, ...]) -> None:
        if self.axes and axes != self.axes:
            raise InputError(f"has {' and '.join(axes)}, unlike the files before it")
        self.axes = axes

    def __call__(self, rows: pl.DataFrame, source: Source) -> pl.DataFrame:
        self.expect(axes := ("lat", "lon") if "lat" in rows.columns else ("x", "y"))
        rows = rows if "id" in rows else rows.with_columns(id=pl.lit(source.own_name))
        if "valid" in rows:
            marked = pl.col("valid").is_in(["false", "f", "0", "no"])
            check = marked, f"{source.taken['valid']} marks it as not valid", None
            rows = self._reader.rejects.sift(rows, check).drop("valid")
        is_first_part = not (source.file.part and source.file.part.start)
        if self._judged is not source and is_first_part and len(rows):
            self._judged = source
            if axes == ("lat", "lon"):
                _refuse_impossible_degrees(rows, source.chosen["lat"], source.chosen["lon"])
            elif not self._reader.options.metres:
                _refuse_degrees_as_metres(rows.head(JUDGED_PINGS), source)
        return self._reader.rejects.sift(rows, *_impossible_pings(axes))


def _impossible_pings(axes: tuple[str, str]) -> Iterator[Fault]:
    """The engine would reject these too, but only after their times had become watermarks."""
    seconds, first, second = map(pl.col, ("time", *axes))
    place, geographic = pl.format("{} {}", *axes), "lat" in axes
    yield is_future(seconds, time.time()), "time is in the future", seconds
    yield seconds < EARLIEST, "time is out of range", seconds
    if geographic:
        unknown = (first == 91) & (second == 181)
        yield unknown, "position is 91/181, which AIS sends for blank", place
        yield is_null_island(first, second), "position is 0/0, which devices send for blank", place
    yield ~is_in_range(first, second, geographic), "position is out of range", place


def _refuse_impossible_degrees(rows: pl.DataFrame, north: Column, east: Column) -> None:
    rows = rows.filter(pl.col("lat") != 91)
    lat, lon = rows["lat"].abs(), rows["lon"].abs()
    swapped = rows.filter(lat.is_between(90, 180, closed="right") & (lon <= 90))
    # A track that crosses 90° east or west shows the swap in only some of its rows.
    if len(swapped) > min(len(rows) / 2, max(20, len(rows) / 100)) and not (lon > 90).any():
        raise InputError(
            f"latitude and longitude look swapped, with latitudes such as {swapped['lat'][0]}; "
            f"give {fields_option(lat=east, lon=north)}"
        )
    if 2 * (lat > 360).sum() > len(rows):
        raise InputError(
            f"latitudes such as {rows.filter(lat > 360)['lat'][0]} are not degrees; "
            f"if they are metres, give {fields_option(x=east, y=north)}; "
            "if they are scaled degrees or NMEA's, convert them first"
        )


def _refuse_degrees_as_metres(rows: pl.DataFrame, source: Source) -> None:
    if look_like_degrees(*map(np.asarray, (rows["id"].rank("dense"), *rows["time", "x", "y"]))):
        lon, lat = (
            source.chosen[axis] for axis in ("yx" if (rows["y"].abs() > 90).any() else "xy")
        )
        raise InputError(
            f"x and y look like degrees ({rows['x'][0]}, {rows['y'][0]}); give "
            f"{fields_option(lon=lon, lat=lat)}, or --metres if they are metres"
        )
