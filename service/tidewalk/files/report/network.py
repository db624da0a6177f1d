"""Builds the report on a proximity network from its results, as they are produced."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from tidewalk.files.locations import Location
from tidewalk.files.report.encounters import LongestEncounters
from tidewalk.files.report.page import duration, on_calendar, title_of, write_page
from tidewalk.files.report.places import draw_map
from tidewalk.files.report.samples import Sample
from tidewalk.files.report.timeline import BINS, Timeline
from tidewalk.space.options import SpaceOptions
from tidewalk.space.tables import Results

LEADERS = 12


class NetworkReport:
    def __init__(
        self,
        first: float,
        last: float,
        options: SpaceOptions,
        axes: tuple[str, ...] = (),
        pings: Sample | None = None,
    ) -> None:
        """`axes` names the coordinates, if the contacts have places."""
        self._first, self._last = first, last
        self._geographic = "lat" in axes
        self._east_north = axes[::-1] if self._geographic else axes
        self._contacts, self._components, self._members = (Timeline(first, last) for _ in range(3))
        self._pings, self._starts = pings or Sample(1), Sample(500_000)
        self._nodes: list[pl.DataFrame] = []
        self._count = self._largest = 0
        self._encounters = None if options.min_duration is None else LongestEncounters(options)

    def watching(self, calls: Iterable[Results]) -> Iterator[Results]:
        """Yield the results unchanged, and add each to the report."""
        for results in calls:
            self._add(results)
            yield results

    def _add(self, results: Results) -> None:
        contacts, components = results.contacts, results.components
        self._count += contacts.rows
        self._largest = int(components["size"].max(initial=self._largest))
        self._contacts.add(contacts["start"], contacts["end"])
        self._components.add(components["start"], components["end"])
        self._members.add(components["start"], components["end"], components["size"])
        self._nodes.append(results.nodes.to_polars())
        if self._encounters:
            self._encounters.add(results.encounters)
        if self._east_north:
            east, north = (results.places[axis] for axis in self._east_north)
            self._starts.add(east, north, contacts["start"], contacts["end"])

    def write(
        self,
        path: Path,
        inputs: list[Location],
        facts: list[str],
        notes: list[str],
        radius: float = 0,
    ) -> None:
        nodes = pl.concat(self._nodes, how="vertical_relaxed").filter(pl.col("contacts") > 0)
        leaders = nodes.sort("contact_seconds", "node", descending=[True, False]).head(LEADERS)
        seconds = float(nodes["contact_seconds"].sum())
        placed = len(self._starts.points)
        write_page(
            path,
            "network.html",
            title=title_of(inputs),
            facts=[self._period(), *facts],
            notes=notes,
            figures={
                "contacts": f"{self._count:,}",
                "objects in contact": f"{len(nodes):,}",
                "spent in contact, over all pairs": duration(seconds / 2),
                "in the largest component": f"{self._largest:,}",
            },
            encounters=self._encounters,
            leaders=leaders.to_dicts(),
            charts={
                "Open contacts": self._contacts.chart(),
                "Components": self._components.chart(),
                "Objects in a component": self._members.chart(),
            },
            bin_seconds=self._contacts.span / BINS,
            map=draw_map(self._starts, self._pings, self._geographic, radius) if placed else None,
        )

    def _period(self) -> str:
        first, last = on_calendar(self._first), on_calendar(self._last)
        if first and last:
            return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"
        return f"{duration(self._last - self._first)} long"
