"""Reads files of any format as blocks of typed rows, and collects the rows that are unusable."""

import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.locations import Location
from tidewalk.files.progress import progress
from tidewalk.files.read import containers
from tidewalk.files.read.cells import CellParser, dates_in
from tidewalk.files.read.change_events import ChangeEvents, are_change_events
from tidewalk.files.read.columns import Chooser
from tidewalk.files.read.day_order import DayOrder
from tidewalk.files.read.delimited import Delimited
from tidewalk.files.read.formats import JsonLines, Parquet, Source
from tidewalk.files.read.layouts import FOREIGN
from tidewalk.files.read.listing import PARQUET, WORKBOOKS, blaming, fetched, list_files
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.rejects import LINES_PER_FILE, Rejects
from tidewalk.files.read.schemas import Schema
from tidewalk.files.read.text import File

FEW_REJECTS = 20
_FEW_FILES = 10
_JSON = r'\s*(\[\s*\{|\{\s*")'
_SEVERAL_LINES = r"\A\s*\{.*\}\s*\n\s*\S|\n\{.*\}\n\{"

Check = Callable[[pl.DataFrame, Source], pl.DataFrame]


@dataclass
class Reading:
    """How far one file has been read, or one part of it."""

    number: int  # of the file, among `Rejects.files`
    description: str = ""  # of the columns taken, once there has been a row
    kept: int = 0
    last_line: int = 0
    done: float = 0.0


class Reader:
    """Reads files, says what it took from each, and gathers their rejects."""

    def __init__(
        self, options: ReadOptions, say: Callable[[str], None], temporary: str | None = None
    ) -> None:
        self.options, self.say, self._temporary = options, say, temporary
        self.rejects = Rejects()
        self.notes: list[str] = []
        self._described: set[str] = set()

    def tell(self, note: str) -> None:
        """Say something that a report should repeat."""
        self.notes.append(note)
        self.say(note)

    def open(self, paths: Sequence[Location], schema: Schema) -> list[Source]:
        """Choose the columns of these files, and of those in these folders and archives."""
        chooser = Chooser.of(schema, self.options)
        return list(self.sources(list_files(paths, self.options.encoding, self.tell), chooser))

    def sources(self, files: Sequence[File], chooser: Chooser) -> Iterator[Source]:
        for listed, file in zip(files, fetched(files, self._folder), strict=True):
            with blaming(file.name):
                source = self._source(file, chooser)
            if source.doubt:
                self.tell(f"warning: {file.name}: {source.doubt}")
            levels, parts = (
                source.layout.id_folder,
                (*listed.path.parts, *Path(listed.member).parts),
            )
            source.own_name = parts[-levels - 1 :][0] if levels else file.label
            yield source

    def _folder(self) -> Path:
        """Make a temporary folder, which lasts as long as the reader."""
        folder = tempfile.mkdtemp(prefix="tidewalk-", dir=self._temporary)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def _source(self, file: File, chooser: Chooser) -> Source:
        suffix = file.plain_name.suffix.lower()
        for refusal in (words for endings, words in FOREIGN.items() if suffix in endings.split()):
            raise InputError(f"is {refusal}")
        if suffix in PARQUET:
            return Parquet(file, chooser)
        if suffix in WORKBOOKS:
            file = containers.sheet_as_table(file, self.options.sheet, self._folder(), self.tell)
        elif suffix == ".gpx":
            points = containers.gpx_records(file)
            return JsonLines(containers.as_json_lines(file, points, self._folder()), chooser)
        elif re.match(_JSON, head := file.head()) or "json" in suffix:
            by_line = suffix in (".jsonl", ".ndjson") and not re.match(r"\s*\[\s*\{", head)
            of_edges, layout = "op" in chooser.schema.fields, None
            if not (by_line or re.search(_SEVERAL_LINES, head)):
                records = containers.json_records(document := containers.json_document(file))
                layout, alone = containers.node_link(document, records) if of_edges else (None, [])
                file = containers.as_json_lines(file, records + alone, self._folder())
            if of_edges and are_change_events(file):
                return ChangeEvents(file, chooser)
            return JsonLines(file, chooser, layout=layout)
        return Delimited(file, chooser)

    def rows(self, sources: list[Source], check: Check) -> Iterator[pl.DataFrame]:
        """Yield blocks of rows, with a column for each field found and the column `origin`.

        `check` returns the rows of a block to keep. It raises InputError if the file cannot
        be right, and sifts out single rows through `rejects`.
        """
        order_of = cache(lambda source: DayOrder.of(dates_in(source)))

        def day_order(source: Source) -> DayOrder:
            return DayOrder.first_among(map(order_of, chain([source], sources)))

        def parser_for(source: Source, cells: pl.DataFrame) -> CellParser:
            parser = CellParser(source, self.options, cells, day_order)
            self.describe(source.file, parser.description, len(sources))
            return parser

        for source in sources:
            name, before = source.file.name, self.rejects.reasons.copy()
            reading = Reading(self.rejects.add_file(name))
            with blaming(name), progress(f"reading {name.name}") as report:
                for rows in self.parsed(source, reading, parser_for, check):
                    yield rows
                    report(reading.done)
                self.conclude(reading, self.rejects.reasons - before, source.schema)
        self.count_files(len(sources))

    def parsed(
        self,
        source: Source,
        reading: Reading,
        parser_for: Callable[[Source, pl.DataFrame], CellParser],
        check: Check,
    ) -> Iterator[pl.DataFrame]:
        """Yield one source's rows. Its first cells go to `parser_for`."""
        origin = pl.col("line").cast(pl.Int64) + reading.number * LINES_PER_FILE
        flaw, parser = (pl.col("flaw").is_not_null(), pl.col("flaw"), None), None
        for cells, reading.done in source.blocks():
            reading.last_line = cells["line"][-1] if len(cells) else reading.last_line
            if len(cells := self.rejects.sift(cells.with_columns(origin=origin), flaw)):
                parser = parser or parser_for(source, cells)
                reading.description = parser.description
                yield (rows := check(parser.parse(cells, self.rejects), source))
                reading.kept += len(rows)

    def describe(self, file: File, description: str, file_count: int) -> None:
        """Name a file's columns. Among many files, only if they are not those of an earlier one."""
        if file_count <= _FEW_FILES or description not in self._described:
            self._described.add(description)
            self.say(f"{file.name}: {description}")

    def count_files(self, count: int) -> None:
        if count > _FEW_FILES:
            self.say(f"read {count:,} files")

    def conclude(self, reading: Reading, reasons: Counter[str], schema: Schema) -> None:
        """Refuse a file that is mostly rejected, since it is probably being read wrongly.

        Blank cells and failed fixes are common in good files, so they count only if no row is left.
        """
        kept = reading.kept
        usual = ("blank", "not valid") if kept else ()
        suspect = Counter(
            {reason: n for reason, n in sorted(reasons.items()) if not reason.endswith(usual)}
        )
        if suspect.total() > (max(kept, FEW_REJECTS) if kept else 0):
            ((reason, _),) = suspect.most_common(1)
            remedy = "--time-format" if "is not a time" in reason else "--fields"
            raise InputError(
                f"{reasons.total():,} of {reasons.total() + kept:,} rows cannot be used, as on "
                f"{self.rejects.example(reason, reading.number)}; check the columns taken, "
                f"and see {remedy}{schema.hint}"
            )
        if not reading.description:
            self.tell(f"{self.rejects.files[reading.number].name}: no rows")
