"""`ProximityNetwork` takes pings through the three stages, and returns the rows they make final."""

import json
import math
import os
import time as wall_clock
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeInt

from tidewalk.core.options import checked_options, restored_options
from tidewalk.core.restoring import StateReader, shapes_of
from tidewalk.core.state import State, load_state, save_state
from tidewalk.errors import InputError, LimitError
from tidewalk.input_rules.times import to_watermark
from tidewalk.space import intake, tabulation
from tidewalk.space.agreement import check_agreement
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.stage import Contacts
from tidewalk.space.eviction import Eviction
from tidewalk.space.migrations import SPACE_FORMAT
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.publishing import CentralityUpdates
from tidewalk.space.queries import Coordinates, Queries
from tidewalk.space.records import MAX_TIME, Rows
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tables import Results, Table
from tidewalk.space.tracks.clock import Restraint
from tidewalk.space.tracks.stage import Step, Tracks

_LATE = "late: behind the watermark, or more than `lateness` behind the clock"


class ProximityNetwork(Queries):
    """The contacts among moving objects, and the degrees, triangles and components over time.

    The arguments are the fields of `SpaceOptions`. `events=True` is for a live stream: calls also
    return starts and ends as events, and the rows of a call count as arriving one after another.
    Not safe to call from two threads at once.
    """

    def __init__(self, *, events: bool = False, **options: Any) -> None:
        chosen = self.options = checked_options(SpaceOptions, options)
        self.coordinates = None
        self._events = bool(events)
        self._ids = ObjectIds()
        self._tracks = Tracks(chosen)
        self._contacts = Contacts(chosen, events)
        self._sweep = Sweep(events, chosen.max_triangles if chosen.triangles else None)
        self._eviction = Eviction(chosen, self._ids, self._tracks, self._contacts, self._sweep)
        self._updates = CentralityUpdates(self._ids, self._sweep)
        self._counts = dict.fromkeys(("pings", "rejected", "late"), 0)
        self._halted: str | None = None
        self._sweep.make_room(0)

    def push(
        self,
        ids: Any,
        times: Any = None,
        *,
        x: Any = None,
        y: Any = None,
        lat: Any = None,
        lon: Any = None,
        id: str | None = None,
        now: float | None = None,
        ceiling: float = math.inf,
        max_lone: float = math.inf,
    ) -> Results:
        """Take pings, as columns or as a pandas or polars frame in place of `ids`.

        With a frame, `id` and the other arguments name its columns, unless these are called id,
        time, and x and y or lat and lon. Times are datetimes, ISO 8601, or epoch seconds or finer.
        `now` stands in for the wall clock; `ceiling` and `max_lone` are those of `clock.Restraint`.
        A bad row comes back in `rejected`, and a bad column raises InputError.
        """
        self._require_running()
        given = {"id": ids, "time": times, "x": x, "y": y, "lat": lat, "lon": lon}
        if hasattr(ids, "columns"):
            given = intake.frame_columns(ids, given | {"id": id})
        now = wall_clock.time() if now is None else now
        row_filter, pings, geographic = intake.read_pings(given, now)
        coordinates: Coordinates = "geographic" if geographic else "planar"
        if self.coordinates not in (None, coordinates):
            row_filter.reject(
                row_filter.kept, f"this space is {self.coordinates}, and the ping is not"
            )
        restraint = Restraint(float(ceiling), float(max_lone))
        accepted = self._accept(row_filter, given["id"], pings, restraint)
        if accepted:
            self.coordinates = coordinates
        self._counts["pings"] += accepted
        self._counts["rejected"] += len(pings) - accepted
        return self._run(self._tracks.steps(self._geographic), row_filter.rejected())

    def advance(self, watermark: Any) -> Results:
        """Declare that no ping older than this time will come."""
        self._require_running()
        self._tracks.advance(min(to_watermark(watermark, self.clock), MAX_TIME))
        return self._run(self._tracks.steps(self._geographic), {})

    def finish(self) -> Results:
        """End the stream: every contact closes, and every node gets its row in `nodes`."""
        self._require_whole()
        if self._tracks.finished:
            return Results({}, self._ids.numeric)
        self._tracks.advance(math.inf)
        results = self._run(self._tracks.steps(self._geographic), {})
        results.nodes = tabulation.nodes_table(self._sweep, self._ids, self._tracks.seen_slots())
        return results

    def discard_unsettled(self) -> Results:
        """Drop the pings that are not yet final and end every contact, then take pings again.

        This gets a restored network past the crowd or the flood that halted it.
        """
        self._require_running()
        return self._run(self._tracks.discard_unsettled(self._geographic), {}, evict_now=True)

    def _accept(
        self, row_filter: intake.RowFilter, ids: Any, pings: Array, restraint: Restraint
    ) -> int:
        """Give the tracks the pings that are neither turned away nor late, and count them."""
        tracks, options = self._tracks, self.options
        late = row_filter.reject(pings["time"] < tracks.watermark, _LATE)
        if tracks.waiting_count + np.count_nonzero(row_filter.kept) > options.max_buffered_pings:
            raise LimitError(
                f"more than {options.max_buffered_pings:,} pings wait to become final; lower "
                "lateness, send watermarks, or raise max_buffered_pings"
            )
        (slots,) = row_filter.admit(self._ids, ids, limit=options.max_objects)
        tracks.make_room(self._ids.slot_count)
        self._sweep.make_room(self._ids.slot_count)
        pings = row_filter.select(pings)
        pings["slot"] = slots
        made_late = tracks.accept(pings, restraint, together=not self._events)
        overtaken = row_filter.reject_among_kept(made_late, _LATE)
        self._counts["late"] += late + overtaken
        return len(pings) - overtaken

    def _run(
        self, steps: Iterable[Step], tables: dict[str, Table], evict_now: bool = False
    ) -> Results:
        """Pass each step's segments through the other stages, and add their rows to `tables`."""
        rows: Rows = defaultdict(list)
        sort_keys = self._ids.sort_keys
        try:
            for segments, frontier in steps:
                changes = self._contacts.step(segments, self._geographic, sort_keys, rows)
                self._contacts.advance(frontier, self._tracks.known_until)
                self._sweep.step(changes, frontier, sort_keys, rows)
        except LimitError as error:
            self._halted = str(error)  # the stages no longer agree with each other
            raise
        tables |= tabulation.tables_of(rows, self._ids, self._geographic)
        if evicted := self._eviction.choose(evict_now):
            tables["nodes"] = self._forget(*evicted)
        return Results(tables, self._ids.numeric)

    def _forget(self, departed: Array, unseen: Array) -> Table:
        """Free the slots of these objects, and return the `nodes` rows of those that were seen."""
        totals = tabulation.nodes_table(self._sweep, self._ids, departed)
        if self._events:
            self._updates.keep_final_rows(departed)
        slots = np.concatenate([departed, unseen])
        self._ids.release(slots)
        for part in (self._tracks, self._sweep, self._updates):
            part.forget(slots)
        return totals

    def _require_running(self) -> None:
        self._require_whole()
        if self._tracks.finished:
            raise InputError("this network has been finished; start a new one for more pings")

    def _require_whole(self) -> None:
        if self._halted:
            raise LimitError(self._halted)

    def take_centrality(self) -> Table:
        """A row for each node whose measures or count of contacts changed since the last call."""
        return self._updates.take(self._tracks.seen_slots(), self._tracks.known_until)

    def republish(self) -> None:
        """Make the next `take_centrality` return every node."""
        self._updates.republish()

    @property
    def clock(self) -> float:
        """The time that the data has reached, or -inf before there is any."""
        return self._tracks.clock

    @property
    def reached(self) -> float:
        """Where the clock would be if no `ceiling` held it back."""
        return self._tracks.reached

    def advice(self) -> str | None:
        """A warning, with the value to use, if `max_gap` is too short for the pings' rhythm."""
        return self._tracks.advice()

    def stats(self) -> dict[str, float]:
        """Counts as of now. The three times are left out until they are known."""
        tracks, sweep = self._tracks, self._sweep
        times = {
            "clock": tracks.clock,
            "watermark": tracks.watermark,
            "swept_until": tracks.known_until,
        }
        return {
            "objects": tracks.present_count,
            "known_objects": len(self._ids),
            "open_contacts": self._contacts.open_count,
            "triangles": sweep.triangle_count,
            "components": sweep.component_count,
            "buffered_pings": tracks.waiting_count,
            "unswept_changes": sweep.pending_count,
            **self._counts,
            **tracks.stats(),
            **{name: time for name, time in times.items() if math.isfinite(time)},
        }

    def state(self) -> State:
        """A copy of everything, from which `from_state` goes on exactly as this network would."""
        self._require_whole()
        updates = self._updates.state()
        arrays = {
            **self._ids.arrays(),
            **self._tracks.state(self._ids.slot_count),
            **self._contacts.state(),
            **self._sweep.state(self._ids.slot_count),
            **self._eviction.state(),
            **updates.arrays,
        }
        meta = {
            **SPACE_FORMAT.header(),
            "options": json.loads(self.options.model_dump_json()),
            "events": self._events,
            "coordinates": self.coordinates,
            "counts": dict(self._counts),
            "shapes": shapes_of(arrays),
            **updates.meta,
        }
        return State(meta, arrays)

    @classmethod
    def from_state(cls, state: State, **options: Any) -> Self:
        """Go on from a state of any format. A malformed one raises InputError.

        `options` replace the stored ones, but must agree with those in `SpaceOptions.FIXED`.
        """
        stored = StateReader(SPACE_FORMAT.upgrade(state))
        events = options.pop("events", stored.value("events", bool))
        options = restored_options(SpaceOptions, SpaceOptions.FIXED, stored.state, options)
        network = cls(events=events, **options)
        network._restore(stored)
        return network

    def _restore(self, stored: StateReader) -> None:
        counts = stored.value("counts", dict[str, NonNegativeInt])
        stored.check(counts.keys() == self._counts.keys(), "its counts have the wrong names")
        self._counts, self.coordinates = counts, stored.value("coordinates", Coordinates | None)
        stored.check(bool(self.coordinates) == bool(counts["pings"]), "wrong coordinates")
        ids, tracks, contacts, sweep = self._ids, self._tracks, self._contacts, self._sweep
        ids.restore(stored)
        tracks.restore(stored, ids.slot_count, self._geographic, counts["pings"])
        contacts.restore(stored, ids.slot_count, self._geographic, tracks.frontier)
        sweep.restore(stored, ids.slot_count, tracks.frontier)
        check_agreement(stored, ids, tracks, contacts, sweep, hold=self.options.motion == "hold")
        self._eviction.restore(stored)
        self._updates.restore(stored)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to one file, whole or not at all."""
        save_state(self.state(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        return cls.from_state(load_state(path), **options)


def warm_up(options: SpaceOptions | None = None) -> None:
    """Compile, or load from the cache, the kernels that pushing pings with these options needs."""
    triangles = options.triangles if options else False
    network = ProximityNetwork(radius=1, max_gap=1, triangles=triangles)
    network.push([1, 2, 1, 2], [0, 0, 1, 1], x=np.zeros(4), y=np.zeros(4))
    network.finish()
    network.state()
