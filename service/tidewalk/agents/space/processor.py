"""The operations that the space agent performs on a space, and how a space is recovered."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from tidewalk.agents.space import migrations
from tidewalk.agents.space.calls import Push, calls_of, to_entry
from tidewalk.agents.space.events import Events
from tidewalk.agents.space.format_1_clock import Format1Clock
from tidewalk.agents.space.interleaving import interleave
from tidewalk.agents.space.keying import DeviceKeyCheck
from tidewalk.agents.space.outputs import centrality_messages, event_messages
from tidewalk.agents.space.planner import Plan, Planner
from tidewalk.agents.space.recent_pings import KEPT_PINGS, RecentPings
from tidewalk.agents.space.repeats import Repeats
from tidewalk.agents.space.report import Report
from tidewalk.agents.space.skipping import Refusal, Squeeze, dropped_pings
from tidewalk.core.clock import Clock
from tidewalk.core.state import State
from tidewalk.events.encode import Messages, Output, tombstones
from tidewalk.events.inputs import SPACE_EVENTS
from tidewalk.events.outputs import Rejected
from tidewalk.runtime.processor import Processor, Result, Transaction, skip_reason
from tidewalk.settings.worker import Settings
from tidewalk.space.admission import TooManyPings
from tidewalk.space.contacts.crowds import CrowdError
from tidewalk.space.migrations import with_format_1_lateness
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.object_ids import TooManyObjects
from tidewalk.space.options import SpaceOptions
from tidewalk.space.sweep.triangles import TooManyTriangles
from tidewalk.space.warm_up import warm_up
from tidewalk.storage.kafka.reader import Batch, SkippableHalt
from tidewalk.storage.kafka.records import NO_RECORDS, Records

# The present takes a pass over all objects, so it gets only this share of the time.
_PRESENT_SHARE = 0.1


class SpaceProcessor(Processor):
    """Holds one space. Its entries list the calls made on the engine, so a replay is exact."""

    EVENTS = SPACE_EVENTS
    KEY_CHECK = DeviceKeyCheck
    OPTIONS = SpaceOptions
    STEP_FORMAT = migrations.STEP_FORMAT
    STATE_FORMAT = migrations.STATE_FORMAT

    engine: ProximityNetwork

    def __init__(self, name: str, settings: Settings, clock: Clock) -> None:
        self._format_1: Format1Clock | None = None
        super().__init__(name, settings, clock)
        space = settings.spaces[self.shard.network]
        self._centrality_seconds = space.centrality_seconds
        self._next_centrality, self._centrality_changed = -math.inf, False
        polled = self._network.format == "gtfs-realtime"
        self._repeats = Repeats(self.passed_over) if polled else None
        self._attributes = space.decoded_attributes
        self._planner = Planner(clock, self._attributes, self._repeats)
        self._squeeze: Squeeze | None = None
        self.recent_pings = RecentPings(KEPT_PINGS // self.shard.count)
        self._report, self._topic = Report(name, clock), settings.input_topic(self.shard.network)

    @classmethod
    def warm_up(cls, name: str, settings: Settings) -> None:
        warm_up(settings.spaces[name])
        interleave(np.zeros(1), np.ones(1, np.int64), np.zeros(1, np.int64), np.ones(1, bool))

    @property
    def busy(self) -> bool:
        waiting = self._planner.waiting or self.engine.next_due()[0] < math.inf
        return waiting or self._centrality_changed

    @property
    def watermark(self) -> float | None:
        return self.engine.watermark if self.engine.watermark > -math.inf else None

    @property
    def paused_partitions(self) -> Collection[int]:
        return self._planner.merge.paused

    @property
    def held_records(self) -> Records:
        return self._planner.merge.held

    # Taking steps.

    def select(self, fetched: Batch) -> Batch:
        """Decode the messages, and merge the partitions by event time."""
        events = Events.of(self.decode(fetched), self._attributes)
        return self._planner.select(fetched, events, self.engine)

    def plan(self, batch: Batch) -> Plan:
        """Decide what a selected batch, and the time that has passed, ask of the engine."""
        if (
            self._squeeze
            and self.position
            and self._squeeze.halted_at.is_reached_by(self.position.offsets)
        ):
            self._squeeze = None
        return self._planner.plan(batch, self.engine)

    def push(self, plan: Plan) -> list[Output]:
        """Make the plan's calls, add the refused pings to its faults, and encode the events."""
        outputs = []
        squeezed = self._squeeze and self._squeeze.fit(plan.calls, plan.faults, self.engine)
        for call, events in squeezed or plan.calls:
            results = call.make(self.engine)
            outputs += event_messages(results, self.shard)
            if events:
                plan.faults.extend(events.faults(*results.rejected.values()))
                self.recent_pings.add(events, results.rejected["row"], plan.lag)
            self._note_change()
        return outputs

    def _note_change(self) -> None:
        self._centrality_changed = True
        self._report.note_change()

    def centrality_due(self) -> bool:
        return self._centrality_changed and self.clock.monotonic() >= self._next_centrality

    def centrality(self) -> list[Messages]:
        """Encode the rows of the objects whose settled or present standing has changed.

        Those that the engine has forgotten get a tombstone, after their last row.
        """
        started = self.clock.monotonic()
        rows, self._centrality_changed = self.engine.take_centrality(), False
        cost = self.clock.monotonic() - started
        self._next_centrality = started + max(self._centrality_seconds, cost / _PRESENT_SHARE)
        gone = [node.encode() for node in self.engine.take_forgotten()]
        return [centrality_messages(rows, self.shard), tombstones("centrality", gone)]

    def entry(self, plan: Plan, centrality: bool) -> State:
        """Return the journal entry of a step that made these calls, and perhaps took centrality."""
        meta = {"centrality": centrality, "deferred": self._planner.deferred.to_json()}
        return to_entry([call for call, _ in plan.calls], meta)

    def summary(self) -> dict[str, Any]:
        return self._report.figures(self.engine, self.busy)

    def skip(self, halt: SkippableHalt) -> Transaction:
        """Past a limit, the batch is read again, and only what cannot be applied is rejected."""
        engine, entry = self.engine, self.entry(Plan([], [], 0), centrality=False)
        reason, halted_at, max_gap = skip_reason(halt), halt.batch.position, engine.options.max_gap
        dropped = {"id": np.zeros(0)}
        match halt.limit:
            case CrowdError(point=point):
                entry.meta["crowd"], dropped = point, engine.rule_out_crowd(point)
                self._planner.refusal = Refusal(
                    lambda pings: self.engine.in_crowd(point, pings.first, pings.second),
                    reason,
                    halted_at,
                    max_gap,
                    float(np.median(dropped["time"])) if len(dropped["id"]) else -math.inf,
                )
            case TooManyObjects():
                self._planner.refusal = Refusal(
                    lambda pings: self.engine.beyond_max_objects(pings.text),
                    reason,
                    halted_at,
                    max_gap,
                )
            case TooManyPings():
                entry.meta["early_flood"], dropped = True, engine.drop_early_flood()
                self._squeeze = Squeeze(reason, halted_at)
            case TooManyTriangles():
                entry.meta["thin_triangles"] = True
                engine.thin_triangles()
            case _:
                return super().skip(halt)
        record, count = self._record_of(dropped, halt)
        result = Result(entry, dropped=record, dropped_events=count)
        self._note_change()
        assert self.position
        return self._transaction(Batch(NO_RECORDS, self.position), result, {})

    def _dropped_by(self, halt: SkippableHalt) -> tuple[list[Rejected], int]:
        return self._record_of(self.engine.unsettled_pings(), halt) if halt.limit else ([], 0)

    def _record_of(self, pings: dict[str, Any], halt: SkippableHalt) -> tuple[list[Rejected], int]:
        record = dropped_pings(pings, skip_reason(halt), self._topic, self.max_rejected_bytes)
        return list(record), len(pings["id"])

    def _prepare_to_skip(self, past_limit: bool) -> list[Output]:
        self._note_change()
        return event_messages(self.engine.discard_unsettled(), self.shard) if past_limit else []

    # Storing and recovering.

    def _new_engine(self, options: dict[str, Any]) -> ProximityNetwork:
        return _for_events(ProximityNetwork(**options, events=True))

    def _restored_engine(self, state: State, changeable: dict[str, Any]) -> ProximityNetwork:
        only_watermarks = {"lateness": math.inf} if self._format_1 else {}
        return _for_events(ProximityNetwork.from_state(state, **changeable | only_watermarks))

    def restore(self, state: State) -> None:
        in_format_1 = (state.meta["kind"], state.meta["format"]) == ("space", 1)
        self._format_1 = Format1Clock(state) if in_format_1 else None
        super().restore(state)

    def _redo(self, entry: State, written_in: int) -> None:
        self._planner.deferred.restore(entry.meta["deferred"], self.clock.monotonic())
        if written_in == 1:
            self._redo_format_1(entry)
            return
        self._leave_format_1()
        if crowd := entry.meta.get("crowd"):
            self.engine.rule_out_crowd(crowd)
        if entry.meta.get("early_flood"):
            self.engine.drop_early_flood()
        if entry.meta.get("thin_triangles"):
            self.engine.thin_triangles()
        for call in calls_of(entry):
            call.make(self.engine)
            if self._repeats and isinstance(call, Push):
                self._repeats.note(list(call.ids), call.times)
        if entry.meta["centrality"]:
            self.engine.take_centrality()
            self.engine.take_forgotten()
        self._centrality_changed = not entry.meta["centrality"]

    def _redo_format_1(self, entry: State) -> None:
        if not self._format_1:
            self._format_1 = Format1Clock()
            self.engine = self._restored_engine(self.engine.state(), {})
        self._format_1.replay(entry, self.engine, self._settings.options["lateness"])

    def _leave_format_1(self) -> None:
        if self._format_1:
            self._format_1, self._centrality_changed = None, True
            state = with_format_1_lateness(self.engine.state())
            self.engine = self._restored_engine(
                state, self._configuration.changeable(self._settings)
            )

    def resume(self) -> None:
        super().resume()
        self.recent_pings.lacks_earlier = self.engine.instant() is not None
        self._leave_format_1()

    def _own_state(self) -> State:
        arrays = {"repeats": self._repeats.state()} if self._repeats else {}
        return State({"deferred": self._planner.deferred.to_json()}, arrays)

    def _restore_own(self, state: State) -> None:
        self._planner.deferred.restore(state.meta["deferred"], self.clock.monotonic())
        if self._repeats and "repeats" in state.arrays:
            self._repeats.restore(state.arrays["repeats"])
        self._centrality_changed = True


def _for_events(engine: ProximityNetwork) -> ProximityNetwork:
    engine.only_events = True
    return engine
