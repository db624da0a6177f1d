"""Ranks nodes by a score, such as the cosine similarity of their vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.intrinsics import prefetch
from tidewalk.core.jit import kernel
from tidewalk.graph.arrays import Vectors
from tidewalk.graph.embedding.simd import SIMD_WIDTH

_AHEAD = 8  # rows that are on their way into the cache


def top_k(scores: NDArray[Any], count: int, ties: NDArray[Any] | None = None) -> NDArray[np.intp]:
    """Return the indices of the `count` highest scores, highest first.

    Equal scores are in the order of their entries in `ties`, or else of their indices.
    """
    negated = -scores
    if count < len(scores):
        best = np.argpartition(negated, count)[:count]
    else:
        best = np.arange(len(scores))
    return best[np.lexsort((best if ties is None else ties[best], negated[best]))]


def most_similar(
    vectors: Vectors, slot: int, eligible: NDArray[np.bool_], count: int
) -> tuple[NDArray[np.intp], Vectors]:
    """Return the `count` eligible rows that are most similar to row `slot`, and their cosines."""
    others = np.flatnonzero(eligible)
    cosines = np.empty(len(others), np.float32)
    _find_cosines(vectors, slot, others, cosines)
    best = top_k(cosines, count)
    return others[best], cosines[best]


@kernel(fastmath=True)
def _find_cosines(vectors: Vectors, slot: int, others: NDArray[np.int64], cosines: Vectors) -> None:
    own_square = np.float32(0)
    for column in range(vectors.shape[1]):
        own_square += vectors[slot, column] * vectors[slot, column]
    for place in range(len(others)):
        ahead = vectors[others[min(place + _AHEAD, len(others) - 1)]]
        for column in range(0, len(ahead), SIMD_WIDTH):
            prefetch(ahead, column)
        square = dot = np.float32(0)
        for column in range(vectors.shape[1]):
            other = vectors[others[place], column]
            square += other * other
            dot += vectors[slot, column] * other
        cosines[place] = dot / max(np.sqrt(own_square * square), 1e-30)
