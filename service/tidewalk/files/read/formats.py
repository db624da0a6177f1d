"""Reads each file format as blocks of cells, with a column for each field that the file holds."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl
import polars.selectors as cs

from tidewalk.errors import InputError
from tidewalk.files.read import text
from tidewalk.files.read.columns import Columns
from tidewalk.input_rules.edges import DELETED_FLAG

BLOCK_ROWS = 250_000
_NESTED = r'^(\{(".*)?\}|\[([-\d"\[{].*)?\])$'
NO_FLAW = pl.lit(None, pl.String).alias("flaw")


class Source(ABC):
    """One input file. `taken` maps each field to the name of the column that holds it."""

    taken: dict[str, str]
    numeric: Sequence[str] = ()  # the names of the columns that start with numbers
    has_types = False  # whether the format itself tells a number from text
    passed_over = 0  # messages that are sound, and stand for no row
    separator = ""
    day_first = False

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding

    @abstractmethod
    def choose(self, columns: Columns) -> None:
        """Decide which column holds each field and store that in `taken`, or raise InputError."""

    @abstractmethod
    def blocks(self) -> Iterator[tuple[pl.DataFrame, float]]:
        """Yield blocks of cells, each with the share of the file that has been read so far.

        Beside the fields are the columns `line`, and `flaw`: why a row is broken as a whole.
        """


class JsonLines(Source):
    has_types = True

    def choose(self, columns: Columns) -> None:
        lines = text.first_lines(self.path, self.encoding)
        values = [leaf for line in lines for leaf in _leaves(_record(line))]
        paths = list(dict(values))
        self.numeric = numeric_keys([(".".join(path), value) for path, value in values])
        if not paths:
            raise InputError("is not JSON Lines, which has one whole JSON object on each line")
        chosen = columns.require([".".join(path) for path in paths])
        self.taken = {field: ".".join(paths[index]) for field, index in chosen.items()}
        # A key such as "op" may turn up for the first time far down the file.
        later = {"op", "weight", "node", "source", "target", DELETED_FLAG}
        later &= {*columns.schema.optional}
        self._paths: dict[str, tuple[str, ...]] = {
            field: (field,) for field in later - columns.given.keys()
        }
        self._paths |= {field: paths[index] for field, index in chosen.items()}

    def blocks(self) -> Iterator[tuple[pl.DataFrame, float]]:
        record = pl.col("record")
        cells = {
            field: record.str.json_path_match(_json_path(path))
            for field, path in self._paths.items()
        }
        cell = pl.col(*cells)
        flaw = (
            pl.when(pl.all_horizontal(cell.is_null()))
            .then(pl.lit("not a JSON event"))
            .when(pl.any_horizontal(cell.str.contains(_NESTED)))
            .then(pl.lit("an object or array stands for a value"))
        )
        for block in text.blocks(self.path, self.encoding):
            lines = numbered(pl.read_lines(block.data, name="record"), block)
            frame = lines.filter(record.str.contains(r"\S")).select("line", **cells)
            yield frame.with_columns(flaw=flaw), block.done


class Parquet(Source):
    has_types = True

    def choose(self, columns: Columns) -> None:
        self._table = pl.scan_parquet(self.path.resolve(), glob=False)
        while nested := [
            n for n, kind in self._table.collect_schema().items() if kind == pl.Struct
        ]:
            self._table = self._table.unnest(nested, separator=".")
        names = self._table.collect_schema().names()
        self.numeric = cs.expand_selector(self._table, cs.numeric())
        self.taken = {field: names[index] for field, index in columns.require(names).items()}
        self._cells = {field: pl.nth(names.index(name)) for field, name in self.taken.items()}

    def blocks(self) -> Iterator[tuple[pl.DataFrame, float]]:
        count = self._table.select(pl.len()).collect().item()
        table = self._table.select(**self._cells).with_row_index("line", 1)
        table = table.with_columns(
            NO_FLAW,
            (cs.categorical() | cs.enum()).cast(pl.String),
            cs.duration().dt.total_seconds(fractional=True),
        )
        for frame in table.collect_batches(chunk_size=BLOCK_ROWS):
            yield frame, frame["line"][-1] / count


class Gpx(Source):
    """A GPX file, which holds the track of one object. The file's name is that object's id."""

    def choose(self, columns: Columns) -> None:
        if "lat" not in columns.schema.fields:
            raise InputError(f"is GPX, which holds pings and no {columns.schema.noun}")
        if columns.schema.attributes:
            raise InputError(f"is GPX, which has no attribute {columns.schema.attributes[0]!r}")
        self.taken = {"time": "time", "lat": "lat", "lon": "lon"}

    def blocks(self) -> Iterator[tuple[pl.DataFrame, float]]:
        try:
            with self.path.open("rb") as packed:
                root = ElementTree.parse(text.open_bytes(self.path, packed))
        except (ElementTree.ParseError, EOFError, LookupError, ValueError) as error:
            raise InputError(f"is not well-formed GPX: {error}") from error
        tracks = [
            pl.DataFrame(
                [
                    (point.findtext("{*}time"), point.get("lat"), point.get("lon"))
                    for point in track.iterfind(".//{*}trkpt")
                ],
                dict.fromkeys(self.taken, pl.String),
                orient="row",
            )
            for track in root.iterfind("{*}trk")
        ]
        if not tracks:
            raise InputError("has no tracks; routes and waypoints say nothing of movement")
        if _overlap(tracks):
            raise InputError("has tracks that overlap in time; save one file for each object")
        yield pl.concat(tracks).with_row_index("line", 1).with_columns(NO_FLAW), 1.0


def numbered(rows: pl.DataFrame, block: text.Block) -> pl.DataFrame:
    """Add line numbers to rows that were read one to a line from `block`."""
    return rows[1:].with_columns(line=pl.int_range(pl.len()) + block.first_line)


def numeric_keys(cells: list[tuple[str, Any]]) -> list[str]:
    """Return the keys whose JSON values are numbers, but for any nulls."""
    numeric = {key: None for key, value in cells if type(value) in (int, float)}
    other = {key for key, value in cells if type(value) not in (int, float, type(None))}
    return [key for key in numeric if key not in other]


def _overlap(tracks: list[pl.DataFrame]) -> bool:
    times = (track["time"].drop_nulls() for track in tracks)
    spans = sorted((str(time.min()), str(time.max())) for time in times if len(time))
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def _record(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    elif path:
        yield path, value


def _json_path(path: tuple[str, ...]) -> str:
    return "$" + "".join(f"[{json.dumps(key, ensure_ascii=False)}]" for key in path)
