"""Parses a file's cells into typed values, in the spellings that its first block shows."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl
import polars.selectors as cs

from tidewalk.errors import InputError
from tidewalk.files.read import attributes, times
from tidewalk.files.read.day_order import DayOrder
from tidewalk.files.read.formats import Source
from tidewalk.files.read.ids import IdParser
from tidewalk.files.read.names import plain
from tidewalk.files.read.numbers import BLANKS, decimal_mark, parse_numbers, refuse_rounded
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.rejects import EMPTY, Fault, Rejects
from tidewalk.files.read.schemas import ATTRIBUTE
from tidewalk.files.read.values import mostly

_TEXT = "text of "
_NOUNS = {"id": "an id", "time": "a time", "number": "a number", "word": "a word"}


class CellParser:
    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        sample: pl.DataFrame,
        day_order: Callable[[Source], DayOrder],
    ) -> None:
        """`day_order` may read whole files, so it is asked only if the order matters."""
        self._source, self._options, self._day_order = source, options, day_order
        schema = source.schema
        self._kinds = {
            f: kind for f, (kind, *_) in schema.fields.items() if f in sample and f != "date"
        }
        self._notes = [source.layout.name]
        self._clocks = [field for field in self._fields("time") if _is_clock(sample[field])]
        if self._clocks and "date" not in sample and not options.time_format:
            raise InputError("has times of day without dates; name those with --fields date=COLUMN")
        sample = self._dated(sample)
        further = [ATTRIBUTE + name for name in schema.attributes]
        self._numeric = [field for field in further if attributes.is_numeric(sample[field])]
        numbers = _stacked(sample, self._fields("number", "time") + self._numeric)
        self._mark = options.decimal or decimal_mark(numbers, source.separator)
        self._parsers = {field: self._parser(field, sample) for field in (*self._kinds, *further)}

    @property
    def description(self) -> str:
        """A line for the user that names the columns taken, and how they are read."""
        source = self._source
        own = {"id": "the folder's name" if source.layout.id_folder else "the file's name"}
        taken = (own if "id" in source.schema.fields else {}) | source.taken
        shown = [field for field in taken if field != "date" or self._clocks]
        columns = ", ".join(f"{field.removeprefix(ATTRIBUTE)} = {taken[field]}" for field in shown)
        notes = [columns, *self._notes, "decimal commas" * (self._mark == ",")]
        return "; ".join(filter(None, dict.fromkeys(notes)))

    def parse(self, cells: pl.DataFrame, rejects: Rejects) -> pl.DataFrame:
        """Return the usable rows. The others go to `rejects`."""
        cells = self._dated(cells)
        rows = pl.DataFrame({field: parse(cells[field]) for field, parse in self._parsers.items()})
        rows = rows.with_columns(cells["origin"])
        gaps = rows.select(pl.any_horizontal(pl.col(*self._kinds).is_null())).to_series()
        if not gaps.any():
            return rows
        texts = pl.col(*self._kinds).cast(pl.String).str.strip_chars().fill_null("")
        doubted = rows.filter(gaps).hstack(cells.filter(gaps).select(texts.name.prefix(_TEXT)))
        kept = rejects.sift(doubted, *self._faults())["origin"]
        return rows.filter(~gaps | pl.col("origin").is_in(kept.implode()))

    def _faults(self) -> Iterator[Fault]:
        yield pl.all_horizontal(cs.starts_with(_TEXT) == ""), EMPTY, None
        for field, kind in self._kinds.items():
            text, unread = pl.col(_TEXT + field), pl.col(field).is_null()
            blank = text == "" if kind == "id" else text.is_in(BLANKS)
            yield unread & ~blank, f"{field} is not {_NOUNS[kind]}", text.str.head(100)
            if field not in self._source.schema.optional:
                yield unread, f"{field} is blank", None

    def _fields(self, *kinds: str) -> list[str]:
        return [field for field, kind in self._kinds.items() if kind in kinds]

    def _parser(self, field: str, sample: pl.DataFrame) -> times.Parser:
        source = self._source
        match self._kinds.get(field):
            case "id":
                ids = _stacked(sample, self._fields("id"))
                return IdParser(ids, unescape=bool(source.separator))
            case "time":
                return self._time_parser(
                    source.taken[field], sample[field], sample.get_column("date", default=None)
                )
            case "number" if field in source.schema.optional:
                return partial(_parse_optional_numbers, mark=self._mark)
            case "number":
                return partial(parse_numbers, mark=self._mark)
            case "word":
                return _parse_words
        if source.chosen[field].index in source.typed_numbers:
            return attributes.parse_typed_numbers
        if field in self._numeric:
            return partial(attributes.parse_numeric_text, mark=self._mark)
        return attributes.parse_text

    def _time_parser(self, column: str, cells: pl.Series, dates: pl.Series | None) -> times.Parser:
        refuse_rounded(cells, times.ROUNDED_EPOCH, "time")
        options = self._options
        parser = times.time_parser(cells, options, self._mark, self._day_first)
        if self._source.schema.times_only_order or options.time_format or options.frame_rate:
            return parser
        if plain(column).startswith("frame"):
            raise InputError(f"the column {column!r} counts frames; give --frame-rate")
        if parse_numbers(cells.head(10), self._mark).count() and (seconds := parser(cells)).count():
            times.refuse_other_units(seconds, column, dates)
        return parser

    def _day_first(self) -> bool:
        day_first = self._source.layout.day_first or self._day_order(self._source).is_day_first()
        self._notes.append("day first" if day_first else "month first")
        return day_first

    def _dated(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Join times of day to the column of dates."""
        both = {f: pl.col("date", f).cast(pl.String).str.strip_chars() for f in self._clocks}
        joined = (pl.concat_str(parts, separator=" ").alias(f) for f, parts in both.items())
        return cells.with_columns(joined) if "date" in cells else cells


def dates_in(source: Source) -> Iterator[pl.Series]:
    """Yield the cells of a file's times and dates, a block at a time."""
    fields = [field for field, (kind, *_) in source.schema.fields.items() if kind == "time"]
    for cells, _ in source.blocks():
        present = [field for field in (*fields, "date") if field in cells]
        yield _stacked(cells.filter(pl.col("flaw").is_null()), present)


def _is_clock(cells: pl.Series) -> bool:
    return mostly(cells.drop_nulls().head(100).cast(pl.String), times.TIME_OF_DAY)


def _stacked(cells: pl.DataFrame, fields: list[str]) -> pl.Series:
    """Join the text and float cells of several columns into one column of text."""
    loose = cells.select(fields).select(cs.string() | cs.float()).cast(pl.String)
    return pl.concat([pl.Series(dtype=pl.String), *loose])


def _parse_optional_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """Parse numbers, giving null for an empty cell and NaN for one that is no number."""
    numbers = parse_numbers(cells, mark)
    unread = numbers.is_null().arg_true()
    filled = cells[unread].cast(pl.String).str.strip_chars() != ""
    return numbers.scatter(unread.filter(filled), float("nan"))


def _parse_words(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None)
