"""Reads each file format as blocks of cells, with a column for each field that the file holds."""

import copy
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

import polars as pl
import polars.selectors as cs

from tidewalk.errors import InputError
from tidewalk.files.read.columns import Chooser
from tidewalk.files.read.layouts import Layout, layout_of
from tidewalk.files.read.text import BLOCK_CHARACTERS, HEAD_CHARACTERS, File
from tidewalk.files.read.values import Column
from tidewalk.input_rules.edges import DELETED_FLAG

Blocks = Iterator[tuple[pl.DataFrame, float]]
Keys = tuple[str | int, ...]

_NESTED = r'^(\{(".*)?\}|\[([-\d"\[{].*)?\])$'
_LATE_KEYS = (
    "op",
    "weight",
    "node",
    "source",
    "target",
    DELETED_FLAG,
)  # may first turn up far down
_ROW_CHARACTERS = 32  # turns the size of a block of text into that of a block of rows
NO_FLAW = pl.lit(None, pl.String).alias("flaw")


class Source(ABC):
    """One input file. `chosen` has each field's column, and `taken` what to call it."""

    separator = ""
    own_name = ""  # the id of its pings, if it has no column of ids
    doubt = ""  # about how it is read, for a warning
    typed_numbers: Container[int] = ()  # the columns that the format itself declares numbers

    def __init__(
        self, file: File, names: list[str], chooser: Chooser, layout: Layout | None = None
    ) -> None:
        self.file, self.layout = file, layout or layout_of("\n".join(names))
        chooser = chooser.following(self.layout)
        self.schema, self.given = chooser.schema, chooser.given
        self.columns = [Column(names, index, self._sample) for index in range(len(names))]
        self.chosen = chooser.choose(self.columns)
        self.taken = {field: column.name for field, column in self.chosen.items()}
        self._wanted = {field: column.index for field, column in self.chosen.items()}

    @abstractmethod
    def _cells(self, wanted: dict[str, int], size: int | None) -> Blocks:
        """Yield blocks of about `size` characters, with these columns under these keys."""

    def blocks(self) -> Blocks:
        """Yield blocks of cells, each with the share of the file that has been read so far.

        Beside the fields are the columns `line`, and `flaw`: why a line is no row.
        """
        return self._cells(self._wanted, None)

    def part(self, index: int, count: int) -> Self | None:
        """One of so many parts, which have each row once. Some may be None, but not the first."""
        part, span = copy.copy(self), self._span(index, count)
        part.file = self.file._replace(part=span)
        return part if span or not index else None

    def _span(self, index: int, count: int) -> range:
        size = self.file.size
        borders = (
            self.file.border(size * n // count, size * (n + 1) // count) if n else 0
            for n in range(index, count)
        )
        start = next(borders)
        return range(0) if start is None else range(start, next(filter(None, borders), size))

    def _sample(self, index: int, large: bool) -> pl.Series:
        """Return a column's first values as text, without blanks."""
        with suppress(pl.exceptions.PolarsError):  # lists and images have no text
            size = BLOCK_CHARACTERS if large else HEAD_CHARACTERS
            for cells, _ in self._cells({"cell": index}, size):
                values = cells.filter(pl.col("flaw").is_null())["cell"].cast(pl.String)
                return values.str.strip_chars().replace("", None).drop_nulls()
        return pl.Series(dtype=pl.String)


class JsonLines(Source):
    def __init__(
        self,
        file: File,
        chooser: Chooser,
        records: Iterable[Any] | None = None,
        layout: Layout | None = None,
    ) -> None:
        """The columns are the keys in `records`, which are the file's first unless given."""
        self._first: dict[Keys, list[Any]] = defaultdict(list)
        for path, value in chain.from_iterable(map(_leaves, records or first_records(file))):
            self._first[path] += [] if value is None else [value]
        if not self._first:
            raise InputError("has no JSON objects, whose keys would name the columns")
        self._paths, types = list(self._first), ({*map(type, v)} for v in self._first.values())
        self.typed_numbers = [n for n, each in enumerate(types) if each and each <= {int, float}]
        super().__init__(file, [".".join(map(str, path)) for path in self._paths], chooser, layout)
        for field in self.schema.optional:
            if field in _LATE_KEYS and field not in self.given | self.chosen:
                self._wanted[field] = len(self._paths)
                self._paths.append((field,))

    def _cells(self, wanted: dict[str, int], size: int | None) -> Blocks:
        paths, record = self._paths, pl.col("record")
        cells = {key: record.str.json_path_match(_json_path(paths[n])) for key, n in wanted.items()}
        cell = pl.col(*cells)
        flaw = (
            pl.when(pl.all_horizontal(cell.is_null()) & record.str.contains(r"\S"))
            .then(pl.lit("not a JSON event, or one without any of the fields"))
            .when(pl.any_horizontal(cell.str.contains(_NESTED)))
            .then(pl.lit("an object or array stands for a value"))
        )
        for block in self.file.blocks(size):
            lines = pl.read_lines(block.data, name="record")[1:].with_columns(**cells)
            line = pl.int_range(pl.len()) + block.first_line
            yield lines.select(cell, line=line, flaw=flaw), block.done


class Parquet(Source):
    def __init__(self, file: File, chooser: Chooser) -> None:
        self._table = pl.scan_parquet(
            Path(str(file.path)).resolve(), glob=False, hive_partitioning=True
        )
        while nested := cs.expand_selector(self._table, cs.struct()):
            self._table = self._table.unnest(nested, separator=".")
        types = self._table.collect_schema()
        self.typed_numbers = [n for n, each in enumerate(types.dtypes()) if each.is_numeric()]
        self._count = self._table.select(pl.len()).collect().item()
        super().__init__(file, types.names(), chooser)

    def _span(self, index: int, count: int) -> range:
        return range(-(-self._count * index // count), -(-self._count * (index + 1) // count))

    def _cells(self, wanted: dict[str, int], size: int | None) -> Blocks:
        part = self.file.part or range(self._count)
        table = self._table.select(**{key: pl.nth(index) for key, index in wanted.items()})
        binary = table.select(cs.binary()).head(100).collect()
        table = table.slice(part.start, len(part)).with_row_index("line", part.start + 1)
        table = table.with_columns(
            NO_FLAW,
            (cs.categorical() | cs.enum()).cast(pl.String),
            cs.duration().dt.total_seconds(fractional=True),
            *(_uuid_text(pl.col(each.name)) for each in binary if _are_uuids(each.drop_nulls())),
        )
        rows = (size or BLOCK_CHARACTERS) // _ROW_CHARACTERS
        for frame in (table.head(rows) if size else table).collect_batches(chunk_size=rows):
            yield frame, frame["line"][-1] / self._count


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
