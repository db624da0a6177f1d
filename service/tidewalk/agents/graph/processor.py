"""The operations that the graph agent performs on a graph, and how a graph is recovered."""

import logging
from typing import Any

from tidewalk.agents.graph import migrations
from tidewalk.agents.graph.published import Published
from tidewalk.core.clock import Clock
from tidewalk.core.state import State
from tidewalk.events import columns
from tidewalk.events.decode import Decoded
from tidewalk.events.inputs import GRAPH_EVENTS
from tidewalk.graph.changes import Changes
from tidewalk.graph.evolving import EvolvingGraph, warm_up
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.stored import without_walks
from tidewalk.graph.updates import Updates
from tidewalk.runtime.processor import Processor, pack_json, unpack_json
from tidewalk.settings import GraphSettings, Settings
from tidewalk.storage.kafka.reader import MAX_MESSAGES

BACKLOG_SECONDS = 30  # the longest that a backlog puts off a refresh

log = logging.getLogger(__name__)


class GraphProcessor(Processor):
    """Holds one graph. A replay gives the same edges but other vectors, so it publishes all."""

    EVENTS = GRAPH_EVENTS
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
        self._just_recovered = self._lost_training = False
        self._fresh_at = clock.monotonic()  # when nothing was last waiting to be published
        self._repair_seconds = 0.0

    @classmethod
    def warm_up(cls, name: str, settings: Settings) -> None:
        warm_up(settings.graphs[name])

    def _new_engine(self, options: dict[str, Any]) -> EvolvingGraph:
        return EvolvingGraph(**options, warm_start=self._network.warm_start)

    def _restored_engine(self, state: State, changeable: dict[str, Any]) -> EvolvingGraph:
        return EvolvingGraph.from_state(state, **changeable, warm_start=self._network.warm_start)

    @property
    def busy(self) -> bool:
        return self.engine.has_updates or bool(self.engine.stats()["pending_changes"])

    def apply_edges(self, decoded: Decoded) -> State:
        """Change the graph, and return the journal entry from which `_reapply` does the same."""
        if not decoded.events:
            return State({}, {})
        changes = columns.changes(decoded, self.engine.options.default_op)
        for row, reason in self.engine.apply_changes(changes):
            decoded.refuse(row, reason)
        ends = {"source": pack_json(changes.source), "target": pack_json(changes.target)}
        return State({}, {"op": changes.op, "weight": changes.weight, **ends})

    def refresh_due(self, lag: int) -> bool:
        """Whether to refresh now, with `lag` messages of the input still unread."""
        now = self.clock.monotonic()
        if not self.busy:
            self._fresh_at = now
        # Vectors trained on part of a backlog would be stale before they were published.
        backlog = lag > MAX_MESSAGES and now < self._fresh_at + BACKLOG_SECONDS
        return self._just_recovered or (not backlog and self.engine.refresh_due(now))

    def repair_walks(self) -> None:
        """Draw again the parts of walks that the changes since the last repair have spoiled."""
        started = self.clock.monotonic()
        self.engine.repair()
        self._repair_seconds = self.clock.monotonic() - started

    def refresh_vectors(self) -> None:
        """Train the vectors on the walks that were repaired since the last refresh."""
        self.engine.refresh()
        self._just_recovered, self._fresh_at = False, self.clock.monotonic()

    def take_updates(self) -> Updates | None:
        """Return the vectors and ranks to publish, if any, and show them to queries."""
        if not self.engine.has_updates:
            return None
        updates = self.engine.take_updates()
        self.published.note(updates, self.engine.model, self.engine.version)
        return updates if len(updates.nodes) + len(updates.deleted) + len(updates.ranked) else None

    def _redo(self, entry: State, written_in: int) -> None:
        if entry.arrays:
            self._reapply(entry)
        self._lost_training |= entry.meta["version"] > self.engine.version
        self.engine.version = entry.meta["version"]

    def _reapply(self, entry: State) -> None:
        arrays = entry.arrays
        ends = unpack_json(arrays["source"]), unpack_json(arrays["target"])
        self.engine.apply_changes(Changes(arrays["op"], *ends, arrays["weight"]))

    def resume(self) -> None:
        super().resume()
        # The stored graph's dimensions may not be this release's default.
        self.published = Published(self.engine.options)
        self._just_recovered = self.position is not None
        if self._lost_training:
            model = self.engine.model
            self.engine.note_lost_training()
            if self.engine.model != model:
                log.warning("%s: is trained anew, as the model %s", self.name, self.engine.model)

    def base(self, state: State) -> State:
        return without_walks(state)

    def _engine_state(self) -> State:
        return self.engine.state(with_index=True)

    def summary(self) -> dict[str, Any]:
        summary = super().summary()
        summary["engine"]["refresh_seconds"] += (
            self._repair_seconds
        )  # a refresh includes its repair
        stale = self.clock.monotonic() - self._fresh_at if summary["busy"] else 0.0
        return summary | {"model": self.engine.model, "stale_seconds": stale}
