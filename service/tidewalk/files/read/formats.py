"""Reads each file format as blocks of cells, with a column for each field that the file holds."""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import polars as pl
import polars.selectors as cs

from tidewalk.errors import InputError
from tidewalk.files.read.columns import Columns
from tidewalk.files.read.layouts import Layout, layout_of
from tidewalk.files.read.text import BLOCK_CHARACTERS, HEAD_CHARACTERS, File
from tidewalk.input_rules.edges import DELETED_FLAG

Blocks = Iterator[tuple[pl.DataFrame, float]]
Keys = tuple[str | int, ...]

_NESTED = r'^(\{(".*)?\}|\[([-\d"\[{].*)?\])$'
_ROW_CHARACTERS = 32  # turns the size of a block of text into that of a block of rows
NO_FLAW = pl.lit(None, pl.String).alias("flaw")


class Source(ABC):
    """One input file. `taken` maps each field to the name of the column that holds it."""

    names: list[str]
    layout = Layout()
    separator = ""
    own_name = ""  # the id of its pings, if it has no column of ids
    has_types = True  # whether the format itself tells a number from text

    def __init__(self, file: File, columns: Columns) -> None:
        self.file = file
        columns = self._open(columns).following(self.layout)
        self.schema, self.given, self.chosen = columns.schema, columns.given, columns.choose(self)
        self.taken = {field: self.names[index] for field, index in self.chosen.items()}

    @abstractmethod
    def _open(self, columns: Columns) -> Columns:
        """Set `names` and `layout`, and return what is to choose among the columns."""

    @abstractmethod
    def _cells(self, wanted: dict[str, int], size: int | None) -> Blocks:
        """Yield blocks of about `size` characters, with these columns under these keys."""

    @abstractmethod
    def holds_numbers(self, index: int) -> bool:
        """Whether a column starts with numbers."""

    def blocks(self) -> Blocks:
        """Yield blocks of cells, each with the share of the file that has been read so far.

        Beside the fields are the columns `line`, and `flaw`: why a line is no row.
        """
        return self._cells(self.chosen, None)

    def sample(self, index: int, large: bool = False) -> pl.Series:
        """Return a column's first values as text, without blanks."""
        with suppress(pl.exceptions.PolarsError):  # lists and images have no text
            size = BLOCK_CHARACTERS if large else HEAD_CHARACTERS
            for cells, _ in self._cells({"cell": index}, size):
                values = cells.filter(pl.col("flaw").is_null())["cell"].cast(pl.String)
                return values.str.strip_chars().replace("", None).drop_nulls()
        return pl.Series(dtype=pl.String)


class JsonLines(Source):
    def _open(self, columns: Columns) -> Columns:
        self._first: dict[Keys, list[Any]] = defaultdict(list)
        for path, value in chain.from_iterable(map(_leaves, self._first_records())):
            self._first[path] += [] if value is None or self._first[path][50:] else [value]
        self._paths = list(self._first)
        if not self._paths:
            raise InputError("has no JSON objects, whose keys would name the columns")
        self.names = [".".join(map(str, path)) for path in self._paths]
        self.layout = layout_of("\n".join(self.names))
        # A key such as "op" may turn up for the first time far down the file.
        later = {"op", "weight", "node", "source", "target", DELETED_FLAG} - columns.given.keys()
        self._later = [field for field in columns.schema.optional if field in later]
        return columns

    def _first_records(self) -> Iterable[Any]:
        return first_records(self.file)

    def holds_numbers(self, index: int) -> bool:
        types = {*map(type, self._first[self._paths[index]])}
        return bool(types) and types <= {int, float}

    def blocks(self) -> Blocks:
        later = {field: len(self.names) + n for n, field in enumerate(self._later)}
        return self._cells(later | self.chosen, None)

    def _cells(self, wanted: dict[str, int], size: int | None) -> Blocks:
        paths, record = [*self._paths, *zip(self._later)], pl.col("record")
        cells = {key: record.str.json_path_match(_json_path(paths[n])) for key, n in wanted.items()}
        cell = pl.col(*cells)
        flaw = (
            pl.when(pl.all_horizontal(cell.is_null()) & record.str.contains(r"\S"))
            .then(pl.lit("not a JSON event"))
            .when(pl.any_horizontal(cell.str.contains(_NESTED)))
            .then(pl.lit("an object or array stands for a value"))
        )
        for block in self.file.blocks(size):
            lines = pl.read_lines(block.data, name="record")[1:].with_columns(**cells)
            line = pl.int_range(pl.len()) + block.first_line
            yield lines.select(cell, line=line, flaw=flaw), block.done


class Parquet(Source):
    def _open(self, columns: Columns) -> Columns:
        table = pl.scan_parquet(self.file.path.resolve(), glob=False, hive_partitioning=True)
        while nested := cs.expand_selector(table, cs.struct()):
            table = table.unnest(nested, separator=".")
        self._table, self.names = table, table.collect_schema().names()
        self.layout = layout_of("\n".join(self.names))
        return columns

    def holds_numbers(self, index: int) -> bool:
        return self._table.collect_schema().dtypes()[index].is_numeric()

    def _cells(self, wanted: dict[str, int], size: int | None) -> Blocks:
        count = self._table.select(pl.len()).collect().item()
        table = self._table.select(**{key: pl.nth(index) for key, index in wanted.items()})
        binary = table.select(cs.binary()).head(100).collect()
        table = table.with_row_index("line", 1).with_columns(
            NO_FLAW,
            (cs.categorical() | cs.enum()).cast(pl.String),
            cs.duration().dt.total_seconds(fractional=True),
            *(_uuid_text(pl.col(each.name)) for each in binary if _are_uuids(each.drop_nulls())),
        )
        rows = (size or BLOCK_CHARACTERS) // _ROW_CHARACTERS
        for frame in (table.head(rows) if size else table).collect_batches(chunk_size=rows):
            yield frame, frame["line"][-1] / count


def first_records(file: File) -> Iterator[Any]:
    for line in file.head().split("\n")[:1000]:
        with suppress(ValueError):
            yield json.loads(line)


def _are_uuids(values: pl.Series) -> bool:
    return {*map(len, values)} == {16} and not all(map(bytes.isascii, values))


def _uuid_text(values: pl.Expr) -> pl.Expr:
    return values.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")


def _leaves(value: Any, path: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if isinstance(value, list) and path[-1:] == ("coordinates",):
        value = dict(enumerate(value[:2] if len(value) <= 3 else ()))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    elif path:
        yield path, value


def _json_path(path: Keys) -> str:
    return "$" + "".join(f"[{json.dumps(key, ensure_ascii=False)}]" for key in path)
