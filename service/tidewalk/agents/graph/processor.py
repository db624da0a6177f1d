"""The operations that the graph agent performs on a graph, and how a graph is recovered."""

import logging
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from tidewalk.agents.graph import migrations
from tidewalk.agents.graph.fitting import apply_what_fits
from tidewalk.agents.graph.keying import NodeKeyCheck
from tidewalk.agents.graph.published import Published
from tidewalk.agents.graph.start import starting_graph
from tidewalk.agents.graph.timing import InputProgress, event_times
from tidewalk.core.allocator import release_freed_memory
from tidewalk.core.clock import Clock
from tidewalk.core.state import State
from tidewalk.events import columns
from tidewalk.events.decoded import Decoded
from tidewalk.events.inputs import GRAPH_EVENTS, TIMED_GRAPH_EVENTS, GraphWatermark
from tidewalk.graph.changes import Changes
from tidewalk.graph.evolving import EvolvingGraph, warm_up
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.stored import without_walks
from tidewalk.graph.topology.timeline import Pace
from tidewalk.graph.updates import Updates
from tidewalk.input_rules.times import is_future
from tidewalk.runtime.processor import Processor, Result, Transaction, pack_json, unpack_json
from tidewalk.settings.networks import GraphSettings
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.reader import Batch, SkippableHalt

BACKLOG_MESSAGES = 1000  # more that are unread make a backlog
BACKLOG_SECONDS = 30  # the longest that a backlog puts off a refresh

log = logging.getLogger(__name__)


class GraphProcessor(Processor):
    """Holds one graph. A replay gives the same edges but other vectors, so it publishes all."""

    KEY_CHECK = NodeKeyCheck
    OPTIONS = GraphOptions
    # A file's path may differ from worker to worker, and no replay depends on it.
    UNSTORED_OPTIONS = ("warm_start",)
    STEP_FORMAT = migrations.STEP_FORMAT
    STATE_FORMAT = migrations.STATE_FORMAT

    engine: EvolvingGraph
    _network: GraphSettings

    def __init__(self, name: str, settings: Settings, clock: Clock) -> None:
        super().__init__(name, settings, clock)
        self.published = Published(self.engine.options)
        self._just_recovered = self._lost_training = self._skipping = False
        self._fresh_at = clock.monotonic()  # when nothing was last waiting to be published
        self._repair_seconds, self._refreshed_size = 0.0, 0
        self._progress = InputProgress(self._network.expire_after)
        self._unread_from: float | None = None  # as of the last step

    @classmethod
    def warm_up(cls, name: str, settings: Settings) -> None:
        warm_up(settings.graphs[name])

    def _new_engine(self, options: dict[str, Any]) -> EvolvingGraph:
        return EvolvingGraph(**options, warm_start=self._network.warm_start)

    def _restored_engine(self, state: State, changeable: dict[str, Any]) -> EvolvingGraph:
        return EvolvingGraph.from_state(state, **changeable, warm_start=self._network.warm_start)

    def _events(self) -> tuple[type, ...]:
        return TIMED_GRAPH_EVENTS if self._network.uses_time else GRAPH_EVENTS

    @property
    def paused_partitions(self) -> Collection[int]:
        return self._progress.paused

    @property
    def starts_with_state(self) -> bool:
        return bool(self._network.start_from) and not self._has_stored_state

    @property
    def busy(self) -> bool:
        return self.engine.has_updates or bool(self.engine.stats()["pending_changes"])

    @property
    def size(self) -> int:
        return self.engine.bytes_needed()

    def require_memory_to_refresh(self) -> None:
        """A new node takes most of its memory only with its walks, its vector and their copy."""
        if (more := self.size - self._refreshed_size) > 0:
            self.require_memory(2 * more)

    def apply_edges(self, decoded: Decoded, batch: Batch) -> State:
        """Change the graph, and return the journal entry from which `_reapply` does the same."""
        watermarks = decoded.split_off(GraphWatermark)
        changes, arrays = columns.changes(decoded, self.engine.options.default_op), {}
        if self._network.uses_time:
            now = self.clock.wall()
            times = event_times(columns.times(decoded, "time"), decoded, batch, now)
            reached = max(self._progress.sure_time(times, now), _latest(watermarks, now))
            unread_from = self._progress.unread_from(times, decoded, batch)
            arrays = {"time": times, "pace": np.array([reached, unread_from])}
        if not (decoded or watermarks or self._may_expire_further(arrays)):
            return State({}, {})
        changes = changes._replace(time=arrays.get("time"))
        for row, reason in self._apply_changes(changes, self._pace(arrays)):
            decoded.refuse(row, reason)
        ends = {"source": pack_json(changes.source), "target": pack_json(changes.target)}
        return State({}, {"op": changes.op, "weight": changes.weight, **ends, **arrays})

    def _apply_changes(self, changes: Changes, pace: Pace) -> list[tuple[int, str]]:
        if self._skipping:
            return apply_what_fits(self.engine, changes, pace)
        return self.engine.apply_changes(changes, pace)

    def skip(self, halt: SkippableHalt) -> Transaction:
        """Past a limit, only the events that do not fit are rejected."""
        if not halt.limit:
            return super().skip(halt)
        edges, self._skipping = self.decode(halt.batch), True
        entry, self._skipping = self.apply_edges(edges, halt.batch), False
        entry.meta.update(version=self.engine.version, skipping=True)
        return self._transaction(halt.batch, Result(entry, len(edges), edges.faults), {})

    def _may_expire_further(self, arrays: dict[str, Any]) -> bool:
        """Whether a step without events is worth taking, as when a backlog has just ended."""
        return self.engine.clock is not None and arrays["pace"][1] != self._unread_from

    def _pace(self, arrays: dict[str, Any]) -> Pace:
        """Return the pace that an entry has. Its times were held to the wall clock already."""
        if "pace" not in arrays:
            return Pace()
        reached, self._unread_from = arrays["pace"].tolist()
        return Pace(reached, self._unread_from, now=math.inf)

    def refresh_due(self, lag: int) -> bool:
        """Whether to refresh now, with `lag` messages of the input still unread."""
        now = self.clock.monotonic()
        if not self.busy:
            self._fresh_at = now
        return self._just_recovered or (not self.in_backlog(lag) and self.engine.refresh_due(now))

    def in_backlog(self, lag: int) -> bool:
        """Vectors and ranks from part of a backlog would be stale before they were published."""
        return lag > BACKLOG_MESSAGES and self.clock.monotonic() < self._fresh_at + BACKLOG_SECONDS

    def repair_walks(self) -> None:
        """Draw again the parts of walks that the changes since the last repair have spoiled."""
        started = self.clock.monotonic()
        self.engine.repair()
        self._repair_seconds = self.clock.monotonic() - started

    def refresh_vectors(self) -> None:
        """Train the vectors on the walks that were repaired since the last refresh."""
        self.engine.refresh()
        self._refreshed_size = self.size
        self._just_recovered, self._fresh_at = False, self.clock.monotonic()

    def take_updates(self) -> Updates | None:
        """Return the vectors and ranks to publish, if any, and show them to queries."""
        if not self.engine.has_updates:
            return None
        self.published.model, self.published.version = self.engine.model, self.engine.version
        updates = self.engine.take_updates(with_rows=False)
        return updates if len(updates.nodes) + len(updates.deleted) + len(updates.ranked) else None

    def restore(self, state: State) -> None:
        super().restore(state)
        self._refreshed_size = min(self.size, sum(array.nbytes for array in state.arrays.values()))

    def _redo(self, entry: State, written_in: int) -> None:
        if entry.arrays:
            self._skipping = entry.meta.get("skipping", False)
            self._reapply(entry)
            self._skipping = False
        self._lost_training |= entry.meta["version"] > self.engine.version
        self.engine.version = entry.meta["version"]

    def _reapply(self, entry: State) -> None:
        arrays = entry.arrays
        ends = unpack_json(arrays["source"]), unpack_json(arrays["target"])
        changes = Changes(arrays["op"], *ends, arrays["weight"], arrays.get("time"))
        self._apply_changes(changes, self._pace(arrays))

    def resume(self) -> None:
        super().resume()
        self._unread_from = None
        if self.starts_with_state:
            self._start_from_file()
        # The stored graph's dimensions may not be this release's default.
        self.published = Published(self.engine.options)
        self.engine.republish(into=self.published)
        self._just_recovered = self.position is not None
        if self._lost_training:
            model = self.engine.model
            self.engine.note_lost_training()
            if self.engine.model != model:
                log.warning("%s: is trained anew, as the model %s", self.name, self.engine.model)

    def _start_from_file(self) -> None:
        self.engine = starting_graph(self.name, self._network)
        # A saved graph brings its own values for the fixed options.
        options = self.engine.options.model_dump(mode="json", include=set(GraphOptions.FIXED))
        self._settings = self._settings._replace(options=self._settings.options | options)

    def base(self, state: State) -> State:
        return without_walks(state)

    def _engine_state(self) -> State:
        release_freed_memory()  # a graph's memory peaks while this copy is held
        return self.engine.state(with_index=True, live=True)

    def summary(self) -> dict[str, Any]:
        summary = super().summary()
        summary["engine"]["refresh_seconds"] += (
            self._repair_seconds
        )  # a refresh includes its repair
        stale = self.clock.monotonic() - self._fresh_at if summary["busy"] else 0.0
        return summary | {"model": self.engine.model, "stale_seconds": stale}


def _latest(watermarks: Decoded, now: float) -> float:
    """Return the time that the watermarks move the clock to, and refuse those in the future."""
    times = columns.times(watermarks, "watermark")
    for row in np.flatnonzero(wrong := is_future(times, now)).tolist():
        watermarks.refuse(row, "the watermark is over an hour in the future")
    return min(float(times[~wrong].max(initial=-math.inf)), now)
