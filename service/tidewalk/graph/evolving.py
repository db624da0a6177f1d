"""Joins a graph's topology, its walks and its embedding into `EvolvingGraph`."""

import itertools
import os
import time
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.ids import Ids
from tidewalk.core.options import checked_options, restored_options
from tidewalk.core.state import State, load_state, save_state
from tidewalk.errors import InputError
from tidewalk.graph import inputs
from tidewalk.graph.changes import Changes, Op
from tidewalk.graph.embedding.embedding import Embedding
from tidewalk.graph.embedding.policy import RefreshPolicy
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.queries import GraphQueries
from tidewalk.graph.stored import FORMAT, KIND, check_bounds
from tidewalk.graph.topology.topology import Topology, bad_weights
from tidewalk.graph.updates import Updates, UpdateTracker
from tidewalk.graph.walks.corpus import Corpus
from tidewalk.graph.walks.rng import new_rng

# Deleted edges and nodes hold memory until a repair. One is forced when they exceed the living
# ones by this many.
_MAX_GARBAGE = 100_000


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

    def add_edges(self, edges: Any, weights: Any = None) -> None:
        """Add edges, or set the weights of those that exist.

        `edges` is pairs or (source, target, weight) triples, an array of them, a pandas or polars
        frame, or a networkx graph.
        """
        self._apply_all(inputs.edge_changes(Op.ADD, edges, weights, self.options))

    def increment_edges(self, edges: Any, weights: Any = None) -> None:
        """Add to the weights of edges, by default 1. An absent edge starts from 0."""
        self._apply_all(inputs.edge_changes(Op.INCREMENT, edges, weights, self.options))

    def delete_edges(self, edges: Any) -> None:
        self._apply_all(inputs.edge_changes(Op.DELETE, edges, None, self.options))

    def add_nodes(self, nodes: Any) -> None:
        self._apply_all(inputs.node_changes(Op.ADD_NODE, nodes))

    def delete_nodes(self, nodes: Any) -> None:
        self._apply_all(inputs.node_changes(Op.DELETE_NODE, nodes))

    def apply(self, events: Any) -> None:
        """Apply events of the `edges` topic's form in order, from dicts or from a frame."""
        self._apply_all(inputs.event_changes(events, self.options))

    def _apply_all(self, changes: Changes) -> None:
        if bad := bad_weights(changes.op, changes.weight):
            raise InputError(f"row {bad[0][0]}: {bad[0][1]}; weighted=False ignores weights")
        if refused := self.apply_changes(changes):
            raise InputError(f"row {refused[0][0]}: {refused[0][1]}; the other rows were applied")

    def apply_changes(self, changes: Changes) -> list[tuple[int, str]]:
        """Apply the rows in order, and return those refused with the reason for each.

        A bad id raises InputError and a limit LimitError, before anything has changed.
        """
        if self._holds_too_much_garbage(len(changes.op)):
            self.repair()
        refused, linked, deleted = self._topology.apply(changes)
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
        return bool(in_the_way or max(ids - 2 * nodes, changed_edges - 2 * edges) > _MAX_GARBAGE)

    def repair(self) -> None:
        """Bring the walks up to date. Whatever needs them calls this by itself."""
        topology = self._topology
        if topology.count("changed_nodes"):
            self._corpus.repair(topology.graph, topology.ids.slot_count)
            topology.clear_change_log()

    def refresh(self) -> NDArray[Any]:
        """Train on what has changed, and return the ids whose vectors moved or are new."""
        self._policy.refreshed()
        if not self._pending_changes:
            return self._topology.ids.names(np.zeros(0, np.int32))
        start = time.perf_counter()
        self.repair()
        moved = self._embedding.refresh(self._corpus, self._topology)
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
        length = self.options.walk_length
        share = min(changes * length / 2 / max(self.edge_count, self.node_count, 1), 1)
        steps = self.node_count * self.options.walks_per_node * length
        return share * steps / self._embedding.trainer.tokens_per_second

    def _repairs(self) -> tuple[int, int]:
        self.repair()
        known, self._repaired_at_poll = self._repaired_at_poll, self._corpus.repaired_walks
        return self._repaired_at_poll - known, self.node_count * self.options.walks_per_node

    def take_updates(self) -> Updates:
        """Return what has become worth publishing since the last call."""
        return self._updates.take()

    @property
    def has_updates(self) -> bool:
        """Say whether `take_updates` has something, or will once PageRank may run again."""
        return self._updates.has_updates

    def republish(self) -> None:
        """Count every vector and centrality as unpublished."""
        self._updates.republish()

    def note_lost_training(self) -> None:
        """Note that refreshes were made from this state, and that their results are lost.

        Vectors that are trained again are comparable with those only if most nodes had one before.
        """
        self._embedding.rename_if_mostly_new()

    def stats(self) -> dict[str, float]:
        return {
            "nodes": self.node_count,
            "edges": self.edge_count,
            "walks": self.node_count * self.options.walks_per_node,
            "pending_changes": self._pending_changes,
            "repaired_walks": self._corpus.repaired_walks,
            "tokens_trained": self._embedding.tokens_trained,
            "refreshes": self.version,
            "refresh_seconds": self._refresh_seconds,
        }

    def state(self) -> State:
        """A copy of everything but the index, which follows from the walks."""
        self.repair()
        meta = {
            "kind": KIND,
            "format": FORMAT,
            "options": self.options.model_dump(mode="json", exclude={"warm_start"}),
            "version": self.version,
            "pending_changes": self._pending_changes,
            "tombstones": list(self._updates.tombstones),
        }
        state, corpus = State(meta, {}), self._corpus
        for part in (
            self._topology.state(),
            corpus.state(),
            self._embedding.state(corpus.slot_count),
        ):
            state.meta.update(part.meta)
            state.arrays.update(part.arrays)
        return state

    @classmethod
    def from_state(cls, state: State, **options: Any) -> Self:
        """Go on from a state, with any options changed but those in `GraphOptions.FIXED`."""
        state.require(KIND, FORMAT)
        graph = cls(**restored_options(GraphOptions, GraphOptions.FIXED, state, options))
        graph._restore(state)
        return graph

    def _restore(self, state: State) -> None:
        meta, corpus = state.meta, self._corpus
        self._topology.ids = Ids.from_arrays(state.arrays)
        check_bounds(state, self._topology.ids.slot_count)
        self._topology.restore(state)
        self._embedding.restore(state)
        if "walks" in state.arrays:
            corpus.restore(state)
        else:
            corpus.redraw(self._topology.graph, self._topology.ids.slot_count)
            corpus.changed_share = meta["novelty"]
            if not meta["pending_changes"]:
                corpus.mark_trained()
        self.version, self._repaired_at_poll = meta["version"], corpus.repaired_walks
        self._changes_at_poll = self._changes
        self._changes_at_refresh = self._changes - meta["pending_changes"]
        self._updates.tombstones = dict.fromkeys(meta["tombstones"])
        self.republish()
        # Reusing the random numbers that shaped the stored walks would bias later repairs.
        history = [self.options.seed, self.version, corpus.repaired_walks, self._pending_changes]
        self._generator.bit_generator.state = np.random.PCG64(history).state
        corpus.walks.rng[:] = new_rng(self._generator)

    def save(self, path: str | os.PathLike[str]) -> None:
        save_state(self.state(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        return cls.from_state(load_state(path), **options)


def warm_up(options: GraphOptions) -> None:
    """Compile all that a graph with these options runs, or load it from the cache."""
    chosen = options.model_dump(include={"directed", "p", "q", "trainer"})
    graph = EvolvingGraph(**chosen, walks_per_node=8, walk_length=3, dimensions=4, max_edges=100)
    clique = list(itertools.combinations(range(14), 2))
    # A first build, a repair through the index, and one that sweeps the walks.
    for added, deleted in ((clique, []), ([*clique, (0, 14)], []), ([], clique[:10])):
        graph.add_edges(added)
        graph.delete_edges(deleted)
        graph.refresh()
    graph.take_updates()
    graph.similar(0)
