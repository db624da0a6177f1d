"""Scores how likely a node is to link to another, as the inner product of two vectors.

The score of candidate b for node a has four terms:

    vector(a) · context(b) + context(a) · direction(b)    walks often have them side by side
    + 3 × (latest(a) − direction(a)) · direction(b)       b is like those whom a linked to last
    + 0.3 × log(degree of b)                              b is popular; 0.1 between two kinds
    + 0.9 × relevance × log(0.1 + activity of b)          b is gaining edges now

A direction is a vector at length 1, and latest(a) is the mean direction of a's latest neighbours.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.pieces import pieces
from tidewalk.graph.arrays import Ints, Vectors
from tidewalk.graph.embedding.embedding import Embedding
from tidewalk.graph.embedding.similarity import directions, inner_products
from tidewalk.graph.topology.activity import NOBODY
from tidewalk.graph.topology.adjacency import are_present, degrees, find_edges
from tidewalk.graph.topology.topology import Topology

# docs/benchmarks/graph.md says how these were chosen.
_LATEST_WEIGHT, _DEGREE_WEIGHT, _ACTIVITY_WEIGHT = 3.0, 0.3, 0.9
# A graph of two kinds is trained for longer, so its contexts tell most of who is popular.
_DEGREE_WEIGHT_OF_TWO_KINDS = 0.1
_IDLE_ACTIVITY = 0.1  # a node that has been quiet for long is not ruled out
_SCORES_AT_A_TIME, _ROWS_AT_A_TIME = 2**24, 4096  # these bound the memory for copies


class LinkScores:
    """Gives each node a query and a candidate vector, whose inner products are the scores."""

    def __init__(self, topology: Topology, embedding: Embedding) -> None:
        self._topology, self._embedding = topology, embedding
        two_kinds = embedding.options.has_two_kinds
        self._degree_weight = _DEGREE_WEIGHT_OF_TWO_KINDS if two_kinds else _DEGREE_WEIGHT

    def priors(self) -> Vectors:
        """Return for each slot the part of its score that is the same whoever asks."""
        slot_count, activity = self._topology.ids.slot_count, self._topology.activity
        degree = degrees(self._topology.graph)[:slot_count].astype(np.float32)
        recent = np.log(_IDLE_ACTIVITY + activity.levels(slot_count))
        priors = self._degree_weight * np.log(np.maximum(degree, 1))
        return np.asarray(priors + _ACTIVITY_WEIGHT * activity.relevance * recent, np.float32)

    def queries(self, slots: Ints) -> Vectors:
        vectors, contexts = self._embedding.vectors[slots], self._embedding.contexts[slots]
        own, latest = directions(vectors), self._latest_directions(slots)
        shift = (latest - own) * latest.any(axis=1, keepdims=True)
        ones = np.ones(len(slots), np.float32)
        return np.column_stack([vectors, contexts + _LATEST_WEIGHT * shift, ones])

    def candidates(self, slots: Ints, priors: Vectors) -> Vectors:
        own = directions(self._embedding.vectors[slots])
        return np.column_stack([self._embedding.contexts[slots], own, priors[slots]])

    def scores(self, slot: int, others: NDArray[Any]) -> Vectors:
        """Multiply a slot's query with the candidate vectors of others, without building those."""
        model = self._embedding.model
        for_contexts, for_directions = self.queries(np.array([slot]))[0, :-1].reshape(2, -1)
        scores = inner_products(for_contexts, model.contexts, others)
        scores += inner_products(for_directions, model.vectors, others, unit_rows=True)
        scores += self.priors()[others]
        return scores

    def scores_of_each(self, slots: Ints, others: NDArray[Any]) -> Iterator[Vectors]:
        """Yield each slot's `scores`. As products of matrices they take a fraction of the time."""
        priors, width = self.priors(), 2 * self._embedding.options.dimensions + 1
        candidates = np.empty((len(others), width), np.float32)
        for piece in pieces(len(others), _ROWS_AT_A_TIME):
            candidates[piece] = self.candidates(others[piece], priors)
        size = min(_SCORES_AT_A_TIME // (len(others) + 1) + 1, _ROWS_AT_A_TIME)
        for piece in pieces(len(slots), size):
            yield from self.queries(slots[piece]) @ candidates.T

    def _latest_directions(self, slots: Ints) -> Vectors:
        """Return the mean direction of each slot's latest neighbours, or zeros if it has none."""
        vectors, has_vector = self._embedding.vectors, self._embedding.has_vector
        latest = self._topology.activity.latest[slots]
        counts = (latest != NOBODY) & (latest < len(has_vector))
        rows, others = counts.nonzero()[0], latest[counts]
        counts[counts.copy()] = has_vector[others] & self._are_linked(slots[rows], others)
        each = np.zeros((*latest.shape, vectors.shape[1]), np.float32)
        each[counts] = directions(vectors[latest[counts]])
        return directions(each.sum(axis=1))

    def _are_linked(self, slots: Ints, others: Ints) -> NDArray[np.bool_]:
        """Say for each pair whether it has an edge, in either direction."""
        graph, found = self._topology.graph, np.zeros(2 * len(slots), np.int32)
        sources = np.concatenate([slots, others], dtype=np.int32)
        find_edges(graph, sources, np.roll(sources, len(slots)), found)
        there, back = np.split(are_present(graph, found), 2)
        return there | back
