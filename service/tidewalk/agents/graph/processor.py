"""Edge events in; embeddings and centrality out."""

import logging
import time
from collections.abc import Iterator
from typing import Any

from tidewalk.agents.graph.published import Published
from tidewalk.core.state import State
from tidewalk.events import columns
from tidewalk.events.decode import Decoded
from tidewalk.events.encode import Messages, embedding_messages, rank_messages, tombstones
from tidewalk.events.inputs import GRAPH_EVENTS
from tidewalk.graph.changes import Changes
from tidewalk.graph.evolving import EvolvingGraph
from tidewalk.graph.stored import without_walks
from tidewalk.graph.updates import Updates
from tidewalk.runtime.processor import Processor, Work, pack_json, unpack_json
from tidewalk.settings import COMPACTED, GraphSettings, Settings
from tidewalk.storage.kafka.reader import MAX_MESSAGES, Batch

_PIECE_NUMBERS = 1_000_000
_PIECE_NODES = 100_000
_BACKLOG_SECONDS = 30

log = logging.getLogger(__name__)


class GraphProcessor(Processor):
    """The edges replay exactly. Walks and vectors do not, so they are published again."""

    EVENTS = GRAPH_EVENTS
    engine: EvolvingGraph
    _network: GraphSettings

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self.published = Published(settings.graphs[name].dimensions)
        self._recovered = self._lost_training = False
        self._fresh_at = time.monotonic()

    def _new_engine(self, options: dict[str, Any]) -> EvolvingGraph:
        return EvolvingGraph(**options, warm_start=self._network.warm_start)

    def _restored_engine(self, state: State, changeable: dict[str, Any]) -> EvolvingGraph:
        return EvolvingGraph.from_state(state, **changeable, warm_start=self._network.warm_start)

    @property
    def busy(self) -> bool:
        return self.engine.has_updates or bool(self.engine.stats()["pending_changes"])

    def _apply(self, decoded: Decoded) -> State:
        """Change the graph, and return the entry from which `_reapply` does the same."""
        changes = columns.changes(decoded)
        for row, reason in self.engine.apply_changes(changes):
            decoded.refuse(row, reason)
        ends = {"source": pack_json(changes.source), "target": pack_json(changes.target)}
        return State({}, {"op": changes.op, "weight": changes.weight, **ends})

    def _reapply(self, entry: State) -> None:
        arrays = entry.arrays
        ends = unpack_json(arrays["source"]), unpack_json(arrays["target"])
        self.engine.apply_changes(Changes(arrays["op"], *ends, arrays["weight"]))

    def _work(self, batch: Batch) -> Work | None:
        decoded = self._decoder.decode([record.value for record in batch.records])
        entry = self._apply(decoded) if decoded.events else State({}, {})
        refreshed = self._refresh(batch.lag)
        updates = self.engine.take_updates() if self.engine.has_updates else None
        if updates:
            self.published.note(updates, self.engine.model, self.engine.version)
        news = updates and len(updates.nodes) + len(updates.deleted) + len(updates.ranked)
        if not (batch.records or refreshed or news):
            return None
        entry.meta["version"] = self.engine.version
        afterwards = self._messages(updates) if updates else ()
        return Work(entry, len(decoded.events), decoded.faults, afterwards=afterwards)

    def _refresh(self, lag: int) -> bool:
        now = time.monotonic()
        if not self.busy:
            self._fresh_at = now
        # Vectors trained on part of a backlog would be stale before they were published.
        backlog = lag > MAX_MESSAGES and now < self._fresh_at + _BACKLOG_SECONDS
        if not self._recovered and (backlog or not self.engine.refresh_due(now)):
            return False
        self.engine.refresh()
        self._recovered, self._fresh_at = False, time.monotonic()
        return True

    def _messages(self, updates: Updates) -> Iterator[Messages]:
        """Encoded piece by piece, since a first build's vectors are gigabytes of JSON."""
        model, version = self.engine.model, self.engine.version
        deleted = [str(node).encode() for node in updates.deleted]
        for suffix in COMPACTED:
            for piece in _pieces(len(deleted), _PIECE_NODES):
                yield tombstones(suffix, deleted[piece])
        nodes, vectors = list(map(str, updates.nodes)), updates.vectors
        for piece in _pieces(len(nodes), _PIECE_NUMBERS // vectors.shape[1]):
            yield embedding_messages(nodes[piece], vectors[piece], model, version)
        ranked = list(map(str, updates.ranked))
        for piece in _pieces(len(ranked), _PIECE_NODES):
            yield rank_messages(ranked[piece], updates.degree[piece], updates.pagerank[piece])

    def _redo(self, entry: State) -> None:
        if entry.arrays:
            self._reapply(entry)
        self._lost_training |= entry.meta["version"] > self.engine.version
        self.engine.version = entry.meta["version"]

    def resume(self) -> None:
        super().resume()
        self._recovered = self.position is not None
        if self._lost_training:
            model = self.engine.model
            self.engine.note_lost_training()
            if self.engine.model != model:
                log.warning("%s: is trained anew, as the model %s", self.name, self.engine.model)

    def base(self, state: State) -> State:
        return without_walks(state)

    def summary(self) -> dict[str, Any]:
        stale = time.monotonic() - self._fresh_at if self.busy else 0.0
        return super().summary() | {"model": self.engine.model, "stale_seconds": stale}


def _pieces(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))
