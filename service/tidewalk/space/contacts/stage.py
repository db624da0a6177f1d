"""The contacts stage, which finds the instants at which pairs of objects meet and part."""

import math
from collections.abc import Callable

import numpy as np

from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.crowds import CrowdError, TooManyContacts, points_at
from tidewalk.space.contacts.details import Details, in_metres
from tidewalk.space.contacts.history import History
from tidewalk.space.contacts.join import Join
from tidewalk.space.contacts.open_contacts import OpenContacts
from tidewalk.space.contacts.spans import SPAN
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import Rows, copied, ended


class Contacts:
    """The segments that can still be met, the contacts that are open, and those that ended lately.

    It keeps nothing by slot, so it has nothing to forget of an object that it no longer mentions.
    """

    def __init__(
        self, options: SpaceOptions, events: bool, latest_pings: Callable[[], Array] | None = None
    ) -> None:
        self._options, self._events = options, events
        self._join = Join(options, latest_pings)
        self._open = OpenContacts(options.max_contacts)
        self._details = Details(options.radius) if options.tracks_details else None
        self._history = History(options)
        self._frontier = -math.inf  # no segment that is still to come starts before this time

    def step(
        self, segments: Array, geographic: bool, codes: Array, sort_keys: Array, rows: Rows
    ) -> list[Array]:
        """Join new segments with the earlier ones, and add the rows of their contacts to `rows`.

        `codes` say which labels may meet. Returns the starts and ends for the sweep, as runs that
        are each in time order.
        """
        if not len(segments):
            return []
        lots = self._join.signals(segments, self._frontier, geographic, codes)
        try:
            return [
                self._apply(signals, spans, geographic, sort_keys, rows)
                for signals, spans in lots
                if len(signals) or len(spans)
            ]
        except TooManyContacts:
            options = self._options
            raise CrowdError(options.max_contacts, segments, options.radius, geographic) from None

    def end_by_silence(self, left: Array, geographic: bool, sort_keys: Array, rows: Rows) -> Array:
        """End the contacts of objects that have left, given by slot when each did, or inf.

        Every object's segments up to those times must be in. Returns the ends in time order.
        """
        signals = self._open.signal_departures(left)
        return self._apply(signals, np.zeros(0, SPAN), geographic, sort_keys, rows)

    def _apply(
        self, signals: Array, spans: Array, geographic: bool, sort_keys: Array, rows: Rows
    ) -> Array:
        with_starts = self._events or self._details is not None
        contacts, verdicts, changes = self._open.apply(signals, sort_keys, with_starts)
        if self._details:
            contacts = self._detailed(self._details, contacts, verdicts, spans, geographic)
        if self._options.min_duration is not None:
            rows["detailed_contacts"].append(contacts)
            rows["spans"].append(copied(spans))
        if len(past := ended(contacts) if with_starts else contacts):
            rows["ended_contacts"].append(past)
            self._history.add(past)
        if self._events and len(contacts):
            rows["contact_changes"].append(contacts)
        return changes

    def _detailed(
        self, details: Details, contacts: Array, verdicts: Array, spans: Array, geographic: bool
    ) -> Array:
        return in_metres(details.apply(contacts, verdicts, spans), geographic)

    def advance(self, frontier: float, now: float) -> None:
        """Note that no segment will start before `frontier`, and age the history to `now`."""
        self._frontier = frontier
        self._history.trim(now)

    @property
    def open_count(self) -> int:
        return self._open.count

    @property
    def overfull(self) -> bool:
        """Whether it keeps over `max_buffered_pings` segments for late or silent objects."""
        return self._join.keeps_over(self._options.max_buffered_pings, self._frontier)

    @property
    def history_from(self) -> float:
        """Every contact that ended after this time is still in the history."""
        return self._history.complete_from

    def open_contacts(self) -> Array:
        """The open contacts, as records with `a`, which is the lower slot, `b` and `start`."""
        return self._open.current()

    def past_contacts(self) -> Array:
        """The history, as records with `a`, `b`, `start` and `end`."""
        return self._history.everything()

    def positions(self) -> tuple[Array, Array]:
        """The objects present just before the frontier, and their points, of shape (3, n)."""
        segments = self._join.covering(self._frontier)
        return segments["slot"].astype(np.int64), points_at(segments, self._frontier)

    def idle_among(self, slots: Array) -> Array:
        """Those of these absent objects that the history does not mention."""
        if not len(slots):
            return slots
        past = self.past_contacts()
        return slots[~np.isin(slots, np.concatenate([past["a"], past["b"]]))]

    def labels_of_open_contacts(self) -> Array:
        return self._details.labels_in_use() if self._details else np.zeros(0, np.uint32)

    def state(self) -> dict[str, Array]:
        """The grid and the hash table are left out, and are built again on restore."""
        return {
            **self._join.state(self._frontier),
            "contacts.open": self._open.current(),
            **(self._details.state() if self._details else {}),
            **self._history.state(),
        }

    def restore(
        self,
        stored: StateReader,
        slot_count: int,
        label_count: int,
        geographic: bool,
        frontier: float,
    ) -> Array:
        """Returns each object's latest segment by slot, to be checked against its track."""
        self._frontier = frontier
        self._open.restore(stored, "contacts.open", slot_count)
        if self._details:
            self._details.restore(stored, slot_count, label_count, self._open.current())
        self._history.restore(stored, slot_count)
        return self._join.restore(stored, slot_count, label_count, geographic)
