"""Joins a graph's topology, its walks and its embedding into `EvolvingGraph`."""

import itertools
import math
import os
import time
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tidewalk.core.ids import Ids
from tidewalk.core.options import checked_options, restored_options
from tidewalk.core.restoring import StateReader, shapes_of
from tidewalk.core.state import State, load_state, save_state
from tidewalk.errors import InputError
from tidewalk.graph import inputs
from tidewalk.graph.changes import Changes, Op
from tidewalk.graph.embedding.embedding import Embedding
from tidewalk.graph.embedding.policy import RefreshPolicy
from tidewalk.graph.embedding.schedule import expected_tokens
from tidewalk.graph.kinds import kindless_nodes
from tidewalk.graph.memory import bytes_needed
from tidewalk.graph.options import MAX_STEPS, GraphOptions
from tidewalk.graph.published_rows import PublishedRows
from tidewalk.graph.queries import GraphQueries
from tidewalk.graph.stored import GRAPH_FORMAT, Count, has_index, has_walks
from tidewalk.graph.stored_walks import slot_table
from tidewalk.graph.topology.timeline import Pace
from tidewalk.graph.topology.topology import Topology, bad_weights
from tidewalk.graph.updates import Updates, UpdateTracker
from tidewalk.graph.walks.corpus import Corpus
from tidewalk.graph.walks.rng import new_rng
from tidewalk.input_rules.times import EARLIEST, NANOSECONDS_UNTIL, to_watermark

# Deleted edges and nodes hold memory until a repair. One is forced when they exceed the living
# ones by this many.
_MAX_DELETED_EDGES, _MAX_DELETED_NODES = 100_000, 10_000
_NO_PACE = Pace()


class EvolvingGraph(GraphQueries):
    """Node embeddings of a graph that changes. The arguments are those of `GraphOptions`.

    Changes are cheap and take effect in the graph at once. The walks catch up when they are
    needed, and the vectors on `refresh`. One thread at a time may use a graph.
    """

    def __init__(self, **options: Any) -> None:
        self.options = checked_options(GraphOptions, options)
        self.version = 0
        self._generator = np.random.default_rng(self.options.seed)
        self._topology = Topology(self.options, Ids())
        self._corpus = Corpus(self.options, new_rng(self._generator))
        self._embedding = Embedding(self.options, self._generator)
        self._updates = UpdateTracker(self.options, self._topology, self._embedding)
        self._policy = RefreshPolicy(self.options)
        # Earlier values of the counters of changes and repaired walks, to tell how many are new.
        self._changes_at_refresh = self._changes_at_poll = self._repaired_at_poll = 0
        self._refresh_seconds = 0.0

    @property
    def model(self) -> str:
        """Return the name of the model. Vectors are comparable if they have the same one."""
        return self._embedding.name

    @property
    def clock(self) -> float | None:
        """Return the graph's time in epoch seconds, or None while it has none."""
        timeline = self._topology.timeline
        return timeline.clock.time if timeline and timeline.clock.time > -math.inf else None

    def add_edges(self, edges: Any, weights: Any = None, times: Any = None) -> None:
        """Add edges, or set the weights of those that exist.

        `edges` is pairs or (source, target, weight) triples, an array of them, a pandas or polars
        frame, or a networkx graph. `times` is one time, or one for each edge. An edge without one
        has the clock's.
        """
        self._apply_all(inputs.edge_changes(Op.ADD, edges, weights, self.options, times))

    def increment_edges(self, edges: Any, weights: Any = None, times: Any = None) -> None:
        """Add to the weights of edges, by default 1. An absent edge starts from 0."""
        self._apply_all(inputs.edge_changes(Op.INCREMENT, edges, weights, self.options, times))

    def delete_edges(self, edges: Any) -> None:
        self._apply_all(inputs.edge_changes(Op.DELETE, edges, None, self.options))

    def add_nodes(self, nodes: Any) -> None:
        self._apply_all(inputs.node_changes(Op.ADD_NODE, nodes))

    def delete_nodes(self, nodes: Any) -> None:
        self._apply_all(inputs.node_changes(Op.DELETE_NODE, nodes))

    def apply(self, events: Any) -> None:
        """Apply events of the `edges` topic's form in order, from dicts or from a frame."""
        self._apply_all(inputs.event_changes(events, self.options))

    def advance(self, time: Any) -> None:
        """Move the clock on to this time, however far, so that edges expire and fade."""
        seconds = to_watermark(time, -math.inf if self.clock is None else self.clock)
        if not EARLIEST <= seconds <= NANOSECONDS_UNTIL:
            raise InputError(f"the clock cannot move to {time!r}")
        self.apply_changes(inputs.node_changes(Op.ADD_NODE, []), Pace(reached=seconds))

    def _apply_all(self, changes: Changes) -> None:
        if bad := bad_weights(changes.op, changes.weight):
            raise InputError(f"row {bad[0][0]}: {bad[0][1]}; weighted=False ignores weights")
        if bad := kindless_nodes(changes, self.options.kinds):
            raise InputError(f"row {bad[0][0]}: {bad[0][1]}")
        if refused := self.apply_changes(changes):
            raise InputError(f"row {refused[0][0]}: {refused[0][1]}; the other rows were applied")

    def apply_changes(self, changes: Changes, pace: Pace = _NO_PACE) -> list[tuple[int, str]]:
        """Apply the rows in order, and return those refused with the reason for each.

        A bad id raises InputError and a limit LimitError, before anything has changed.
        """
        if self._holds_too_much_garbage(len(changes.op)):
            self._repair(can_wait=True)
        refused, linked, deleted = self._topology.apply(changes, pace)
        self._embedding.new_nodes.update(linked)
        if deleted:
            slots = np.array(deleted, np.int32)
            self._embedding.forget(slots)
            self._updates.note_deleted(slots)
        return refused

    def _holds_too_much_garbage(self, rows: int) -> bool:
        nodes, edges, _, _, _, changed_edges, _ = self._topology.graph.counts.item()
        ids = len(self._topology.ids)
        in_the_way = ids > nodes and ids + 2 * rows > self.options.node_limit
        too_many_edges = changed_edges - 2 * edges > _MAX_DELETED_EDGES
        return bool(in_the_way or too_many_edges or ids - 2 * nodes > _MAX_DELETED_NODES)

    def repair(self) -> None:
        """Bring the walks up to date. Whatever needs them calls this by itself."""
        self._repair(can_wait=False)

    def _repair(self, can_wait: bool) -> None:
        topology = self._topology
        if topology.count("changed_nodes") or self._corpus.awaits_redraw:
            self._corpus.repair(topology.graph, topology.ids.slot_count, can_wait)
            self._embedding.note_new_edges(topology.graph, self._corpus.walks.rng)
            topology.clear_change_log()

    def refresh(self) -> NDArray[Any]:
        """Train on what has changed, and return the ids whose vectors moved or are new."""
        self._policy.refreshed()
        if not self._pending_changes:
            return self._topology.ids.names(np.zeros(0, np.int32))
        start = time.perf_counter()
        self.repair()
        moved = self._embedding.refresh(self._corpus, self._topology, self._now)
        self._updates.note_moved(moved)
        self._changes_at_refresh = self._changes
        self._repaired_at_poll = self._corpus.repaired_walks
        self._refresh_seconds = time.perf_counter() - start
        self.version += 1
        return self._topology.ids.names(moved)

    @property
    def _changes(self) -> int:
        return self._topology.count("changes")

    @property
    def _pending_changes(self) -> int:
        return self._changes - self._changes_at_refresh

    def refresh_due(self, now: float) -> bool:
        """Say whether a refresh is due at `now`, in monotonic seconds. Call this often."""
        new, self._changes_at_poll = self._changes - self._changes_at_poll, self._changes
        pending = self._pending_changes
        return self._policy.due(now, pending, self._work(new), self._work(pending), self._repairs)

    def _work(self, changes: int) -> float:
        """Estimate the seconds of training that so many changes cause."""
        tokens = expected_tokens(self.options, changes, self.node_count, self.edge_count)
        return tokens / self._embedding.trainer.tokens_per_second

    def _repairs(self) -> tuple[int, int]:
        self.repair()
        known, self._repaired_at_poll = self._repaired_at_poll, self._corpus.repaired_walks
        return self._repaired_at_poll - known, self.node_count * self.options.walks_per_node

    def take_updates(self, with_rows: bool = True) -> Updates:
        """Return what has become worth publishing since the last call.

        A caller that reads the vectors from its own `PublishedRows` can do without their copies.
        """
        return self._updates.take(with_rows)

    @property
    def has_updates(self) -> bool:
        """Say whether `take_updates` has something, or will once PageRank may run again."""
        return self._updates.has_updates

    def republish(self, into: PublishedRows | None = None) -> None:
        """Count every vector and centrality as unpublished. `into` is an empty record of them."""
        self._updates.republish(into)

    def note_lost_training(self) -> None:
        """Note that refreshes were made from this state, and that their results are lost.

        Vectors that are trained again are comparable with those only if most nodes had one before.
        """
        self._embedding.rename_if_mostly_new()

    def bytes_needed(self) -> int:
        """Estimate the memory that the graph holds once refreshed and published, as it is now."""
        return bytes_needed(self.options, self._topology, self._embedding.movement.row_count)

    def stats(self) -> dict[str, float]:
        stats = {
            "nodes": self.node_count,
            "edges": self.edge_count,
            "walks": self.node_count * self.options.walks_per_node,
            "pending_changes": self._pending_changes,
            "repaired_walks": self._corpus.repaired_walks,
            "tokens_trained": self._embedding.tokens_trained,
            "refreshes": self.version,
            "refresh_seconds": self._refresh_seconds,
        }
        if timeline := self._topology.timeline:
            stats |= {"late_events": timeline.late_events, "doubted_times": timeline.doubted_events}
        return stats if self.clock is None else stats | {"clock": self.clock}

    def state(self, with_index: bool = False, live: bool = False) -> State:
        """Return a copy of the graph. Without its index, `from_state` builds that again.

        With `live` the vectors are not copied, and later refreshes may show in them.
        """
        self.repair()
        topology, corpus = self._topology, self._corpus
        table = {"index.slots": slot_table(topology)} if with_index else {}  # before the copies
        parts = (
            topology.state(),
            corpus.state(with_index),
            self._embedding.state(corpus.slot_count, live),
        )
        arrays = {key: array for part in parts for key, array in part.arrays.items()} | table
        meta = {
            **GRAPH_FORMAT.header(),
            "options": self.options.model_dump(mode="json", exclude={"warm_start"}),
            "version": self.version,
            "pending_changes": self._pending_changes,
            "tombstones": list(self._updates.tombstones),
            "shapes": shapes_of(arrays),
        }
        return State(
            meta | {key: value for part in parts for key, value in part.meta.items()}, arrays
        )

    @classmethod
    def from_state(cls, state: State, **options: Any) -> Self:
        """Go on from a state, with any options changed but those in `GraphOptions.FIXED`.

        The state may have any earlier format. A malformed one raises InputError.
        """
        state = GRAPH_FORMAT.upgrade(state)
        graph = cls(**restored_options(GraphOptions, GraphOptions.FIXED, state, options))
        graph._restore(StateReader(state))
        return graph

    def _restore(self, stored: StateReader) -> None:
        stored.value("shapes", dict[str, list[int]])
        self.version = stored.value("version", Count)
        pending_changes = stored.value("pending_changes", Count)
        former = GraphOptions.model_validate(stored.state.meta["options"])
        self._topology.restore(stored, has_times=former.uses_time)
        self._embedding.restore(stored, self._topology)
        self._restore_walks(stored, is_trained=not pending_changes)
        if former.uses_time and former.half_life != self.options.half_life:
            # Every edge has faded by another share than the stored walks were drawn for.
            self._corpus.redraw(self._topology.graph, self._topology.ids.slot_count)
            pending_changes += self.edge_count
            self._corpus.changed_share = 1.0
        self._updates.restore(stored)
        corpus = self._corpus
        self._repaired_at_poll, self._changes_at_poll = corpus.repaired_walks, self._changes
        self._changes_at_refresh = self._changes - pending_changes
        # Reusing the random numbers that shaped the stored walks would bias later repairs.
        history = [self.options.seed, self.version, corpus.repaired_walks, self._pending_changes]
        self._generator.bit_generator.state = np.random.PCG64(history).state
        corpus.walks.rng[:] = new_rng(self._generator)

    def _restore_walks(self, stored: StateReader, is_trained: bool) -> None:
        topology, corpus, options = self._topology, self._corpus, self.options
        slot_count, with_index = topology.ids.slot_count, has_index(stored.state)
        step_count = slot_count * options.walks_per_node * options.walk_length
        stored.check(step_count <= MAX_STEPS, "it has more steps than the index can number")
        corpus.changed_share = stored.value("changed_share", Annotated[float, Field(ge=0, le=1)])
        repaired_walks = stored.value("repaired_walks", Count)
        corpus.novelty.restore(stored, slot_count)
        if not has_walks(stored.state):
            corpus.redraw(topology.graph, slot_count)
            if is_trained:
                corpus.mark_trained()
            return
        corpus.repaired_walks = repaired_walks
        corpus.restore(stored, topology.graph, slot_count, with_index)
        if with_index:
            table = slot_table(topology)
            same = stored.array("index.slots", np.int32, table.shape) == table
            stored.check(same, "index.slots does not fit the ids")

    def save(self, path: str | os.PathLike[str]) -> None:
        save_state(self.state(live=True), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        return cls.from_state(load_state(path), **options)


def warm_up(options: GraphOptions) -> None:
    """Compile all that a graph with these options runs, or load it from the cache."""
    chosen = options.model_dump(
        include={"directed", "p", "q", "trainer", "expire_after", "half_life"}
    )
    graph = EvolvingGraph(**chosen, walks_per_node=8, walk_length=3, dimensions=4, max_edges=100)
    clique = list(itertools.combinations(range(14), 2))
    graph.add_edges(clique[-1:], weights=2)
    # A first build, a repair through the index, and one that sweeps the walks.
    for added, deleted in ((clique, []), ([*clique, (0, 14)], []), ([], clique[:10])):
        graph.add_edges(added)
        graph.delete_edges(deleted)
        graph.refresh()
    graph.take_updates()
    graph.likely_links(0)
    EvolvingGraph.from_state(graph.state(with_index=True))
    graph.add_edges(clique, times=[*[0] * (len(clique) - 1), NANOSECONDS_UNTIL])
    graph.advance(options.expire_after or 0)
