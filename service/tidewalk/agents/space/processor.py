"""The operations that the space agent performs on a space, and how a space is recovered."""

import logging
import math
from collections.abc import Collection, Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from tidewalk.agents.space import interleaving, migrations
from tidewalk.agents.space.calls import Advance, Call, Push, calls_of, to_entry
from tidewalk.agents.space.events import AXES, FAULT, FLUSH, Events
from tidewalk.agents.space.format_1_clock import Format1Clock
from tidewalk.agents.space.merge import PartitionMerge, read_to_end
from tidewalk.agents.space.watermarks import DeferredWatermarks
from tidewalk.core.clock import Clock
from tidewalk.core.state import State
from tidewalk.events.decode import Fault
from tidewalk.events.encode import Messages, table_messages
from tidewalk.events.inputs import SPACE_EVENTS
from tidewalk.input_rules.times import MAX_AHEAD
from tidewalk.runtime.processor import Processor
from tidewalk.settings import Settings
from tidewalk.space.admission import Delivery
from tidewalk.space.migrations import with_format_1_lateness
from tidewalk.space.network import ProximityNetwork, warm_up
from tidewalk.space.options import SpaceOptions
from tidewalk.space.tables import Results
from tidewalk.space.tracks.stage import Order
from tidewalk.storage.kafka.reader import Batch

# For each topic: the engine's table, and the columns of the key.
_STREAMS = {
    "contacts": ("contact_events", ("a", "b")),
    "components": ("component_events", ("component",)),
    "triangles": ("triangle_events", ("a", "b", "c")),
}

# The present and the status each pass over all objects, so they get only a share of the time.
_PRESENT_SHARE = 0.1
_STATUS_SHARE = 0.01
_LOG_SECONDS = 60

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """The calls that one step makes on the engine, and what is wrong with its messages."""

    calls: list[tuple[Call, Events | None]]  # a push comes with the events that it is made of
    faults: list[Fault]
    event_count: int
    meta: dict[str, Any]

    def entry(self) -> State:
        return to_entry([call for call, _ in self.calls], self.meta)


class SpaceProcessor(Processor):
    """Holds one space. Its entries list the calls made on the engine, so a replay is exact."""

    EVENTS = SPACE_EVENTS
    OPTIONS = SpaceOptions
    STEP_FORMAT = migrations.STEP_FORMAT
    STATE_FORMAT = migrations.STATE_FORMAT

    engine: ProximityNetwork

    def __init__(self, name: str, settings: Settings, clock: Clock) -> None:
        self._format_1: Format1Clock | None = None
        super().__init__(name, settings, clock)
        self._centrality_seconds = settings.spaces[name].centrality_seconds
        self._centrality_due, self._centrality_changed = -math.inf, False
        self._merge = PartitionMerge(slack=settings.spaces[name].allowed_delay / 2)
        self._selected = Events.blank(0)
        self._deferred = DeferredWatermarks()
        self._polled_at, self._waited = clock.monotonic(), 0.0
        self._figures: dict[str, Any] = {}
        self._figures_due: float | None = -math.inf  # None while they are up to date
        self._logged: dict[str, tuple[str, float]] = {}

    @classmethod
    def warm_up(cls, name: str, settings: Settings) -> None:
        warm_up(settings.spaces[name])
        interleaving.warm_up()

    @property
    def busy(self) -> bool:
        waiting = self.engine.next_due()[0] < math.inf or self._merge.holds_messages
        return waiting or self._centrality_changed or bool(self._deferred)

    @property
    def paused_partitions(self) -> Collection[int]:
        return self._merge.paused

    # Taking steps.

    def select(self, fetched: Batch) -> Batch:
        """Decode the messages, and merge the partitions by event time."""
        events, clock = Events.of(self.decode(fetched)), self.clock
        batch, self._selected = self._merge.merge(fetched, events, clock.monotonic(), clock.wall())
        return batch

    def plan(self, batch: Batch) -> Plan | None:
        """Decide what a selected batch, and the time that has passed, ask of the engine."""
        wall, now = self.clock.wall(), self.clock.monotonic()
        caught_up = bool(read_to_end(batch).all())
        self._waited += caught_up * (now - self._polled_at)
        self._polled_at = now
        events, broken = self._selected, self._selected.kind == FAULT
        faults = _faults(events, np.flatnonzero(broken), events.text[broken])
        events = events.take(~broken) if faults else events
        calls = list(self._calls(batch, events, faults))
        passed = self.engine.clock - self.engine.options.allowed_delay
        calls += [(Advance(*each), None) for each in self._deferred.take_due(batch, passed, now)]
        seconds, watermark_at = self.engine.next_due()
        if caught_up and (seconds <= self._waited or watermark_at <= wall):
            calls.append((Push.of_nothing(wall, self._take_waited()), None))
        centrality = now >= self._centrality_due and bool(self._centrality_changed or calls)
        if not (batch.records or calls or centrality):
            return None
        meta = {"centrality": centrality, "deferred": self._deferred.to_json()}
        return Plan(calls, faults, len(events.kind), meta)

    def _calls(
        self, batch: Batch, events: Events, faults: list[Fault]
    ) -> Iterator[tuple[Call, Events | None]]:
        """Yield a push for each run of pings, and the watermarks that need not be put off."""
        wall, partitioned = self.clock.wall(), len(batch.position.offsets) > 1
        order: Order = "merged" if partitioned else "sequence"
        changes = (np.diff(events.kind, prepend=-1) != 0) | ~np.isin(events.kind, list(AXES))
        for start, stop in pairwise([*np.flatnonzero(changes).tolist(), len(changes)]):
            run = events.take(slice(start, stop))
            kind, time, last = int(run.kind[0]), float(run.time[0]), int(run.message[-1])
            written = _written(batch.records[max(last - 15, 0) : last + 1], wall)
            if kind in AXES:
                position = dict(zip(AXES[kind], (run.first, run.second), strict=True))
                delivery = Delivery(wall, written, self._take_waited(), order)
                yield Push(run.text.tolist(), run.time, position, delivery), run
            elif time > wall + MAX_AHEAD + self.engine.options.max_gap:
                faults += _faults(
                    run, [0], ["the watermark is over an hour ahead of the wall clock"]
                )
            elif kind == FLUSH or not partitioned:
                yield Advance(time, written, kind == FLUSH), None
            else:
                partition = batch.records[last].partition
                self._deferred.add(time, written, self.clock.monotonic(), partition)

    def _take_waited(self) -> float:
        waited, self._waited = self._waited, 0.0
        return waited

    def push(self, plan: Plan) -> list[Messages]:
        """Make the plan's calls, add the refused pings to its faults, and encode the events."""
        outputs = []
        for call, events in plan.calls:
            results = call.make(self.engine)
            outputs += _event_messages(results)
            if events:
                plan.faults.extend(_faults(events, *results.rejected.values()))
        self._centrality_changed = True
        self._figures_due = self._figures_due or self.clock.monotonic()
        return outputs

    def centrality(self) -> Messages:
        """Encode the rows of the objects whose settled or present standing has changed."""
        started = self.clock.monotonic()
        rows, self._centrality_changed = self.engine.take_centrality(), False
        cost = self.clock.monotonic() - started
        self._centrality_due = started + max(self._centrality_seconds, cost / _PRESENT_SHARE)
        return table_messages("centrality", rows, ("node",))

    def summary(self) -> dict[str, Any]:
        started, busy = self.clock.monotonic(), self.busy
        if self._figures_due is not None and (started >= self._figures_due or not busy):
            losses = self.engine.losses()
            self._figures = super().summary() | {
                "clock": self.engine.clock,
                "advice": self.engine.advice(),
                "losses": [loss._asdict() for loss in losses],
            }
            self._log_losses({loss.cause: loss.message for loss in losses}, started)
            cost = self.clock.monotonic() - started
            self._figures_due = started + cost / _STATUS_SHARE if busy else None
        return self._figures | {"busy": busy}

    def _log_losses(self, messages: dict[str, str], now: float) -> None:
        for cause, message in messages.items():
            logged, at = self._logged.get(cause, ("", -math.inf))
            if message != logged and now >= at + _LOG_SECONDS:
                log.warning("%s: %s", self.name, message)
                self._logged[cause] = message, now

    def _prepare_to_skip(self, past_limit: bool) -> list[Messages]:
        self._centrality_changed = True
        return _event_messages(self.engine.discard_unsettled()) if past_limit else []

    # Storing and recovering.

    def _new_engine(self, options: dict[str, Any]) -> ProximityNetwork:
        return ProximityNetwork(**options, events=True)

    def _restored_engine(self, state: State, changeable: dict[str, Any]) -> ProximityNetwork:
        only_watermarks = {"lateness": math.inf} if self._format_1 else {}
        return ProximityNetwork.from_state(state, **changeable | only_watermarks)

    def restore(self, state: State) -> None:
        in_format_1 = (state.meta["kind"], state.meta["format"]) == ("space", 1)
        self._format_1 = Format1Clock(state) if in_format_1 else None
        super().restore(state)

    def _redo(self, entry: State, written_in: int) -> None:
        if written_in == 1:
            self._redo_format_1(entry)
            return
        self._leave_format_1()
        self._deferred.restore(entry.meta["deferred"], self.clock.monotonic())
        for call in calls_of(entry):
            call.make(self.engine)
        if entry.meta["centrality"]:
            self.engine.take_centrality()
        self._centrality_changed = not entry.meta["centrality"]

    def _redo_format_1(self, entry: State) -> None:
        if not self._format_1:
            self._format_1 = Format1Clock()
            self.engine = self._restored_engine(self.engine.state(), {})
        self._format_1.replay(entry, self.engine, self._settings.options["lateness"])
        self._deferred.restore(entry.meta["deferred"], self.clock.monotonic())

    def _leave_format_1(self) -> None:
        if self._format_1:
            self._format_1, self._centrality_changed = None, True
            state = with_format_1_lateness(self.engine.state())
            self.engine = self._restored_engine(
                state, self._configuration.changeable(self._settings)
            )

    def resume(self) -> None:
        super().resume()
        self._leave_format_1()

    def _own_state(self) -> State:
        return State({"deferred": self._deferred.to_json()}, {})

    def _restore_own(self, state: State) -> None:
        self._deferred.restore(state.meta["deferred"], self.clock.monotonic())
        self._centrality_changed = True


def _written(records: list[Any], wall: float) -> float:
    """Return when the latest of these messages was written. A producer's clock may be wrong too."""
    latest = max(map(attrgetter("timestamp"), records))
    return min(latest / 1000, wall) if latest > 0 else wall


def _faults(events: Events, rows: Any, reasons: Any) -> list[Fault]:
    origins = zip(events.message[rows].tolist(), events.item[rows].tolist(), reasons, strict=True)
    return [Fault(message, None if item < 0 else item, why) for message, item, why in origins]


def _event_messages(results: Results) -> list[Messages]:
    return [table_messages(suffix, results[name], key) for suffix, (name, key) in _STREAMS.items()]
