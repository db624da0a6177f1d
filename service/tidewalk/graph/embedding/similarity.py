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


def top_k_except(scores: NDArray[Any], count: int, items: NDArray[Any], excluded: Any) -> Any:
    """Return `top_k` of the scores whose `items` are not excluded. Ties go by item."""
    best = top_k(scores, count + len(excluded), ties=items)
    return best[~np.isin(items[best], excluded)][:count]


def directions(vectors: Vectors) -> Vectors:
    """Return the vectors at length 1. Zeros stay zeros."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))
    scaled: Vectors = vectors / np.maximum(lengths, 1e-30)[..., None]
    return scaled


def cosine_distances(before: Vectors, after: Vectors) -> Vectors:
    """Return 1 − the cosine of each pair of rows, in a form that is precise for small angles."""
    chords = directions(after) - directions(before)
    distances: Vectors = np.vecdot(chords, chords) / 2
    return distances


def cosines(vectors: Vectors, slot: int, others: NDArray[Any]) -> Vectors:
    """Return the cosine similarity of row `slot` to each of the rows `others`."""
    return inner_products(directions(vectors[slot]), vectors, others, unit_rows=True)


def inner_products(
    query: Vectors, matrix: Vectors, rows: NDArray[Any], unit_rows: bool = False
) -> Vectors:
    """Multiply the query with some rows of a matrix, or with those rows at length 1."""
    products = np.empty(len(rows), np.float32)
    _find_products(query, matrix, rows, unit_rows, products)
    return products


@kernel(fastmath=True)
def _find_products(
    query: Vectors, matrix: Vectors, rows: NDArray[np.int64], unit_rows: bool, products: Vectors
) -> None:
    for place in range(len(rows)):
        ahead = matrix[rows[min(place + _AHEAD, len(rows) - 1)]]
        for column in range(0, len(ahead), SIMD_WIDTH):
            prefetch(ahead, column)
        square = product = np.float32(0)
        for column in range(len(query)):
            number = matrix[rows[place], column]
            square += number * number
            product += query[column] * number
        products[place] = product / max(np.sqrt(square), 1e-30) if unit_rows else product
