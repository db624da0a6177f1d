"""Finds the starts and ends of contacts in one slice of time, from the pings in and around it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tidewalk.space.compiled import Array
from tidewalk.space.contacts.details import DETAILED_CONTACT, Details
from tidewalk.space.contacts.open_contacts import CONTACT
from tidewalk.space.contacts.stage import Contacts
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.options import SpaceOptions
from tidewalk.space.pairs.presence import SPELL, LatestSpells
from tidewalk.space.records import Rows, TimeQueue, copied, where
from tidewalk.space.slices.census import Census
from tidewalk.space.sweep.changes import CHANGE
from tidewalk.space.tables import Results, Table
from tidewalk.space.tracks.clock import Delivery

LEG_CHANGES = 131_072


class Slice(NamedTuple):
    """It owns the pings, the starts and the ends from `start` up to but not including `end`."""

    start: float
    end: float

    def widened(self, max_gap: float) -> "Slice":
        """The times of all the pings that bear on it.

        A segment that reaches into the slice begins up to one max_gap before it. The second shows
        whether that segment is its object's first, which decides where distances are measured.
        """
        gap, (before, after) = 1.001 * max_gap, (4 * math.ulp(time) for time in self)
        return Slice(self.start - 2 * gap - before, self.end + gap + after)

    def holds(self, times: Array) -> Array:
        return (self.start <= times) & (times < self.end)


class Leg(NamedTuple):
    """Some of a slice's findings. Slots and labels are the slice's own, and distances squared."""

    changes: Array  # all that are left before the frontier, in time order
    contacts: Array  # ends, and for encounters starts too, each pair's in time order
    frontier: float


class Summary(NamedTuple):
    """What it takes to read a slice's legs, and to go on with the next slice."""

    period: Slice
    ids: Array  # by slot
    values: dict[str, Array]  # of each attribute of `same` and `different`, by label
    still_open: Array  # the contacts that reach its end
    spells: Array  # of presence, if pairs are added up
    census: Census


def contact_type(options: SpaceOptions) -> np.dtype[Any]:
    return DETAILED_CONTACT if options.tracks_details else CONTACT


class SliceJoin(ProximityNetwork):
    """A space that hands its contacts to `deliver` in place of sweeping them.

    Push the pings of the widened slice in time order, no push across one of the slice's borders.
    Then call `finish` and `summary`.
    """

    def __init__(self, options: SpaceOptions, period: Slice, deliver: Callable[[Leg], None]):
        self._period, self._deliver = period, deliver
        super().__init__(**options.model_dump())
        self._changes, self._changes_in_leg = TimeQueue(CHANGE), 0
        self._none = np.zeros(0, contact_type(options))
        self._found: list[Array] = []
        self._still_open: list[Array] = []
        self._latest_spells, self._spells = LatestSpells(), [np.zeros(0, SPELL)]
        self._censuses: list[Census] = []

    def _contacts_stage(self) -> Contacts:
        stage, period = _SliceContacts(self.options, False, self._tracks.latest_pings), self._period
        stage.credited = Slice(period.start, period.widened(self.options.max_gap).end)
        return stage

    def receive(self, columns: dict[str, Any], delivery: Delivery) -> Results:
        self._count_at_borders(columns["time"][0])
        return super().receive(columns, delivery)

    def finish(self) -> Results:
        self._count_at_borders(math.inf)
        results = super().finish()
        self._end_leg(math.inf)
        return results

    def _count_at_borders(self, time: float) -> None:
        for border in self._period[len(self._censuses) :]:
            if border <= time:
                if self._ids.slot_count:
                    self.advance(border, now=math.inf)
                self._censuses.append(Census.of(self._tracks, self._rules))

    def _follow(
        self, changes: list[Array], ended: list[Array], segments: Array, frontier: float, rows: Rows
    ) -> None:
        period = self._period
        for run in changes:
            low, high = np.searchsorted(run["time"], period)
            self._changes.add(run[low:high])
            self._changes_in_leg += high - low
        for contacts in rows["detailed_contacts"] if self._encounters else ended:
            start, end = contacts["start"], contacts["end"]
            own = period.holds(np.where(end < np.inf, end, start))
            self._found.append(contacts if own.all() else where(contacts, own))
            if (crossing := (start < period.end) & (period.end <= end) & (end < np.inf)).any():
                self._still_open.append(where(contacts, crossing))
        rows.clear()
        if self._pairs:
            self._spells.append(self._latest_spells.add(segments, self._ids.slot_count))
        if self._changes_in_leg >= LEG_CHANGES:
            self._end_leg(frontier)

    def _end_leg(self, frontier: float) -> None:
        changes, contacts = self._changes.take_before(frontier), copied(self._none, *self._found)
        self._deliver(Leg(changes, contacts, min(frontier, self._period.end)))
        self._found, self._changes_in_leg = [], 0

    def _results(self, rows: Rows, tables: dict[str, Table], evict_now: bool) -> Results:
        """No slot or label is used again, so one summary serves for all the legs."""
        return Results(tables, self._ids.numeric)

    def summary(self) -> Summary:
        spells = copied(*self._spells, self._latest_spells.take_all())
        for field in ("start", "end"):
            spells[field] = spells[field].clip(*self._period)
        labels = self._rules.labels if self._rules and self._encounters else None
        before, after = self._censuses
        return Summary(
            self._period,
            self._ids.names(np.arange(self._ids.slot_count)),
            labels.values(np.arange(len(labels))) if labels else {},
            copied(self._none, *self._still_open),
            where(spells, spells["start"] < spells["end"]),
            after.since(before),
        )


class _SliceContacts(Contacts):
    """Leaves distances squared, since two that differ may be equal once their root is taken."""

    credited: Slice  # outside it, a span may be one that the whole recording does not have

    def _detailed(
        self, details: Details, contacts: Array, verdicts: Array, spans: Array, geographic: bool
    ) -> Array:
        credited = self.credited.holds(spans["time"])
        return details.apply(contacts, verdicts, spans if credited.all() else spans[credited])
