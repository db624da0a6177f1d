"""Checks batches of changes that use the users' ids, and applies them to the adjacency."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.allocator import release_freed_memory
from tidewalk.core.ids import Ids
from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.errors import InputError, LimitError
from tidewalk.graph.arrays import Floats, Ints
from tidewalk.graph.changes import ABOUT_NODE, SETS_EDGE, Changes, Mentions, Op
from tidewalk.graph.kinds import Kinds, full_ids, kindless_nodes
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.topology import adjacency, change_log, edits, growth
from tidewalk.graph.topology.activity import Activity
from tidewalk.graph.topology.doubts import Rows
from tidewalk.graph.topology.timeline import Pace, Timeline
from tidewalk.graph.topology.weighing import LIGHTEST, NO_MARKS
from tidewalk.input_rules.edges import is_bad_weight
from tidewalk.input_rules.times import EARLIEST, NANOSECONDS_UNTIL

_LONG_LOG = 500_000
_BULK_ROWS = 100_000
_COUNT_PLACES = {name: place for place, name in enumerate(adjacency.COUNT_NAMES)}
_CREATES_NODES = SETS_EDGE | (np.arange(len(Op)) == Op.ADD_NODE)


class Applied(NamedTuple):
    """Says which rows of a batch were refused, and which nodes it linked or deleted."""

    refused: list[tuple[int, str]]
    linked: list[int]  # slots, among them all that got their first edge
    deleted: list[int]


class Topology:
    """Holds a graph's nodes and edges, and the ids by which users know the nodes."""

    def __init__(self, options: GraphOptions, ids: Ids) -> None:
        self._options = options
        self.ids = ids
        self._kinds = Kinds(options.kinds, ids) if options.kinds else None
        self.graph = adjacency.empty_adjacency(
            options.directed, options.expire_after, options.half_life
        )
        self.timeline = Timeline(self.graph) if options.uses_time else None
        self.activity = Activity()

    def count(self, name: str) -> int:
        """Return the counter with this name, which is one of `adjacency.COUNT_NAMES`."""
        count: int = self.graph.counts.item()[_COUNT_PLACES[name]]
        return count

    def slot(self, node: Any) -> int:
        slot = int(self.ids.find([node])[0])
        if slot < 0 or not self.graph.nodes[slot]["present"]:
            raise KeyError(f"there is no node {node!r}")
        return slot

    def slots(self) -> Ints:
        return np.flatnonzero(self.graph.nodes["present"]).astype(np.int32)

    def edges(self) -> tuple[Ints, Ints, Floats]:
        records = self.graph.edges
        present = np.flatnonzero(adjacency.are_present(self.graph, slice(self.count("records"))))
        return records["source"][present], records["target"][present], self.weights(present)

    def weights(self, indices: NDArray[Any]) -> Floats:
        """Return the weights of these edges, faded until now."""
        if not len(self.graph.weights):
            return np.ones(len(indices))
        weights: Floats = self.graph.weights[indices]
        if not (self.timeline and self._options.half_life):
            return weights
        ages = self.timeline.now - self.graph.times[indices]
        weights *= np.exp2(-ages / self.graph.half_life)
        return weights.clip(LIGHTEST)

    def apply(self, changes: Changes, pace: Pace) -> Applied:
        """Apply the changes in order. An InputError or a LimitError comes before any of them."""
        ops, weights = self._checked(changes)
        # In a batch far larger than the graph most ids are new and recur, so each is handled once.
        is_bulk = len(ops) > max(_BULK_ROWS, 2 * len(self.ids)) and SETS_EDGE[ops].all()
        mentions = Mentions(changes) if is_bulk else None
        named = mentions.firsts if mentions else changes
        slots, creates = self._find_ends(named), _CREATES_NODES[ops]
        ends = mentions.for_all_rows(slots) if mentions else slots
        refused = sorted(bad_weights(ops, weights) + kindless_nodes(changes, self._options.kinds))
        left_out = [row for row, _ in refused]
        if self.timeline:
            times = _times(changes, ops)
            if left_out:
                times[left_out] = np.nan
            left_out += self.timeline.is_late(ops, times).nonzero()[0].tolist()
        if left_out:
            creates[left_out] = False
        if self.count("edges") + len(ops) > self._options.max_edges:
            self._check_edge_limit(changes, ends, creates & SETS_EDGE[ops])
        if mentions and not left_out:
            self._admit(named, slots, np.ones(len(slots), np.bool_))
            ends = mentions.for_all_rows(slots)
        elif ends.min(initial=0) < 0:
            self._admit(changes, ends, creates)
        del mentions
        if len(ops) > _LONG_LOG:  # what the ids needed goes back before the edges take their share
            release_freed_memory()
        if left_out:
            ends[left_out] = -1
        self._make_room_for_nodes()
        if self.timeline:
            rows, late = Rows(ops, ends, weights, times), len(left_out) - len(refused)
            self.graph, outcomes = self.timeline.apply(self.graph, rows, late, pace)
        else:
            self.graph, outcomes = edits.apply(self.graph, ops, ends, weights, NO_MARKS)
        self.activity.count(ends, outcomes)
        expired = self._expire(pace)
        if outcomes.max(initial=0) <= edits.NEW_EDGE:
            return Applied(refused, [], expired)
        for row in np.flatnonzero(outcomes == edits.OVERFLOW).tolist():
            refused.append((row, f"adding {weights[row]:g} makes the edge's weight overflow"))
        linked = ends[outcomes == edits.FIRST_EDGE].ravel().tolist()
        deleted = ends[outcomes == edits.NODE_DELETED, 0].tolist()
        return Applied(sorted(refused), linked, deleted + expired)

    def _expire(self, pace: Pace) -> list[int]:
        if not self.timeline or not len(nodes := self.timeline.expire(self.graph, self.ids, pace)):
            return []
        self.activity.forget(nodes)
        return list(nodes.tolist())

    def clear_change_log(self) -> None:
        """Note that the walks have been repaired, which frees the slots of deleted nodes."""
        logged, gone = self.count("changed_edges"), change_log.clear_change_log(self.graph)
        if logged > _LONG_LOG:
            self.graph = change_log.with_fresh_log(self.graph)
            release_freed_memory()  # the arrays that these changes outgrew
        if gone:
            self.ids.release(self.graph.changed_nodes[:gone])
            if self._kinds:
                self._kinds.release(self.graph.changed_nodes[:gone])

    def state(self) -> State:
        """Return a copy of the nodes and edges. The change log must be empty.

        Unused edge records are stored too, as zeros, so that deleting an edge moves no other.
        """
        graph, records = self.graph, slice(1, self.count("records"))
        used = adjacency.are_present(graph, records)
        arrays = {f"edges.{end}": graph.edges[end][records] * used for end in ("source", "target")}
        weights = graph.weights[records] if len(graph.weights) else used
        arrays["edges.weight"] = weights.astype(np.float64)
        arrays["linked"] = self.graph.nodes["linked"][: self.ids.slot_count].copy()
        if self.timeline:
            arrays["edges.time"] = np.where(used, graph.times[records], 0)
            arrays |= self.timeline.arrays()
        activity = self.activity.state(self.ids.slot_count)
        return State(activity.meta, self.ids.arrays() | arrays | activity.arrays)

    def restore(self, stored: StateReader, has_times: bool) -> None:
        """Fill an empty graph, and give each edge the record that it had."""
        self.ids.restore(stored)
        slot_count = self.ids.slot_count
        present = np.ones(slot_count, np.bool_)
        present[stored.array("ids.free", np.int32)] = False
        ends, weights = _stored_edges(stored, present)
        used = weights > 0
        order = 1 + np.argsort(~used, kind="stable").astype(np.int32)
        self.graph = growth.with_free_records(self.graph, order)
        slots = np.flatnonzero(present).astype(np.int32)
        ends[~used] = -1
        self._make_room_for_nodes()
        for op, pairs, amounts in (
            (Op.ADD_NODE, np.column_stack([slots, slots]), np.ones(len(slots))),
            (Op.ADD, ends, weights),
        ):
            ops = np.full(len(pairs), op, np.uint8)
            self.graph, _ = edits.apply(self.graph, ops, pairs, amounts, NO_MARKS)
        stored.check(self.count("edges") == used.sum(), "an edge is a loop, or is listed twice")
        if self.timeline and has_times:
            times = stored.array("edges.time", np.float64, used.shape)
            stored.check_range(times, EARLIEST, NANOSECONDS_UNTIL, "edges.time")
            self.graph.times[1 : 1 + len(times)] = times
            self.timeline.restore(stored, self.graph)

        linked, has_edges = (
            stored.array("linked", np.bool_, (slot_count,)),
            self.graph.nodes["linked"][:slot_count],
        )
        stored.check((has_edges <= linked) & (linked <= present), "linked does not fit the edges")
        self.graph.nodes["linked"][:slot_count] = linked
        self.activity.restore(stored, slot_count)
        adjacency.sum_weights(self.graph, slots)
        self.clear_change_log()

    def _checked(self, changes: Changes) -> tuple[NDArray[np.uint8], Floats]:
        lengths = [len(column) for column in changes if column is not None]
        if len(set(lengths)) > 1:
            raise InputError(f"the columns differ in length: {lengths}")
        ops, weights = (
            np.array(changes.op, np.uint8),
            np.require(changes.weight, np.float64, ["C", "W", "E"]),
        )
        if ops.max(initial=0) >= len(Op):
            raise InputError(f"there is no op {ops.max()}")
        if not self._options.weighted:
            ops[ops == Op.INCREMENT] = Op.ADD
            ops[ops == Op.EXTEND] = Op.ADD
            ops[ops == Op.DECREMENT] = Op.DELETE
            weights = np.full(len(ops), np.nan)
        return ops, weights

    def _find_ends(self, changes: Changes) -> Ints:
        if self._kinds:
            return self._kinds.find(changes)
        ends = np.empty((len(changes.op), 2), np.int32)
        ends[:, 0], ends[:, 1] = self.ids.find(changes.source), self.ids.find(changes.target)
        return ends

    def _admit(self, changes: Changes, ends: Ints, creates: NDArray[np.bool_]) -> None:
        """Give slots to the new ids of rows that create nodes, in the order of their mention."""
        names = full_ids(changes, self._options.kinds, unknown := ends < 0)
        new, limit = names[creates.repeat(2)[unknown.ravel()]], self._options.node_limit
        try:
            self.ids.admit(list(dict.fromkeys(new)) if new.dtype == object else new, limit)
        except LimitError:
            raise LimitError(
                f"this change would take the graph past {limit:,} nodes; raise max_nodes, and keep "
                "nodes × walks_per_node × walk_length under 2.1 billion"
            ) from None
        # This includes the rows that delete what an earlier one has just brought.
        ends[unknown] = self.ids.find(names)

    def _check_edge_limit(self, changes: Changes, ends: Ints, adds: NDArray[np.bool_]) -> None:
        """Raise LimitError if the new edges would pass `max_edges`, not counting deletions."""
        found = np.zeros(len(ends), np.int32)
        adjacency.find_edges(self.graph, ends[:, 0].copy(), ends[:, 1].copy(), found)
        rows = adds & ~adjacency.are_present(self.graph, found)
        names = full_ids(changes, self._options.kinds, np.column_stack([rows, rows]))
        pairs = names.reshape(-1, 2).astype(str)
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        new = np.unique(pairs if self._options.directed else np.sort(pairs), axis=0)
        if len(new) and self.count("edges") + len(new) > self._options.max_edges:
            raise LimitError(
                f"this change would take the graph past {self._options.max_edges:,} edges; "
                "raise max_edges"
            )

    def _make_room_for_nodes(self) -> None:
        if self.ids.slot_count > len(self.graph.nodes):
            self.graph = growth.with_nodes(self.graph, self.ids.slot_count)
        self.activity.reserve(self.ids.slot_count)


def _times(changes: Changes, ops: NDArray[np.uint8]) -> Floats:
    """Return each row's time, within bounds that keep sums finite. A node's row has none."""
    if changes.time is None:
        return np.full(len(ops), np.nan)
    times = np.minimum(np.maximum(changes.time, EARLIEST), NANOSECONDS_UNTIL, dtype=np.float64)
    times[ABOUT_NODE[ops]] = np.nan
    return times


def _stored_edges(stored: StateReader, present: NDArray[np.bool_]) -> tuple[Ints, Floats]:
    """Read the ends and the weight of each edge record. An unused record has only zeros."""
    weights = stored.array("edges.weight", np.float64)
    stored.check_range(weights, 0, np.finfo(np.float64).max, "edges.weight")
    keys = "edges.source", "edges.target"
    ends = np.column_stack([stored.array(key, np.int32, weights.shape, copy=False) for key in keys])
    stored.check_range(ends, 0, len(present) - 1, "the end of an edge")
    stored.check(ends[weights == 0] == 0, "an edge has no weight")
    stored.check(present[ends] | (weights == 0)[:, None], "an edge ends at a deleted node")
    return ends, weights


def bad_weights(ops: NDArray[np.uint8], weights: Floats) -> list[tuple[int, str]]:
    """Return the rows that would give an edge an impossible weight, each with the reason."""
    rows = is_bad_weight(weights).nonzero()[0].tolist()
    return [
        (row, f"a weight must be positive and finite, not {weights[row]:g}")
        for row in rows
        if SETS_EDGE[ops[row]] or ops[row] == Op.DECREMENT
    ]
