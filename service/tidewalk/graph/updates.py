"""Remembers what has been published of a graph, and works out what must be published next."""

import itertools
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.ids import as_integer, is_id
from tidewalk.core.lists import grown
from tidewalk.core.pieces import pieces
from tidewalk.core.restoring import StateReader
from tidewalk.graph.arrays import Floats, Ints, Vectors
from tidewalk.graph.embedding.embedding import Embedding
from tidewalk.graph.embedding.links import LinkScores
from tidewalk.graph.embedding.similarity import cosine_distances
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.published_rows import PublishedRows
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
_ROWS_AT_A_TIME = 2048  # bounds the copies, and what a query of the published rows waits for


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


class UpdateTracker:
    """Compares a graph with what was last published, and gives out the differences."""

    def __init__(self, options: GraphOptions, topology: Topology, embedding: Embedding) -> None:
        self._options, self._topology, self._embedding = options, topology, embedding
        self._read = False
        self._ranks = np.zeros(0)
        self._rank_again_at = 0.0
        self.tombstones: dict[str, None] = {}
        self._start(PublishedRows(options))

    def _start(self, published: PublishedRows) -> None:
        self._published = published
        self._links_are_stale, self._degrees_at_links = False, np.zeros(0, np.int32)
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

    def republish(self, into: PublishedRows | None = None) -> None:
        self._start(into or PublishedRows(self._options))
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
        self._published.erase(slots[slots < len(self._published.ranks)])

    def take(self, with_rows: bool) -> Updates:
        self._read = True
        names = self._topology.ids.names
        self._published.reserve(len(self._topology.graph.nodes))
        slots, moved = self._take_vectors()
        vectors, *links = (
            table[slots if with_rows else slots[:0]] for table in self._published.tables
        )
        deleted, ranked = self._take_tombstones(), self._take_ranks()
        degree, rank = self._published.degrees[ranked], self._published.ranks[ranked]
        return Updates(names(slots), vectors, deleted, names(ranked), degree, rank, moved, *links)

    def _take_vectors(self) -> tuple[Ints, Vectors]:
        """Return the slots to publish, and how far they have moved."""
        slots = np.concatenate([np.zeros(0, np.int32), *self._moved])
        self._moved, self._is_moved[slots] = [], False
        slots = slots[self._embedding.has_vector[slots]]
        links, priors = LinkScores(self._topology, self._embedding), None
        if self._links_are_stale:
            priors = links.priors()
            slots = self._with_changed_links(slots, priors)
        taken, moved = [slots[:0]], [np.zeros(0, np.float32)]
        for piece in pieces(len(slots), _ROWS_AT_A_TIME):
            rows = [self._embedding.vectors[some := slots[piece]]]
            if priors is not None:
                rows += [links.queries(some), links.candidates(some, priors)]
                rows[-1][self._degrees_at_links[some] == 0] = 0
            some, turns = self._put_noticeable(some, rows)
            taken.append(some)
            moved.append(turns)
        return np.concatenate(taken), np.concatenate(moved)

    def _put_noticeable(self, slots: Ints, rows: list[Vectors]) -> tuple[Ints, Vectors]:
        """Publish the rows that have moved enough, and return as `_take_vectors` does."""
        tables, noticeable = self._published.tables, np.zeros(len(slots), np.bool_)
        for table, new in zip(tables, rows, strict=True):
            noticeable |= self._differ(table[slots], new)
        slots, rows = slots[noticeable], [new[noticeable] for new in rows]
        before = tables[0][slots]
        moved = np.where(before.any(axis=1), cosine_distances(before, rows[0]), np.nan)
        self._published.put_vectors(slots, self._topology.ids.names(slots), rows, moved)
        return slots, moved

    def _differ(self, published: Vectors, new: Vectors) -> NDArray[np.bool_]:
        """Say which rows have moved by `min_move`. This overwrites `published`."""
        allowed = self._options.min_move**2 * np.vecdot(published, published)
        allowed *= np.vecdot(new, new) > 0  # a row that has become zeros always counts
        published -= new
        differ: NDArray[np.bool_] = np.vecdot(published, published) > allowed
        return differ

    def _with_changed_links(self, moved: Ints, priors: Vectors) -> Ints:
        """Return the slots whose queries or candidates may have changed."""
        degree, (_, _, published) = degrees(self._topology.graph), self._published.tables
        slots = np.flatnonzero(self._embedding.has_vector).astype(np.int32)
        # A candidate's length is at least 1, so its prior must move by `min_move` to count.
        changed = np.abs(priors[slots] - published[slots, -1]) > self._options.min_move
        changed |= degree[slots] != grown(self._degrees_at_links, len(degree))[slots]
        changed |= np.isin(slots, moved)
        changed |= np.isin(self._topology.activity.latest[slots], moved).any(axis=1)
        self._degrees_at_links, self._links_are_stale = degree, False
        return slots.compress(changed)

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
        published = self._published.ranks[: len(ranks)]
        moved = np.abs(ranks - published) > _MIN_RANK_MOVE * published
        moved |= degree != self._published.degrees[: len(ranks)]
        slots = np.flatnonzero(moved & (ranks > 0)).astype(np.int32)
        for some in (slots[piece] for piece in pieces(len(slots), _ROWS_AT_A_TIME)):
            self._published.put_ranks(
                some, self._topology.ids.names(some), degree[some], ranks[some]
            )
        return slots
