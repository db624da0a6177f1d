"""Lays vectors out in two dimensions, so that near neighbours stay near."""

import numpy as np
from numpy.typing import NDArray

_NEIGHBOURS = 10
_ROUNDS = 250


def project(directions: NDArray[np.float32]) -> NDArray[np.float64]:
    """Place unit vectors by their principal components, and then apply UMAP's two forces.

    Each point is pulled to its nearest neighbours, and pushed from points drawn at random.
    """
    random, count = np.random.default_rng(0), len(directions)
    similarity = directions @ directions.T
    np.fill_diagonal(similarity, -2)
    nearest = min(_NEIGHBOURS, count // 4 + 1)
    neighbours = np.argpartition(-similarity, nearest - 1, axis=1)[:, :nearest]
    # Complex numbers are the points: one array and one multiplication a force.
    axes = np.linalg.svd(directions - directions.mean(axis=0), full_matrices=False)[0]
    points = (axes[:, 0] + 1j * axes[:, min(1, axes.shape[1] - 1)]) * np.sqrt(count) * 3
    points += random.normal(0, 0.01, count)
    for rate in np.linspace(0.3, 0, _ROUNDS):
        towards = points[neighbours] - points[:, None]
        pull = towards / (1 + abs(towards) ** 2)
        away = points[:, None] - points[random.integers(count, size=(count, 3 * nearest))]
        square = abs(away) ** 2
        points += rate * pull.sum(axis=1)
        points += rate * (away / ((0.1 + square) * (1 + square))).sum(axis=1)
        np.subtract.at(points, neighbours, rate * pull)
    return np.column_stack([points.real, points.imag])
