"""Trains skip-gram with negative sampling on suffixes of walks.

All nodes in a window learn to predict its centre against the same negative samples. That makes a
window two small matrix products on rows that are fetched once.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.graph.arrays import Ints, Vectors
from tidewalk.graph.embedding.simd import (
    SIMD_WIDTH,
    aligned_rows,
    broadcast,
    clip,
    load,
    store,
    sums,
)
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.walks.rng import Rng, below, new_rng
from tidewalk.graph.walks.steps import STOP

_BLOCK = 6  # targets that are scored together: the centre and five negatives
# The steps of a window's members add up, and overshoot where a few nodes fill it, as in a star.
_WINDOW_RATE = 0.4
_BOOSTED_RATE = 0.2  # a boost takes no rate past this
_LARGEST = 16  # no number in a vector gets past this, even from a warm start far out of scale
_TOKENS_PER_THREAD = 5_000  # fewer do not pay for starting one


class Model(NamedTuple):
    """The weights of the skip-gram model, with a row for each node slot."""

    vectors: Vectors
    contexts: Vectors  # word2vec's output layer
    noise: Ints  # a negative sample is a uniformly drawn entry of this table


class TrainingBatch(NamedTuple):
    """The suffixes to train on, in order. The rate goes linearly from the first to the last."""

    rows: Ints
    walks: Ints  # indices of `rows`
    lengths: NDArray[np.uint16]
    first_rate: float
    last_rate: float
    decay: float  # both vectors of a related pair shrink by this times the rate
    context_share: float  # the contexts learn at this share of the rate
    start_boost: float = 1.0  # the vector of a whole walk's first node learns this much faster


class _Scratch(NamedTuple):
    members: Ints  # the nodes in the window
    targets: Ints  # [3, whole blocks]: the centre and negatives; see `_draw_negatives`
    gradients: Vectors  # a row for each member, a column for each target of a block
    labels_and_rates: Vectors  # two rows, with a column for each target of a block


class NativeTrainer:
    """Trains with the compiled kernel. Threads share the vectors without locks, as in word2vec."""

    tokens_per_second = 2e6

    def __init__(self, options: GraphOptions) -> None:
        self._options = options

    def train(self, model: Model, batch: TrainingBatch, generator: np.random.Generator) -> None:
        threads = self._options.threads
        if threads > 1:
            threads = min(threads, int(batch.lengths.sum()) // _TOKENS_PER_THREAD)
        if threads <= 1:
            self._train_share(model, batch, 0, 1, new_rng(generator))
            return
        # Each thread draws negatives from its own part of the table, so that fewer rows pass
        # between the cores' caches. Walks are shuffled, so each still expects the same negatives.
        work = [
            (model._replace(noise=noise), batch, thread, threads, new_rng(generator))
            for thread, noise in enumerate(np.array_split(model.noise, threads))
        ]
        with ThreadPoolExecutor(threads - 1) as pool:
            shares = [pool.submit(self._train_share, *each) for each in work[1:]]
            self._train_share(*work[0])
        for share in shares:
            share.result()

    def _train_share(
        self, model: Model, batch: TrainingBatch, first: int, every: int, rng: Rng
    ) -> None:
        window, negatives = self._options.window, self._options.negatives
        # Padding keeps what a thread writes all the time off the cache lines of the others.
        numbers = np.zeros(4 * SIMD_WIDTH + 2 * window + 3 * (negatives + _BLOCK), np.int32)
        targets = (negatives // _BLOCK + 1) * _BLOCK
        scratch = _Scratch(
            members=numbers[SIMD_WIDTH : SIMD_WIDTH + 2 * window],
            targets=numbers[-SIMD_WIDTH - 3 * targets : -SIMD_WIDTH].reshape(3, targets),
            gradients=aligned_rows(2 * window, SIMD_WIDTH),
            labels_and_rates=aligned_rows(2, SIMD_WIDTH),
        )
        own_rng = np.repeat(rng, 2 * SIMD_WIDTH)[SIMD_WIDTH : SIMD_WIDTH + 1]
        _train(model, batch, first, every, negatives, scratch, own_rng)


@kernel
def _train(
    model: Model,
    batch: TrainingBatch,
    first: int,
    every: int,
    negatives: int,
    scratch: _Scratch,
    rng: Rng,
) -> None:
    """Train on each pair of nearby positions of which at least one is in the suffix."""
    rows, window, length = batch.rows, len(scratch.members) // 2, batch.rows.shape[1]
    slope = (batch.last_rate - batch.first_rate) / len(batch.walks)
    for _ in range(2):
        _draw_negatives(model, scratch.targets, negatives, rng)
    for item in range(first, len(batch.walks), every):
        walk, fresh = batch.walks[item], length - batch.lengths[item]
        _look_ahead(model, batch, item + every, every, window)
        end = length
        while end and rows[walk, end - 1] == STOP:
            end -= 1
        for centre in range(max(fresh - window, 0), end):
            reach = 1 + below(rng, window)
            low = max(centre - reach, 0) if centre >= fresh else fresh
            count = widen(0)
            for position in range(low, min(centre + reach + 1, end)):
                if position != centre:
                    scratch.members[count] = rows[walk, position]
                    count += 1
            if count:
                _prefetch_row(model.contexts, rows[walk, min(centre + 1, end - 1)])
                _prefetch_row(model.vectors, rows[walk, min(centre + window + 1, end - 1)])
                _draw_negatives(model, scratch.targets, negatives, rng)
                scratch.targets[0, 0] = rows[walk, centre]
                rate = min(batch.first_rate + slope * (item + 0.5), _WINDOW_RATE / max(count, 5))
                boost = batch.start_boost if low == 0 < centre and fresh == 0 else 1.0
                boost = min(boost, max(_BOOSTED_RATE / rate, 1.0))
                _train_window(model, scratch, count, negatives, rate, boost, batch)


@inlined_kernel
def _prefetch_row(matrix: Vectors, row: int) -> None:
    for column in range(0, matrix.shape[1], SIMD_WIDTH):
        prefetch(matrix[row], column)


@inlined_kernel
def _look_ahead(model: Model, batch: TrainingBatch, item: int, every: int, window: int) -> None:
    """Prefetch the vectors that the suffix `item` begins with, and the walk of the next suffix."""
    if item + every < len(batch.walks):
        length, later = batch.rows.shape[1], batch.rows[batch.walks[item + every]]
        prefetch(later, 0)
        prefetch(later, length - 1)
        fresh = length - batch.lengths[item]
        for position in range(max(fresh - window, 0), min(fresh + window, length)):
            _prefetch_row(model.vectors, batch.rows[batch.walks[item], position])


@inlined_kernel
def _draw_negatives(model: Model, targets: Ints, negatives: int, rng: Rng) -> None:
    """Advance the negative samples by one window, prefetching what later windows will need.

    Row 0 of `targets` has this window's negatives, row 1 the next window's, and row 2 the places
    in `model.noise` from which those of the window after that will come.
    """
    for target in range(1, negatives + 1):
        targets[0, target] = targets[1, target]
        targets[1, target] = model.noise[targets[2, target]]
        targets[2, target] = below(rng, len(model.noise))
        _prefetch_row(model.contexts, targets[1, target])
        prefetch(model.noise, targets[2, target])


@inlined_kernel
def _train_window(
    model: Model,
    scratch: _Scratch,
    count: int,
    negatives: int,
    rate: float,
    boost: float,
    batch: TrainingBatch,
) -> None:
    nodes, labels_and_rates = scratch.targets[0], scratch.labels_and_rates
    for first in range(0, len(nodes), _BLOCK):
        for column in range(_BLOCK):
            target = first + column
            counts = target == 0 or (target <= negatives and nodes[target] != nodes[0])
            labels_and_rates[0, column] = target == 0
            labels_and_rates[1, column] = rate if counts else 0.0
        block = nodes[first : first + _BLOCK]
        targets = block[0], block[1], block[2], block[3], block[4], block[5]
        _find_gradients(model, scratch, count, targets)
        decay = rate * batch.decay if first == 0 else 0.0
        _descend(model, scratch, count, targets, decay, batch.context_share, boost)


@inlined_kernel
def _sigmoid(scores: Any) -> Any:
    """Approximate the sigmoid with e^x ≈ ((1 + x/16) / (1 − x/16))^8, which reaches 0 and 1."""
    one, scaled = broadcast(1), clip(scores * broadcast(1 / 16), broadcast(-1), broadcast(1))
    up, down = one + scaled, one - scaled
    for _ in range(3):
        up, down = up * up, down * down
    return up / (up + down)


@inlined_kernel
def _find_gradients(model: Model, scratch: _Scratch, count: int, targets: tuple[int, ...]) -> None:
    vectors, contexts = model.vectors, model.contexts
    for member in range(count):
        node = scratch.members[member]
        dot0 = dot1 = dot2 = dot3 = dot4 = dot5 = broadcast(0)
        for column in range(0, vectors.shape[1], SIMD_WIDTH):
            vector = load(vectors, node, column)
            dot0 = dot0 + vector * load(contexts, targets[0], column)
            dot1 = dot1 + vector * load(contexts, targets[1], column)
            dot2 = dot2 + vector * load(contexts, targets[2], column)
            dot3 = dot3 + vector * load(contexts, targets[3], column)
            dot4 = dot4 + vector * load(contexts, targets[4], column)
            dot5 = dot5 + vector * load(contexts, targets[5], column)
        store(scratch.gradients, member, 0, sums((dot0, dot1, dot2, dot3, dot4, dot5)))
    labels, rates = load(scratch.labels_and_rates, 0, 0), load(scratch.labels_and_rates, 1, 0)
    for member in range(count):
        errors = labels - _sigmoid(load(scratch.gradients, member, 0))
        store(scratch.gradients, member, 0, errors * rates)


@inlined_kernel
def _descend(
    model: Model,
    scratch: _Scratch,
    count: int,
    targets: tuple[int, ...],
    decay: float,
    share: float,
    boost: float,
) -> None:
    """Move the targets by `share` of their step, and the first member by `boost` times its own."""
    vectors, contexts, gradients = model.vectors, model.contexts, scratch.gradients
    part, first_part, whole = broadcast(share), broadcast(boost), broadcast(1)
    for column in range(0, vectors.shape[1], SIMD_WIDTH):
        old0, old1 = load(contexts, targets[0], column), load(contexts, targets[1], column)
        old2, old3 = load(contexts, targets[2], column), load(contexts, targets[3], column)
        old4, old5 = load(contexts, targets[4], column), load(contexts, targets[5], column)
        move0 = old0 * broadcast(-decay * count)
        move1 = move2 = move3 = move4 = move5 = broadcast(0)
        for member in range(count):
            node = scratch.members[member]
            vector = load(vectors, node, column)
            by0, by1 = broadcast(gradients[member, 0]), broadcast(gradients[member, 1])
            by2, by3 = broadcast(gradients[member, 2]), broadcast(gradients[member, 3])
            by4, by5 = broadcast(gradients[member, 4]), broadcast(gradients[member, 5])
            move0, move1, move2 = move0 + by0 * vector, move1 + by1 * vector, move2 + by2 * vector
            move3, move4, move5 = move3 + by3 * vector, move4 + by4 * vector, move5 + by5 * vector
            step = vector * broadcast(-decay) + by0 * old0 + by1 * old1 + by2 * old2
            step = step + by3 * old3 + by4 * old4 + by5 * old5
            vector = vector + step * (first_part if member == 0 else whole)
            store(vectors, node, column, clip(vector, broadcast(-_LARGEST), broadcast(_LARGEST)))
        # A node can be a target twice, so each move is added to the row as it is by then.
        store(contexts, targets[0], column, load(contexts, targets[0], column) + part * move0)
        store(contexts, targets[1], column, load(contexts, targets[1], column) + part * move1)
        store(contexts, targets[2], column, load(contexts, targets[2], column) + part * move2)
        store(contexts, targets[3], column, load(contexts, targets[3], column) + part * move3)
        store(contexts, targets[4], column, load(contexts, targets[4], column) + part * move4)
        store(contexts, targets[5], column, load(contexts, targets[5], column) + part * move5)
