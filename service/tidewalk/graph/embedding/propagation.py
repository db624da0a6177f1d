"""Finds vectors for a whole graph at once, far sooner than skip-gram does from a random start.

Each random vector is replaced again and again by the mean of its neighbours'. What nodes with like
neighbours share survives that, and the rest fades. Whitening in between keeps the dimensions from
all coming to say the same. Edges count in both directions, as they do in a window of a walk.

Nodes can have like neighbours because they link to each other, as in a community, or because they
link to the same others, as nouns do to articles. A pattern of the second kind changes its sign with
each pass, so it cancels if a node keeps some of its own vector or sees its neighbours' new ones.
The passes therefore go from one matrix to another, and a node keeps nothing unless it must.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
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
_ROUNDS = 4  # each is two passes and a whitening
# In a larger graph a community is a smaller part of the random start, and takes longer to emerge.
# So it first gets rounds in place, which keep only communities but find them twice as fast.
_NODES, _ROUNDS_IN_PLACE = (12_500, 200_000), (0, 12)
_OWN_SHARE = 0.25  # what a node may keep of its own vector, beside its neighbours' mean
# The mean of so few neighbours is noisy. Such a node keeps its share, and gets one more pass.
_FEW_NEIGHBOURS = 6
_TWO_SIDED, _SIDE_PASSES = 0.85, 4  # the share of edges that must cross, and the passes to find it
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
    # On a small graph, BLAS's threads cost more than they save, and then spin against training's.
    with _blas().limit(limits=options.threads if len(slots) > _SAMPLE else 1):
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
    """Leave the result of the last pass in the vectors, and of the one before in the contexts."""
    vectors, contexts, total = model.vectors, model.contexts, aligned_rows(1, dimensions)
    shares = np.zeros(len(graph.arcs.items) if len(graph.weights) else 0, np.float32)
    if len(shares):
        _weigh_arcs(graph, slots, shares)
    # In a graph of two sides, like customers and shops, each community shows with both signs. To
    # keep both would waste half of the dimensions, and leave a customer unlike its own shops.
    crossing = _crossing_share(graph, slots, np.zeros(len(degree), np.int8))
    has_few, always = degree <= _FEW_NEIGHBOURS, np.full_like(degree, _OWN_SHARE)
    own = always if crossing > _TWO_SIDED else always * has_few
    in_place = round(float(np.interp(np.log(len(slots)), np.log(_NODES), _ROUNDS_IN_PLACE)))
    for between, share in [(vectors, always)] * in_place + [(contexts, own)] * _ROUNDS:
        _spread(graph, slots, shares, share, vectors, between, total)
        _spread(graph, slots, shares, share, between, vectors, total)
        _whiten(vectors, slots, dimensions)
    for source, target in ((vectors, contexts), (contexts, vectors)):
        _spread(graph, slots, shares, own, source, target, total)
        total[0] = target[_as_index(_sample(slots))].mean(axis=0)
        _centre(slots, target, total)
    _spread(graph, slots[has_few[slots]], shares, own, vectors, vectors, total)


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


@kernel
def _crossing_share(graph: Adjacency, slots: Ints, sides: NDArray[np.int8]) -> float:
    """Put each node opposite most of its neighbours, and return the share of edges that cross."""
    for _ in range(_SIDE_PASSES):
        lead = 0  # of the arcs that cross over those that do not
        for slot in slots:
            pull = 0
            for owner in range(2 * slot, 2 * slot + 2):
                start, end = bounds(graph.arcs, owner)
                for arc in range(start, end):
                    pull += sides[graph.arcs.items[arc]["node"]]
            sides[slot] = -1 if pull > 0 else 1
            lead += abs(pull)
    return float(0.5 + lead / (4 * graph.counts[0]["edges"]))


@inlined_kernel
def _log_weight(graph: Adjacency, edge: int) -> float:
    """Return a weight's logarithm as of one common time, which no weight can overflow."""
    faded = graph.times[edge] / graph.half_life if graph.half_life < math.inf else 0.0
    return math.log2(graph.weights[edge]) + faded


@kernel
def _weigh_arcs(graph: Adjacency, slots: Ints, shares: Vectors) -> None:
    """Give each arc its weight as a multiple of the mean at its node."""
    arcs = graph.arcs.items
    for slot in slots:
        lists = bounds(graph.arcs, 2 * slot), bounds(graph.arcs, 2 * slot + 1)
        heaviest, total, count = -math.inf, 0.0, 0
        for start, end in lists:
            for arc in range(start, end):
                heaviest = max(heaviest, _log_weight(graph, widen(arcs[arc]["edge"])))
        for start, end in lists:
            for arc in range(start, end):
                shares[arc] = math.exp2(_log_weight(graph, widen(arcs[arc]["edge"])) - heaviest)
                total, count = total + shares[arc], count + 1
        for start, end in lists:
            for arc in range(start, end):
                shares[arc] *= count / total


@kernel(fastmath=True)
def _spread(
    graph: Adjacency,
    slots: Ints,
    shares: Vectors,
    own_shares: Vectors,
    source: Vectors,
    target: Vectors,
    total: Vectors,
) -> None:
    """Set each slot's target row to its neighbours' mean source row and some of its own."""
    arcs, spans, width = graph.arcs.items, graph.arcs.spans, source.shape[1]
    for slot in slots:
        own = broadcast(own_shares[slot] * (spans[2 * slot]["size"] + spans[2 * slot + 1]["size"]))
        for column in range(0, width, SIMD_WIDTH):
            store(total, 0, column, own * load(source, slot, column))
        for owner in range(2 * slot, 2 * slot + 2):
            start, end = bounds(graph.arcs, owner)
            for arc in range(start, end):
                node, share = arcs[arc]["node"], broadcast(shares[arc] if len(shares) else 1)
                ahead = width * widen(arcs[min(arc + _AHEAD, len(arcs) - 1)]["node"])
                for column in range(0, width, SIMD_WIDTH):
                    prefetch(source, ahead + column)
                    summed = load(total, 0, column) + share * load(source, node, column)
                    store(total, 0, column, summed)
        _store_at_length(target, widen(slot), total, widen(0))


@kernel(fastmath=True)
def _centre(slots: Ints, matrix: Vectors, mean: Vectors) -> None:
    """Take from these rows what they all share, which is mostly what the hubs gave them."""
    for slot in slots:
        for column in range(0, matrix.shape[1], SIMD_WIDTH):
            store(matrix, slot, column, load(matrix, slot, column) - load(mean, 0, column))
        _store_at_length(matrix, widen(slot), matrix, widen(slot))


@kernel(fastmath=True)
def _store_at_length(target: Vectors, slot: int, source: Vectors, row: int) -> None:
    square = np.float32(1e-30)
    for column in range(source.shape[1]):
        square += source[row, column] * source[row, column]
    scale = broadcast(_LENGTH / np.sqrt(square))
    for column in range(0, source.shape[1], SIMD_WIDTH):
        store(target, slot, column, scale * load(source, row, column))
