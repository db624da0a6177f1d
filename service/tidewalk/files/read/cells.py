"""Parses a file's cells into typed values, in the spellings that its first block shows."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.read import attributes, times
from tidewalk.files.read.formats import Source
from tidewalk.files.read.ids import IdParser
from tidewalk.files.read.names import plain
from tidewalk.files.read.numbers import BLANKS, decimal_mark, parse_numbers
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.rejects import EMPTY, Rejects
from tidewalk.files.read.schemas import ATTRIBUTE

_NOUNS = {"id": "an id", "time": "a time", "number": "a number", "word": "a word"}


class CellParser:
    def __init__(
        self, source: Source, sources: list[Source], options: ReadOptions, sample: pl.DataFrame
    ) -> None:
        self._source, self._sources, self._options, schema = source, sources, options, source.schema
        self._kinds = {
            field: kind
            for field, (kind, *_) in schema.fields.items()
            if field in sample.columns and field != "date"
        }
        self._needed = [field for field in self._kinds if field not in schema.optional]
        self._unit_matters = not schema.times_only_order
        self._notes: list[str] = []
        self._clocks = [field for field in self._fields("time") if _is_clock(sample[field])]
        sample = self._dated(sample)
        further = [ATTRIBUTE + name for name in schema.attributes]
        numeric = [column for column in further if attributes.is_numeric(sample[column])]
        self._mark = options.decimal or decimal_mark(
            _stacked(sample, self._fields("number", "time") + numeric), source.separator
        )
        self._parsers = {field: self._parser(field, sample) for field in self._kinds}
        self._parsers |= dict.fromkeys(further, attributes.parse_text)
        self._parsers |= dict.fromkeys(
            numeric, partial(attributes.parse_numeric_text, mark=self._mark)
        )
        if source.has_types:
            typed = [column for column in further if source.holds_numbers(source.chosen[column])]
            self._parsers |= dict.fromkeys(typed, attributes.parse_typed_numbers)

    @property
    def description(self) -> str:
        """A line for the user that names the columns taken, and how they are read."""
        layout = self._source.layout
        own = {"id": "the folder's name" if layout.id_folder else "the file's name"}
        taken = (own if "id" in self._source.schema.fields else {}) | self._source.taken
        if not self._clocks:
            taken.pop("date", None)
        notes = [layout.name, *self._notes, "decimal commas" * (self._mark == ",")]
        columns = ", ".join(
            f"{field.removeprefix(ATTRIBUTE)} = {name}" for field, name in taken.items()
        )
        return "; ".join([columns, *filter(None, dict.fromkeys(notes))])

    def parse(self, cells: pl.DataFrame, rejects: Rejects) -> pl.DataFrame:
        """Return the usable rows. The others go to `rejects`."""
        cells = self._dated(cells)
        rows = pl.DataFrame({field: parse(cells[field]) for field, parse in self._parsers.items()})
        rows = rows.with_columns(cells["origin"])
        gaps = rows.select(pl.any_horizontal(pl.col(*self._kinds).is_null())).to_series()
        if not gaps.any():
            return rows
        rejects.add(faults := self._faults(cells.filter(gaps), rows.filter(gaps)))
        return rows.filter(~pl.col("origin").is_in(faults["origin"].implode()))

    def _faults(self, cells: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
        """List the rows that have a fault, each with its first."""
        texts = pl.col(*self._kinds).cast(pl.String).str.strip_chars().fill_null("")
        faults = [(pl.all_horizontal(pl.col(*self._kinds) == ""), EMPTY, pl.lit(None, pl.String))]
        for field, kind in self._kinds.items():
            cell, unread = pl.col(field), pl.lit(rows[field]).is_null()
            blank = cell == "" if kind == "id" else cell.is_in(BLANKS)
            faults.append((unread & ~blank, f"{field} is not {_NOUNS[kind]}", cell.str.head(100)))
            faults.append((unread & (field in self._needed), f"{field} is blank", faults[0][2]))
        first = (pl.when(c).then(pl.struct(reason=pl.lit(why), value=v)) for c, why, v in faults)
        found = cells.with_columns(texts).select("origin", pl.coalesce(first).struct.unnest())
        return found.drop_nulls("reason")

    def _fields(self, *kinds: str) -> list[str]:
        return [field for field, kind in self._kinds.items() if kind in kinds]

    def _parser(self, field: str, sample: pl.DataFrame) -> times.Parser:
        match self._kinds[field]:
            case "id":
                ids = _stacked(sample, self._fields("id"))
                return IdParser(ids, unescape=bool(self._source.separator))
            case "number":
                parse = parse_numbers if field in self._needed else _parse_optional_numbers
                return partial(parse, mark=self._mark)
            case "time":
                return self._time_parser(field, sample)
        return _parse_words

    def _time_parser(self, field: str, sample: pl.DataFrame) -> times.Parser:
        options, column, cells = self._options, self._source.taken[field], sample[field]
        times.refuse_rounded(cells)
        parser = times.time_parser(cells, options, self._mark, self._day_first)
        if self._unit_matters and not (options.time_format or options.frame_rate):
            if plain(column).startswith("frame"):
                raise InputError(f"the column {column!r} counts frames; give --frame-rate")
            if parse_numbers(cells.head(10), self._mark).count():
                seconds = parser(cells)
                times.refuse_spreadsheet_days(seconds, column)
                times.refuse_finer_unit(seconds, column)
                if "date" in sample.columns:
                    times.refuse_numbered_clocks(seconds, sample["date"], column)
        return parser

    def _day_first(self) -> bool:
        day_first = self._source.layout.day_first or times.is_day_first(self._dates())
        self._notes.append("day first" if day_first else "month first")
        return day_first

    def _dates(self) -> Iterator[pl.Series]:
        """Yield this file's dates, and then those of the files that are read with it."""
        for source in sorted(self._sources, key=lambda other: other is not self._source):
            for cells, _ in source.blocks():
                fields = [field for field in (*self._fields("time"), "date") if field in cells]
                yield _stacked(cells.filter(pl.col("flaw").is_null()), fields)

    def _dated(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Joins times of day to the column of dates."""
        if self._clocks and "date" not in cells.columns and not self._options.time_format:
            raise InputError(
                "has times of day without dates; name the dates with --fields date=COLUMN"
            )
        return cells.with_columns(
            pl.concat_str(
                pl.col("date", field).cast(pl.String).str.strip_chars(), separator=" "
            ).alias(field)
            for field in self._clocks
            if "date" in cells.columns
        )


def _is_clock(cells: pl.Series) -> bool:
    head = cells.drop_nulls().head(100).cast(pl.String)
    return 2 * head.str.contains(times.TIME_OF_DAY).sum() > len(head)


def _stacked(cells: pl.DataFrame, fields: list[str]) -> pl.Series:
    """Join the text and float cells of several columns into one column of text."""
    columns = [cells[field].cast(pl.String) for field in fields if _is_loose(cells[field])]
    return pl.concat([pl.Series(dtype=pl.String), *columns])


def _is_loose(cells: pl.Series) -> bool:
    return cells.dtype == pl.String or cells.dtype.is_float()


def _parse_optional_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """Parse numbers, giving null for an empty cell and NaN for one that is no number."""
    numbers = parse_numbers(cells, mark)
    unread = numbers.is_null().arg_true()
    filled = cells[unread].cast(pl.String).str.strip_chars() != ""
    return numbers.scatter(unread.filter(filled), float("nan"))


def _parse_words(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None)
