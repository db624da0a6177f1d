"""Holds the nodes' vectors, and trains them where the graph has changed."""

import math
import time
import uuid
from collections.abc import Iterator
from typing import Annotated, Protocol
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.pieces import pieces
from tidewalk.core.restoring import StateReader
from tidewalk.core.state import LiveArray, State
from tidewalk.graph.arrays import Ints, Vectors
from tidewalk.graph.embedding import propagation, schedule
from tidewalk.graph.embedding.movement import Movement
from tidewalk.graph.embedding.simd import aligned_rows
from tidewalk.graph.embedding.skipgram import Model, NativeTrainer, TrainingBatch
from tidewalk.graph.embedding.starting import randomise, start_among_neighbours
from tidewalk.graph.embedding.surprise import net_surprises
from tidewalk.graph.embedding.word2vec import GensimTrainer, read_vectors
from tidewalk.graph.kind_index import KindIndex
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.stored import Count
from tidewalk.graph.topology.adjacency import Adjacency, degrees
from tidewalk.graph.topology.topology import Topology
from tidewalk.graph.walks.corpus import Corpus
from tidewalk.graph.walks.rng import Rng
from tidewalk.graph.walks.steps import STOP

# Once this share of the edges is new, building the vectors anew is quicker than following them.
REBUILD_ABOVE = 0.4
_SURPRISE = 2.0  # the strain that an edge adds by surprising, in shares of the graph
# Negatives are drawn by visits to this power. word2vec's 0.75 predicts links less well.
NOISE_POWER = 0.5
_NOISE_PER_NODE = 8
# Work goes in parts of this size, which bounds the memory for copies.
_TOKENS_AT_A_TIME, _ROWS_AT_A_TIME = 20_000, 4096
_MIN_TIMED_TOKENS = 100_000


class Trainer(Protocol):
    """An implementation of skip-gram."""

    tokens_per_second: float  # a guess, until a large refresh has been timed

    def train(self, model: Model, batch: TrainingBatch, generator: np.random.Generator) -> None:
        """Update the model in place. Only the vectors of nodes in the batch may change."""


class Embedding:
    """Holds a vector and a context vector for each node that has had an edge."""

    def __init__(self, options: GraphOptions, generator: np.random.Generator) -> None:
        self.options = options
        self._generator = generator
        self._warm = options.warm_start and read_vectors(options.warm_start, options.dimensions)
        self._noise_age = 0  # tokens trained since the table of negative samples was built
        # From 0 to 1, how badly the contexts fit the graph. New nodes and surprising edges add to
        # it, and it fades as the edges turn over.
        self._strain = 0.0
        self._seen = np.zeros(0, np.bool_)  # the slots that the refresh under way has listed
        # The `has_vector` of each live state that is still in use.
        self._lent = WeakValueDictionary[int, NDArray[np.bool_]]()
        self.trainer: Trainer = (NativeTrainer if options.trainer == "native" else GensimTrainer)(
            options
        )
        empty = aligned_rows(0, options.dimensions)
        self.model = Model(empty, empty, np.zeros(0, np.int32))
        self.has_vector = np.zeros(0, np.bool_)
        self.new_nodes: set[int] = set()  # includes every slot that still needs its first vector
        self.name = _new_name()
        self.tokens_trained = 0
        self.movement = Movement(options.movement_history, options.dimensions)
        self.kinds = KindIndex()  # of the slots that have a vector

    @property
    def vectors(self) -> Vectors:
        """Return a view of the vectors, with a row for each slot."""
        return self.model.vectors[:, : self.options.dimensions]

    @property
    def contexts(self) -> Vectors:
        return self.model.contexts[:, : self.options.dimensions]

    def reserve(self, slot_count: int) -> None:
        known = len(self.has_vector)
        if slot_count <= known:
            return
        self.has_vector = grown(self.has_vector, slot_count + slot_count // 8)
        capacity = len(self.has_vector)
        self._seen = np.zeros(capacity, np.bool_)
        self._move_matrices()

    def _move_matrices(self) -> None:
        """One at a time, so that only one is ever held twice. Live states keep the old ones."""
        self.model = self.model._replace(vectors=self._longer(self.model.vectors))
        self.model = self.model._replace(contexts=self._longer(self.model.contexts))
        self._lent.clear()

    def _longer(self, matrix: Vectors) -> Vectors:
        longer = aligned_rows(len(self.has_vector), self.options.dimensions)
        longer[: len(matrix)] = matrix
        return longer

    def forget(self, slots: Ints) -> None:
        self.has_vector[slots[slots < len(self.has_vector)]] = False
        self.movement.forget(slots)

    def state(self, slot_count: int, live: bool) -> State:
        """Return a copy, or with `live` the matrices themselves, on which training goes on."""
        self.reserve(slot_count)
        has_vector = self.has_vector[:slot_count].copy().view(LiveArray if live else np.ndarray)
        matrices = {"vectors": self.vectors[:slot_count], "contexts": self.contexts[:slot_count]}
        arrays = {
            key: each.view(LiveArray) if live else each.copy() for key, each in matrices.items()
        }
        arrays["has_vector"] = has_vector  # last, so that it disowns any row that was started anew
        if live:
            self._lent[id(has_vector)] = has_vector
        meta = {"model": self.name, "tokens_trained": self.tokens_trained, "strain": self._strain}
        return State(meta, arrays)

    def restore(self, stored: StateReader, topology: Topology) -> None:
        self.name = stored.value("model", Annotated[str, Field(min_length=1)])
        self.tokens_trained = stored.value("tokens_trained", Count)
        self._strain = stored.value("strain", Annotated[float, Field(ge=0, le=1)])
        slot_count = topology.ids.slot_count
        linked = topology.graph.nodes["linked"][:slot_count]
        has_vector = stored.array("has_vector", np.bool_, (slot_count,))
        stored.check(has_vector <= linked, "a node that never had an edge has a vector")
        shape, largest = (slot_count, self.options.dimensions), np.finfo(np.float32).max
        matrices = {
            key: stored.array(key, np.float32, shape, copy=False) for key in ("vectors", "contexts")
        }
        for key, matrix in matrices.items():
            stored.check_range(matrix, -float(largest), float(largest), key)
        self.reserve(slot_count)
        self.has_vector[:slot_count] = has_vector
        self.vectors[:slot_count], self.contexts[:slot_count] = matrices.values()
        slots = np.flatnonzero(has_vector)
        self.kinds.note(slots, topology.ids.names(slots))
        self.new_nodes = set(np.flatnonzero(linked & ~has_vector).tolist())

    def rename_if_mostly_new(self) -> None:
        """Give the model a new name if too few old vectors are left to keep it comparable."""
        if len(self.new_nodes) > np.count_nonzero(self.has_vector):
            self.name = _new_name()

    def note_new_edges(self, graph: Adjacency, rng: Rng) -> None:
        """Take in the graph's log of changes."""
        surprises = net_surprises(graph, self.model.vectors, self.has_vector, rng)
        strain = self._strain + _SURPRISE * surprises / max(graph.counts["edges"].item(), 1)
        self._strain = min(max(strain, 0.0), 1.0)

    def refresh(self, corpus: Corpus, topology: Topology, now: float) -> Ints:
        """Give new nodes their vectors, train, and return the slots whose vectors have moved."""
        self.reserve(corpus.slot_count)
        self.movement.begin(now)
        graph, options = topology.graph, self.options
        builds = self._is_mostly_new(corpus.changed_share, topology.count("edges"))
        new = self._start_vectors(topology, propagates=builds and not self._warm)
        if builds:
            degree = degrees(graph)
            slots = np.flatnonzero(degree).astype(np.int32)
            moved = np.concatenate([new, self._build(graph, slots, new)])
            self._strain = 0.0
            plan = schedule.for_build(options, slots, degree[slots], self._generator)
        else:
            young = len(new) / max(topology.count("nodes"), 1)
            self._strain = min(self._strain * (1 - corpus.changed_share) + young, 1.0)
            moved, plan = new, schedule.for_changes(options, corpus, self._strain, self._generator)
        moved = self._train(corpus, graph, plan, moved)
        corpus.mark_trained()
        return moved

    def _is_mostly_new(self, changed_share: float, edges: int) -> bool:
        """A few edges among many isolated nodes are no new graph, however fast they turn over."""
        if changed_share <= REBUILD_ABOVE:
            return False
        return bool(2 * changed_share * edges > REBUILD_ABOVE * np.count_nonzero(self.has_vector))

    def _start_vectors(self, topology: Topology, propagates: bool) -> Ints:
        """Give a starting vector to each node that has had an edge and has none."""
        if not self.new_nodes:
            return np.zeros(0, np.int32)
        noted, self.new_nodes = np.sort(np.fromiter(self.new_nodes, np.int32)), set()
        slots: Ints = noted[topology.graph.nodes["linked"][noted] & ~self.has_vector[noted]]
        for has_vector in self._lent.values():  # there a slot may still be a deleted node's
            has_vector[slots[slots < len(has_vector)]] = False
        usual = self._usual_rows()
        randomise(self.model, slots, self.options.dimensions, self._generator)
        self.kinds.note(slots, topology.ids.names(slots))
        if self._warm:
            for slot, name in zip(slots, topology.ids.texts(slots), strict=True):
                if name in self._warm:
                    self.vectors[slot], self.has_vector[slot] = self._warm[name], True
                    self.model.contexts[slot] = usual[1]
        self.has_vector[slots] |= propagates
        others = slots[~self.has_vector[slots]]
        start_among_neighbours(topology.graph, others, self.has_vector, self.model, usual)
        return slots

    def _usual_rows(self) -> Vectors:
        """Return the mean vector and the mean context of a sample of the nodes, or zeros."""
        every = len(self.has_vector) // 256 + 1
        sample = every * np.flatnonzero(self.has_vector[::every])
        sums: Vectors = np.array([matrix[sample].sum(axis=0) for matrix in self.model[:2]])
        return sums / np.float32(max(len(sample), 1))

    def _build(self, graph: Adjacency, slots: Ints, new: Ints) -> Ints:
        """Find vectors for these slots by propagation, and return the old ones among them."""
        if self._warm:
            return slots[:0]
        old = np.setdiff1d(slots, new, assume_unique=True)
        if len(old) and self._lent:  # halfway through, the rows mean nothing
            self._move_matrices()
        for piece in pieces(len(old), _ROWS_AT_A_TIME):
            self.movement.note(old[piece], self.vectors[old[piece]])
        propagation.propagate(graph, slots, self.model, self.options, old)
        return old

    def _train(
        self, corpus: Corpus, graph: Adjacency, plan: schedule.Schedule, moved: Ints
    ) -> Ints:
        """Train, and return the slots that this moved together with those that had moved before."""
        start, tokens, all_moved = time.perf_counter(), 0, [moved]
        self._seen[moved] = True
        try:
            for batch in self._batches(corpus, graph, plan):
                affected = np.empty(batch.rows.size, np.int32)
                count, size = _find_affected(batch, self.options.window, self._seen, affected)
                if count or size:
                    self._update_noise(corpus, size)
                    all_moved.append(self._train_batch(batch, affected[:count]))
                    tokens += size
        except BaseException:
            self._seen[:] = False
            raise
        self.tokens_trained += tokens
        if tokens > _MIN_TIMED_TOKENS:
            self.trainer.tokens_per_second = tokens / (time.perf_counter() - start)
        moved = np.concatenate(all_moved)
        self._seen[moved] = False
        return moved

    def _batches(
        self, corpus: Corpus, graph: Adjacency, plan: schedule.Schedule
    ) -> Iterator[TrainingBatch]:
        """Yield the plan's stored and fresh walks in equal parts, each of them shuffled."""
        stored, starts = map(self._generator.permutation, (plan.stored, plan.starts))
        length, threads = self.options.walk_length, self.options.threads
        parts = math.ceil((len(stored) + len(starts)) * length / (_TOKENS_AT_A_TIME * threads))
        fall = (plan.first_rate - plan.last_rate) / max(parts, 1)
        for part in range(parts):
            walks, fresh = stored[part::parts], corpus.fresh_walks(graph, starts[part::parts])
            rows = np.concatenate([corpus.rows[walks], fresh])
            lengths = np.full(len(rows), length, np.uint16)
            lengths[: len(walks)] = corpus.untrained.lengths[walks]
            order = self._generator.permutation(np.arange(len(rows), dtype=np.int32))
            rates = plan.first_rate - fall * part, plan.first_rate - fall * (part + 1)
            yield TrainingBatch(
                rows,
                order,
                lengths[order],
                *rates,
                plan.decay,
                plan.context_share,
                plan.start_boost,
            )

    def _train_batch(self, batch: TrainingBatch, affected: Ints) -> Ints:
        """Train, and return those of the `affected` slots that did move."""
        before = self.vectors[affected]
        self.trainer.train(self.model, batch, self._generator)
        self._seen[affected] = moved = (before != self.vectors[affected]).any(axis=1)
        self.movement.note(affected[moved], before[moved])
        return affected.compress(moved)

    def _update_noise(self, corpus: Corpus, tokens: int) -> None:
        """Rebuild the table of negative samples, once training has cost far more than that does."""
        size = max(_NOISE_PER_NODE * corpus.slot_count, 1024)
        self._noise_age += tokens
        if self._noise_age < size and len(self.model.noise):
            return
        self._noise_age = 0
        slots = np.flatnonzero(self.has_vector).astype(np.int32)
        mass = np.cumsum(corpus.index.postings.spans["size"][slots] ** NOISE_POWER)
        ends = (mass * (size / mass[-1]) + self._generator.random()).astype(np.int64)
        self.model = self.model._replace(noise=np.repeat(slots, np.diff(ends, prepend=0)))


def _new_name() -> str:
    return uuid.uuid4().hex[:12]


@kernel
def _find_affected(
    batch: TrainingBatch, window: int, seen: NDArray[np.bool_], affected: Ints
) -> tuple[int, int]:
    """List the unseen nodes that training may move. Returns their number, and that of tokens."""
    count, tokens, length = 0, 0, batch.rows.shape[1]
    for item in range(len(batch.walks)):
        walk, fresh = batch.rows[batch.walks[item]], length - batch.lengths[item]
        if walk[1] == STOP:
            continue
        for position in range(max(fresh - window, 0), length):
            node = walk[position]
            tokens += node != STOP and position >= fresh
            if node != STOP and not seen[node]:
                seen[node], affected[count] = True, node
                count += 1
    return count, tokens
