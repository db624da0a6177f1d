"""Decides how much a refresh trains, and at what rates."""

from typing import NamedTuple

import numpy as np

from tidewalk.graph.arrays import Floats, Ints
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.walks.corpus import Corpus

# Training is counted in tokens, each of which is one node of one walk.
# A node whose edges are all new earns this many.
NOVEL_TOKENS = 1000
# The most that one refresh spends on fresh walks: so many for each node, or so many in all.
MOST_PER_NODE, MOST_IN_A_SMALL_GRAPH = 40, 200_000
# A fresh walk is there for the sake of its first node, which learns this much faster.
START_BOOST = 8.0
# The contexts are the frame in which vectors have their meaning. While they fit the graph they
# move at this share of the rate, so that a vector can follow its node without the others drifting.
STEADY_CONTEXTS = 0.005
# Weight decay keeps the norms bounded on any stream. It is stronger where only the vectors bear it.
DECAY, DECAY_ALONE = 0.05, 0.09

# After propagation, skip-gram only has to adjust the vectors.
BUILD_PER_EDGE_END, BUILD_PER_NODE, BUILD_IN_A_SMALL_GRAPH = 0.7, 30, 12_000
BUILD_BOOST = 5  # times `learning_rate`, at the start
# Propagation knows nothing of `p`, `q` or a warm start, and its scores rank the links between two
# kinds poorly. There skip-gram has most of the work.
THOROUGH_PER_NODE, THOROUGH_BOOST = 150, 6


class Schedule(NamedTuple):
    """What to train on. The rate goes linearly from the first to the last."""

    stored: Ints  # walks, for their untrained suffixes
    starts: Ints  # a slot for each fresh walk
    first_rate: float
    last_rate: float
    context_share: float
    start_boost: float

    @property
    def decay(self) -> float:
        return DECAY_ALONE + (DECAY - DECAY_ALONE) * self.context_share


def for_build(
    options: GraphOptions, slots: Ints, degrees: Ints, generator: np.random.Generator
) -> Schedule:
    """Train on fresh walks from all these slots, at a rate that falls to 0 as in word2vec."""
    tokens = np.minimum(BUILD_PER_EDGE_END * degrees, BUILD_PER_NODE)
    tokens *= max(BUILD_IN_A_SMALL_GRAPH / tokens.sum(), 1)
    boost = BUILD_BOOST
    if options.is_biased or options.warm_start or options.has_two_kinds:
        tokens[:], boost = THOROUGH_PER_NODE, THOROUGH_BOOST
    starts = _starts(options, slots, tokens, generator)
    return Schedule(slots[:0], starts, boost * options.learning_rate, 0.0, 1.0, 1.0)


def for_changes(
    options: GraphOptions, corpus: Corpus, strain: float, generator: np.random.Generator
) -> Schedule:
    """Train on the repaired suffixes, and on the fresh walks that changed nodes have earned."""
    slots = np.sort(corpus.novelty.slots)
    earned = NOVEL_TOKENS * corpus.novelty.shares[slots].astype(np.float64)
    earned /= max(earned.sum() / most_fresh_tokens(corpus.slot_count), 1)
    starts = _starts(options, slots, earned, generator)
    stored = corpus.untrained.walks[: corpus.untrained.totals[0]]
    rate, context_share = options.learning_rate, min(STEADY_CONTEXTS + 2 * strain, 1.0)
    return Schedule(stored, starts, rate, rate, context_share, START_BOOST)


def most_fresh_tokens(nodes: int) -> int:
    return max(MOST_PER_NODE * nodes, MOST_IN_A_SMALL_GRAPH)


def expected_tokens(options: GraphOptions, changes: int, nodes: int, edges: int) -> float:
    """Estimate the training that so many changes of edges cause."""
    share = changes / max(edges, nodes, 1)
    stored = nodes * options.walks_per_node * options.walk_length
    fresh = min(share * nodes * NOVEL_TOKENS, most_fresh_tokens(nodes))
    return stored * min(share * options.walk_length / 2, 1) + options.training * fresh


def _starts(
    options: GraphOptions, slots: Ints, tokens: Floats, generator: np.random.Generator
) -> Ints:
    """Repeat each slot once for each of its walks. Fractions of a walk are rounded at random."""
    walks = tokens * (options.training / options.walk_length) + generator.random(len(slots))
    return np.repeat(slots, walks.astype(np.int64))
