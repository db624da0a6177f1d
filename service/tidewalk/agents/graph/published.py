"""A copy of a graph's published vectors and ranks, for queries that must not wait for a step."""

import threading
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.graph.pieces import pieces
from tidewalk.core.ids import Ids
from tidewalk.core.lists import grown
from tidewalk.events.encode import embedding
from tidewalk.events.outputs import Embedding
from tidewalk.graph.embedding.similarity import cosines, inner_products, top_k
from tidewalk.graph.kind_index import KindIndex, checked_kind, linkable_kind
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.updates import Updates, table_widths

_PIECE = 2048  # rows written in one hold of the lock, which is all that a reader waits for
_ROW = np.dtype(
    [
        ("scale", "f4"),
        ("moved", "f4"),
        ("is_candidate", "?"),
        ("version", "i8"),
        ("degree", "i8"),
        ("pagerank", "f8"),
    ]
)

Ranking = list[tuple[str, float]]


class Sample(NamedTuple):
    nodes: list[str]
    directions: NDArray[np.float32]  # the vectors, at length 1
    pagerank: NDArray[np.float64]
    out_of: int


class Published:
    """The engine's thread writes it, and any may read. A node without a vector raises KeyError."""

    def __init__(self, options: GraphOptions) -> None:
        self.options = options
        self._lock = threading.Lock()
        self._ids = Ids()
        self._kinds = KindIndex()
        self._tables = [np.zeros((0, width), np.float32) for width in table_widths(options)]
        self._rows = np.zeros(0, _ROW)  # `scale` is 1 / the vector's length, or 0 for no vector
        self._model = ""

    def note(self, updates: Updates, model: str, version: int) -> None:
        self._model = model
        for piece in pieces(len(updates.deleted), _PIECE):
            names = _as_text(updates.deleted[piece])
            with self._lock:
                slots = self._ids.find(names)
                self._rows[slots[slots >= 0]] = 0
                self._ids.release(slots[slots >= 0])
        for piece in pieces(len(updates.nodes), _PIECE):
            names, vectors = _as_text(updates.nodes[piece]), updates.vectors[piece]
            scales = 1 / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-30)
            with self._lock:
                slots = self._admit(names)
                self._kinds.note(slots, names)
                for table, rows in zip(self._tables, updates.tables, strict=True):
                    table[slots] = rows[piece]
                if updates.candidates is not None:
                    self._rows["is_candidate"][slots] = updates.candidates[piece].any(axis=1)
                self._rows["moved"][slots] = updates.moved[piece]
                self._rows["scale"][slots], self._rows["version"][slots] = scales, version
        for piece in pieces(len(updates.ranked), _PIECE):
            names = _as_text(updates.ranked[piece])
            with self._lock:
                slots = self._admit(names)
                self._rows["degree"][slots] = updates.degree[piece]
                self._rows["pagerank"][slots] = updates.pagerank[piece]

    def embedding(self, node: str) -> Embedding:
        with self._lock:
            slot = self._slot(node)
            rows, row = [table[slot].copy() for table in self._tables], self._rows[slot].copy()
        return embedding(node, self._model, int(row["version"]), row["moved"], *rows)

    def similar(self, node: str, count: int, kind: str | None = None) -> Ranking:
        """The other nodes with the highest cosine similarity, but for those ranked as edgeless."""
        kind = checked_kind(kind, self.options.kinds)
        with self._lock:
            slot, rows = self._slot(node), self._rows
            eligible = (rows["scale"] != 0) & ((rows["degree"] > 0) | (rows["pagerank"] == 0))
            eligible[slot] = False
            others = self._kinds.among(np.flatnonzero(eligible), kind)
            return self._best(others, cosines(self._tables[0], slot, others), count)

    def likely_links(
        self, node: str, count: int, kind: str | None, linked: Collection[str]
    ) -> Ranking:
        """The best candidates for a node's query, as a consumer of `link_vectors` finds them."""
        kind = linkable_kind(node, kind, self.options.kinds)
        with self._lock:
            _, queries, candidates = self._tables
            query, eligible = queries[self._slot(node)], self._rows["is_candidate"].copy()
            excluded = self._ids.find([node, *linked])
            eligible[excluded[excluded >= 0]] = False
            others = self._kinds.among(np.flatnonzero(eligible), kind)
            return self._best(others, inner_products(query, candidates, others), count)

    def leaders(self, measure: Literal["degree", "pagerank"], count: int) -> Ranking:
        with self._lock:
            scores = self._rows[measure]
            best = top_k(scores, count)
            best = best[scores[best] > 0]
            return self._named(best, scores[best])

    def sample(self, limit: int) -> Sample:
        """Nodes with a vector, in a shuffled order that stays as others come and go."""
        with self._lock:
            slots = np.flatnonzero(self._rows["scale"])
            lots = slots.astype(np.uint32) * np.uint32(2654435761)
            drawn = slots[top_k(-lots.astype(np.int64), limit)]
            rows, names = self._rows[drawn], self._ids.names(drawn).tolist()
            directions = self._tables[0][drawn] * rows["scale"][:, None]
        return Sample(names, directions, rows["pagerank"], len(slots))

    def _admit(self, names: list[str]) -> NDArray[np.int32]:
        slots = self._ids.admit(names)
        self._tables = [grown(table, self._ids.slot_count) for table in self._tables]
        self._rows = grown(self._rows, self._ids.slot_count)
        return slots

    def _slot(self, node: str) -> int:
        slot = int(self._ids.find([node])[0])
        if slot < 0 or not self._rows["scale"][slot]:
            raise KeyError(node)
        return slot

    def _best(self, slots: NDArray[Any], scores: NDArray[Any], count: int) -> Ranking:
        best = top_k(scores, count)
        return self._named(slots[best], scores[best])

    def _named(self, slots: NDArray[Any], scores: NDArray[Any]) -> Ranking:
        return list(zip(self._ids.names(slots).tolist(), scores.tolist(), strict=True))


def _as_text(nodes: NDArray[Any]) -> list[str]:
    return list(map(str, nodes.tolist()))
