"""Leads the workers through an archive of pings, and sweeps what they find."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.archive import cluster, reading, slicing
from tidewalk.files.archive.reading import PartRead, Share
from tidewalk.files.archive.scratch import Scratch, new_scratch
from tidewalk.files.archive.slicing import Joining, Pages, SortedPings
from tidewalk.files.joining import tell_of_losses
from tidewalk.files.locations import Location
from tidewalk.files.read.columns import Chooser
from tidewalk.files.read.day_order import DayOrder
from tidewalk.files.read.external_sort import Page, merged
from tidewalk.files.read.listing import blaming, list_files
from tidewalk.files.read.pings import PingCheck, ping_schema, require_pings
from tidewalk.files.read.reader import Reader, Reading
from tidewalk.files.read.rhythms import Rhythms
from tidewalk.files.read.text import File
from tidewalk.files.report.samples import PingSample
from tidewalk.space.options import SpaceOptions
from tidewalk.space.slices.join import Slice
from tidewalk.space.slices.sweep import SliceSweep
from tidewalk.space.tables import Results

MOST_RUNS = 64  # that one task merges, which bounds its memory


@contextmanager
def open_archive(
    paths: Sequence[Location],
    reader: Reader,
    options: SpaceOptions,
    *,
    workers: int | None,
    scheduler: str | None,
    scratch: "Location | None",
    sampled: bool,
) -> Iterator["Archive"]:
    """Have the files read. Without `scratch`, the workers must be on this machine."""
    if options.lateness != math.inf:
        raise InputError("lateness is for streams; workers sort the pings, so none is late")
    chooser = Chooser.of(ping_schema(options.further_attributes), reader.options)
    files = list_files(paths, reader.options.encoding, reader.tell)
    with ExitStack() as stack:
        pool = stack.enter_context(cluster.connect(workers, scheduler))
        own = scratch or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tidewalk-")))
        archive = Archive(pool, stack.enter_context(new_scratch(own)), reader)
        archive.read(files, chooser, sampled)
        yield archive


class Archive:
    """A `Recording` whose pings lie in the scratch folder, in sorted runs."""

    def __init__(self, workers: cluster.Workers, scratch: Scratch, reader: Reader) -> None:
        self._workers, self._scratch, self._reader = workers, scratch, reader
        self._runs: list[list[Page]] = []
        self._sample, self._text_ids, self._count = PingSample(), False, 0
        self.axes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self._count

    @property
    def _threads(self) -> int:
        return max(self._workers.threads, 1)

    def read(self, files: list[File], chooser: Chooser, sampled: bool) -> None:
        reader, check = self._reader, PingCheck(self._reader)
        groups = reading.shared_out(files, self._threads)
        shares = [Share(parts, chooser, reader.options, self._scratch, sampled) for parts in groups]
        if not self._workers.threads:
            reader.say("the scheduler has no workers yet; waiting for some")
        self._workers.check_each(reading.require_sight, shares[0]._replace(parts=groups[0][:1]))
        for number, parts in groupby(self._parts(shares), lambda read: read.part.number):
            file, before = files[number], reader.rejects.reasons.copy()
            whole = Reading(reader.rejects.add_file(file.name))
            for read in parts:
                if read.reading.description and not whole.description:
                    reader.describe(file, read.reading.description, len(files))
                self._take(read, whole)
                if read.axes:
                    with blaming(file.name):
                        check.expect(read.axes)
            with blaming(file.name):
                reader.conclude(whole, reader.rejects.reasons - before, chooser.schema)
            self._count += whole.kept
        reader.count_files(len(files))
        require_pings(self._count)
        self.axes = check.axes
        while Pages(self._runs).depth() > MOST_RUNS:
            self._merge_runs()

    def _parts(self, shares: list[Share]) -> Iterator[PartRead]:
        """Yield what became of each part in order, and keep their pings."""
        done = 0
        while done < len(shares):
            for read in self._workers.map("reading", reading.read_share, shares[done:]):
                if read is None:
                    shares = self._with_day_orders(shares)
                    break
                self._runs += read.runs
                self._text_ids |= read.text_ids
                self._sample.merge(read.sample)
                yield from read.parts
                done += 1

    def _with_day_orders(self, shares: list[Share]) -> list[Share]:
        """A file whose dates leave their order open has that of the first that settles it."""
        orders: dict[int, DayOrder] = {}
        firsts = [share for share in shares if not share.parts[0].place]
        for found in self._workers.map("reading dates", reading.day_orders, firsts):
            orders |= found
        shared = DayOrder.first_among(orders.values())
        orders = {number: DayOrder.first_among([own, shared]) for number, own in orders.items()}
        return [
            share._replace(
                parts=[part._replace(day_order=orders[part.number]) for part in share.parts]
            )
            for share in shares
        ]

    def _take(self, read: PartRead, whole: Reading) -> None:
        """Add a part to the reading of its file, which tells the true numbers of its lines."""
        for note in () if read.part.place else read.notes:
            self._reader.tell(note)
        if read.error:
            raise InputError(read.error)
        rejects, shift = self._reader.rejects, whole.last_line + 1 - read.first_line
        for rows in merged(read.rejected, self._scratch, "origin"):
            rejects.add(rows.with_columns(pl.col("origin") + shift))
        rejects.passed_over += read.passed_over
        whole.description = whole.description or read.reading.description
        whole.kept += read.reading.kept
        whole.last_line = max(whole.last_line, read.reading.last_line + shift)

    def _merge_runs(self) -> None:
        """Unsorted files give runs that all span the same time. Make fewer and longer ones."""
        groups = [self._runs[n : n + MOST_RUNS] for n in range(0, len(self._runs), MOST_RUNS)]
        tasks = [self._sliced(Pages(group)) for group in groups]
        flat = [task for own in tasks for task in own]
        results = iter(list(self._workers.map("sorting", slicing.merge_slice, flat)))
        for name in {page.place.file for run in self._runs for page in run}:
            self._scratch.remove(name)
        self._runs = [[page for _ in own for page in next(results)] for own in tasks]

    def _sliced(self, pages: Pages) -> list[SortedPings]:
        return [self._pings(pages, period) for period in pages.slices(self._threads)]

    def _pings(self, pages: Pages, period: Slice) -> SortedPings:
        return SortedPings(period, pages.overlapping(period), self._scratch, self._text_ids)

    def rhythms(self) -> Rhythms:
        tasks = self._sliced(Pages(self._runs))
        stretches = self._workers.map("measuring gaps", slicing.measure_slice, tasks)
        return Rhythms.over(filter(None, stretches))

    def sample(self) -> PingSample:
        return self._sample

    def results(self, options: SpaceOptions) -> Iterator[Results]:
        pages, sweep = Pages(self._runs), SliceSweep(options, "lat" in self.axes)
        tasks = [
            Joining(period, self._pings(pages, period.widened(options.max_gap)), options)
            for period in pages.slices(self._threads, options.max_gap)
        ]
        for summary, legs in self._workers.map("finding contacts", slicing.join_slice, tasks):
            yield from sweep.push(summary, slicing.taken_legs(legs, self._scratch, options))
        yield sweep.finish()
        tell_of_losses(sweep, self, self._reader)
