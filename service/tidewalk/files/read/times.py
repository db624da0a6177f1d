"""Parses the many ways in which files spell times, giving epoch seconds."""

import re
from collections.abc import Callable
from functools import partial

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.read.day_order import DAY_AND_MONTH, DayOrder
from tidewalk.files.read.numbers import parse_numbers
from tidewalk.files.read.options import ReadOptions
from tidewalk.input_rules.times import NANOSECONDS_UNTIL, SPACED_OFFSET, epoch_seconds

Parser = Callable[[pl.Series], pl.Series]

TIME_OF_DAY = r"^\s*\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([AaPp][Mm])?\s*$"
_PER_SECOND = {"s": 1, "seconds": 1, "ms": 1e3, "milliseconds": 1e3, "us": 1e6, "ns": 1e9}
_ORDERS = ("day-first", "month-first")
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%y", "%d.%m.%Y", "%Y.%m.%d"),
    *("%d %B %Y", "%d-%B-%y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y"),
)
_CLOCKS = ("%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p")
_ZONES = ("", "Z", "%#z", " UTC", " GMT")
_RARE_ISO = {  # what topics take too, and its usual spelling
    r"^(\d{4}-\d\d-\d\d)[t_]": "${1}T",
    r"(\d)z$": "${1}Z",
    r"(:\d\d:\d\d),(\d)": "${1}.${2}",
    SPACED_OFFSET + "$": "$1",
}
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
ROUNDED_EPOCH = r"^\s*\d[.,]\d{1,5}E\+(09|1\d)\s*$"
_EARLIEST = -30_000_000_000  # the year 1019: anything before is a two-digit year misread
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050
_SPREADSHEET_EPOCH = 25_569
CALENDAR_FROM = 1e8  # smaller times count from the start of a recording, not from 1970


def time_parser(
    sample: pl.Series, options: ReadOptions, mark: str, day_first: Callable[[], bool]
) -> Parser:
    """Choose a parser for a column that starts with `sample`.

    `day_first` may read whole files, so it is called only if the order of day and month matters.
    """
    if sample.dtype.is_temporal():
        return partial(_from_datetimes, zone=options.time_zone)
    numbers = partial(parse_numbers, mark=mark)
    spelling = options.time_format
    if per_second := options.frame_rate or _PER_SECOND.get(spelling or ""):
        return lambda cells: _divided(numbers(cells), per_second)
    if spelling == "excel":
        return lambda cells: _from_days(numbers(cells), options.time_zone)
    if spelling not in (None, *_ORDERS):
        return _Spellings([str(spelling)], options.time_zone)
    head = sample.drop_nulls().head(1000)
    if 2 * numbers(head).count() >= len(head) > 0:
        return _compact_dates(head, options.time_zone) or (lambda c: _from_epochs(numbers(c)))
    dates = list(_DATES)
    if head.cast(pl.String).str.contains(DAY_AND_MONTH).any():
        order = "%d/%m" if (spelling == "day-first" if spelling else day_first()) else "%m/%d"
        slashed = [f"{order}/%y", f"{order}/%Y"]
        dates = [*slashed, *(date.replace("/", "-") for date in slashed), *dates]
        dates.append(f"{order}/%Y,")  # as JavaScript's toLocaleString has it
    return _Spellings(_formats(dates), options.time_zone)


def parse_time(text: str, reading: ReadOptions) -> float:
    """Parse one time that a user typed, in the time zone and day order of the files."""
    order = reading.time_format if reading.time_format in _ORDERS else None
    cell, options = pl.Series([text]), ReadOptions(time_format=order, time_zone=reading.time_zone)
    seconds = time_parser(cell, options, ".", lambda: DayOrder.of([cell]).is_day_first())(
        cell
    ).item()
    if seconds is None:
        raise InputError(f"{text!r} is not a time such as 2024-06-30T12:00:00 or 1719748800")
    return float(seconds)


def refuse_other_units(numbers: pl.Series, column: str, dates: pl.Series | None) -> None:
    """Refuse numbers that would pass for seconds, but may well count something else."""
    unit = re.search(r"[(\[_ ](ms|us|ns)[)\]]?$", column.lower())
    if unit and (numbers < CALENDAR_FROM).any():
        raise InputError(f"the column {column!r} counts no seconds; give --time-format {unit[1]}")
    dated = "date" in column.lower() or (numbers * 1000 % 1).is_between(0.001, 0.999).any()
    if dated and numbers.is_between(*_SPREADSHEET_DAYS).all():  # 45292.5 is 1 January 2024
        raise InputError(
            f"the time {numbers.drop_nulls()[0]} may count a spreadsheet's days or seconds; "
            "give --time-format excel or --time-format seconds"
        )
    if dates is not None and numbers.is_between(0, 240_000).all():  # 115900 is 11:59:00
        rows = pl.DataFrame({"time": numbers, "date": dates}).drop_nulls()
        days = rows.group_by("date").agg(first=pl.min("time"), last=pl.max("time")).sort("first")
        restarts = (days["first"] < days["last"].shift()).any()
        if restarts or ((numbers >= 100).any() and (numbers % 100 < 60).all()):
            raise InputError(
                f"the numbers in {column!r} look like times of day, beside a column of dates; "
                "spell them like 11:59:00, or give --fields date= if they count seconds throughout"
            )


class _Spellings:
    """Tries formats in turn on what is still unread, starting with the most usual so far."""

    def __init__(self, formats: list[str], zone: str) -> None:
        self._formats, self._zone = formats, zone

    def __call__(self, cells: pl.Series) -> pl.Series:
        cells = cells.cast(pl.String)
        seconds = self._parse(cells, self._formats[0])
        while True:
            unread = seconds.is_null().arg_true()
            rest = cells[unread].str.strip_chars()
            for pattern, usual in _RARE_ISO.items():
                rest = rest.str.replace(pattern, usual)
            probe = rest.filter(rest.str.contains(r"\d"))
            probe = probe.gather_every(len(probe) // 200 + 1)
            fitting = (each for each in self._formats if self._parse(probe, each).count())
            if probe.is_empty() or not (spelling := next(fitting, None)):
                return seconds
            parsed = self._parse(rest, spelling)
            seconds.scatter(unread, parsed)
            if 2 * parsed.count() > len(cells):
                self._formats = [spelling, *(other for other in self._formats if other != spelling)]

    def _parse(self, cells: pl.Series, spelling: str) -> pl.Series:
        moments = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        in_utc = spelling.endswith(("Z", "UTC", "GMT", "%s"))
        seconds = _from_datetimes(moments, "UTC" if in_utc else self._zone)
        return seconds.scatter((seconds < _EARLIEST).arg_true(), None)


def _formats(dates: list[str]) -> list[str]:
    clocks = [clock + zone for clock in _CLOCKS for zone in _ZONES]
    iso = [f"%Y-%m-%dT{clock}" for clock in clocks]
    spaced = [f"{date} {clock}" for date in dates for clock in clocks]
    return [*iso, *spaced, *dates, "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ"]


def _compact_dates(sample: pl.Series, zone: str) -> Parser | None:
    """Return a parser if the numbers are dates such as 202406301200, rather than epoch times."""
    digits = sample.cast(pl.String)
    spelling = _COMPACT.get(len(digits[0]))
    if spelling is None or not digits.str.contains(r"^(19|20)\d+$").all():
        return None
    parser = _Spellings([spelling], zone)
    return None if parser(digits).null_count() else parser


def _from_datetimes(moments: pl.Series, zone: str) -> pl.Series:
    if moments.dtype == pl.Date:
        moments = moments.cast(pl.Datetime("us"))
    if zone != "UTC" and getattr(moments.dtype, "time_zone", None) is None:
        moments = moments.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    return _divided(moments.dt.epoch("us"), 1e6)


def _from_days(days: pl.Series, zone: str) -> pl.Series:
    milliseconds = ((days - _SPREADSHEET_EPOCH) * 86_400_000).round().cast(pl.Int64, strict=False)
    return _from_datetimes(milliseconds.cast(pl.Datetime("ms")), zone)


def _from_epochs(numbers: pl.Series) -> pl.Series:
    """Read each number in the unit that its size shows, giving null if it is too large for any."""
    seconds = pl.Series(numbers.name, epoch_seconds(numbers.to_numpy()), nan_to_null=True)
    return seconds.scatter((seconds.abs() >= NANOSECONDS_UNTIL).arg_true(), None)


def _divided(counts: pl.Series, per_second: float) -> pl.Series:
    # polars multiplies by a scalar's reciprocal, which would make 1.2 s of 1200 ms inexact.
    return counts / pl.repeat(per_second, len(counts), dtype=pl.Float64, eager=True)
