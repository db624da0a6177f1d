"""Remembers what has been published of a graph, and works out what must be published next."""

import itertools
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.ids import as_integer, is_id
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.graph.arrays import Floats, Ints, Vectors
from tidewalk.graph.embedding.embedding import Embedding
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.topology.adjacency import degrees
from tidewalk.graph.topology.pagerank import pagerank
from tidewalk.graph.topology.topology import Topology

_MIN_RANK_MOVE = 0.01
_RANK_TOLERANCE = 1e-4
# PageRank passes over the whole graph. It gets this share of the time, and can save up so much.
_RANK_SHARE, _RANK_SAVINGS = 0.1, 0.05
_SECONDS_PER_VISIT = 5e-9
# Deleted ids to keep for a graph whose updates nobody has asked for yet.
_MAX_UNREAD_TOMBSTONES = 1_000_000


class Updates(NamedTuple):
    """The vectors, deletions and centralities to publish.

    Publish `deleted` first: a node that was deleted and came back without edges is also `ranked`.
    """

    nodes: NDArray[Any]
    vectors: Vectors
    deleted: NDArray[Any]
    ranked: NDArray[Any]
    degree: Ints
    pagerank: Floats


class UpdateTracker:
    """Compares a graph with what was last published, and gives out the differences."""

    def __init__(self, options: GraphOptions, topology: Topology, embedding: Embedding) -> None:
        self._options, self._topology, self._embedding = options, topology, embedding
        self._read = False
        self._ranks = np.zeros(0)
        self._rank_again_at = 0.0
        self.tombstones: dict[str, None] = {}
        self._forget_published()

    def _forget_published(self) -> None:
        # The values last published for each slot. A zero vector or rank means that none has been.
        self._vectors = np.zeros((0, self._options.dimensions), np.float32)
        self._published_ranks, self._published_degrees = np.zeros(0), np.zeros(0, np.int32)
        self._ranked_changes = 0
        self._is_moved = np.zeros(0, np.bool_)
        self._moved: list[Ints] = []

    @property
    def has_updates(self) -> bool:
        return bool(self._moved or self.tombstones) or self._ranks_are_stale

    @property
    def _ranks_are_stale(self) -> bool:
        return self._ranked_changes != self._topology.count("changes")

    def restore(self, stored: StateReader) -> None:
        """Take back the deletions that were still to be published, and count all else as new."""
        names = stored.value("tombstones", list[str])
        numeric = self._topology.ids.numeric
        valid = [as_integer(name) is not None if numeric else is_id(name) for name in names]
        stored.check(valid, "a tombstone is not an id of this graph")
        self.tombstones = dict.fromkeys(names)
        self.republish()

    def republish(self) -> None:
        self._forget_published()
        self._ranked_changes = -1
        self.note_moved(np.flatnonzero(self._embedding.has_vector).astype(np.int32))

    def note_moved(self, slots: Ints) -> None:
        self._is_moved = grown(self._is_moved, len(self._embedding.has_vector))
        slots = slots[~self._is_moved[slots]]
        if len(slots):
            self._is_moved[slots] = True
            self._moved.append(slots)

    def note_deleted(self, slots: Ints) -> None:
        self.tombstones.update(dict.fromkeys(self._topology.ids.texts(slots).tolist()))
        if not self._read and len(self.tombstones) > 2 * _MAX_UNREAD_TOMBSTONES:
            latest = itertools.islice(reversed(self.tombstones), _MAX_UNREAD_TOMBSTONES)
            self.tombstones = dict.fromkeys(reversed(list(latest)))
        for published in (self._vectors, self._published_ranks):
            published[slots[slots < len(published)]] = 0

    def take(self) -> Updates:
        self._read = True
        names = self._topology.ids.names
        moved, vectors = self._take_vectors()
        ranked = self._take_ranks()
        degree, rank = self._published_degrees[ranked], self._published_ranks[ranked]
        return Updates(names(moved), vectors, self._take_tombstones(), names(ranked), degree, rank)

    def _take_vectors(self) -> tuple[Ints, Vectors]:
        slots = np.concatenate([np.zeros(0, np.int32), *self._moved])
        self._moved, self._is_moved[slots] = [], False
        slots = slots[self._embedding.has_vector[slots]]
        self._vectors = grown(self._vectors, len(self._embedding.has_vector))
        vectors, published = self._embedding.vectors[slots], self._vectors[slots]
        allowed = self._options.min_move**2 * np.vecdot(published, published)
        published -= vectors
        noticeable = np.vecdot(published, published) > allowed
        slots, vectors = slots[noticeable], vectors[noticeable]
        self._vectors[slots] = vectors
        return slots, vectors

    def _take_tombstones(self) -> NDArray[Any]:
        ids = self._topology.ids
        names: NDArray[Any] = np.array(list(self.tombstones), object)
        self.tombstones = {}
        slots = ids.find(names)
        # A node that is back with an edge needs none: a new vector replaces its old one.
        gone: NDArray[np.bool_] = (slots < 0) | ~self._topology.graph.nodes["linked"][slots]
        names = names[gone]
        return names.astype(np.int64) if ids.numeric else names

    def _take_ranks(self) -> Ints:
        now = time.monotonic()
        if not self._ranks_are_stale or now < self._rank_again_at:
            return np.zeros(0, np.int32)
        self._ranked_changes = self._topology.count("changes")
        self._ranks, visits = pagerank(self._topology, self._ranks, _RANK_TOLERANCE)
        self._rank_again_at = max(self._rank_again_at, now - _RANK_SAVINGS / _RANK_SHARE)
        self._rank_again_at += visits * _SECONDS_PER_VISIT / _RANK_SHARE

        ranks, degree = self._ranks, degrees(self._topology.graph)
        self._published_ranks = grown(self._published_ranks, len(ranks))
        self._published_degrees = grown(self._published_degrees, len(ranks))
        published = self._published_ranks[: len(ranks)]
        moved = np.abs(ranks - published) > _MIN_RANK_MOVE * published
        moved |= degree != self._published_degrees[: len(ranks)]
        slots = np.flatnonzero(moved & (ranks > 0)).astype(np.int32)
        published[slots], self._published_degrees[slots] = ranks[slots], degree[slots]
        return slots
