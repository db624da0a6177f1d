"""Measures how much of each node's surroundings training has not seen yet.

The stored walks are too few to train on by themselves, and a change may even miss them all. So each
changed node also earns fresh walks, in proportion to the share of its weight that came or went.
"""

import numpy as np

from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.graph.arrays import Ints, Vectors
from tidewalk.graph.topology.adjacency import Adjacency, scale_at
from tidewalk.graph.topology.change_log import gain_of


class Novelty:
    """Holds a share from 0 to 1 for each slot, and lists the slots whose share is not 0."""

    def __init__(self) -> None:
        self.shares = np.zeros(0, np.float32)
        self._slots = np.zeros(0, np.int32)
        self._count = 0

    @property
    def slots(self) -> Ints:
        return self._slots[: self._count]

    def note(self, graph: Adjacency) -> None:
        """Take in the graph's log of changes, after `prepare_repair`."""
        self._reserve(len(graph.nodes))
        self._count = _note(graph, self.shares, self._slots, self._count)

    def clear(self) -> None:
        self.shares[self.slots], self._count = 0, 0

    def restore(self, stored: StateReader, slot_count: int) -> None:
        self.shares = stored.array("novelty", np.float32, (slot_count,))
        stored.check_range(self.shares, 0, 1, "novelty")
        self._slots = np.flatnonzero(self.shares).astype(np.int32)
        self._count = len(self._slots)

    def _reserve(self, count: int) -> None:
        self.shares, self._slots = grown(self.shares, count), grown(self._slots, count)


@kernel
def _note(graph: Adjacency, shares: Vectors, slots: Ints, count: int) -> int:
    for index in graph.changed_edges[: graph.counts[0]["changed_edges"]]:
        edge = graph.edges[index]
        gain = gain_of(graph, widen(index))
        for end in range(0 if gain == 0 else 1 if graph.directed else 2):
            slot = widen(edge["target"] if end else edge["source"])
            node = graph.nodes[slot]
            mass = abs(gain) * scale_at(graph, index, slot) / node["heaviest"]
            # What was lost is a share of the weight before, and what was gained of that after.
            share = np.float32(1 / (node["unclaimed"] / mass + (gain < 0)))
            if share > 0:
                if shares[slot] == 0:
                    slots[count] = slot
                    count += 1
                shares[slot] = min(shares[slot] + share, 1)
    return count
