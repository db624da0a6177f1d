"""A copy of a graph's published vectors and ranks, for queries that must not wait for a step."""

import threading
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.graph.pieces import pieces
from tidewalk.core.ids import Ids
from tidewalk.core.lists import grown
from tidewalk.events.outputs import Embedding
from tidewalk.graph.embedding.similarity import most_similar, top_k
from tidewalk.graph.updates import Updates

_PIECE = 2048  # rows written in one hold of the lock, which is all that a reader waits for
_ROW = np.dtype([("scale", "f4"), ("version", "i8"), ("degree", "i8"), ("pagerank", "f8")])

Ranking = list[tuple[str, float]]


class Sample(NamedTuple):
    nodes: list[str]
    directions: NDArray[np.float32]  # the vectors, at length 1
    pagerank: NDArray[np.float64]
    out_of: int


class Published:
    """The engine's thread writes it, and any may read. A node without a vector raises KeyError."""

    def __init__(self, dimensions: int) -> None:
        self._lock = threading.Lock()
        self._ids = Ids()
        self._vectors = np.zeros((0, dimensions), np.float32)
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
                self._vectors[slots] = vectors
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
            vector: Any = self._vectors[slot].copy()
            version = int(self._rows["version"][slot])
        return Embedding(node=node, vector=vector, model=self._model, version=version)

    def similar(self, node: str, count: int, excluded: Collection[str] = ()) -> Ranking:
        """The other nodes with the highest cosine similarity."""
        with self._lock:
            slot, eligible = self._slot(node), self._rows["scale"] != 0
            others = self._ids.find([node, *excluded])
            eligible[others[others >= 0]] = False
            return self._named(*most_similar(self._vectors, slot, eligible, count))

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
            directions = self._vectors[drawn] * rows["scale"][:, None]
        return Sample(names, directions, rows["pagerank"], len(slots))

    def _admit(self, names: list[str]) -> NDArray[np.int32]:
        slots = self._ids.admit(names)
        self._vectors = grown(self._vectors, self._ids.slot_count)
        self._rows = grown(self._rows, self._ids.slot_count)
        return slots

    def _slot(self, node: str) -> int:
        slot = int(self._ids.find([node])[0])
        if slot < 0 or not self._rows["scale"][slot]:
            raise KeyError(node)
        return slot

    def _named(self, slots: NDArray[Any], scores: NDArray[Any]) -> Ranking:
        return list(zip(self._ids.names(slots).tolist(), scores.tolist(), strict=True))


def _as_text(nodes: NDArray[Any]) -> list[str]:
    return list(map(str, nodes.tolist()))
