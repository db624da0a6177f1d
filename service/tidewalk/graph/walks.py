"""The stored walks, and the kernel that draws the parts of them that were cut off."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import kernel
from tidewalk.graph.adjacency import Adjacency
from tidewalk.graph.arrays import Ints
from tidewalk.graph.chance import Dice
from tidewalk.graph.steps import STOP, Bias, draw_biased_step, draw_step

ANY = -1  # in `Walks.forced`: the step after the cut is drawn like any other

# Walks advance together in groups of this size, so that their cache misses overlap.
_GROUP = 128


class Suffixes(NamedTuple):
    """A set of ends of walks, at most one a walk."""

    lengths: NDArray[np.uint16]  # by walk; 0 for a walk that is not in the set
    walks: Ints  # the members, in the order in which they joined
    totals: NDArray[np.int64]  # the number of members, and the sum of their lengths


class Walks(NamedTuple):
    """Walk w starts at node w // `per_node`. Step w * `length` + i is its node at position i."""

    length: int
    per_node: int
    steps: Ints  # STOP from a dead end on
    cuts: Suffixes  # what the repair under way must draw again
    forced: Ints  # by walk: the node that follows the cut, or ANY
    dice: Dice


def no_suffixes(walk_count: int) -> Suffixes:
    return Suffixes(
        np.zeros(walk_count, np.uint16), np.zeros(walk_count, np.int32), np.zeros(2, np.int64)
    )


def extended(array: NDArray[Any], length: int) -> NDArray[Any]:
    """A copy padded with zeros, which take no memory until they are written to."""
    longer = np.zeros(length, array.dtype)
    longer[: len(array)] = array
    return longer


def take_walks(
    suffixes: Suffixes, generator: np.random.Generator
) -> tuple[Ints, NDArray[np.uint16]]:
    """Empty the set, and return its walks in random order with their suffixes' lengths."""
    walks = generator.permutation(suffixes.walks[: suffixes.totals[0]])
    lengths = suffixes.lengths[walks]
    suffixes.lengths[walks] = 0
    suffixes.totals[:] = 0
    return walks, lengths


@kernel(no_cpython_wrapper=True, forceinline=True)
def include(suffixes: Suffixes, walk: int, length: int) -> bool:
    """Add a suffix, unless the walk has one at least as long in the set."""
    known = np.int64(suffixes.lengths[walk])
    if length <= known:
        return False
    if known == 0:
        suffixes.walks[suffixes.totals[0]] = walk
        suffixes.totals[0] += 1
    suffixes.totals[1] += length - known
    suffixes.lengths[walk] = length
    return True


@kernel
def move_suffixes(source: Suffixes, target: Suffixes) -> None:
    for member in range(source.totals[0]):
        walk = np.int64(source.walks[member])
        include(target, walk, np.int64(source.lengths[walk]))
        source.lengths[walk] = 0
    source.totals[0] = source.totals[1] = 0


@kernel
def draw_cut_suffixes(graph: Adjacency, walks: Walks, bias: Bias | None) -> None:
    """Simulate every cut walk from its cut on, on the graph as it stands."""
    cuts, steps, length = walks.cuts, walks.steps, walks.length
    for first in range(0, cuts.totals[0], _GROUP):
        group = cuts.walks[first : min(first + _GROUP, cuts.totals[0])]
        for position in range(length):
            for walk in group:
                kept = length - cuts.lengths[walk]
                if position < kept:
                    continue
                step = walk * length + position
                if position == 0:
                    origin = walk // walks.per_node
                    steps[step] = origin if graph.nodes[origin]["present"] else STOP
                elif position == kept and walks.forced[walk] != ANY:
                    steps[step] = walks.forced[walk]
                elif steps[step - 1] == STOP:
                    steps[step] = STOP
                elif bias is None:
                    steps[step] = draw_step(graph, np.int64(steps[step - 1]), walks.dice)
                else:
                    previous = np.int64(steps[step - 2] if position > 1 else STOP)
                    node = np.int64(steps[step - 1])
                    steps[step] = draw_biased_step(graph, bias, previous, node, walks.dice)
