"""A graph's published vectors and ranks, for queries that must not wait for a step."""

import threading
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.lists import grown
from tidewalk.events.encode import embedding
from tidewalk.events.outputs import Embedding
from tidewalk.graph.arrays import Floats, Ints, Vectors
from tidewalk.graph.embedding.similarity import cosines, directions, inner_products, top_k
from tidewalk.graph.kind_index import KindIndex, checked_kind, linkable_kind
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.published_rows import PublishedRows

_ROW = np.dtype([("has_vector", "?"), ("is_candidate", "?"), ("moved", "f4"), ("version", "i8")])

Ranking = list[tuple[str, float]]


class Sample(NamedTuple):
    nodes: list[str]
    directions: NDArray[np.float32]  # the vectors, at length 1
    pagerank: NDArray[np.float64]
    out_of: int


class Published(PublishedRows):
    """The engine's thread writes it, and any may read. A node without a vector raises KeyError."""

    def __init__(self, options: GraphOptions) -> None:
        super().__init__(options)
        self.model, self.version = "", 0  # of the vectors that come next
        self._lock = threading.Lock()
        self._slots: dict[str, int] = {}
        self._names = np.zeros(0, object)
        self._kinds = KindIndex()
        self._rows = np.zeros(0, _ROW)

    def reserve(self, slot_count: int) -> None:
        with self._lock:
            super().reserve(slot_count)
            self._names, self._rows = grown(self._names, slot_count), grown(self._rows, slot_count)

    def put_vectors(
        self, slots: Ints, nodes: NDArray[Any], rows: list[Vectors], moved: Vectors
    ) -> None:
        with self._lock:
            super().put_vectors(slots, nodes, rows, moved)
            self._admit(slots, nodes)
            self._rows["has_vector"][slots], self._rows["moved"][slots] = True, moved
            self._rows["is_candidate"][slots] = rows[-1].any(axis=1)
            self._rows["version"][slots] = self.version

    def put_ranks(self, slots: Ints, nodes: NDArray[Any], degrees: Ints, ranks: Floats) -> None:
        with self._lock:
            super().put_ranks(slots, nodes, degrees, ranks)
            self._admit(slots, nodes)

    def erase(self, slots: Ints) -> None:
        with self._lock:
            super().erase(slots)
            for name in self._names[slots].tolist():
                self._slots.pop(name, None)
            self._names[slots] = self._rows[slots] = 0

    def embedding(self, node: str) -> Embedding:
        with self._lock:
            slot = self._slot(node)
            rows, row = [table[slot].copy() for table in self.tables], self._rows[slot].copy()
        return embedding(node, self.model, int(row["version"]), row["moved"], *rows)

    def rows(self, nodes: list[str]) -> list[Vectors]:
        """These nodes' rows of each table."""
        with self._lock:
            slots = [self._slots[node] for node in nodes]
            return [table[slots] for table in self.tables]

    def similar(self, node: str, count: int, kind: str | None = None) -> Ranking:
        """The other nodes with the highest cosine similarity, but for those ranked as edgeless."""
        kind = checked_kind(kind, self.options.kinds)
        with self._lock:
            slot = self._slot(node)
            eligible = self._rows["has_vector"] & ((self.degrees > 0) | (self.ranks == 0))
            eligible[slot] = False
            others = self._kinds.among(np.flatnonzero(eligible), kind)
            return self._best(others, cosines(self.tables[0], slot, others), count)

    def likely_links(
        self, node: str, count: int, kind: str | None, linked: Collection[str]
    ) -> Ranking:
        """The best candidates for a node's query, as a consumer of `link_vectors` finds them."""
        kind = linkable_kind(node, kind, self.options.kinds)
        with self._lock:
            _, queries, candidates = self.tables
            query, eligible = queries[self._slot(node)], self._rows["is_candidate"].copy()
            known = (name for name in map(str, [node, *linked]) if name in self._slots)
            eligible[[self._slots[name] for name in known]] = False
            others = self._kinds.among(np.flatnonzero(eligible), kind)
            return self._best(others, inner_products(query, candidates, others), count)

    def leaders(self, measure: Literal["degree", "pagerank"], count: int) -> Ranking:
        with self._lock:
            scores = self.degrees if measure == "degree" else self.ranks
            best = top_k(scores, count)
            best = best[scores[best] > 0]
            return self._named(best, scores[best])

    def sample(self, limit: int) -> Sample:
        """Nodes with a vector, in a shuffled order that stays as others come and go."""
        with self._lock:
            slots = np.flatnonzero(self._rows["has_vector"])
            lots = slots.astype(np.uint32) * np.uint32(2654435761)
            drawn = slots[top_k(-lots.astype(np.int64), limit)]
            names, vectors = self._names[drawn].tolist(), self.tables[0][drawn]
            return Sample(names, directions(vectors), self.ranks[drawn], len(slots))

    def _admit(self, slots: Ints, nodes: NDArray[Any]) -> None:
        new = self._names[slots] == 0
        slots, names = slots[new], list(map(str, nodes[new].tolist()))
        self._names[slots] = names
        self._slots.update(zip(names, slots.tolist(), strict=True))
        self._kinds.note(slots, names)

    def _slot(self, node: str) -> int:
        if not self._rows["has_vector"][slot := self._slots[node]]:
            raise KeyError(node)
        return slot

    def _best(self, slots: NDArray[Any], scores: NDArray[Any], count: int) -> Ranking:
        best = top_k(scores, count)
        return self._named(slots[best], scores[best])

    def _named(self, slots: NDArray[Any], scores: NDArray[Any]) -> Ranking:
        return list(zip(self._names[slots].tolist(), scores.tolist(), strict=True))
