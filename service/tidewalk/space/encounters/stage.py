"""The encounters stage, which follows the contacts and tells when encounters start and end."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.details import DETAILED_CONTACT
from tidewalk.space.encounters import exposure
from tidewalk.space.encounters.exposure import TIMER, Outbox, Threshold
from tidewalk.space.encounters.ledger import ENCOUNTER, Ledger
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import Rows, TimeQueue, copied, ended, pair_keys
from tidewalk.space.sorting import in_time_order, order_by
from tidewalk.space.tables import ENDED_BY

MAX_LATEST = 1000


class Encounters:
    """The contacts that can still count, the open encounters, and the latest of the ended ones."""

    def __init__(self, min_duration: float, within: float | None) -> None:
        least, window = (float(np.rint(each * 1e6)) for each in (min_duration, within or 0))
        self._threshold = Threshold(least, max(least, window), within is not None)
        self._latest = np.zeros(0, ENCOUNTER)
        self._fill(np.zeros(0, DETAILED_CONTACT), self._latest, spare=0)

    @classmethod
    def of(cls, options: SpaceOptions) -> "Encounters | None":
        """The stage that these options ask for, if any."""
        return None if options.min_duration is None else cls(options.min_duration, options.within)

    def step(self, contacts: list[Array], spans: list[Array], frontier: float, rows: Rows) -> None:
        """Add to `rows` the starts and ends of encounters that these contacts and spans bring.

        `contacts` are starts and ends, each pair's in time order. None is yet to start before
        `frontier`.
        """
        events = []
        for lot in contacts:
            if self._ledger.room < len(lot):
                self._fill(self._ledger.listed_contacts(), self._ledger.open_encounters(), len(lot))
            events.append(self._run(exposure.apply_contacts, len(lot), self._threshold, lot))
        events += (self._run(exposure.apply_spans, len(lot), lot) for lot in spans)
        while len(due := self._timers.take_before(np.rint(frontier * 1e6))):
            events.append(self._run(exposure.apply_timers, len(due), self._threshold, due))
        if any(map(len, events)):
            # Spans and timers come in an order that a restored network would not repeat.
            changes = _ordered(copied(*events))
            rows["encounter_changes"].append(changes)
            if len(past := ended(changes)):
                rows["ended_encounters"].append(_ordered(past, "end"))
                self._latest = _ordered(copied(self._latest, past), "confirmed")[
                    -MAX_LATEST:
                ].copy()

    def _run(self, kernel: Callable[..., None], count: int, *arguments: Any) -> Array:
        """Call a kernel on `count` records, keep the timers that it sets, and return its events."""
        outbox = Outbox.with_room(count)
        kernel(self._ledger, *arguments, outbox)
        events, timers = outbox.written.item()
        self._timers.add(in_time_order(outbox.timers[:timers].copy()))
        return outbox.events[:events]

    def _fill(self, contacts: Array, encounters: Array, spare: int) -> None:
        self._ledger = Ledger.with_room(2 * (len(contacts) + spare))
        self._timers = TimeQueue(TIMER)
        self._run(exposure.fill, len(contacts), self._threshold, contacts, encounters)

    def latest(self, limit: int) -> Array:
        """The encounters that were confirmed last, open or ended, the newest first."""
        known = _ordered(copied(self._latest, self._ledger.open_encounters()), "confirmed")
        return known[::-1][: min(max(limit, 0), MAX_LATEST)].copy()

    def slots_in_use(self) -> Array:
        return self._values("a", "b")

    def labels_in_use(self) -> Array:
        return self._values("label_a", "label_b")

    def _values(self, *fields: str) -> Array:
        return np.concatenate([each[field] for each in self.state().values() for field in fields])

    def state(self) -> dict[str, Array]:
        """The sums, the plans and the timers are left out, and are worked out again on restore."""
        return {
            "encounters.contacts": self._ledger.listed_contacts(),
            "encounters.open": self._ledger.open_encounters(),
            "encounters.latest": self._latest.copy(),
        }

    def restore(
        self, stored: StateReader, slot_count: int, label_count: int, open_contacts: Array
    ) -> None:
        """`open_contacts` are those of the contacts stage, with which the lists must agree."""
        contacts = _checked(stored, "encounters.contacts", DETAILED_CONTACT, slot_count)
        ongoing = _checked(stored, "encounters.open", ENCOUNTER, slot_count)
        self._latest = _checked(stored, "encounters.latest", ENCOUNTER, slot_count)
        keys = _keys(contacts)
        follows = (keys[1:] != keys[:-1]) | (contacts["end"][:-1] < np.inf)
        once = np.count_nonzero(np.diff(keys, prepend=-1)) == len(np.unique(keys))
        stored.check(once and follows.all(), "encounters.contacts is out of order")
        stored.check(np.isin(_keys(ongoing), keys), "an open encounter has no contact")
        stored.check(ongoing["end"] == np.inf, "an open encounter has ended")
        listed = np.sort(keys[contacts["end"] == np.inf])
        agree = np.array_equal(listed, np.sort(_keys(open_contacts)))
        stored.check(agree, "encounters.contacts disagrees with the open contacts")
        self._fill(contacts, ongoing, spare=0)
        stored.check(self.labels_in_use() < label_count, "an encounter's label is out of range")


def _checked(stored: StateReader, key: str, dtype: np.dtype[Any], slot_count: int) -> Array:
    records = stored.array(key, dtype)
    stored.check_pairs(records, slot_count, key)
    stored.check_finite(ended(records), key)
    stored.check_finite(records[["start", "x", "y", "z"]], key)
    stored.check(records["start"] <= records["end"], f"one of {key} ends before its start")
    stored.check_range(ended(records)["ended_by"], 0, len(ENDED_BY) - 1, f"{key}.ended_by")
    return records


def _keys(records: Array) -> Array:
    a, b = records["a"], records["b"]
    return pair_keys(np.minimum(a, b), np.maximum(a, b))


def _ordered(records: Array, *fields: str) -> Array:
    """A stable order by these fields, and then by pair."""
    return records.take(order_by(*(records[field] for field in (*fields, "a", "b"))))
