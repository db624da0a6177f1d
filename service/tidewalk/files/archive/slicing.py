"""Cuts sorted runs of pings into slices of time, and is the tasks that work on one slice."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.archive.scratch import Scratch
from tidewalk.files.joining import run_through
from tidewalk.files.read.external_sort import OrderedRows, Page, Place, merged
from tidewalk.files.read.rhythms import Stretch
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import as_bytes
from tidewalk.space.slices.join import Leg, Slice, SliceJoin, Summary, contact_type
from tidewalk.space.sweep.changes import CHANGE

MOST_PINGS, FEWEST_PINGS = 4_000_000, 100_000  # in a slice, unless its overlap asks for more
_FETCHED_LEGS = 4
_OVERLAPS = 16  # a slice should be so many times its overlap


class SortedPings(NamedTuple):
    """The pings of one slice of time, which these pages hold among others."""

    period: Slice
    pages: list[Page]
    scratch: Scratch
    text_ids: bool

    def batches(self) -> Iterator[pl.DataFrame]:
        for rows in merged(self.pages, self.scratch, "time", self.period):
            yield rows.cast({"id": pl.String if self.text_ids else pl.Int64})


class Pages:
    """Knows from the pages of some runs how their pings are spread over time."""

    def __init__(self, runs: Iterable[list[Page]]) -> None:
        self._pages = sorted(page for run in runs for page in run)
        spans = np.array([(page.first[0], page.last, page.rows) for page in self._pages])
        self._first, self._last, rows = spans.T
        # Half a page's pings count at either end of it.
        times = np.concatenate([self._first, self._last])
        order = np.argsort(times, kind="stable")
        self._times, self._before = times[order], np.cumsum(np.tile(rows / 2, 2)[order])

    def depth(self) -> int:
        """The most pages that a merge must hold at once."""
        ended = np.searchsorted(np.sort(self._last), self._first, "right")
        return int((np.arange(1, len(self._pages) + 1) - ended).max())

    def overlapping(self, period: Slice) -> list[Page]:
        found = np.flatnonzero((self._first < period.end) & (period.start <= self._last))
        return [self._pages[index] for index in found]

    def slices(self, threads: int, max_gap: float = 0) -> list[Slice]:
        return [*map(Slice._make, pairwise([-math.inf, *self.cuts(threads, max_gap), math.inf]))]

    def cuts(self, threads: int, max_gap: float) -> list[float]:
        """Times that give each thread several slices, unless these would mostly be overlap."""
        total, (back, forth) = self._before[-1], Slice(0, 0).widened(max_gap)
        since, until = (
            np.interp(self._times + s, self._times, self._before) for s in (back, forth)
        )
        overlap = float(np.median(until - since)) if max_gap else 0
        size = min(total / (4 * threads), MOST_PINGS)
        size = max(size, min(_OVERLAPS * overlap, total / threads), overlap, FEWEST_PINGS)
        counts = np.linspace(0, total, round(total / size) + 1)[1:-1]
        times: list[float] = np.unique(np.interp(counts, self._before, self._times)).tolist()
        return times


def merge_slice(pings: SortedPings) -> list[Page]:
    """Write the pings of many runs again as one."""
    rows = OrderedRows("time", store=pings.scratch)
    for batch in pings.batches():
        rows.add(batch)
    return [page for run in rows.runs() for page in run]


def measure_slice(pings: SortedPings) -> Stretch | None:
    return Stretch.joined(map(Stretch.of, pings.batches()))


class Joining(NamedTuple):
    period: Slice
    pings: SortedPings  # of the widened period
    options: SpaceOptions


class SavedLeg(NamedTuple):
    places: list[Place]  # of its changes and its contacts
    frontier: float

    def taken(self, scratch: Scratch, options: SpaceOptions) -> Leg:
        changes, contacts = scratch.load(self.places)
        scratch.remove(self.places[0].file)
        records = np.frombuffer(changes, CHANGE), np.frombuffer(contacts, contact_type(options))
        return Leg(*records, self.frontier)


def taken_legs(legs: list[SavedLeg], scratch: Scratch, options: SpaceOptions) -> Iterator[Leg]:
    """Fetch several at once, so that the sweep waits less for a distant store."""
    with ThreadPoolExecutor(_FETCHED_LEGS) as pool:
        for first in range(0, len(legs), _FETCHED_LEGS):
            some = legs[first : first + _FETCHED_LEGS]
            yield from pool.map(lambda leg: leg.taken(scratch, options), some)


def join_slice(task: Joining) -> tuple[Summary, list[SavedLeg]]:
    legs: list[SavedLeg] = []

    def deliver(leg: Leg) -> None:
        contents = (as_bytes(records).tobytes() for records in (leg.changes, leg.contacts))
        legs.append(SavedLeg(task.pings.scratch.save(contents), leg.frontier))

    def refuse(_batch: pl.DataFrame, _rows: list[int], reasons: list[str]) -> None:
        raise InputError(f"a worker rejects what another took ({reasons[0]}); check their clocks")

    space = SliceJoin(task.options, task.period, deliver)
    for _ in run_through(space, _divided(task.pings.batches(), task.period), refuse):
        pass
    return space.summary(), legs


def _divided(batches: Iterable[pl.DataFrame], times: Sequence[float]) -> Iterator[pl.DataFrame]:
    """The same pings, in batches of which none reaches across one of these times."""
    for batch in batches:
        rows = [0, *batch["time"].search_sorted(pl.Series(times), "left"), len(batch)]
        yield from (batch[first:last] for first, last in pairwise(rows) if first < last)
