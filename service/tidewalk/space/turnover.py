"""Which nodes have news for the `centrality` stream, and which are to be forgotten."""

import math
from typing import Any

import numpy as np

from tidewalk.core.lists import grown
from tidewalk.space import report
from tidewalk.space.compiled import Array
from tidewalk.space.pipeline import Pipeline
from tidewalk.space.tables import Table
from tidewalk.space.tracks.motion import ABSENT, UNSEEN

_ALONE = (0, 0, 0, 1, 0)  # degree, triangles, component, component size, and contacts so far
_MAX_FAREWELLS = 200_000  # in case nobody ever takes them


class Turnover:
    STORED = ("published", "looked_at")

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # Each node's standing as last published. No node's is all zero, so that means never.
        self.published = np.zeros((0, len(_ALONE)), np.int64)
        # The count of arrivals and departures at the last look for whom to forget.
        self.looked_at = 0
        # The id and the integrals of each node that was forgotten with news unpublished.
        self.farewells: list[list[Any]] = []

    def take_centrality(self) -> Table:
        pipeline = self._pipeline
        slots = np.flatnonzero(pipeline.tracks.tracks["state"] != UNSEEN)
        standing, changed = self._news(slots)
        slots, standing = slots[changed], standing[changed]
        self.published[slots] = standing
        time = pipeline.swept_until
        names = pipeline.roster.ids.names(slots)
        integrals = np.array(pipeline.sweep.integrals(slots, time))
        if self.farewells:
            gone, *totals = zip(*self.farewells, strict=True)
            names = np.concatenate([np.array(gone, object).astype(names.dtype), names])
            standing = np.concatenate([np.tile(_ALONE, (len(gone), 1)), standing])
            integrals, self.farewells = np.hstack([totals, integrals]), []
        return Table("centrality", names, np.full(len(names), time), *standing.T[:-1], *integrals)

    def _news(self, slots: Array) -> tuple[Array, Array]:
        """How these nodes stand, and whether that differs from what was last published."""
        sweep = self._pipeline.sweep
        self.published = grown(self.published, len(sweep.tallies))
        standing = np.column_stack([*sweep.standing(slots), sweep.tallies["contacts"][slots]])
        return standing, (standing != self.published[slots]).any(axis=1)

    def forget_departed(self, at_once: bool) -> Table | None:
        """Free the objects absent longest, past `max_departed`, and return their `nodes` rows."""
        pipeline, options = self._pipeline, self._pipeline.options
        # Those who have left must not use up the room for those who come.
        kept = min(options.max_departed, options.max_objects // 4)
        turnover = pipeline.tracks.total("departures") + pipeline.roster.admitted
        # Looking passes over all objects and waiting pings, so enough must have changed to pay.
        enough = max(kept // 4, (len(pipeline.roster.ids) + pipeline.waiting.count) // 64)
        due = at_once or turnover - self.looked_at > enough
        if not due or math.inf in (options.lateness, pipeline.frontier):
            return None
        self.looked_at = turnover
        idle = self._idle_slots()
        tracks = pipeline.tracks.tracks.take(idle)
        absent = idle[tracks["state"] == ABSENT]
        by_age = pipeline.roster.in_id_order(absent)
        by_age = by_age[np.argsort(pipeline.tracks.tracks["time"][by_age], kind="stable")]
        gone = by_age[: max(len(by_age) - kept, 0)]
        totals = report.nodes_table(pipeline.sweep, pipeline.roster, gone)
        if pipeline.events:
            self._keep_farewells(gone[self._news(gone)[1]])
        self._release(np.concatenate([gone, idle[tracks["state"] == UNSEEN]]))
        return totals

    def _keep_farewells(self, slots: Array) -> None:
        pipeline = self._pipeline
        columns = (pipeline.roster.ids.texts(slots), *pipeline.sweep.integrals(slots, 0.0))
        self.farewells += map(list, zip(*(column.tolist() for column in columns), strict=True))
        del self.farewells[:-_MAX_FAREWELLS]

    def _idle_slots(self) -> Array:
        """The objects that no stage has anything of, but their totals."""
        pipeline = self._pipeline
        tracks = pipeline.tracks.tracks[: pipeline.roster.ids.slot_count]
        alone = pipeline.sweep.tallies["degree"][: len(tracks)] == 0
        past = alone & (tracks["time"] < pipeline.frontier)
        idle = (tracks["state"] == UNSEEN) | ((tracks["state"] == ABSENT) & past)
        if not idle.any():
            return np.zeros(0, np.int64)
        idle[pipeline.waiting.everything()["slot"]] = False
        history = pipeline.history.everything()
        idle[history["a"]] = idle[history["b"]] = False
        return np.intersect1d(np.flatnonzero(idle), pipeline.roster.taken_slots(), True)

    def _release(self, slots: Array) -> None:
        pipeline = self._pipeline
        pipeline.roster.release(slots)
        pipeline.tracks.tracks[slots] = 0
        pipeline.sweep.forget(slots)
        pipeline.clock.forget(slots)
        self.published[slots[slots < len(self.published)]] = 0
