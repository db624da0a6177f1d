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
from tidewalk.graph.embedding.links import LinkScores
from tidewalk.graph.embedding.similarity import cosine_distances
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.topology.adjacency import degrees
from tidewalk.graph.topology.pagerank import pagerank
from tidewalk.graph.topology.topology import Topology

_MIN_RANK_MOVE = 0.01
_RANK_TOLERANCE = 1e-4
# PageRank passes over the whole graph. It gets this share of the time, and can save up so much.
_RANK_SHARE, _RANK_SAVINGS = 0.1, 0.05
_SECONDS_PER_VISIT = 5e-9
# While nobody has asked for updates, this many deleted ids are kept, or one for each slot.
_MAX_UNREAD_TOMBSTONES = 10_000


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
    moved: Vectors  # each vector's cosine distance from the one last published, or NaN
    queries: Vectors | None = None  # only with `link_vectors`
    candidates: Vectors | None = None  # likewise; zeros for a node without edges

    @property
    def tables(self) -> list[Vectors]:
        """Return those of `vectors`, `queries` and `candidates` that are published."""
        return [each for each in (self.vectors, self.queries, self.candidates) if each is not None]


def table_widths(options: GraphOptions) -> list[int]:
    """Return the length of a row of each of `Updates.tables`."""
    link_width = 2 * options.dimensions + 1
    return [options.dimensions, *([link_width, link_width] if options.link_vectors else [])]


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
        self._tables = [np.zeros((0, width), np.float32) for width in table_widths(self._options)]
        self._links_are_stale, self._degrees_at_links = False, np.zeros(0, np.int32)
        self._published_ranks, self._published_degrees = np.zeros(0), np.zeros(0, np.int32)
        self._ranked_changes = 0
        self._is_moved = np.zeros(0, np.bool_)
        self._moved: list[Ints] = []

    @property
    def has_updates(self) -> bool:
        return (
            bool(self._moved or self.tombstones or self._links_are_stale) or self._ranks_are_stale
        )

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
        self._links_are_stale = self._options.link_vectors
        self._is_moved = grown(self._is_moved, len(self._embedding.has_vector))
        slots = slots[~self._is_moved[slots]]
        if len(slots):
            self._is_moved[slots] = True
            self._moved.append(slots)

    def note_deleted(self, slots: Ints) -> None:
        self.tombstones.update(dict.fromkeys(self._topology.ids.texts(slots).tolist()))
        kept = max(_MAX_UNREAD_TOMBSTONES, self._topology.ids.slot_count)
        if not self._read and len(self.tombstones) > 2 * kept:
            latest = itertools.islice(reversed(self.tombstones), kept)
            self.tombstones = dict.fromkeys(reversed(list(latest)))
        by_slot: list[NDArray[Any]] = [*self._tables, self._published_ranks]
        for published in by_slot:
            published[slots[slots < len(published)]] = 0

    def take(self) -> Updates:
        self._read = True
        names = self._topology.ids.names
        slots, moved, (vectors, *links) = self._take_vectors()
        deleted, ranked = self._take_tombstones(), self._take_ranks()
        degree, rank = self._published_degrees[ranked], self._published_ranks[ranked]
        return Updates(names(slots), vectors, deleted, names(ranked), degree, rank, moved, *links)

    def _take_vectors(self) -> tuple[Ints, Vectors, list[Vectors]]:
        """Return the slots to publish, how far they have moved, and their rows of each table."""
        slots = np.concatenate([np.zeros(0, np.int32), *self._moved])
        self._moved, self._is_moved[slots] = [], False
        slots = slots[self._embedding.has_vector[slots]]
        self._tables = [grown(table, len(self._embedding.has_vector)) for table in self._tables]
        links = [table[:0] for table in self._tables[1:]]
        if self._links_are_stale:
            slots, *links = self._link_vectors(slots)
        rows = [self._embedding.vectors[slots], *links]
        noticeable = np.zeros(len(slots), np.bool_)
        for table, new in zip(self._tables, rows, strict=True):
            noticeable |= self._differ(table[slots], new)
        slots, rows = slots[noticeable], [new[noticeable] for new in rows]
        before = self._tables[0][slots]
        moved = np.where(before.any(axis=1), cosine_distances(before, rows[0]), np.nan)
        for table, new in zip(self._tables, rows, strict=True):
            table[slots] = new
        return slots, moved, rows

    def _differ(self, published: Vectors, new: Vectors) -> NDArray[np.bool_]:
        """Say which rows have moved by `min_move`. This overwrites `published`."""
        allowed = self._options.min_move**2 * np.vecdot(published, published)
        allowed *= np.vecdot(new, new) > 0  # a row that has become zeros always counts
        published -= new
        differ: NDArray[np.bool_] = np.vecdot(published, published) > allowed
        return differ

    def _link_vectors(self, moved: Ints) -> tuple[Ints, Vectors, Vectors]:
        """Return the slots whose queries or candidates may have changed, and those vectors."""
        links, degree = LinkScores(self._topology, self._embedding), degrees(self._topology.graph)
        slots = np.flatnonzero(self._embedding.has_vector).astype(np.int32)
        priors, (_, _, published) = links.priors(), self._tables
        # A candidate's length is at least 1, so its prior must move by `min_move` to count.
        changed = np.abs(priors[slots] - published[slots, -1]) > self._options.min_move
        changed |= degree[slots] != grown(self._degrees_at_links, len(degree))[slots]
        changed |= np.isin(slots, moved)
        changed |= np.isin(self._topology.activity.latest[slots], moved).any(axis=1)
        slots, self._degrees_at_links, self._links_are_stale = slots[changed], degree, False
        candidates = links.candidates(slots, priors)
        candidates[degree[slots] == 0] = 0
        return slots, links.queries(slots), candidates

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
