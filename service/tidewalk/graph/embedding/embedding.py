"""Holds the nodes' vectors, and trains them on the parts of the walks that have changed."""

import time
import uuid
from typing import Annotated, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.graph.arrays import Ints, Vectors
from tidewalk.graph.embedding.movement import Movement
from tidewalk.graph.embedding.simd import aligned_rows
from tidewalk.graph.embedding.skipgram import Model, NativeTrainer, TrainingBatch
from tidewalk.graph.embedding.word2vec import GensimTrainer, read_vectors
from tidewalk.graph.kind_index import KindIndex
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.stored import Count
from tidewalk.graph.topology.topology import Topology
from tidewalk.graph.walks.corpus import Corpus
from tidewalk.graph.walks.steps import STOP

# Weight decay keeps the vectors' norms bounded however long the stream.
DECAY = 0.05
# A graph that is wholly new is learnt at this many times the usual rate.
FIRST_BUILD_BOOST = 5
# The contexts are the frame in which vectors have their meaning. While little is new they move at
# this share of the rate, so that a vector can follow its node without all the others drifting.
STEADY_CONTEXTS = 0.1
# Negatives are drawn by visits to this power. word2vec's 0.75 predicts links less well.
NOISE_POWER = 0.5
_NOISE_PER_NODE = 8
_WALKS_AT_A_TIME = 500_000  # a few seconds' training, after which Python can be interrupted
_MIN_TIMED_TOKENS = 100_000


class Trainer(Protocol):
    """An implementation of skip-gram."""

    tokens_per_second: float  # a guess, until a large refresh has been timed

    def train(self, model: Model, batch: TrainingBatch, generator: np.random.Generator) -> None:
        """Update the model in place. Only the vectors of nodes in the batch may change."""


class Embedding:
    """Holds a vector and a context vector for each node that has had an edge."""

    def __init__(self, options: GraphOptions, generator: np.random.Generator) -> None:
        self._options = options
        self._generator = generator
        self._warm = options.warm_start and read_vectors(options.warm_start, options.dimensions)
        self._noise_age = 0  # tokens trained since the table of negative samples was built
        self._seen = np.zeros(0, np.bool_)
        self._affected = np.zeros(0, np.int32)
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
        return self.model.vectors[:, : self._options.dimensions]

    @property
    def contexts(self) -> Vectors:
        return self.model.contexts[:, : self._options.dimensions]

    def reserve(self, slot_count: int) -> None:
        known = len(self.has_vector)
        if slot_count <= known:
            return
        self.has_vector = grown(self.has_vector, slot_count + slot_count // 8)
        capacity = len(self.has_vector)
        self._seen, self._affected = np.zeros(capacity, np.bool_), np.zeros(capacity, np.int32)
        vectors, contexts = (aligned_rows(capacity, self._options.dimensions) for _ in range(2))
        vectors[:known], contexts[:known] = self.model.vectors, self.model.contexts
        self.model = self.model._replace(vectors=vectors, contexts=contexts)

    def forget(self, slots: Ints) -> None:
        self.has_vector[slots[slots < len(self.has_vector)]] = False
        self.movement.forget(slots)

    def state(self, slot_count: int) -> State:
        self.reserve(slot_count)
        arrays = {
            "has_vector": self.has_vector[:slot_count].copy(),
            "vectors": self.vectors[:slot_count].copy(),
            "contexts": self.contexts[:slot_count].copy(),
        }
        return State({"model": self.name, "tokens_trained": self.tokens_trained}, arrays)

    def restore(self, stored: StateReader, topology: Topology) -> None:
        self.name = stored.value("model", Annotated[str, Field(min_length=1)])
        self.tokens_trained = stored.value("tokens_trained", Count)
        slot_count = topology.ids.slot_count
        linked = topology.graph.nodes["linked"][:slot_count]
        has_vector = stored.array("has_vector", np.bool_, (slot_count,))
        stored.check(has_vector <= linked, "a node that never had an edge has a vector")
        shape, largest = (slot_count, self._options.dimensions), np.finfo(np.float32).max
        matrices = {
            key: stored.array(key, np.float32, shape, copy=False) for key in ("vectors", "contexts")
        }
        for key, matrix in matrices.items():
            stored.check_range(matrix, -float(largest), float(largest), key)
        self.reserve(slot_count)
        self.has_vector[:slot_count] = has_vector
        self.vectors[:slot_count], self.contexts[:slot_count] = matrices.values()
        slots = np.flatnonzero(has_vector)
        self.kinds.note(slots, topology.ids.names(slots).tolist())
        self.new_nodes = set(np.flatnonzero(linked & ~has_vector).tolist())

    def rename_if_mostly_new(self) -> None:
        """Give the model a new name if too few old vectors are left to keep it comparable."""
        if len(self.new_nodes) > np.count_nonzero(self.has_vector):
            self.name = _new_name()

    def refresh(self, corpus: Corpus, topology: Topology, now: float) -> Ints:
        """Give new nodes their vectors, train, and return the slots whose vectors have moved."""
        self.reserve(corpus.slot_count)
        batch = self._next_batch(corpus)
        count = _find_affected_nodes(batch, self._options.window, self._seen, self._affected)
        affected = self._affected[:count]
        known = affected[self.has_vector[affected]]
        before = self.vectors[known]
        new_nodes = self._initialise_vectors(topology)
        if count:
            self._update_noise(corpus)
            self._train(batch, corpus.untrained.totals.item(1))
        corpus.mark_trained()
        moved = (before != self.vectors[known]).any(axis=1)
        self.movement.note(now, known[moved], before[moved])
        return np.concatenate([known[moved], new_nodes])

    def _next_batch(self, corpus: Corpus) -> TrainingBatch:
        """Shuffle the untrained suffixes, and choose the learning rates for them.

        The more of the walks they cover, the more the rate falls on the way. Training on all walks
        thus has word2vec's schedule, and training on a few has a steady rate.
        """
        cover = corpus.untrained.totals.item(1) / max(corpus.step_count, 1)
        walks = self._generator.permutation(corpus.untrained.walks[: corpus.untrained.totals[0]])
        lengths = corpus.untrained.lengths[walks]
        rate = self._options.learning_rate * (1 + (FIRST_BUILD_BOOST - 1) * corpus.changed_share)
        rates = rate * (1 + cover), rate * (1 - cover)
        context_share = min(STEADY_CONTEXTS + 2 * corpus.changed_share, 1.0)
        return TrainingBatch(corpus.rows, walks, lengths, *rates, DECAY, context_share)

    def _train(self, batch: TrainingBatch, tokens: int) -> None:
        start = time.perf_counter()
        for first in range(0, len(batch.walks), _WALKS_AT_A_TIME):
            self.trainer.train(self.model, batch.part(first, _WALKS_AT_A_TIME), self._generator)
        self.tokens_trained += tokens
        if tokens > _MIN_TIMED_TOKENS:
            self.trainer.tokens_per_second = tokens / (time.perf_counter() - start)

    def _initialise_vectors(self, topology: Topology) -> Ints:
        """Give a starting vector to each node that has had an edge and has none."""
        noted, self.new_nodes = np.array(sorted(self.new_nodes), np.int32), set()
        slots: Ints = noted[topology.graph.nodes["linked"][noted] & ~self.has_vector[noted]]
        dimensions = self._options.dimensions
        noise = self._generator.random((len(slots), dimensions), np.float32)
        # Longer than word2vec's, or the decay would slow their start.
        self.vectors[slots] = (2 * noise - 1) * (0.4 / dimensions**0.5)
        self.contexts[slots] = 0
        self.has_vector[slots] = True
        self.kinds.note(slots, topology.ids.names(slots).tolist())
        if self._warm:
            for slot, name in zip(slots, topology.ids.texts(slots), strict=True):
                if name in self._warm:
                    self.vectors[slot] = self._warm[name]
        return slots

    def _update_noise(self, corpus: Corpus) -> None:
        """Rebuild the table of negative samples, once training has cost far more than that does."""
        size = max(_NOISE_PER_NODE * corpus.slot_count, 1024)
        self._noise_age += corpus.untrained.totals.item(1)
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
def _find_affected_nodes(
    batch: TrainingBatch, window: int, seen: NDArray[np.bool_], affected: Ints
) -> int:
    """List the nodes that training will move, each once, and return their number."""
    count, length = 0, batch.rows.shape[1]
    for item in range(len(batch.walks)):
        walk = batch.rows[batch.walks[item]]
        if walk[1] == STOP:
            continue
        for position in range(max(length - batch.lengths[item] - window, 0), length):
            node = walk[position]
            if node != STOP and not seen[node]:
                seen[node], affected[count] = True, node
                count += 1
    for node in affected[:count]:
        seen[node] = False
    return count
