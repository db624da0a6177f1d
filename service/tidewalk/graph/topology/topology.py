"""Checks batches of changes that use the users' ids, and applies them to the adjacency."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.ids import Ids
from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.errors import InputError, LimitError
from tidewalk.graph.arrays import Floats, Ints
from tidewalk.graph.changes import Changes, Op
from tidewalk.graph.kinds import kindless_nodes, with_kinds
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.topology import adjacency, edits
from tidewalk.graph.topology.activity import Activity
from tidewalk.input_rules.edges import is_bad_weight

_EDGE_FIELDS = ("source", "target", "weight")
_COUNT_PLACES = {name: place for place, name in enumerate(adjacency.COUNT_NAMES)}
_SETS_EDGE = np.isin(np.arange(len(Op)), [Op.ADD, Op.INCREMENT])
_CREATES_NODES = np.isin(np.arange(len(Op)), [Op.ADD, Op.INCREMENT, Op.ADD_NODE])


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
        self.graph = adjacency.empty_adjacency(options.directed)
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
        records = self.graph.edges[: self.count("records")]
        present = records["weight"] > 0
        return records["source"][present], records["target"][present], records["weight"][present]

    def apply(self, changes: Changes) -> Applied:
        """Apply the changes in order. An InputError or a LimitError comes before any of them."""
        ops, weights = self._checked(changes)
        if kinds := self._options.kinds:
            changes = with_kinds(changes, kinds)
        ends = np.empty((len(ops), 2), np.int32)
        ends[:, 0], ends[:, 1] = self.ids.find(changes.source), self.ids.find(changes.target)
        creates = _CREATES_NODES[ops]
        refused = sorted(bad_weights(ops, weights) + kindless_nodes(changes, kinds))
        if refused:
            rows = [row for row, _ in refused]
            creates[rows] = False
        if self.count("edges") + len(ops) > self._options.max_edges:
            self._check_edge_limit(changes, ends, creates & _SETS_EDGE[ops])
        if ends.min(initial=0) < 0:
            self._admit(changes, ends, creates)
        if refused:
            ends[rows] = -1
        outcomes = self._edit(ops, ends, weights)
        self.activity.count(ends, outcomes)
        if outcomes.max(initial=0) <= edits.NEW_EDGE:
            return Applied(refused, [], [])
        for row in np.flatnonzero(outcomes == edits.OVERFLOW).tolist():
            refused.append((row, f"adding {weights[row]:g} makes the edge's weight overflow"))
        linked = ends[outcomes == edits.FIRST_EDGE].ravel().tolist()
        return Applied(sorted(refused), linked, ends[outcomes == edits.NODE_DELETED, 0].tolist())

    def clear_change_log(self) -> None:
        """Note that the walks have been repaired, which frees the slots of deleted nodes."""
        if gone := adjacency.clear_change_log(self.graph):
            self.ids.release(self.graph.changed_nodes[:gone])

    def state(self) -> State:
        """Return a copy of the nodes and edges. The change log must be empty.

        Unused edge records are stored too, as zeros, so that deleting an edge moves no other.
        """
        records = self.graph.edges[1 : self.count("records")]
        used = records["weight"] > 0
        arrays = {f"edges.{field}": records[field] * used for field in _EDGE_FIELDS}
        arrays["linked"] = self.graph.nodes["linked"][: self.ids.slot_count].copy()
        activity = self.activity.state(self.ids.slot_count)
        return State(activity.meta, self.ids.arrays() | arrays | activity.arrays)

    def restore(self, stored: StateReader) -> None:
        """Fill an empty graph, and give each edge the record that it had."""
        self.ids.restore(stored)
        slot_count = self.ids.slot_count
        present = np.ones(slot_count, np.bool_)
        present[stored.array("ids.free", np.int32)] = False
        ends, weights = _stored_edges(stored, present)
        used = weights > 0
        order = 1 + np.argsort(~used, kind="stable").astype(np.int32)
        self.graph = adjacency.with_free_records(self.graph, order)
        # Each node comes in as a self-loop, which adds no edge.
        slots = np.flatnonzero(present).astype(np.int32)
        ends = np.concatenate([np.column_stack([slots, slots]), ends[used]])
        weights = np.append(np.ones(len(slots)), weights[used])
        self._edit(np.full(len(ends), Op.ADD, np.uint8), ends, weights)
        self.graph = adjacency.with_nodes(self.graph, slot_count)
        stored.check(self.count("edges") == used.sum(), "an edge is a loop, or is listed twice")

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
        if len(set(map(len, changes))) > 1:
            raise InputError(f"the columns differ in length: {list(map(len, changes))}")
        ops, weights = np.array(changes.op, np.uint8), np.array(changes.weight, np.float64)
        if ops.max(initial=0) >= len(Op):
            raise InputError(f"there is no op {ops.max()}")
        if not self._options.weighted:
            ops[ops == Op.INCREMENT] = Op.ADD
            weights[:] = np.nan
        return ops, weights

    def _admit(self, changes: Changes, ends: Ints, creates: NDArray[np.bool_]) -> None:
        """Give slots to the new ids of rows that create nodes, in the order of their mention."""
        unknown, names = ends < 0, _pairs(changes)
        new, limit = names[unknown & creates[:, None]], self._options.node_limit
        try:
            self.ids.admit(list(dict.fromkeys(new)) if new.dtype == object else new, limit)
        except LimitError:
            raise LimitError(
                f"this change would take the graph past {limit:,} nodes; raise max_nodes, and keep "
                "nodes × walks_per_node × walk_length under 2.1 billion"
            ) from None
        # This includes the rows that delete what an earlier one has just brought.
        ends[unknown] = self.ids.find(names[unknown])

    def _check_edge_limit(self, changes: Changes, ends: Ints, adds: NDArray[np.bool_]) -> None:
        """Raise LimitError if the new edges would pass `max_edges`, not counting deletions."""
        found = np.zeros(len(ends), np.int32)
        adjacency.find_edges(self.graph, ends[:, 0].copy(), ends[:, 1].copy(), found)
        pairs = _pairs(changes)[adds & (self.graph.edges["weight"][found] == 0)].astype(str)
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        new = np.unique(pairs if self._options.directed else np.sort(pairs), axis=0)
        if len(new) and self.count("edges") + len(new) > self._options.max_edges:
            raise LimitError(
                f"this change would take the graph past {self._options.max_edges:,} edges; "
                "raise max_edges"
            )

    def _edit(self, ops: NDArray[np.uint8], ends: Ints, weights: Floats) -> NDArray[np.uint8]:
        if self.ids.slot_count > len(self.graph.nodes):
            self.graph = adjacency.with_nodes(self.graph, self.ids.slot_count)
        self.activity.reserve(self.ids.slot_count)
        outcomes, row = np.zeros(len(ops), np.uint8), 0
        while (row := edits.apply_rows(self.graph, ops, ends, weights, outcomes, row)) < len(ops):
            self.graph = adjacency.with_room(self.graph, len(ops) - row)
        return outcomes


def _stored_edges(stored: StateReader, present: NDArray[np.bool_]) -> tuple[Ints, Floats]:
    """Read the ends and the weight of each edge record. An unused record has only zeros."""
    weights = stored.array("edges.weight", np.float64)
    stored.check_range(weights, 0, np.finfo(np.float64).max, "edges.weight")
    keys = "edges.source", "edges.target"
    ends = np.column_stack([stored.array(key, np.int32, weights.shape) for key in keys])
    stored.check_range(ends, 0, len(present) - 1, "the end of an edge")
    stored.check(ends[weights == 0] == 0, "an edge has no weight")
    stored.check(present[ends[weights > 0]], "an edge ends at a deleted node")
    return ends, weights


def bad_weights(ops: NDArray[np.uint8], weights: Floats) -> list[tuple[int, str]]:
    """Return the rows that would give an edge an impossible weight, each with the reason."""
    rows = is_bad_weight(weights).nonzero()[0].tolist()
    return [
        (row, f"a weight must be positive and finite, not {weights[row]:g}")
        for row in rows
        if _SETS_EDGE[ops[row]]
    ]


def _pairs(changes: Changes) -> NDArray[Any]:
    """Join both id columns into an array of [rows, 2], keeping the type of each id."""
    source, target = _array(changes.source), _array(changes.target)
    pairs = np.empty((len(source), 2), source.dtype if source.dtype == target.dtype else object)
    pairs[:, 0], pairs[:, 1] = source, target
    return pairs


def _array(column: Any) -> NDArray[Any]:
    if hasattr(column, "to_numpy"):
        column = column.to_numpy()
    return column if isinstance(column, np.ndarray) else np.array(column, object)
