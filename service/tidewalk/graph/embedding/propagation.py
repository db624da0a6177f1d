"""Finds vectors for a whole graph at once, far sooner than skip-gram does from a random start.

Each random vector is replaced again and again by the mean of its neighbours'. What the nodes of a
community share survives that, and the rest fades. Whitening in between keeps the dimensions from
all coming to say the same. Edges count in both directions, as they do in a window of a walk.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.core.lists import bounds
from tidewalk.core.pieces import pieces
from tidewalk.graph.arrays import Ints, Vectors
from tidewalk.graph.embedding.simd import SIMD_WIDTH, aligned_rows, broadcast, load, store
from tidewalk.graph.embedding.skipgram import Model
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.topology.adjacency import Adjacency, degrees

# docs/benchmarks/graph.md says how these were chosen.
_SPREADS = 2  # each whitening stands between two runs of so many passes
# In a larger graph a community is a smaller part of the random start, and takes longer to emerge.
_NODES, _WHITENINGS = (12_500, 200_000), (4, 16)
_OWN_SHARE = 0.25  # what a node keeps of its own vector, beside its neighbours' mean
# A neighbour counts by its degree to minus this power over the number of whitenings. Where those
# are few, hubs would otherwise make all vectors alike.
_HUB_DISCOUNT = 1.8
_LENGTH = 2.0
_BASE_SCORE, _POPULARITY = -3.0, 0.5  # skip-gram's score, and what a unit of log degree adds

_AHEAD = 6  # arcs whose vectors are on their way into the cache
_ROWS_AT_A_TIME = 512
_SAMPLE = 16_384  # rows that are enough to estimate a covariance
_RIDGE = 1e-5  # keeps whitening finite where there are fewer nodes than dimensions


def propagate(
    graph: Adjacency, slots: Ints, model: Model, options: GraphOptions, old: Ints
) -> None:
    """Turn the vectors of the slots with edges into a model that skip-gram can go on with.

    Of all its rotations, this is the one in which the `old` slots have moved least.
    """
    vectors, contexts, dimensions = model.vectors, model.contexts, options.dimensions
    anchors = _sample(old)
    before = vectors[anchors, :dimensions]
    degree = np.maximum(degrees(graph), 1).astype(np.float32)
    with _blas().limit(limits=options.threads):
        _smooth(graph, slots, degree, model, dimensions)
        # Skip-gram's scores are mostly negative, and less so for a popular context. One dimension
        # is given to that, or training would have to bend all the others to say it.
        popularity = np.log(degree[slots])
        vectors[slots, 0] = 1
        contexts[slots, 0] = _BASE_SCORE + _POPULARITY * (popularity - popularity.mean())
        if len(old):
            rotation, _ = linalg.orthogonal_procrustes(vectors[anchors, :dimensions], before)
            for matrix, rows in product((vectors, contexts), _blocks(slots)):
                matrix[rows, :dimensions] = matrix[rows, :dimensions] @ rotation


def _smooth(graph: Adjacency, slots: Ints, degree: Vectors, model: Model, dimensions: int) -> None:
    shares, total = np.zeros(len(graph.arcs.items), np.float32), aligned_rows(1, dimensions)
    rounds = round(float(np.interp(np.log(len(slots)), np.log(_NODES), _WHITENINGS)))
    _weigh_arcs(graph, slots, degree ** np.float32(-_HUB_DISCOUNT / rounds), shares)
    for whitenings in range(rounds + 1):
        if whitenings:
            _whiten(model.vectors, slots, dimensions)
        if whitenings == rounds:
            for rows in _blocks(slots):
                model.contexts[rows] = model.vectors[rows]
        for _ in range(_SPREADS):
            _spread(graph, slots, shares, model.vectors, _OWN_SHARE, _LENGTH, total)


def _whiten(matrix: Vectors, slots: Ints, dimensions: int) -> None:
    """Map these rows so that no two dimensions correlate. They stay about as long."""
    sample = matrix[_as_index(_sample(slots)), :dimensions]
    moments = sample.T @ sample * np.float32(dimensions / _LENGTH**2 / len(sample))
    moments[np.diag_indices(dimensions)] += _RIDGE * dimensions
    inverse, _ = lapack.strtri(linalg.cholesky(moments, check_finite=False))
    for rows in _blocks(slots):
        block = matrix[rows, :dimensions].T
        matrix[rows, :dimensions] = blas.strmm(1, inverse, block, trans_a=True, overwrite_b=True).T


def _sample(slots: Ints) -> Ints:
    return slots[:: len(slots) // _SAMPLE + 1]


def _blocks(slots: Ints) -> Iterator[Ints | slice]:
    return (_as_index(slots[piece]) for piece in pieces(len(slots), _ROWS_AT_A_TIME))


def _as_index(slots: Ints) -> Ints | slice:
    """Return sorted slots as a slice if they have no gaps, which spares a copy of their rows."""
    return slice(slots[0], slots[-1] + 1) if slots[-1] - slots[0] < len(slots) else slots


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@inlined_kernel
def _log_weight(graph: Adjacency, edge: int) -> float:
    """Return a weight's logarithm as of one common time, which no weight can overflow."""
    faded = graph.times[edge] / graph.half_life if graph.half_life < math.inf else 0.0
    return math.log2(graph.edges[edge]["weight"]) + faded


@kernel
def _weigh_arcs(graph: Adjacency, slots: Ints, influence: Vectors, shares: Vectors) -> None:
    arcs = graph.arcs.items
    for slot in slots:
        lists = bounds(graph.arcs, 2 * slot), bounds(graph.arcs, 2 * slot + 1)
        weighted = graph.nodes[slot]["weighted_arcs"] or lists[1][0] < lists[1][1]
        heaviest, total = -math.inf, 0.0
        for start, end in lists:
            for arc in range(start, end if weighted else start):
                heaviest = max(heaviest, _log_weight(graph, widen(arcs[arc]["edge"])))
        for start, end in lists:
            for arc in range(start, end):
                shares[arc] = influence[arcs[arc]["node"]]
                if weighted:
                    shares[arc] *= math.exp2(
                        _log_weight(graph, widen(arcs[arc]["edge"])) - heaviest
                    )
                total += shares[arc]
        for start, end in lists:
            for arc in range(start, end):
                shares[arc] /= total


@kernel(fastmath=True)
def _spread(
    graph: Adjacency,
    slots: Ints,
    shares: Vectors,
    vectors: Vectors,
    own_share: float,
    length: float,
    total: Vectors,
) -> None:
    """Replace each vector in turn by its neighbours' mean and some of its own, at this length."""
    arcs, width = graph.arcs.items, vectors.shape[1]
    for slot in slots:
        for column in range(0, width, SIMD_WIDTH):
            store(total, 0, column, broadcast(own_share) * load(vectors, slot, column))
        for owner in range(2 * slot, 2 * slot + 2):
            start, end = bounds(graph.arcs, owner)
            for arc in range(start, end):
                node, share = arcs[arc]["node"], broadcast(shares[arc])
                ahead = width * widen(arcs[min(arc + _AHEAD, len(arcs) - 1)]["node"])
                for column in range(0, width, SIMD_WIDTH):
                    prefetch(vectors, ahead + column)
                    summed = load(total, 0, column) + share * load(vectors, node, column)
                    store(total, 0, column, summed)
        square = np.float32(1e-30)
        for column in range(width):
            square += total[0, column] * total[0, column]
        scale = broadcast(length / np.sqrt(square))
        for column in range(0, width, SIMD_WIDTH):
            store(vectors, slot, column, scale * load(total, 0, column))
