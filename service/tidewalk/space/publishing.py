"""Works out which nodes have something new for the `centrality` stream."""

from itertools import compress
from typing import Any

import numpy as np

from tidewalk.core.ids import as_integer
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.space.compiled import Array
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.records import MAX_COUNT
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tables import Table

# Settled: degree, triangles, component, component size, and contacts so far. Then, as of now:
# degree, triangles and component size.
_ALONE = (0, 0, 0, 1, 0, 0, 0, 1)
_MAX_FINAL_ROWS = 200_000  # in case nobody ever takes them


class CentralityUpdates:
    """Remembers what was last published of each node, so that only changes go out."""

    def __init__(self, ids: ObjectIds, sweep: Sweep) -> None:
        self._ids, self._sweep = ids, sweep
        # The values last published for each node. A row of zeros means that none have been.
        self._published = np.zeros((0, len(_ALONE)), np.int64)
        # The id and the integrals of each node that was forgotten before its last change went out.
        self._final_rows: list[list[Any]] = []
        self._forgotten: list[str] = []

    def take(self, slots: Array, time: float, now: float, present: Sweep) -> Table:
        """The rows of those of these nodes that have changed, which then count as published."""
        values, changed = self._compare(slots, present)
        slots, values = slots[changed], values[changed]
        self._published[slots] = values
        names = self._ids.names(slots)
        integrals = np.array(self._sweep.integrals(slots, time))
        if self._final_rows:
            gone, *totals = zip(*self._final_rows, strict=True)
            names = np.concatenate([np.array(gone, object).astype(names.dtype), names])
            values = np.concatenate([np.tile(_ALONE, (len(gone), 1)), values])
            integrals, self._final_rows = np.hstack([totals, integrals]), []
        settled = (np.full(len(names), time), *values.T[:4], *integrals)
        return Table("centrality", names, *settled, np.full(len(names), now), *values.T[5:])

    def take_forgotten(self) -> list[str]:
        """Those that have come back are left out."""
        names, self._forgotten = list(dict.fromkeys(self._forgotten)), []
        return list(compress(names, self._ids.find(names) < 0)) if names else []

    def published_slots(self) -> Array:
        return np.flatnonzero(self._published[:, 3])

    def republish(self) -> None:
        """Count every node as changed."""
        self._published[:] = 0

    def keep_final_rows(self, slots: Array) -> None:
        """Keep for the next `take` what is unpublished of nodes that are about to be forgotten."""
        self._forgotten += self._ids.texts(slots).tolist()
        del self._forgotten[:-_MAX_FINAL_ROWS]
        slots = slots[self._compare(slots, self._sweep)[1]]
        columns = (self._ids.texts(slots), *self._sweep.integrals(slots, 0.0))
        self._final_rows += map(list, zip(*(column.tolist() for column in columns), strict=True))
        del self._final_rows[:-_MAX_FINAL_ROWS]

    def forget(self, slots: Array) -> None:
        self._published[slots[slots < len(self._published)]] = 0

    def _compare(self, slots: Array, present: Sweep) -> tuple[Array, Array]:
        """The values of these nodes, and whether they differ from those last published."""
        self._published = grown(self._published, self._ids.slot_count)
        sweep, (degree, triangles, _, size) = self._sweep, present.measures(slots)
        settled = (*sweep.measures(slots), sweep.contacts_started(slots))
        values = np.column_stack([*settled, degree, triangles, size])
        return values, (values != self._published[slots]).any(axis=1)

    def state(self) -> State:
        return State(
            {"final_centrality": list(self._final_rows), "forgotten": list(self._forgotten)},
            {"centrality.published": self._published[: self._ids.slot_count].copy()},
        )

    def restore(self, stored: StateReader) -> None:
        self._published = stored.array("centrality.published", np.int64, (None, len(_ALONE)))
        stored.check(len(self._published) <= self._ids.slot_count, "too many nodes are published")
        stored.check_range(self._published, 0, MAX_COUNT, "centrality.published")
        self._forgotten = stored.value("forgotten", list[str])
        self._final_rows = stored.value("final_centrality", list[list[str | float]])
        for row in self._final_rows:
            typed = list(map(type, row)) == [str, float, float, float]
            if not typed or (self._ids.numeric and as_integer(row[0]) is None):
                raise stored.state.damaged("a row of final_centrality is not an id and its totals")
