"""Measures how often `likely_links` foresees a new edge, beside rankings that need no vectors."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tidewalk.core.ids import Ids, RecurringIds
from tidewalk.errors import InputError
from tidewalk.graph.changes import SETS_EDGE, Changes
from tidewalk.graph.embedding.similarity import top_k_except
from tidewalk.graph.evolving import EvolvingGraph
from tidewalk.graph.kinds import full_ids
from tidewalk.graph.options import GraphOptions

Split = Literal["time", "source", "random"]
Indices = NDArray[Any]

OURS = "likely_links"
PARTS, HISTORY_SHARE = 10, 0.7
SOURCE_HISTORY_SHARE = 0.8
MAX_QUERIES = 1000  # in each part; more are sampled


class Past(NamedTuple):
    """All that a ranking may know. Nodes are numbered by their slots in `ids`."""

    graph: EvolvingGraph
    ids: Ids
    adjacency: csr_array  # ones, in both directions unless the graph is directed
    events: Indices  # [events, 2], oldest first
    is_target: NDArray[np.bool_] | None  # which nodes have the second kind, if there are two

    @property
    def undirected(self) -> csr_array:
        return self.adjacency.maximum(self.adjacency.T)


Ranker = Callable[[Past], Callable[[int], NDArray[Any]]]
"""Prepares a function that gives a node's scores for all nodes."""


class Evaluation(NamedTuple):
    queries: int
    hits: dict[str, int]  # by ranking: the queries with a future link among their suggestions
    refused: list[tuple[int, str]]  # the rows that the graph did not take, with the reasons


def popularity(past: Past) -> Callable[[int], NDArray[Any]]:
    degrees = past.undirected.sum(axis=1)
    return lambda _: degrees


def recent_popularity(past: Past) -> Callable[[int], NDArray[Any]]:
    """Count each node's events, with a weight that halves every nodes ÷ 4 events."""
    ages = np.arange(len(past.events))[::-1]
    weights = np.exp2(-ages / (past.graph.node_count / 4))
    counts = np.bincount(past.events.ravel(), weights.repeat(2), past.ids.slot_count)
    return lambda _: counts


def common_neighbours(past: Past) -> Callable[[int], NDArray[Any]]:
    """Count paths of two edges, or of three between two kinds. Popularity breaks ties."""
    edges = past.undirected
    ties = edges.sum(axis=1) / past.ids.slot_count

    def scores(node: int) -> NDArray[Any]:
        paths = edges[[node]] @ edges
        counts = (paths if past.is_target is None else paths @ edges).toarray()[0]
        return np.asarray(counts + ties)

    return scores


SIMPLE_RANKERS: dict[str, Ranker] = {
    "popularity": popularity,
    "recent popularity": recent_popularity,
    "common neighbours": common_neighbours,
}


def evaluate(
    changes: Changes,
    options: GraphOptions,
    split: Split = "time",
    count: int = 10,
    rankers: Mapping[str, Ranker] = SIMPLE_RANKERS,
    report: Callable[[float], None] = lambda _: None,
) -> Evaluation:
    """Run one graph through the changes, and before each held-out part ask for `count` links.

    The changes are oldest first. A query is a node that gains an edge in the part, of which both
    ends had edges before it. Of two kinds, only the first asks.
    """
    named = full_ids(changes, options.kinds, np.ones((len(changes.op), 2), bool)).reshape(-1, 2)
    ids, generator = Ids(), np.random.default_rng(options.seed)
    ends = np.column_stack([ids.admit(named[:, 0]), ids.admit(named[:, 1])])
    is_edge = SETS_EDGE[changes.op] & (ends[:, 0] != ends[:, 1])
    is_target = None
    if options.has_two_kinds:
        is_target = np.isin(np.arange(ids.slot_count), ends[is_edge, 1])

    graph, parts = EvolvingGraph(**options.model_dump()), _parts(changes, ends, split, generator)
    queries, hits, refused = 0, dict.fromkeys([OURS, *rankers], 0), []
    for number, (rows, future) in enumerate(pairwise(parts), 1):
        batch = Changes._make(column if column is None else column[rows] for column in changes)
        refused += [(int(rows[row]), reason) for row, reason in graph.apply_changes(batch)]
        graph.refresh()
        seen = np.concatenate(parts[:number])
        edges = np.column_stack([ids.find(_recurring(column)) for column in graph.edges()[:2]])
        adjacency = _adjacency(edges, ids.slot_count, options.directed)
        past = Past(graph, ids, adjacency, ends[seen[is_edge[seen]]], is_target)
        for found in _ask(past, ends[future[is_edge[future]]], count, rankers, generator):
            queries += 1
            hits = {name: total + found[name] for name, total in hits.items()}
        report(number / (len(parts) - 1))
    if not queries:
        raise InputError(
            "no held-out row is a new edge between two nodes that had edges before it, "
            "so there is nothing to foresee"
        )
    return Evaluation(queries, hits, refused)


def _recurring(names: NDArray[Any]) -> NDArray[Any]:
    """A graph gives out the same object for an id each time."""
    return names.view(RecurringIds) if names.dtype == object else names


def _parts(
    changes: Changes, ends: Indices, split: Split, generator: np.random.Generator
) -> list[Indices]:
    """Return the rows of the history, and then those of each held-out part."""
    if split != "time" and not SETS_EDGE[changes.op].all():
        raise InputError(f"the split {split!r} reorders rows, so they may only add edges")
    rows = generator.permutation(len(ends)) if split == "random" else np.arange(len(ends))
    if split != "source":
        history, rest = np.split(rows, [int(HISTORY_SHARE * len(rows))])
        return [history, *np.array_split(rest, PARTS)]
    sources, sizes = ends[:, 0], np.bincount(ends[:, 0])
    places = np.empty_like(rows)
    places[np.argsort(sources, kind="stable")] = rows
    places -= (np.cumsum(sizes) - sizes)[sources]  # each row's place among those of its source
    is_history = places < np.round(SOURCE_HISTORY_SHARE * sizes)[sources]
    return [rows[is_history], rows[~is_history]]


def _adjacency(edges: Indices, size: int, directed: bool) -> csr_array:
    arcs = edges if directed else np.concatenate([edges, edges[:, ::-1]])
    return csr_array((np.ones(len(arcs)), tuple(arcs.T)), shape=(size, size)).sign()


def _ask(
    past: Past,
    future: Indices,
    count: int,
    rankers: Mapping[str, Ranker],
    generator: np.random.Generator,
) -> Iterator[dict[str, bool]]:
    """Yield for each query which rankings suggested one of its new links."""
    graph, ids, has_edges = past.graph, past.ids, past.undirected.sum(axis=1) > 0
    one_way = graph.options.directed or past.is_target is not None
    coming = _adjacency(future[has_edges[future].all(axis=1)], ids.slot_count, one_way)
    new = coming > past.adjacency
    if not len(askers := np.flatnonzero(new.sum(axis=1))):
        return
    scorers = {name: ranker(past) for name, ranker in rankers.items()}
    candidates = np.flatnonzero(has_edges if past.is_target is None else has_edges & past.is_target)
    asked = generator.permutation(askers)[:MAX_QUERIES]
    rankings = graph.likely_links_of(ids.names(asked).tolist(), count)
    for node, ours in zip(asked.tolist(), rankings, strict=True):
        linked = np.append(_row(past.adjacency, node), node)
        suggested: dict[str, Indices] = {OURS: ids.find([other for other, _ in ours])}
        for ranking, scores in scorers.items():
            best = top_k_except(scores(node)[candidates], count, candidates, linked)
            suggested[ranking] = candidates[best]
        wanted = set(_row(new, node).tolist())
        yield {ranking: not wanted.isdisjoint(top.tolist()) for ranking, top in suggested.items()}


def _row(matrix: csr_array, node: int) -> Indices:
    """Return the columns of a row's entries. Indexing the matrix takes a hundred times as long."""
    columns: Indices = matrix.indices[matrix.indptr[node] : matrix.indptr[node + 1]]
    return columns
