"""`ProximityNetwork` takes pings through the three stages, and returns the rows they make final."""

import json
import math
import os
import time as wall_clock
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeInt

from tidewalk.core.options import checked_options, restored_options
from tidewalk.core.restoring import StateReader, shapes_of
from tidewalk.core.state import State, load_state, save_state
from tidewalk.errors import InputError, LimitError
from tidewalk.input_rules.times import to_watermark
from tidewalk.space import intake, tabulation
from tidewalk.space.admission import Admission
from tidewalk.space.agreement import check_agreement
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.stage import Contacts
from tidewalk.space.encounters.stage import Encounters
from tidewalk.space.encounters.tables import EncounterTables
from tidewalk.space.eviction import Eviction
from tidewalk.space.losses import Losses
from tidewalk.space.migrations import SPACE_FORMAT
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.pairs.stage import Pairs
from tidewalk.space.publishing import CentralityUpdates
from tidewalk.space.queries import Coordinates
from tidewalk.space.records import MAX_TIME, Rows
from tidewalk.space.relief import Relief
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tables import DETAILED, Results, Table
from tidewalk.space.tracks.clock import Delivery, Order
from tidewalk.space.tracks.stage import Step, Tracks

_CENTURY = 100 * 365 * 86_400


class ProximityNetwork(Relief):
    """The contacts among moving objects, and the degrees, triangles and components over time.

    The arguments are the fields of `SpaceOptions`. `events=True` is for a live stream: calls also
    return starts and ends as events, and the rows of a call count as arriving one after another.
    Not safe to call from two threads at once.
    """

    def __init__(self, *, events: bool = False, **options: Any) -> None:
        chosen = self.options = checked_options(SpaceOptions, options)
        self.coordinates = None
        self._events = bool(events)
        self._only_events = False
        self._ids = ObjectIds()
        self._rules = None
        if any(chosen.rules.values()):
            from tidewalk.space.rules.stage import Rules  # it loads polars and shapely

            self._rules = Rules(**chosen.rules)
        values_of = self._rules.labels.values if self._rules else lambda _: {}
        self._encounter_tables = EncounterTables(chosen, self._ids, values_of)
        self._columns = self._encounter_tables.columns | (DETAILED if chosen.details else {})
        self._tracks = Tracks(chosen)
        self._contacts = self._contacts_stage()
        self._sweep = Sweep(events, chosen.max_triangles if chosen.triangles else None)
        self._encounters, self._pairs = Encounters.of(chosen), Pairs.of(chosen, self._ids)
        self._summaries = [stage for stage in (self._encounters, self._pairs) if stage]
        self._eviction = Eviction(
            chosen, self._ids, self._tracks, self._contacts, self._sweep, self._summaries
        )
        self._updates = CentralityUpdates(self._ids, self._sweep)
        self._losses = Losses(chosen, self._ids, self._tracks)
        self._present = None
        self._admission = Admission(
            chosen, self._ids, self._tracks, self._contacts, self._losses, self._rules
        )
        self._halted: str | None = None
        self._sweep.make_room(0)

    def _contacts_stage(self) -> Contacts:
        return Contacts(self.options, self._events, self._tracks.latest_pings)

    @property
    def only_events(self) -> bool:
        """Whether the caller has no use for the tables of intervals."""
        return self._only_events

    @only_events.setter
    def only_events(self, value: bool) -> None:
        self._only_events = value
        self._sweep.keep_rows(not value)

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
        attributes: Mapping[str, Any] | None = None,
        now: float | None = None,
    ) -> Results:
        """Take pings, as columns or as a pandas or polars frame in place of `ids`.

        With a frame, `id` and the other arguments name its columns, unless these are called id,
        time, and x and y or lat and lon. Times are datetimes, ISO 8601, or epoch seconds or finer.
        The attributes that rules name are columns of the frame, or of `attributes`. `now` stands in
        for the wall clock. A bad row comes back in `rejected`, and a bad column raises InputError.
        """
        given = {"id": ids, "time": times, "x": x, "y": y, "lat": lat, "lon": lon}
        if hasattr(ids, "columns"):
            given = intake.frame_columns(ids, given | {"id": id})
            attributes = intake.frame_attributes(ids, self.options.attributes) | dict(
                attributes or {}
            )
        now = wall_clock.time() if now is None else now
        order: Order = "sequence" if self._events else "together"
        return self.receive(given | {"attributes": attributes}, Delivery(now, now, 0, order))

    def receive(self, columns: dict[str, Any], delivery: Delivery) -> Results:
        """`push`, for columns by name: id, time, x and y or lat and lon, and any attributes."""
        self._require_running()
        given = dict.fromkeys(("x", "y", "lat", "lon")) | columns
        row_filter, pings, geographic = intake.read_pings(given, delivery.now)
        coordinates: Coordinates = "geographic" if geographic else "planar"
        if self.coordinates not in (None, coordinates):
            row_filter.reject(
                row_filter.kept, f"this space is {self.coordinates}, and the ping is not"
            )
        if self._admission.accept(row_filter, given, pings, geographic, delivery):
            self.coordinates = coordinates
        self._sweep.make_room(self._ids.slot_count)
        steps = self._tracks.steps(delivery.written, self._geographic)
        return self._run(steps, row_filter.rejected())

    def wait(self, seconds: float, now: float | None = None) -> Results:
        """Say that this many real seconds have passed with no ping. They count for `lateness`."""
        if not 0 <= seconds < math.inf:
            raise InputError(f"seconds must be a finite number from 0, not {seconds}")
        now = wall_clock.time() if now is None else now
        return self.receive({"id": [], "time": []}, Delivery(now, now, seconds, "sequence"))

    def advance(self, watermark: Any, flush: bool = False, now: float | None = None) -> Results:
        """Declare that no ping older than this time will come.

        It takes effect once the wall clock has reached it. With `flush`, the objects that have no
        later final ping leave, so that a recording ends and the next can follow it at once.
        """
        self._require_running()
        time = to_watermark(watermark, self._tracks.latest_sent)
        self._tracks.declare(min(max(time, -MAX_TIME), MAX_TIME), flush)
        now = wall_clock.time() if now is None else now
        # No wrong clock gives such a time, so it can only mean the end of the stream.
        now = math.inf if time > now + _CENTURY else now
        return self._run(self._tracks.steps(now, self._geographic), {})

    def next_due(self) -> tuple[float, float]:
        """The seconds of `wait` that make a ping final, and the next wall time that matters."""
        return self._tracks.next_due()

    def finish(self) -> Results:
        """End the stream: every contact closes, and every node gets its row in `nodes`."""
        self._require_whole()
        if self._tracks.finished:
            return Results({}, self._ids.numeric, self._columns)
        results = self._run(self._tracks.finish(self._geographic), {})
        results.nodes = tabulation.nodes_table(self._sweep, self._ids, self._tracks.seen_slots())
        return results

    def discard_unsettled(self) -> Results:
        """Drop the pings that are not yet final and end every contact, then take pings again.

        This gets a restored network past the crowd or the flood that halted it.
        """
        self._require_running()
        rows: Rows = defaultdict(list)
        with self._sweep.without_listing(self._tracks.frontier, self._ids.sort_keys, rows):
            self._take_steps(self._tracks.discard_unsettled(self._geographic), rows)
        return self._results(rows, {}, evict_now=True)

    def _run(self, steps: Iterable[Step], tables: dict[str, Table]) -> Results:
        """Pass the steps through the other stages, and add their rows to `tables`."""
        rows: Rows = defaultdict(list)
        self._take_steps(steps, rows)
        return self._results(rows, tables, evict_now=False)

    def _take_steps(self, steps: Iterable[Step], rows: Rows) -> None:
        self._present, sort_keys, geographic = None, self._ids.sort_keys, self._geographic
        try:
            for segments, frontier, left in steps:
                earlier = len(rows["ended_contacts"])
                changes = self._contacts.step(segments, geographic, self._codes, sort_keys, rows)
                if left is not None:
                    changes.append(self._contacts.end_by_silence(left, geographic, sort_keys, rows))
                self._contacts.advance(frontier, self._tracks.known_until)
                self._follow(changes, rows["ended_contacts"][earlier:], segments, frontier, rows)
                for name in tabulation.INTERVALS if self.only_events else ():
                    rows.pop(name, None)
        except LimitError as error:
            self._halted = str(error)  # the stages no longer agree with each other
            raise

    def _follow(
        self, changes: list[Array], ended: list[Array], segments: Array, frontier: float, rows: Rows
    ) -> None:
        """Give what one step of the join has found to the stages after it."""
        self._sweep.step(changes, frontier, self._ids.sort_keys, rows)
        if self._encounters:
            contacts, spans = rows.pop("detailed_contacts", []), rows.pop("spans", [])
            self._encounters.step(contacts, spans, frontier, rows)
        if self._pairs:
            self._pairs.add(ended, segments)
            self._pairs.settle(frontier, self._contacts.open_contacts, rows)

    def _results(self, rows: Rows, tables: dict[str, Table], evict_now: bool) -> Results:
        tables |= self._encounter_tables.of_rows(rows, self._events, self._geographic)
        tables |= tabulation.tables_of(rows, self._ids, self._geographic, self.options.details)
        if self._rules and not self._tracks.finished:
            # No segment or snapshot reaches further from its pings than this.
            before = self._tracks.frontier - 2 * self.options.max_gap - 1
            self._rules.labels.release(before, self._labels_of_contacts)
        if evicted := self._eviction.choose(evict_now):
            tables["nodes"] = self._forget(*evicted)
        return Results(tables, self._ids.numeric, self._columns)

    def _labels_of_contacts(self) -> Array:
        """The labels that may be needed long after their last ping."""
        labels = self._contacts.labels_of_open_contacts()
        return np.append(labels, self._encounters.labels_in_use()) if self._encounters else labels

    def _forget(self, departed: Array, unseen: Array) -> Table:
        """Free the slots of these objects, and return the `nodes` rows of those that were seen."""
        totals = tabulation.nodes_table(self._sweep, self._ids, departed)
        if self._events:
            shown = np.intersect1d(unseen, self._updates.published_slots())  # in the present alone
            self._updates.keep_final_rows(np.concatenate([departed, shown]))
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
        tracks = self._tracks
        try:
            now, present, _, network = self._instant(settled=False)
        except LimitError:
            now, present, network = tracks.known_until, tracks.seen_slots(), self._sweep
        listed = np.zeros(self._ids.slot_count, bool)
        listed[present] = listed[self._updates.published_slots()] = True
        listed[seen := tracks.seen_slots()] = True
        settled = tracks.known_until
        if settled == -math.inf:  # nothing had happened by the first ping
            # Just after a discard there may be no ping to tell the time by.
            now = (self.instant() or wall_clock.time()) if now == settled else now
            settled = float(tracks.first_heard(seen).min(initial=now))
        return self._updates.take(np.flatnonzero(listed), settled, now, network)

    def take_forgotten(self) -> list[str]:
        """The nodes that have had a row from `take_centrality`, and have been forgotten since."""
        return self._updates.take_forgotten()

    def republish(self) -> None:
        """Make the next `take_centrality` return every node."""
        self._updates.republish()

    def state(self) -> State:
        """A copy of everything, from which `from_state` goes on exactly as this network would."""
        self._require_whole()
        updates = self._updates.state()
        rules = self._rules.state() if self._rules else State({}, {})
        arrays = {
            **self._ids.arrays(),
            **self._tracks.state(self._ids.slot_count),
            **self._contacts.state(),
            **self._sweep.state(self._ids.slot_count),
            **self._eviction.state(),
            **updates.arrays,
            **rules.arrays,
        }
        for stage in self._summaries:
            arrays |= stage.state()
        meta = {
            **SPACE_FORMAT.header(),
            "options": json.loads(self.options.model_dump_json()),
            "events": self._events,
            "coordinates": self.coordinates,
            "counts": dict(self._admission.counts),
            "shapes": shapes_of(arrays),
            **updates.meta,
            **rules.meta,
            **self._losses.state(),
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
        stored.check(
            counts.keys() == self._admission.counts.keys(), "its counts have the wrong names"
        )
        self._admission.counts, self.coordinates = (
            counts,
            stored.value("coordinates", Coordinates | None),
        )
        stored.check(bool(self.coordinates) == bool(counts["pings"]), "wrong coordinates")
        ids, tracks, contacts, sweep = self._ids, self._tracks, self._contacts, self._sweep
        ids.restore(stored)
        if self._rules and any(map(stored.state.meta["options"].get, self.options.rules)):
            self._rules.restore(stored)
        label_count = len(self._codes) or 1
        tracks.restore(stored, ids.slot_count, self._geographic, counts["pings"])
        tracks.check_labels(stored, label_count)
        latest_segments = contacts.restore(
            stored, ids.slot_count, label_count, self._geographic, tracks.frontier
        )
        sweep.restore(stored, ids.slot_count, tracks.frontier)
        check_agreement(stored, ids, tracks, contacts, sweep, latest_segments)
        if self._encounters:
            self._encounters.restore(stored, ids.slot_count, label_count, contacts.open_contacts())
        if self._pairs:
            self._pairs.restore(stored, ids.slot_count, tracks.frontier)
        self._losses.restore(stored)
        self._eviction.restore(stored)
        self._updates.restore(stored)
        zones = ("include", "exclude")
        former = [stored.state.meta["options"].get(zone) for zone in zones]
        if self._rules and former != [getattr(self.options, zone) for zone in zones]:
            self._rules.judge_again(tracks.rule_out, self._geographic)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to one file, whole or not at all."""
        save_state(self.state(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        return cls.from_state(load_state(path), **options)
