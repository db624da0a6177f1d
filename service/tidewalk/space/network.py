"""The space engine's front: pings go in, and the rows that they make final come out."""

import json
import math
import os
import time as wall_clock
from typing import Any, Literal, Self

import numpy as np
from pydantic import ValidationError

from tidewalk.core.state import State, load_state, save_state
from tidewalk.errors import InputError, LimitError
from tidewalk.space import intake, report
from tidewalk.space.compiled import Array
from tidewalk.space.options import SpaceOptions
from tidewalk.space.pipeline import Pipeline, restore_arrays, stored_arrays
from tidewalk.space.queries import Queries
from tidewalk.space.records import in_time_order, where
from tidewalk.space.tables import Results, Table
from tidewalk.space.tracks.clock import Restraint
from tidewalk.space.tracks.motion import UNSEEN
from tidewalk.space.turnover import Turnover

_KIND = "space"
_FORMAT = 1
_LATE = "late: behind the watermark, or more than `lateness` behind the clock"

Coordinates = Literal["planar", "geographic"]


class ProximityNetwork(Queries):
    """The contacts among moving objects, and the degrees, triangles and components over time.

    The arguments are the fields of `SpaceOptions`. `events=True` is for a live stream: calls also
    return starts and ends as events, and the rows of a call count as arriving one after another.
    Not safe to call from two threads at once.
    """

    def __init__(self, *, events: bool = False, **options: Any) -> None:
        try:
            self.options = SpaceOptions(**options)
        except ValidationError as error:
            causes = (
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()
            )
            raise InputError("; ".join(causes)) from error
        self.coordinates: Coordinates | None = None  # those of the first accepted ping
        self._pipeline = Pipeline(self.options, events)
        self._turnover = Turnover(self._pipeline)
        self._counts = dict.fromkeys(("pings", "rejected", "late"), 0)
        self._halted: str | None = None
        self._pipeline.make_room()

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
        time, and x and y or lat and lon. Times are epoch seconds or datetimes. `now` stands in for
        the wall clock; `ceiling` and `max_lone` are those of `clock.Restraint`. A bad row comes
        back in `rejected`, and a bad column raises InputError.
        """
        self._require_running()
        given = {"id": ids, "time": times, "x": x, "y": y, "lat": lat, "lon": lon}
        if hasattr(ids, "columns"):
            given = intake.frame_columns(ids, given | {"id": id})
        now = wall_clock.time() if now is None else now
        screen, pings, geographic = intake.read_pings(given, now)
        coordinates: Coordinates = "geographic" if geographic else "planar"
        if self.coordinates not in (None, coordinates):
            screen.reject(screen.kept, f"this space is {self.coordinates}, and the ping is not")
        restraint = Restraint(float(ceiling), float(max_lone))
        pings = self._accept(screen, given["id"], pings, restraint)
        if len(pings):
            self.coordinates, self._pipeline.geographic = coordinates, geographic
        self._pipeline.waiting.add(pings)
        self._counts["pings"] += len(pings)
        self._counts["rejected"] += len(screen.kept) - len(pings)
        return self._run(screen.rejected())

    def advance(self, watermark: Any) -> Results:
        """Declare that no ping older than this time will come."""
        self._require_running()
        self._pipeline.clock.advance(min(intake.to_instant(watermark, "the watermark"), 1e18))
        return self._run({})

    def finish(self) -> Results:
        """End the stream: every contact closes, and every node gets its row in `nodes`."""
        pipeline = self._pipeline
        if pipeline.frontier == math.inf:
            return Results({}, pipeline.roster.ids.numeric)
        self._require_running()
        pipeline.clock.advance(math.inf)
        results = self._run({})
        seen = np.flatnonzero(pipeline.tracks.tracks["state"] != UNSEEN)
        results.nodes = report.nodes_table(pipeline.sweep, pipeline.roster, seen)
        return results

    def discard_unsettled(self) -> Results:
        """Drop the pings that are not yet final and end every contact, then take pings again.

        This gets a restored network past the crowd or the flood that halted it.
        """
        self._require_running()
        return self._run({}, dismiss=True)

    def _accept(self, screen: intake.Screen, ids: Any, pings: Array, restraint: Restraint) -> Array:
        """The pings that are neither turned away nor late, with their slots, in time order."""
        pipeline, options = self._pipeline, self.options
        late = screen.reject(pings["time"] < pipeline.clock.watermark, _LATE)
        if pipeline.waiting.count + np.count_nonzero(screen.kept) > options.max_buffered_pings:
            raise LimitError(
                f"more than {options.max_buffered_pings:,} pings wait to become final; lower "
                "lateness, send watermarks, or raise max_buffered_pings"
            )
        (slots,) = screen.admit(pipeline.roster, ids, limit=options.max_objects)
        pings = screen.select(pings)
        pings["slot"] = slots
        # In time order, no row of a call can make another of the same call late.
        together = not pipeline.events
        pings = in_time_order(pings) if together else pings
        overtaken = pipeline.clock.tick(
            pings, pipeline.tracks.total("present"), restraint, together
        )
        if screen.reject_among_kept(overtaken, _LATE):
            pings = where(pings, ~overtaken)
        self._counts["late"] += late + int(np.count_nonzero(overtaken))
        return pings if together else in_time_order(pings)

    def _run(self, tables: dict[str, Table], dismiss: bool = False) -> Results:
        pipeline = self._pipeline
        try:
            rows = pipeline.dismiss() if dismiss else pipeline.run()
        except LimitError as error:
            self._halted = str(error)  # the stages no longer agree with each other
            raise
        tables |= report.tables_of(rows, pipeline.roster, pipeline.geographic)
        if (forgotten := self._turnover.forget_departed(at_once=dismiss)) is not None:
            tables["nodes"] = forgotten
        return Results(tables, pipeline.roster.ids.numeric)

    def _require_running(self) -> None:
        self._require_whole()
        if self._pipeline.frontier == math.inf:
            raise InputError("this network has been finished; start a new one for more pings")

    def _require_whole(self) -> None:
        if self._halted:
            raise LimitError(self._halted)

    def take_centrality(self) -> Table:
        """A row for each node whose standing or count of contacts changed since the last call."""
        return self._turnover.take_centrality()

    def republish(self) -> None:
        """Make the next `take_centrality` return every node."""
        self._turnover.published[:] = 0

    @property
    def clock(self) -> float:
        """The time that the data has reached, or -inf before there is any."""
        pipeline = self._pipeline
        return pipeline.clock.time if pipeline.frontier < math.inf else pipeline.swept_until

    @property
    def reached(self) -> float:
        """Where the clock would be if no `ceiling` held it back."""
        return self._pipeline.clock.reached

    def advice(self) -> str | None:
        """A warning, with the value to use, if `max_gap` is too short for the pings' rhythm."""
        return self._pipeline.tracks.advice()

    def stats(self) -> dict[str, float]:
        """Counts as of now. The three times are left out until they are known."""
        pipeline = self._pipeline
        tracks, sweep = pipeline.tracks, pipeline.sweep
        times = {
            "clock": self.clock,
            "watermark": pipeline.clock.watermark,
            "swept_until": pipeline.swept_until,
        }
        return {
            "objects": tracks.total("present"),
            "known_objects": len(pipeline.roster.ids),
            "open_contacts": pipeline.contacts.count,
            "triangles": sweep.count("open_triangles"),
            "components": sweep.count("open_components"),
            "buffered_pings": pipeline.waiting.count,
            "unswept_changes": pipeline.unswept.count,
            **self._counts,
            "duplicates": tracks.total("duplicates"),
            "too_fast": tracks.total("too_fast"),
            "bridged_share": tracks.bridged_share(),
            **{name: time for name, time in times.items() if math.isfinite(time)},
        }

    def state(self) -> State:
        """A copy of everything, from which `from_state` goes on exactly as this network would."""
        self._require_whole()
        meta = {
            "kind": _KIND,
            "format": _FORMAT,
            "options": json.loads(self.options.model_dump_json()),
            "events": self._pipeline.events,
            "coordinates": self.coordinates,
            "counts": dict(self._counts),
            "farewells": list(self._turnover.farewells),
        }
        return State(meta, self._pipeline.arrays() | stored_arrays(self._turnover))

    @classmethod
    def from_state(cls, state: State, **options: Any) -> Self:
        """`options` replace the stored ones, but must agree with those in `SpaceOptions.FIXED`."""
        state.require(_KIND, _FORMAT)
        stored = SpaceOptions(**state.meta["options"])
        network = cls(**stored.model_dump() | {"events": state.meta["events"]} | options)
        for name in sorted(SpaceOptions.FIXED):
            if (old := getattr(stored, name)) != (new := getattr(network.options, name)):
                raise InputError(
                    f"this space was saved with {name} {old}, and cannot go on with {new}"
                )
        network._pipeline.restore(state.arrays)
        restore_arrays(network._turnover, state.arrays)
        network._turnover.farewells = list(state.meta["farewells"])
        network.coordinates, network._counts = state.meta["coordinates"], dict(state.meta["counts"])
        return network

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
