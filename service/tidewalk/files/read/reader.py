"""Reads files of any format as blocks of typed rows, and collects the rows that are unusable."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from tidewalk.errors import InputError, TidewalkError
from tidewalk.files.progress import progress
from tidewalk.files.read import text
from tidewalk.files.read.cells import CellParser
from tidewalk.files.read.change_events import ChangeEvents, are_change_events
from tidewalk.files.read.columns import Columns
from tidewalk.files.read.delimited import Delimited
from tidewalk.files.read.formats import Gpx, JsonLines, Parquet, Source
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.rejects import LINES_PER_FILE, Rejects
from tidewalk.files.read.schemas import Schema

FORMATS: dict[str, type[Source]] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JsonLines),
    **dict.fromkeys((".parquet", ".pq"), Parquet),
    ".gpx": Gpx,
}
REMEDIES = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "is a workbook; save the sheet as CSV"),
    **dict.fromkeys((".zip", ".7z", ".tar", ".zst"), "is an archive; unpack it first"),
    **dict.fromkeys(
        (".gml", ".graphml", ".gexf", ".net", ".dot", ".gv", ".adjlist"),
        "is named like a graph format that is no table; export it as a list of edges",
    ),
}
FEW_REJECTS = 20

Check = Callable[[pl.DataFrame], pl.DataFrame]


class Reader:
    """Reads files, says what it took from each, and gathers their rejects."""

    def __init__(self, options: ReadOptions, say: Callable[[str], None]) -> None:
        self.options = options
        self.say = say
        self.rejects = Rejects()
        self.sources: list[Source] = []  # of the latest call to `rows`

    def rows(self, paths: Sequence[Path], schema: Schema, check: Check) -> Iterator[pl.DataFrame]:
        """Yield blocks of rows, with a column for each field found and the column `origin`.

        `check` returns the rows of a block to keep. It raises InputError if the file cannot
        be right, and sifts out single rows through `rejects`.
        """
        self.sources = sources = [self._open(path, schema) for path in paths]
        for source, name in zip(sources, _object_names(paths), strict=True):
            with _blaming(source.path), progress(f"reading {source.path.name}") as report:
                for rows, done in self._read(source, sources, schema, check):
                    if "id" in schema.fields and "id" not in rows.columns:
                        rows = rows.with_columns(id=pl.lit(name))
                    yield rows
                    report(done)

    def _open(self, path: Path, schema: Schema) -> Source:
        if self.options.id_from_name and "id" in schema.fields:
            schema = replace(schema, forms=tuple(form[1:] for form in schema.forms))
        columns = Columns(schema, self.options.fields)
        if columns.counts_frames and not (self.options.frame_rate or self.options.time_format):
            raise InputError("--fields names a column of frames; give --frame-rate")
        suffix = _unpacked(path).suffix.lower()
        with _blaming(path):
            if not path.is_file():
                raise InputError("is not a regular file; save the data to one first")
            if suffix in REMEDIES:
                raise InputError(REMEDIES[suffix])
            form, encoding = FORMATS.get(suffix, Delimited), self.options.encoding
            may_be_changes = form is JsonLines and "op" in schema.fields
            if may_be_changes and are_change_events(text.first_lines(path, encoding)):
                form = ChangeEvents
            source = form(path, encoding)
            source.choose(columns)
        return source

    def _read(
        self, source: Source, sources: list[Source], schema: Schema, check: Check
    ) -> Iterator[tuple[pl.DataFrame, float]]:
        file = len(self.rejects.files)
        self.rejects.files.append(source.path)
        before = self.rejects.reasons.copy()
        blocks = (block for block in source.blocks() if len(block[0]))
        first = next(blocks, None)
        if first is None:
            self.say(f"{source.path}: no rows")
            return
        parser = CellParser(source, sources, schema, self.options, first[0])
        self.say(f"{source.path}: {parser.description}")
        kept = 0
        for cells, done in chain([first], blocks):
            origin = pl.col("line").cast(pl.Int64) + file * LINES_PER_FILE
            rows = check(parser.parse(cells.with_columns(origin=origin), self.rejects))
            kept += len(rows)
            yield rows, done
        self._refuse_mostly_unusable(self.rejects.reasons - before, kept, file, schema)

    def _refuse_mostly_unusable(
        self, reasons: Counter[str], kept: int, file: int, schema: Schema
    ) -> None:
        """Refuse a file that is mostly rejected, since it is probably being read wrongly.

        Blank cells are common in good files, so they count only if no row is usable.
        """
        suspect = Counter(
            {reason: n for reason, n in reasons.items() if not (kept and reason.endswith("blank"))}
        )
        if suspect.total() > (max(kept, FEW_REJECTS) if kept else 0):
            ((reason, _),) = suspect.most_common(1)
            remedy = "--time-format" if "is not a time" in reason else "--fields"
            raise InputError(
                f"{reasons.total():,} of {reasons.total() + kept:,} rows cannot be used, as on "
                f"{self.rejects.example(reason, file)}; check the columns taken, "
                f"and see {remedy}{schema.hint}"
            )


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (TidewalkError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from error


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in text.UNPACKERS else path


def _object_names(paths: Sequence[Path]) -> list[str]:
    """Name the object that each file tracks after the file, or its path if file names repeat."""
    stems = [_unpacked(path).stem for path in paths]
    return stems if len(set(stems)) == len(stems) else [path.as_posix() for path in paths]
