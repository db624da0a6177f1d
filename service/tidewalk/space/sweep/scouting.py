"""Fetches into the cache what the coming merges and splits of a large network will touch.

A walk round a ring learns each address from the one before, and so waits for main memory at every
step. The scout takes the steps of many walks in turn, so that their waits overlap. It changes
nothing but scratch, and no result depends on it.
"""

from typing import NamedTuple

from tidewalk.core.intrinsics import prefetch, unsigned, widen
from tidewalk.core.jit import helper_kernel
from tidewalk.core.lists import Lists
from tidewalk.space.compiled import Array, inner_kernel
from tidewalk.space.lanes import LANES
from tidewalk.space.sweep.groups import ALONE, Groups, prefetch_around
from tidewalk.space.sweep.neighbours import common_of_few, prefetch_home

SCOUTED = 512  # changes at a time
SCRATCH = 2, 2 * SCOUTED

_MOST_STEPS = 4096  # more would push the first out of the cache
_LOOK_AHEAD = 24


class Scout(NamedTuple):
    scratch: Array  # of shape SCRATCH; with no rows if the network is too small to need a scout
    components: Array


@helper_kernel
def scout_ahead(changes: Array, neighbours: Lists, state: Groups, scout: Scout) -> None:
    starts, count = scout.scratch[0], 0
    for row in range(len(changes)):
        coming = changes[unsigned(min(row + _LOOK_AHEAD, len(changes) - 1))]
        for node in (coming["a"], coming["b"]):
            prefetch(neighbours.spans, node)
            prefetch_home(neighbours, node)
        a, b = widen(changes[row]["a"]), widen(changes[row]["b"])
        few = max(neighbours.spans[a]["size"], neighbours.spans[b]["size"]) < LANES
        if not few or common_of_few(neighbours, a, b, state.queue):
            continue
        for node in (a, b):
            prefetch(state.members, node)
            prefetch(state.rings, node)
            if changes[row]["starts"]:
                starts[count], count = node, count + 1
            else:
                prefetch_around(state, neighbours, node)
    for node in starts[:count]:
        prefetch(state.groups, state.members[node]["group"])
        prefetch(scout.components, state.members[node]["component"])
    _walk(state, starts[:count], scout.scratch[1])


@inner_kernel
def _walk(state: Groups, nodes: Array, steps: Array) -> None:
    """Go both ways round the smaller ring of each two `nodes` that will merge.

    A walker has half its `steps` left, and goes backwards if they are odd.
    """
    count = 0
    for place in range(0, len(nodes), 2):
        a, b = nodes[place], nodes[place + 1]
        own, other = state.members[a]["group"], state.members[b]["group"]
        sizes = state.groups[own]["size"], state.groups[other]["size"]
        if own != other and min(own, other) != ALONE:
            nodes[count] = nodes[count + 1] = a if sizes[0] < sizes[1] else b
            steps[count] = min(sizes[0], sizes[1], _MOST_STEPS) & ~1
            steps[count + 1], count = steps[count] + 1, count + 2
    while count:
        walkers, count = count, 0
        for place in range(walkers):
            ring, left = state.rings[nodes[place]], steps[place]
            node = ring["previous"] if left & 1 else ring["next"]
            prefetch(state.rings, node)
            prefetch(state.members, node)
            nodes[count], steps[count] = node, left - 2
            count += left >= 4
