"""The operations that the space agent performs on a space, and how a space is recovered."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from tidewalk.agents.space import migrations
from tidewalk.agents.space.progress import RECENT_PINGS, PartitionProgress
from tidewalk.core.clock import Clock
from tidewalk.core.state import State
from tidewalk.events import columns
from tidewalk.events.decode import Decoded
from tidewalk.events.encode import Messages, table_messages
from tidewalk.events.inputs import SPACE_EVENTS, Watermark
from tidewalk.input_rules.times import MAX_AHEAD, Seconds
from tidewalk.runtime.processor import Processor, pack_json, unpack_json
from tidewalk.settings import Settings
from tidewalk.space.network import ProximityNetwork, warm_up
from tidewalk.space.options import SpaceOptions
from tidewalk.space.tables import Results
from tidewalk.storage.kafka.reader import Batch

# For each topic: the engine's table, and the columns of the key.
_STREAMS = {
    "contacts": ("contact_events", ("a", "b")),
    "components": ("component_events", ("component",)),
    "triangles": ("triangle_events", ("a", "b", "c")),
}

Call = float | columns.Pings
"""A watermark to advance to, or pings to push."""


class Plan(NamedTuple):
    """The calls that one step makes on the engine."""

    calls: dict[int, Call]  # each under the row of its first event
    meta: dict[str, Any]  # every decision that depended on timing
    made_at: float  # monotonic
    partitioned: bool

    def entry(self) -> State:
        """Return the plan as a journal entry."""
        return _entry(list(self.calls.values()), self.meta)


class SpaceProcessor(Processor):
    """Holds one space. Its entries list the calls made on the engine, so a replay is exact."""

    EVENTS = SPACE_EVENTS
    OPTIONS = SpaceOptions
    STEP_FORMAT = migrations.STEP_FORMAT
    STATE_FORMAT = migrations.STATE_FORMAT

    engine: ProximityNetwork

    def __init__(self, name: str, settings: Settings, clock: Clock) -> None:
        super().__init__(name, settings, clock)
        self._centrality_seconds = settings.spaces[name].centrality_seconds
        self._centrality_at = -math.inf
        self._centrality_changed = False
        self._progress = PartitionProgress()
        self._ceiling = math.inf
        self._watermark_seen = self._watermark_applied = -math.inf

    @classmethod
    def warm_up(cls, name: str, settings: Settings) -> None:
        warm_up(settings.spaces[name])

    def _new_engine(self, options: dict[str, Any]) -> ProximityNetwork:
        return ProximityNetwork(**options, events=True)

    def _restored_engine(self, state: State, changeable: dict[str, Any]) -> ProximityNetwork:
        return ProximityNetwork.from_state(state, **changeable)

    @property
    def busy(self) -> bool:
        held_back = self._ceiling < math.inf or self._watermark_applied < self._watermark_seen
        return self._centrality_changed or held_back

    @property
    def paused_partitions(self) -> Collection[int]:
        return self._progress.waiting

    def merge_partitions(self, batch: Batch, decoded: Decoded) -> Plan | None:
        """Decide what a batch asks of the engine. Returns None if there is nothing to do."""
        wall, now = self.clock.wall(), self.clock.monotonic()
        calls = dict(self._calls(decoded, wall))
        ceiling = max_lone = math.inf
        held = {}
        if len(batch.caught_up) > 1:
            # The ceiling is true only once the whole batch is in, so the clock stands till then.
            held = {"held_at": self.engine.clock}
            max_lone = min(self._progress.max_lone(now), self.engine.options.max_gap)
            ceiling = self._pace(batch, decoded, calls, now)
        lifted = ceiling > self._ceiling
        due = now >= self._centrality_at + self._centrality_seconds
        centrality = due and bool(self._centrality_changed or calls or lifted)
        if not (batch.records or calls or centrality or lifted):
            return None

        meta = {"now": wall, "ceiling": ceiling, "max_lone": max_lone, "centrality": centrality}
        meta |= {"watermark_seen": self._watermark_seen, **held}
        return Plan(calls, meta, now, len(batch.caught_up) > 1)

    def push(self, plan: Plan, decoded: Decoded) -> list[Messages]:
        """Carry out a plan, note the pings that the engine refuses, and return the messages."""
        results, outputs = self._perform(list(plan.calls.values()), plan.meta)
        for first_row, result in zip(plan.calls, results, strict=False):
            for row, reason in zip(
                *(each.tolist() for each in result.rejected.values()), strict=True
            ):
                decoded.refuse(first_row + row, reason)
        if plan.meta["centrality"]:
            self._centrality_at = plan.made_at
        if plan.partitioned:
            self._progress.note(self.engine.reached, self._watermark_seen, plan.made_at)
        return outputs

    def _calls(self, decoded: Decoded, wall: float) -> Iterator[tuple[int, Call]]:
        """Yield each call with the row of its first event."""
        for start, stop, kind in decoded.spans():
            run = decoded.events[start:stop]
            if kind is not Watermark:
                yield start, columns.pings(run)
                continue
            for row, watermark in enumerate(columns.times(run, "watermark").tolist(), start):
                # One such message would make every ping late from then on.
                if watermark > wall + MAX_AHEAD + self.engine.options.max_gap:
                    decoded.refuse(row, "the watermark is over an hour ahead of the wall clock")
                else:
                    self._watermark_seen = max(self._watermark_seen, watermark)
                    yield row, watermark

    def _pace(self, batch: Batch, decoded: Decoded, calls: dict[int, Call], now: float) -> float:
        """Return the ceiling, and put off the watermarks until they hold on every partition."""
        messages, start = decoded.messages(), 0
        for row, call in list(calls.items()):
            if isinstance(call, float):
                self._progress.read_watermark(batch.records[messages[row]].partition, call)
                del calls[row]
        for partition, stop_message in batch.shares():
            stop = bisect_left(messages, stop_message)
            recent = decoded.events[max(start, stop - RECENT_PINGS) : stop]
            recent = [event for event in recent if "time" in event]
            heard = zip(columns.ids(recent, "id"), columns.times(recent, "time"), strict=True)
            if last := [ping for ping in heard if ping[1] <= self.clock.wall() + MAX_AHEAD]:
                self._progress.read(partition, stop - start, last, now)
            start = stop
        self._progress.note(self.engine.reached, self._watermark_seen, now)
        ceiling, watermark = self._progress.limits(batch.caught_up)
        if watermark > self._watermark_applied:
            calls[len(decoded.events)] = watermark
        return float(ceiling)

    def _perform(
        self, calls: list[Call], meta: dict[str, Any], encode: bool = True
    ) -> tuple[list[Results], list[Messages]]:
        self._ceiling, self._watermark_seen = meta["ceiling"], meta["watermark_seen"]
        results = []
        for call in calls:
            if isinstance(call, float):
                self._watermark_applied = max(self._watermark_applied, call)
                results.append(self.engine.advance(Seconds(call)))
            else:
                named: dict[str, Any] = {key: meta[key] for key in ("now", "ceiling", "max_lone")}
                named |= {"ceiling": meta.get("held_at", meta["ceiling"]), **call.position}
                # A journal may hold times too large to be right, which must stay rejected.
                results.append(self.engine.push(call.ids, Seconds(call.times), **named))
        if "held_at" in meta:
            results.append(self.engine.push([], [], ceiling=meta["ceiling"]))
        tables = [
            (suffix, result[table], key)
            for result in results
            for suffix, (table, key) in _STREAMS.items()
        ]
        if meta["centrality"]:
            tables.append(("centrality", self.engine.take_centrality(), ("node",)))
        self._centrality_changed = not meta["centrality"]
        return results, [table_messages(*table) for table in tables if encode]

    def _redo(self, entry: State, written_in: int) -> None:
        self._perform(_calls_of(entry), entry.meta, encode=False)

    def _prepare_to_skip(self, past_limit: bool) -> list[Messages]:
        if not past_limit:
            return []
        results = self.engine.discard_unsettled()
        self._centrality_changed = True
        return [
            table_messages(suffix, results[name], key) for suffix, (name, key) in _STREAMS.items()
        ]

    def _own_state(self) -> State:
        meta = {
            "ceiling": self._ceiling,
            "watermark_seen": self._watermark_seen,
            "watermark_applied": self._watermark_applied,
        }
        return State(meta, {})

    def _restore_own(self, state: State) -> None:
        self._ceiling = state.meta["ceiling"]
        self._watermark_seen = state.meta["watermark_seen"]
        self._watermark_applied = state.meta["watermark_applied"]
        self._centrality_changed = True

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"advice": self.engine.advice(), "clock": self.engine.clock}


def _entry(calls: list[Call], meta: dict[str, Any]) -> State:
    listed: list[Any] = []
    arrays: dict[str, Any] = {}
    for index, call in enumerate(calls):
        if isinstance(call, float):
            listed.append(call)
            continue
        listed.append(list(call.position))
        parts = {"id": pack_json(call.ids), "time": call.times, **call.position}
        arrays |= {f"{index}.{name}": array for name, array in parts.items()}
    return State(meta | {"calls": listed}, arrays)


def _calls_of(entry: State) -> list[Call]:
    def pings(index: int, axes: list[str]) -> columns.Pings:
        ids, times, *position = (entry.arrays[f"{index}.{name}"] for name in ("id", "time", *axes))
        return columns.Pings(unpack_json(ids), times, dict(zip(axes, position, strict=True)))

    listed = enumerate(entry.meta["calls"])
    return [call if isinstance(call, float) else pings(index, call) for index, call in listed]
