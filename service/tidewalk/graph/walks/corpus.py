"""Keeps a graph's walks and their index up to date, by the cheapest way for each change."""

import numpy as np

from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.graph.arrays import Ints, Records, extended
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.topology.adjacency import Adjacency
from tidewalk.graph.topology.change_log import prepare_repair
from tidewalk.graph.walks import repair
from tidewalk.graph.walks.checks import check_walks
from tidewalk.graph.walks.index import add_cut_suffixes, build_index, remove_cut_suffixes
from tidewalk.graph.walks.novelty import Novelty
from tidewalk.graph.walks.rng import Rng
from tidewalk.graph.walks.simulation import (
    ANY,
    CURSOR,
    GROUP,
    Suffixes,
    Walks,
    draw_cut_suffixes,
    move_suffixes,
    no_suffixes,
)
from tidewalk.graph.walks.steps import STOP, Bias
from tidewalk.graph.walks.stored_index import index_arrays, restored_index

# Shortcuts for large batches, each taken from where it is the cheaper way to the same distribution.
REDRAW_ABOVE = 1.3  # changed edges that a walk expects to cross, lost ones twice: draw all anew
SWEEP_ABOVE = 0.4  # postings to read, as a share of all steps: search the walks themselves
REINDEX_ABOVE = 0.08  # steps cut off, as a share of all steps: build the index anew


class Corpus:
    """Holds `walks_per_node` walks for each node slot, and notes which parts are untrained."""

    def __init__(self, options: GraphOptions, rng: Rng) -> None:
        self._node_limit = options.node_limit
        self._bias = Bias(1 / options.p, 1 / options.q) if options.is_biased else None
        nothing = np.zeros(0, np.int32)
        self.walks = Walks(
            length=options.walk_length,
            per_node=options.walks_per_node,
            steps=nothing,
            cuts=no_suffixes(0),
            forced=nothing,
            cursors=np.zeros(GROUP, CURSOR),
            rng=rng,
        )
        self.index = build_index(nothing, 0, 0)
        self.untrained = no_suffixes(0)
        self.novelty = Novelty()
        self.slot_count = 0
        self.repaired_walks = 0
        self.awaits_redraw = False  # if so, the walks and the index are of an earlier graph
        self.changed_share = 0.0  # the share of the edges that training has not seen as they are

    @property
    def step_count(self) -> int:
        return self.slot_count * self.walks.per_node * self.walks.length

    @property
    def _slot_capacity(self) -> int:
        return len(self.walks.steps) // (self.walks.per_node * self.walks.length)

    @property
    def rows(self) -> Ints:
        """Return a view of the steps, with one walk in each row."""
        return self.walks.steps[: self.step_count].reshape(-1, self.walks.length)

    def postings(self, node: int) -> Ints:
        start, size, _ = self.index.postings.spans[node].item()
        return self.index.postings.items[start : start + size]

    def repair(self, graph: Adjacency, slot_count: int, can_wait: bool = False) -> None:
        """Update the walks and the index for the changes in the graph's log.

        With `can_wait`, drawing all walks anew is left to the next repair, which needs no log.
        """
        gained, lost, at_nodes = prepare_repair(graph)
        self.novelty.note(graph)
        edge_count = max(int(graph.counts[0]["edges"]), 1)
        self.changed_share = min(self.changed_share + (gained + lost) / edge_count, 1.0)
        # This choice must not depend on the walks, or it would favour some of them.
        crossed = (gained + 2 * lost) * (self.walks.length - 1)
        if self.awaits_redraw or crossed > REDRAW_ABOVE * max(edge_count, slot_count):
            self.awaits_redraw = can_wait
            if not can_wait:
                self.redraw(graph, slot_count)
            return
        if slot_count > self.slot_count and self._add_slots(slot_count):
            self._reindex()
        postings = self.index.postings
        if at_nodes:
            repair.cut_at_nodes(graph, self.walks, postings)
        if self._bias:
            repair.cut_biased_steps(graph, self.walks, postings, self._bias)
        else:
            if lost:
                self._cut_lost_steps(graph)
            if gained:
                repair.cut_claimed_steps(graph, self.walks, postings)
        self._rewrite(graph)

    def _cut_lost_steps(self, graph: Adjacency) -> None:
        budget = int(SWEEP_ABOVE * self.step_count)
        if not repair.cut_lost_steps(graph, self.walks, self.index.postings, budget):
            edge_filter = np.zeros(
                64 << int(graph.counts[0]["changed_edges"]).bit_length(), np.bool_
            )
            repair.sweep_lost_steps(graph, self.walks, len(self.rows), edge_filter)

    def _rewrite(self, graph: Adjacency) -> None:
        if self.walks.cuts.totals.item(1) > REINDEX_ABOVE * self.step_count:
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

    def fresh_walks(self, graph: Adjacency, starts: Ints) -> Ints:
        """Draw a walk from each of these slots, as rows. They are neither stored nor indexed."""
        count, length = len(starts), self.walks.length
        rows = np.empty((count, length), np.int32)
        rows[:, 0] = starts
        cuts = Suffixes(
            np.full(count, length - 1, np.uint16),
            np.arange(count, dtype=np.int32),
            np.array([count, count * (length - 1)]),
        )
        forced = np.full(count, ANY, np.int32)
        fresh = self.walks._replace(steps=rows.ravel(), cuts=cuts, forced=forced)
        draw_cut_suffixes(graph, fresh, self._bias)
        return rows

    def state(self, with_index: bool) -> State:
        meta = {"changed_share": self.changed_share, "repaired_walks": self.repaired_walks}
        untrained = self.untrained.lengths[: len(self.rows)]
        arrays: dict[str, Records] = {"walks": self.rows.copy(), "untrained": untrained.copy()}
        arrays["novelty"] = extended(self.novelty.shares[: self.slot_count], self.slot_count)
        return State(
            meta, arrays | (index_arrays(self.index, self.slot_count) if with_index else {})
        )

    def restore(
        self, stored: StateReader, graph: Adjacency, slot_count: int, with_index: bool
    ) -> None:
        """Fill an empty corpus with stored walks. Without a stored index, it builds one."""
        shape = slot_count * self.walks.per_node, self.walks.length
        rows = stored.array("walks", np.int32, shape, copy=False)
        untrained = stored.array("untrained", np.uint16, shape[:1])
        stored.check_range(untrained, 0, self.walks.length, "untrained")
        self._add_slots(slot_count)
        self.rows[:] = rows
        check_walks(stored, graph, self.rows, self.walks.per_node)
        if with_index:
            capacities = self._slot_capacity, len(self.walks.steps)
            self.index = restored_index(stored, self.rows.ravel(), slot_count, *capacities)
        else:
            self._reindex()
        walks = np.flatnonzero(untrained)
        self.untrained.lengths[: len(untrained)] = untrained
        self.untrained.walks[: len(walks)] = walks
        self.untrained.totals[:] = len(walks), untrained.sum()

    def mark_trained(self) -> None:
        self.untrained.lengths[self.untrained.walks[: self.untrained.totals[0]]] = 0
        self.untrained.totals[:] = self.changed_share = 0
        self.novelty.clear()

    def _finish(self) -> None:
        self.repaired_walks += self.walks.cuts.totals.item(0)
        move_suffixes(self.walks.cuts, self.untrained)

    def _reindex(self) -> None:
        steps = self.walks.steps
        self._drop_index()
        self.index = build_index(steps[: self.step_count], self._slot_capacity, len(steps))

    def _drop_index(self) -> None:
        """Free the index's memory before more is asked for."""
        self.index = build_index(self.walks.steps[:0], 0, 0)

    def _add_slots(self, slot_count: int) -> bool:
        """Give new slots empty walks. Returns True if the index was dropped to make room."""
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
