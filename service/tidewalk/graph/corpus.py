"""The walks of a graph with their index, and the choice of how to repair them."""

import numpy as np

from tidewalk.graph import repair
from tidewalk.graph.adjacency import Adjacency, changed_mass, sum_weights
from tidewalk.graph.arrays import Ints
from tidewalk.graph.chance import Dice
from tidewalk.graph.index import add_cut_suffixes, build_index, remove_cut_suffixes
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.steps import STOP, Bias
from tidewalk.graph.walks import (
    Suffixes,
    Walks,
    draw_cut_suffixes,
    extended,
    move_suffixes,
    no_suffixes,
)

# Shortcuts for large batches, each taken from where it is the cheaper way to the same distribution.
REDRAW_ABOVE = 1.5  # changed edges that a walk expects to cross: draw all walks anew
SWEEP_ABOVE = 0.3  # postings to read, as a share of all steps: search the walks themselves
REINDEX_ABOVE = 0.12  # steps cut off, as a share of all steps: build the index anew


class Corpus:
    """`walks_per_node` walks for each node slot, and the parts of them not yet trained on."""

    def __init__(self, options: GraphOptions, dice: Dice) -> None:
        self._node_limit = options.node_limit
        self._bias = None if options.p == options.q == 1 else Bias(1 / options.p, 1 / options.q)
        nothing = np.zeros(0, np.int32)
        self.walks = Walks(
            options.walk_length, options.walks_per_node, nothing, no_suffixes(0), nothing, dice
        )
        self.index = build_index(nothing, 0, 0)
        self.untrained = no_suffixes(0)
        self.slot_count = 0
        self.repaired_walks = 0
        self.novelty = 0.0  # the share of the edges that training has not seen as they are

    @property
    def step_count(self) -> int:
        return self.slot_count * self.walks.per_node * self.walks.length

    @property
    def rows(self) -> Ints:
        """A view of the steps with one walk a row."""
        return self.walks.steps[: self.step_count].reshape(-1, self.walks.length)

    def postings(self, node: int) -> Ints:
        start, size, _ = self.index.postings.spans[node].item()
        return self.index.postings.items[start : start + size]

    def repair(self, graph: Adjacency, slot_count: int) -> None:
        """Follow the changes that the graph has logged."""
        _, edge_count, _, _, changed_nodes, _, _ = graph.counts.item()
        sum_weights(graph, graph.changed_nodes[:changed_nodes])
        mass = changed_mass(graph)
        self.novelty = min(self.novelty + mass / max(edge_count, 1), 1.0)
        # This choice must not depend on the walks, or it would favour some of them.
        if mass * (self.walks.length - 1) > REDRAW_ABOVE * edge_count:
            self.redraw(graph, slot_count)
            return
        if slot_count > self.slot_count and self._add_slots(slot_count):
            self._reindex()
        self._cut(graph)
        if self.walks.cuts.totals[1] > REINDEX_ABOVE * self.step_count:
            draw_cut_suffixes(graph, self.walks, self._bias)
            self._reindex()
        else:
            remove_cut_suffixes(self.index, self.walks)
            draw_cut_suffixes(graph, self.walks, self._bias)
            if not add_cut_suffixes(self.index, self.walks):
                self._reindex()
        self._finish()

    def redraw(self, graph: Adjacency, slot_count: int) -> None:
        """Draw and index all walks anew."""
        self._add_slots(slot_count)
        repair.cut_whole_walks(self.walks, np.arange(slot_count, dtype=np.int32))
        draw_cut_suffixes(graph, self.walks, self._bias)
        self._reindex()
        self._finish()

    def restore(self, rows: Ints, untrained: Ints) -> None:
        """Take over stored walks, and the lengths of their untrained suffixes."""
        self._add_slots(len(rows) // self.walks.per_node)
        self.rows[:] = rows
        self._reindex()
        walks = np.flatnonzero(untrained)
        self.untrained.lengths[: len(untrained)] = untrained
        self.untrained.walks[: len(walks)] = walks
        self.untrained.totals[:] = len(walks), untrained.sum()

    def _cut(self, graph: Adjacency) -> None:
        walks, postings = self.walks, self.index.postings
        repair.cut_at_nodes(graph, walks, postings)
        if self._bias:
            repair.cut_biased_steps(graph, walks, postings, self._bias)
            return
        if not repair.cut_lost_steps(graph, walks, postings, int(SWEEP_ABOVE * self.step_count)):
            sieve = np.zeros(64 << int(graph.counts[0]["changed_edges"]).bit_length(), np.bool_)
            repair.sweep_lost_steps(graph, walks, len(self.rows), sieve)
        repair.cut_claimed_steps(graph, walks, postings)

    def _finish(self) -> None:
        self.repaired_walks += self.walks.cuts.totals.item(0)
        move_suffixes(self.walks.cuts, self.untrained)

    def _reindex(self) -> None:
        steps = self.walks.steps
        capacity = len(steps) // (self.walks.per_node * self.walks.length)
        self._drop_index()
        self.index = build_index(steps[: self.step_count], capacity, len(steps))

    def _drop_index(self) -> None:
        """Free the index's memory before more is asked for."""
        self.index = build_index(self.walks.steps[:0], 0, 0)

    def _add_slots(self, slot_count: int) -> bool:
        """Give new slots empty walks. True if that has cost the index."""
        walks, known_steps = self.walks, self.step_count
        self.slot_count = slot_count
        outgrown = self.step_count > len(walks.steps)
        if outgrown:
            self._drop_index()
            capacity = min(slot_count + slot_count // 4, max(slot_count, self._node_limit))
            count = capacity * walks.per_node
            self.walks = walks._replace(
                steps=extended(walks.steps[:known_steps], count * walks.length),
                cuts=no_suffixes(count),
                forced=np.zeros(count, np.int32),
            )
            lengths, members, totals = self.untrained
            self.untrained = Suffixes(extended(lengths, count), extended(members, count), totals)
        self.walks.steps[known_steps : self.step_count] = STOP
        return outgrown
