"""Shares files out among tasks, and is the task that reads some of them into sorted runs."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.archive.cluster import worker_folder
from tidewalk.files.archive.scratch import Scratch, UnseenError
from tidewalk.files.locations import path_of, reaching, store_of
from tidewalk.files.read.cells import CellParser, dates_in
from tidewalk.files.read.columns import Chooser
from tidewalk.files.read.day_order import DayOrder
from tidewalk.files.read.external_sort import OrderedRows, Page
from tidewalk.files.read.formats import Source
from tidewalk.files.read.listing import WORKBOOKS, blaming, is_read_in_place
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.pings import PingCheck
from tidewalk.files.read.reader import Reader, Reading
from tidewalk.files.read.rejects import Rejects
from tidewalk.files.read.text import UNPACKERS, File
from tidewalk.files.report.samples import PingSample

MOST_BYTES, FEWEST_BYTES = 256_000_000, 4_000_000  # for one task
FEWEST_PART_BYTES = 64_000_000  # each part reads its file's first block too
_OPENING_BYTES = 1_000_000  # so many take as long to read as a file takes to open


class Part(NamedTuple):
    file: File
    number: int  # of the file
    place: int = 0  # among so many parts
    of: int = 1
    day_order: DayOrder | None = None  # once all files have been asked


class Share(NamedTuple):
    """What one task reads."""

    parts: list[Part]
    chooser: Chooser
    options: ReadOptions
    scratch: Scratch
    sampled: bool


@dataclass
class PartRead:
    """All that the command must know to speak of a part as if it had read it."""

    part: Part
    reading: Reading
    first_line: int = 1  # as the part numbers it
    notes: list[str] = field(default_factory=list)
    axes: tuple[str, ...] = ()
    rejected: list[Page] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    error: str = ""


class ShareRead(NamedTuple):
    parts: list[PartRead]  # up to the first that has an error
    runs: list[list[Page]]
    text_ids: bool
    sample: PingSample


def shared_out(files: Sequence[File], threads: int) -> list[list[Part]]:
    """Group small files and divide large ones, so that each thread gets a few tasks."""
    members = Counter(file.path for file in files if file.member)
    weights = [file.size // (members[file.path] or 1) + _OPENING_BYTES for file in files]
    target = min(max(sum(weights) // (4 * threads), FEWEST_BYTES), MOST_BYTES)
    groups: list[list[Part]] = []
    room = 0
    for number, (file, weight) in enumerate(zip(files, weights, strict=True)):
        count = round(file.size / max(target, FEWEST_PART_BYTES)) if _is_divisible(file) else 1
        if count > 1:
            groups += [[Part(file, number, place, count)] for place in range(count)]
            room = 0
        elif weight <= room:
            groups[-1].append(Part(file, number))
            room -= weight
        else:
            groups.append([Part(file, number)])
            room = target - weight
    return groups


def _is_divisible(file: File) -> bool:
    whole = (*UNPACKERS, *WORKBOOKS, ".gpx")
    return is_read_in_place(file) and file.path.suffix.lower() not in whole


def require_sight(share: Share) -> None:
    """Refuse to work where the scratch folder or a file is missing, or is another of that name."""
    with _unseen("give --scratch a folder or URL that all machines share"):
        if not share.scratch.is_in_use():
            raise InputError(f"cannot see the folder {share.scratch.folder}")
    for path, size in {part.file.path: part.file.size for part in share.parts}.items():
        with _unseen("inputs must be URLs, or have the same path on all machines"), reaching(path):
            try:
                found = store_of(path).size(path_of(path)) or 0
            except FileNotFoundError:
                raise InputError(f"cannot see {path}") from None
            if found != size:
                raise InputError(f"finds {found:,} bytes in {path}, and this command {size:,}")


@contextmanager
def _unseen(remedy: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise UnseenError(f"{error}; {remedy}") from error


class _OrderUnknown(Exception):
    """A file's first dates do not show whether they have the day or the month first."""


def read_share(share: Share) -> ShareRead | None:
    """Returns None if a part needs its `day_order`."""
    pings, sample, parts = OrderedRows("time", ("id",), share.scratch), PingSample(), []
    with _opened(share) as (reader, sources):
        for part in share.parts:
            parts.append(read := PartRead(part, Reading(part.number)))
            reader.rejects, reader.notes = Rejects(share.scratch), read.notes
            try:
                for rows in _rows(reader, next(sources), read):
                    pings.add(rows)
                    if share.sampled:
                        sample.add_pings(rows)
            except _OrderUnknown:
                return None
            except InputError as error:
                read.error = str(error)
                break
            read.rejected = [page for run in reader.rejects.rows.runs() for page in run]
            read.passed_over = reader.rejects.passed_over
    return ShareRead(parts, pings.runs(), pings.text_ids, sample)


def day_orders(share: Share) -> dict[int, DayOrder]:
    """What the dates of each file show, by its number."""
    orders = {}
    with _opened(share) as (_, sources):
        for part, source in zip(share.parts, sources, strict=True):
            with blaming(part.file.name):
                orders[part.number] = DayOrder.of(dates_in(source))
    return orders


@contextmanager
def _opened(share: Share) -> Iterator[tuple[Reader, Iterator[Source]]]:
    require_sight(share)
    with tempfile.TemporaryDirectory(prefix="tidewalk-", dir=worker_folder()) as folder:
        reader = Reader(share.options, lambda _: None, folder)
        yield reader, reader.sources([part.file for part in share.parts], share.chooser)


def _rows(reader: Reader, whole: Source, read: PartRead) -> Iterator[pl.DataFrame]:
    part, check = read.part, PingCheck(reader)

    def day_order(_: Source) -> DayOrder:
        order = part.day_order or DayOrder.of(islice(dates_in(whole), 1))
        if not part.day_order and order.day_first is None:
            raise _OrderUnknown
        return order

    def parser_for(_: Source, cells: pl.DataFrame) -> CellParser:
        """The first block of the whole file shows how all its parts are spelled."""
        if part.of > 1:
            rows = (block.filter(pl.col("flaw").is_null()) for block, _ in whole.blocks())
            cells = next(filter(len, rows))
        return CellParser(whole, reader.options, cells, day_order)

    with blaming(part.file.name):
        if source := whole.part(part.place, part.of) if part.of > 1 else whole:
            read.first_line += source.file.part.start if source.file.part else 0
            yield from reader.parsed(source, read.reading, parser_for, check)
    read.axes = check.axes
