"""The fastest methods that embed a whole graph, on one thread. Each returns ids and vectors."""

import os

import numpy as np
from scipy import linalg, sparse, special

os.environ["RAYON_NUM_THREADS"] = "1"

import pycleora

DIMENSIONS = 128


def prone(edges, seed=0, order=10, mu=0.2, theta=0.5):
    """ProNE (Zhang et al., 2019) with its paper's settings, in single precision throughout."""
    ids, ends = np.unique(edges, return_inverse=True)
    ends = ends.reshape(-1, 2).astype(np.int32)
    arcs = np.concatenate([ends, ends[:, ::-1]]).T
    adjacency = sparse.csr_array((np.ones(arcs.shape[1], np.float32), tuple(arcs)))

    # A sparse factorisation of each edge's log probability against that of negative sampling.
    shifted = _row_shares(adjacency)
    noise = shifted.sum(axis=0) ** 0.75
    shifted.data = np.log(shifted.data) - np.log(noise / noise.sum())[shifted.indices]
    start = _embedding(_sketch(shifted, np.random.default_rng(seed)))

    # A band-pass filter of the Laplacian, as a Chebyshev series.
    identity = sparse.eye_array(len(ids), dtype=np.float32, format="csr")
    looped = adjacency + identity
    modulated = np.float32(1 - mu) * identity - _row_shares(looped)
    bessel = special.iv(np.arange(order), theta).astype(np.float32)
    earlier, term = start, 0.5 * (modulated @ (modulated @ start)) - start
    filtered = bessel[0] * earlier - 2 * bessel[1] * term
    for degree in range(2, order):
        following = modulated @ (modulated @ term)
        following -= 2 * term
        following -= earlier
        filtered += (-1) ** degree * 2 * bessel[degree] * following
        earlier, term = term, following
    return ids, _embedding(looped @ (start - filtered))


def _row_shares(matrix):
    shares = matrix.copy()
    shares.data /= np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    return shares


def _sketch(matrix, generator, rounds=5, extra=10):
    """Return the matrix times a basis of its main row space, by randomised subspace iteration."""
    basis = generator.standard_normal((matrix.shape[0], DIMENSIONS + extra), np.float32)
    for _ in range(rounds):
        basis = matrix.T @ (matrix @ basis)
        basis = linalg.lu(basis, permute_l=True, overwrite_a=True, check_finite=False)[0]
    return matrix @ linalg.qr(basis, mode="economic", overwrite_a=True, check_finite=False)[0]


def _embedding(tall):
    """Return the rows of U √S at length 1. The Gram matrix gives them sooner than an SVD does."""
    squares, axes = np.linalg.eigh((tall.T @ tall).astype(np.float64))
    scaled = axes[:, -DIMENSIONS:] / np.maximum(squares[-DIMENSIONS:], 1e-12) ** 0.25
    rows = tall @ scaled.astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def cleora_input(edges):
    """Return the lines of text that Cleora reads. Making them is not counted as its time."""
    return [f"{source} {target}" for source, target in edges.tolist()]


def cleora(lines, seed=0, rounds=pycleora.DEFAULT_NUM_ITERATIONS):
    graph = pycleora.SparseMatrix.from_iterator(
        iter(lines), "complex::reflexive::node", num_workers=1
    )
    vectors = pycleora.embed(graph, DIMENSIONS, rounds, seed=seed, num_workers=1)
    return np.array(graph.entity_ids, int), vectors
