"""Chooses the absent objects to forget, so that an endless stream does not fill memory."""

import math
from collections.abc import Sequence

import numpy as np

from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.stage import Contacts
from tidewalk.space.encounters.stage import Encounters
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.pairs.stage import Pairs
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tracks.stage import Tracks


class Eviction:
    """Of the objects that no stage needs any more, it keeps the `max_departed` that left last."""

    def __init__(
        self,
        options: SpaceOptions,
        ids: ObjectIds,
        tracks: Tracks,
        contacts: Contacts,
        sweep: Sweep,
        summaries: Sequence[Encounters | Pairs],
    ) -> None:
        self._summaries = summaries
        self._ids, self._tracks, self._contacts, self._sweep = ids, tracks, contacts, sweep
        self._keeps_all = options.lateness == math.inf
        # Those who have left must not use up the room for those who come.
        self._kept = min(options.max_departed, options.max_objects // 4)
        self._last_look = 0  # the count of arrivals and departures when `choose` last looked

    def choose(self, at_once: bool) -> tuple[Array, Array] | None:
        """The objects absent longest, and those that never had a final ping, if a look is due."""
        ids, tracks = self._ids, self._tracks
        # Looking passes over all objects and waiting pings, so enough must have changed to pay.
        enough = max(self._kept // 4, (len(ids) + tracks.waiting_count) // 64)
        due = at_once or self._arrivals_and_departures() - self._last_look > enough
        if not due or self._keeps_all or tracks.finished:
            return None
        self._last_look = self._arrivals_and_departures()
        idle = ids.taken_slots()
        for stage in (self._sweep, tracks, self._contacts):
            idle = stage.idle_among(idle)
        for summary in self._summaries:
            idle = idle[~np.isin(idle, summary.slots_in_use())]
        seen = tracks.last_heard(idle) > -math.inf
        absent = ids.in_id_order(idle[seen])
        by_age = absent[np.argsort(tracks.last_heard(absent), kind="stable")]
        return by_age[: max(len(by_age) - self._kept, 0)], idle[~seen]

    def _arrivals_and_departures(self) -> int:
        return self._ids.admitted + self._tracks.departures

    def state(self) -> dict[str, Array]:
        return {"eviction.last_look": np.array([self._last_look])}

    def restore(self, stored: StateReader) -> None:
        self._last_look = stored.scalar("eviction.last_look", np.int64)
        possible = 0 <= self._last_look <= self._arrivals_and_departures()
        stored.check(possible, "eviction.last_look is out of range")
