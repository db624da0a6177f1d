"""Checks that stored walks are walks of their graph, before any kernel relies on that."""

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader
from tidewalk.graph.arrays import Ints
from tidewalk.graph.topology.adjacency import NO_EDGE, Adjacency, find_edge
from tidewalk.graph.walks.steps import STOP

# Looking up every step's edge would take longer than the rest of a large graph's recovery.
# No kernel goes out of bounds on a step that lacks one, so a sample of this size is enough.
_STEPS_LOOKED_UP = 1_000_000
_ABSENT, _DEAD_END, _LEADS_ON = 0, 1, 2


def check_walks(stored: StateReader, graph: Adjacency, rows: Ints, per_node: int) -> None:
    """Refuse the state unless each walk starts at its node and follows edges while it can."""
    slot_count = len(rows) // per_node
    stored.check_range(rows, STOP, slot_count - 1, "walks")
    present = graph.nodes["present"][:slot_count]
    starts = np.where(present, np.arange(slot_count), STOP)
    stored.check(rows[:, 0].reshape(-1, per_node) == starts[:, None], "a walk starts elsewhere")
    # STOP is -1, so it finds the entry that is appended here.
    kinds = np.full(slot_count + 1, _DEAD_END, np.uint8)
    kinds[:-1][graph.arcs.spans["size"][: 2 * slot_count : 2] > 0] = _LEADS_ON
    kinds[:-1][~present] = _ABSENT
    stored.check(_stop_at_dead_ends(rows, kinds), "a walk does not fit its nodes")
    every = rows.size // _STEPS_LOOKED_UP + 1
    stored.check(_follow_edges(graph, rows, every), "a walk takes a step that is not an edge")


@kernel
def _stop_at_dead_ends(rows: Ints, kinds: NDArray[np.uint8]) -> bool:
    """Say whether the walks visit no absent node, and stop at dead ends and nowhere else."""
    faults = False
    for walk in range(len(rows)):
        kind = kinds[rows[walk, 0]]
        for position in range(1, rows.shape[1]):
            node = rows[walk, position]
            faults |= (node != STOP) != (kind == _LEADS_ON)
            kind = kinds[node]
            faults |= kind == _ABSENT
    return not faults


@kernel
def _follow_edges(graph: Adjacency, rows: Ints, every: int) -> bool:
    for walk in range(0, len(rows), every):
        for position in range(1, rows.shape[1]):
            node, following = widen(rows[walk, position - 1]), widen(rows[walk, position])
            if following != STOP and find_edge(graph, node, following) == NO_EDGE:
                return False
    return True
