"""Answers questions about a graph. A node that the graph does not have raises KeyError."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.centrality import Measure, centrality
from tidewalk.core.durations import duration_seconds
from tidewalk.errors import InputError
from tidewalk.graph.arrays import Ints, Vectors
from tidewalk.graph.embedding.embedding import Embedding
from tidewalk.graph.embedding.links import LinkScores
from tidewalk.graph.embedding.similarity import cosines, top_k, top_k_except
from tidewalk.graph.embedding.word2vec import keyed_vectors
from tidewalk.graph.kind_index import checked_kind, linkable_kind
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.topology.adjacency import degrees
from tidewalk.graph.topology.pagerank import pagerank
from tidewalk.graph.topology.topology import Topology
from tidewalk.graph.walks.corpus import Corpus
from tidewalk.graph.walks.sampling import sample_walks
from tidewalk.graph.walks.steps import STOP

Id = int | str
Ranking = list[tuple[Id, float]]

MEASURES = (*get_args(Measure), "pagerank")


class GraphQueries(ABC):
    """The methods of `EvolvingGraph` that only read. Vectors are as of the last refresh."""

    options: GraphOptions
    _topology: Topology
    _corpus: Corpus
    _embedding: Embedding

    @abstractmethod
    def repair(self) -> None: ...

    @property
    @abstractmethod
    def clock(self) -> float | None: ...

    @property
    def node_count(self) -> int:
        return self._topology.count("nodes")

    @property
    def edge_count(self) -> int:
        return self._topology.count("edges")

    @property
    def created_edge_count(self) -> int:
        """Return how many edges have been created since the graph was made or loaded."""
        return self._topology.activity.created_edges

    def nodes(self) -> NDArray[Any]:
        return self._topology.ids.names(self._topology.slots())

    def edges(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float64]]:
        """Return each edge's source, target and weight. An undirected edge appears once."""
        source, target, weight = self._topology.edges()
        names = self._names_by_slot()
        return names[source], names[target], weight

    def neighbours(self, node: Id) -> Ranking:
        """Return the nodes that a walk can step to from this one, with weights, heaviest first."""
        arcs = self._arcs(self._topology.slot(node))
        weights = self._topology.weights(arcs["edge"])
        return self._ranking(arcs["node"], weights, len(arcs))

    def walks(self) -> list[list[Id]]:
        """Return every walk, repaired for the graph as it is now."""
        self.repair()
        rows = self._corpus.rows
        rows = rows[rows[:, 0] != STOP]
        return _trimmed(rows, self._names_by_slot()[rows])

    def walks_through(self, node: Id, count: int = 10) -> list[list[Id]]:
        """Return up to `count` of the walks that visit a node, spread over all that do."""
        self.repair()
        postings = self._corpus.postings(self._topology.slot(node))
        walks, _ = sample_walks(postings, self._corpus.walks.length, _checked(count))
        rows = self._corpus.rows[walks]
        visits = np.where(rows == STOP, rows[:, :1], rows)
        return _trimmed(rows, self._topology.ids.names(visits.ravel()).reshape(rows.shape))

    @property
    def vectors(self) -> Any:
        """Return a copy of all vectors as gensim's `KeyedVectors`, keyed by `str(id)`."""
        slots = np.flatnonzero(self._embedding.has_vector)
        names = self._topology.ids.texts(slots).tolist()
        return keyed_vectors(names, self._embedding.vectors[slots])

    def vector_table(self) -> tuple[NDArray[Any], Vectors]:
        """Return the ids that have a vector, and a copy of those vectors as rows."""
        slots = np.flatnonzero(self._embedding.has_vector)
        return self._topology.ids.names(slots), self._embedding.vectors[slots]

    def vector(self, node: Id) -> Vectors:
        vector: Vectors = self._embedding.vectors[self._embedded_slot(node)].copy()
        return vector

    def similar(self, node: Id, count: int = 10, *, kind: str | None = None) -> Ranking:
        """Return the nodes with the highest cosine similarity to this one, of those with edges."""
        slot = self._embedded_slot(node)
        others = self._candidates([slot], checked_kind(kind, self.options.kinds))
        return self._ranking(others, cosines(self._embedding.model.vectors, slot, others), count)

    def likely_links(self, node: Id, count: int = 10, *, kind: str | None = None) -> Ranking:
        """Return the nodes to which this one is most likely to gain an edge, with their scores.

        In a graph with `kinds` they are of the other kind, unless `kind` says otherwise.
        """
        slot = self._embedded_slot(node)
        others = self._candidates(self._linked(slot), linkable_kind(node, kind, self.options.kinds))
        scores = LinkScores(self._topology, self._embedding).scores(slot, others)
        return self._ranking(others, scores, count)

    def likely_links_of(
        self, nodes: Iterable[Id], count: int = 10, *, kind: str | None = None
    ) -> list[Ranking]:
        """Return `likely_links` for each of many nodes, several times as fast as one by one."""
        if isinstance(nodes, str):
            raise InputError("nodes must be a list of ids; likely_links takes a single one")
        count, nodes = _checked(count), list(nodes)
        slots = np.array(list(map(self._embedded_slot, nodes)), np.int32)
        kinds = [linkable_kind(node, kind, self.options.kinds) for node in nodes]
        links, rankings = LinkScores(self._topology, self._embedding), dict[int, Ranking]()
        for wanted in set(kinds):
            asking, others = slots[[each == wanted for each in kinds]], self._candidates([], wanted)
            for slot, scores in zip(asking, links.scores_of_each(asking, others), strict=True):
                best = top_k_except(scores, count, others, self._linked(slot))
                rankings[slot] = self._named(others[best], scores[best])
        return [rankings[slot] for slot in slots]

    def moved_most(self, count: int = 10, *, within: float | str | None = None) -> Ranking:
        """Return the nodes whose vectors have turned furthest lately, by cosine distance.

        `within` is a duration up to `movement_history`, which is also its default.
        """
        seconds = _checked_span(within, self.options.movement_history)
        moves = self._embedding.movement.distances(self._now, seconds, self._embedding.vectors)
        return self._ranking(*moves, count)

    def centrality(self, measure: str) -> dict[Id, float]:
        """Compute one of `MEASURES` for every node, like networkx. Only PageRank uses weights."""
        if measure not in MEASURES:
            raise InputError(f"measure is one of {', '.join(MEASURES)}, not {measure!r}")
        topology, slots = self._topology, self._topology.slots()
        if measure == "pagerank":
            scores = pagerank(topology, np.zeros(0), tolerance=1e-8)[0][slots]
        else:
            numbers = np.cumsum(topology.graph.nodes["present"]) - 1
            source, target = (numbers[ends] for ends in topology.edges()[:2])
            scores = centrality(measure, len(slots), source, target, topology.graph.directed)
        return dict(zip(topology.ids.names(slots).tolist(), scores.tolist(), strict=True))

    def _names_by_slot(self) -> NDArray[Any]:
        slots = self._topology.slots()
        names = self._topology.ids.names(slots)
        by_slot = np.zeros(self._topology.ids.slot_count, names.dtype)
        by_slot[slots] = names
        return by_slot

    def _arcs(self, slot: int) -> NDArray[Any]:
        arcs = self._topology.graph.arcs
        start, size, _ = arcs.spans[2 * slot].item()
        return arcs.items[start : start + size]

    def _linked(self, slot: int) -> NDArray[Any]:
        """Return the slots to which this one can gain no edge, itself among them."""
        return np.append(self._arcs(slot)["node"], slot)

    def _embedded_slot(self, node: Id) -> int:
        slot, has_vector = self._topology.slot(node), self._embedding.has_vector
        if slot >= len(has_vector) or not has_vector[slot]:
            raise KeyError(f"node {node!r} has no vector before its first edge and a refresh")
        return slot

    @property
    def _now(self) -> float:
        """The graph's own time if it keeps one, and otherwise the machine's."""
        return time.time() if self.clock is None else self.clock

    def _candidates(self, excluded: Any, kind: str | None) -> NDArray[Any]:
        """Return the slots that have a vector, an edge and this kind, but for some."""
        eligible, has_vector = degrees(self._topology.graph) > 0, self._embedding.has_vector
        eligible[excluded] = False
        known = min(len(eligible), len(has_vector))
        slots = np.flatnonzero(eligible[:known] & has_vector[:known])
        return self._embedding.kinds.among(slots, kind)

    def _ranking(self, slots: NDArray[Any], scores: NDArray[Any], count: int) -> Ranking:
        """Return the `count` slots with the highest scores by name. Ties go by slot."""
        best = top_k(scores, _checked(count), ties=slots)
        return self._named(slots[best], scores[best])

    def _named(self, slots: NDArray[Any], scores: NDArray[Any]) -> Ranking:
        return list(zip(self._topology.ids.names(slots).tolist(), scores.tolist(), strict=True))


def _checked_span(within: float | str | None, history: float) -> float:
    try:
        seconds: float = history if within is None else duration_seconds(within)
    except ValueError as error:
        raise InputError(f"within: {error}") from None
    if not 0 <= seconds <= history:
        raise InputError(
            f"within is from 0 to {history:g} seconds, not {seconds:g}; "
            "to look further back, raise movement_history"
        )
    return seconds


def _checked(count: int) -> int:
    if count < 0:
        raise InputError(f"count cannot be negative: {count}")
    return count


def _trimmed(rows: Ints, names: NDArray[Any]) -> list[list[Id]]:
    """Return the rows of names as lists, each ending where its walk stopped."""
    walks: list[list[Id]] = names.tolist()
    for row in np.flatnonzero(rows[:, -1] == STOP).tolist():
        del walks[row][np.count_nonzero(rows[row] != STOP) :]
    return walks
