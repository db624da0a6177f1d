"""Reads files of any format as blocks of typed rows, and collects the rows that are unusable."""

import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from tidewalk.errors import InputError, TidewalkError
from tidewalk.files.progress import progress
from tidewalk.files.read import containers
from tidewalk.files.read.cells import CellParser
from tidewalk.files.read.change_events import ChangeEvents, are_change_events
from tidewalk.files.read.columns import Chooser
from tidewalk.files.read.delimited import Delimited
from tidewalk.files.read.formats import JsonLines, Parquet, Source
from tidewalk.files.read.layouts import FOREIGN
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.rejects import LINES_PER_FILE, Rejects
from tidewalk.files.read.schemas import Schema
from tidewalk.files.read.text import File

FEW_REJECTS = 20
_JSON = r'\s*(\[\s*\{|\{\s*")'
_SEVERAL_LINES = r"\A\s*\{.*\}\s*\n\s*\S|\n\{.*\}\n\{"

Check = Callable[[pl.DataFrame, Source], pl.DataFrame]


class Reader:
    """Reads files, says what it took from each, and gathers their rejects."""

    def __init__(self, options: ReadOptions, say: Callable[[str], None]) -> None:
        self.options, self.say = options, say
        self.rejects = Rejects()
        self.notes: list[str] = []

    def tell(self, note: str) -> None:
        """Say something that a report should repeat."""
        self.notes.append(note)
        self.say(note)

    def open(self, paths: Sequence[Path], schema: Schema) -> list[Source]:
        """Choose the columns of these files, and of those in these folders and archives."""
        chooser, sources = Chooser.of(schema, self.options), []
        files = [File(path, path, self.options.encoding) for path in paths]
        files = self._members(files, Path.is_dir)
        files = self._members(files, lambda path: path.suffix.lower() == ".zip")
        stems = Counter(file.plain_name.stem for file in files)
        for file in files:
            name = file.plain_name.stem if len(stems) == len(files) else file.name.as_posix()
            with _blaming(file):
                sources.append(source := self._source(file, chooser, name))
            if source.doubt:
                self.tell(f"warning: {file.name}: {source.doubt}")
            levels = source.layout.id_folder
            source.own_name = file.name.absolute().parts[-levels - 1 :][0] if levels else name
        return sources

    def _members(self, files: list[File], holds_files: Callable[[Path], bool]) -> list[File]:
        found = []
        for file in files:
            with _blaming(file):
                many = holds_files(file.path)
                found += containers.members(file, self._folder(), self.tell) if many else [file]
        return found

    def _folder(self) -> Path:
        """Make a temporary folder, which lasts as long as the reader."""
        folder = tempfile.mkdtemp(prefix="tidewalk-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def _source(self, file: File, chooser: Chooser, name: str) -> Source:
        suffix = file.plain_name.suffix.lower()
        if not file.path.is_file():
            raise InputError("is not a regular file; save the data to one first")
        for refusal in (words for endings, words in FOREIGN.items() if suffix in endings.split()):
            raise InputError(f"is {refusal}")
        if suffix in (".parquet", ".pq"):
            return Parquet(file, chooser)
        if suffix in (".xlsx", ".xlsm"):
            file = containers.sheet_as_table(file, self.options.sheet, self._folder(), self.tell)
        elif suffix == ".gpx":
            points = containers.gpx_records(file, name)
            return JsonLines(containers.as_json_lines(file, points, self._folder()), chooser)
        elif re.match(_JSON, head := file.head()) or "json" in suffix:
            by_line = suffix in (".jsonl", ".ndjson") and not re.match(r"\s*\[\s*\{", head)
            if not (by_line or re.search(_SEVERAL_LINES, head)):
                file = containers.as_json_lines(file, containers.json_records(file), self._folder())
            changes = "op" in chooser.schema.fields and are_change_events(file)
            return (ChangeEvents if changes else JsonLines)(file, chooser)
        return Delimited(file, chooser)

    def rows(self, sources: list[Source], check: Check) -> Iterator[pl.DataFrame]:
        """Yield blocks of rows, with a column for each field found and the column `origin`.

        `check` returns the rows of a block to keep. It raises InputError if the file cannot
        be right, and sifts out single rows through `rejects`.
        """
        said = set()
        for source in sources:
            number, name = len(self.rejects.files), source.file.name
            self.rejects.files.append(name)
            before, parser, kept = self.rejects.reasons.copy(), None, 0
            with _blaming(source.file), progress(f"reading {name.name}") as report:
                for cells, done in source.blocks():
                    origin = pl.col("line").cast(pl.Int64) + number * LINES_PER_FILE
                    flaw = pl.col("flaw").is_not_null(), pl.col("flaw"), None
                    if not len(cells := self.rejects.sift(cells.with_columns(origin=origin), flaw)):
                        continue
                    if parser is None:
                        parser = CellParser(source, sources, self.options, cells)
                        if len(sources) <= 10 or parser.description not in said:
                            said.add(parser.description)
                            self.say(f"{name}: {parser.description}")
                    yield (rows := check(parser.parse(cells, self.rejects), source))
                    kept += len(rows)
                    report(done)
                self._refuse_mostly_unusable(self.rejects.reasons - before, kept, number, source)
            if parser is None:
                self.tell(f"{name.name}: no rows")
        if len(sources) > 10:
            self.say(f"read {len(sources):,} files")

    def _refuse_mostly_unusable(
        self, reasons: Counter[str], kept: int, file: int, source: Source
    ) -> None:
        """Refuse a file that is mostly rejected, since it is probably being read wrongly.

        Blank cells and failed fixes are common in good files, so they count only if no row is left.
        """
        usual = ("blank", "not valid") if kept else ()
        suspect = Counter(
            {reason: n for reason, n in reasons.items() if not reason.endswith(usual)}
        )
        if suspect.total() > (max(kept, FEW_REJECTS) if kept else 0):
            ((reason, _),) = suspect.most_common(1)
            remedy = "--time-format" if "is not a time" in reason else "--fields"
            raise InputError(
                f"{reasons.total():,} of {reasons.total() + kept:,} rows cannot be used, as on "
                f"{self.rejects.example(reason, file)}; check the columns taken, "
                f"and see {remedy}{source.schema.hint}"
            )


@contextmanager
def _blaming(file: File) -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise InputError(f"{file.name}: is nested too deeply, by hundreds of levels") from error
    except (TidewalkError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{file.name}: {str(error).splitlines()[0]}") from error
