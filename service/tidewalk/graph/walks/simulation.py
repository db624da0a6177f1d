"""Holds the random walks, and simulates again the suffixes that a repair has cut off."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import helper_kernel, inlined_kernel, kernel
from tidewalk.graph.arrays import Ints, Records
from tidewalk.graph.topology.adjacency import Adjacency
from tidewalk.graph.walks.rng import Rng
from tidewalk.graph.walks.steps import STOP, Bias, draw_arc, draw_biased_arc

ANY = -1  # in `Walks.forced`: the step after the cut is drawn like any other

# Walks are drawn in groups that advance together, so that their cache misses overlap.
GROUP = 64
CURSOR = np.dtype([("step", np.int64), ("end", np.int64), ("arc", np.int64)], align=True)


class Suffixes(NamedTuple):
    """A set of suffixes of walks, with at most one for each walk."""

    lengths: NDArray[np.uint16]  # by walk; 0 for a walk that is not in the set
    walks: Ints  # the members, in the order in which they joined
    totals: NDArray[np.int64]  # the number of members, and the sum of their lengths


class Walks(NamedTuple):
    """All the walks, end to end in one array.

    Walk w starts at node w // `per_node`, and `steps[w * length + i]` is its node at position i.
    """

    length: int
    per_node: int
    steps: Ints  # STOP from a dead end on
    cuts: Suffixes  # what the repair under way must draw again
    forced: Ints  # by walk: the node that follows the cut, or ANY
    cursors: Records  # scratch for a group
    rng: Rng


def no_suffixes(walk_count: int) -> Suffixes:
    return Suffixes(
        np.zeros(walk_count, np.uint16), np.zeros(walk_count, np.int32), np.zeros(2, np.int64)
    )


@inlined_kernel
def include(suffixes: Suffixes, walk: int, length: int) -> bool:
    """Add a suffix and return True, unless the set has one of that walk that is as long."""
    known = widen(suffixes.lengths[walk])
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
    """Add all the suffixes of `source` to `target`, and empty `source`."""
    for member in range(source.totals[0]):
        walk = widen(source.walks[member])
        include(target, walk, widen(source.lengths[walk]))
        source.lengths[walk] = 0
    source.totals[0] = source.totals[1] = 0


@kernel
def draw_cut_suffixes(graph: Adjacency, walks: Walks, bias: Bias | None) -> None:
    """Simulate every cut walk from its cut on, on the graph as it stands."""
    steps, cursors, arcs = walks.steps, walks.cursors, graph.arcs.items
    for first in range(0, walks.cuts.totals[0], GROUP):
        active = _start_group(graph, walks, first)
        while active:
            for cursor in cursors[:active]:
                step, node = cursor["step"], widen(steps[cursor["step"]])
                if bias is None:
                    cursor["arc"] = draw_arc(graph, node, walks.rng)
                else:
                    is_first = cursor["end"] - step == walks.length
                    previous = widen(STOP if is_first else steps[step - 1])
                    cursor["arc"] = draw_biased_arc(graph, bias, previous, node, walks.rng)
                prefetch(arcs, cursor["arc"])
            going_on = 0
            for cursor in cursors[:active]:
                step, end = cursor["step"] + 1, cursor["end"]
                if cursor["arc"] == STOP:
                    _stop(steps, step, end)
                    continue
                steps[step] = node = arcs[cursor["arc"]]["node"]
                prefetch(graph.arcs.spans, 2 * node)
                cursors[going_on]["step"], cursors[going_on]["end"] = step, end
                going_on += step + 1 < end
            active = going_on


@inlined_kernel
def _start_group(graph: Adjacency, walks: Walks, first: int) -> int:
    """Point a cursor at the last known step of each unfinished walk, and return their number."""
    cuts, active = walks.cuts, 0
    for member in range(first, min(first + GROUP, cuts.totals[0])):
        if member + GROUP < cuts.totals[0]:
            prefetch(walks.steps, (cuts.walks[member + GROUP] + 1) * walks.length - 1)
            prefetch(walks.steps, cuts.walks[member + GROUP] * walks.length)
        walk = cuts.walks[member]
        end = (walk + 1) * walks.length
        step = end - cuts.lengths[walk]
        if cuts.lengths[walk] == walks.length:
            if not graph.nodes[walk // walks.per_node]["present"]:
                _stop(walks.steps, step, end)
                continue
            walks.steps[step] = walk // walks.per_node
        elif walks.forced[walk] != ANY:
            walks.steps[step] = walks.forced[walk]
        else:
            step -= 1
        walks.cursors[active]["step"], walks.cursors[active]["end"] = step, end
        active += step + 1 < end
    return active


@helper_kernel
def _stop(steps: Ints, first: int, end: int) -> None:
    for step in range(first, end):
        steps[step] = STOP
