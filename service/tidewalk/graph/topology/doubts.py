"""Remembers the events whose times are in doubt, so that they can be applied again once believed.

Such an event counts at the clock's time meanwhile. Any other event of its edge makes that final.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.restoring import StateReader
from tidewalk.graph.arrays import Floats, Ints, Records
from tidewalk.graph.changes import SETS_EDGE, Op
from tidewalk.graph.topology.adjacency import NO_EDGE, Adjacency, are_present
from tidewalk.input_rules.edges import is_bad_weight

MAX_DOUBTS = 1000
_DOUBT = np.dtype(
    [
        ("edge", np.int32),
        ("op", np.uint8),
        ("is_first", np.bool_),  # of its edge's doubted events
        ("weight", np.float64),
        ("time", np.float64),
        ("former_weight", np.float64),  # the edge's, before this event
        ("former_time", np.float64),
    ]
)


class Rows(NamedTuple):
    """Changes whose ends are slots. A row with -1 among its ends is passed over."""

    ops: NDArray[np.uint8]
    ends: Ints
    weights: Floats
    times: Floats


class Doubts:
    """The doubted events of the edges that are marked as `doubted`, in the order they came."""

    def __init__(self) -> None:
        self.events = np.zeros(0, _DOUBT)

    def note(self, graph: Adjacency, rows: Rows, marks: Records) -> None:
        """Add the doubted rows of a batch that has been applied, given its `weighing.MARK`s."""
        flags = graph.doubted
        doubted = np.flatnonzero(marks["edge"] != NO_EDGE)
        new = np.zeros(len(doubted), _DOUBT)
        for field in ("edge", "is_first", "former_weight", "former_time"):
            new[field] = marks[field][doubted]
        new["op"], new["weight"] = rows.ops[doubted], rows.weights[doubted]
        new["time"] = rows.times[doubted]
        events = np.concatenate([self.events, new])
        self.events = _since_first(events[flags[events["edge"]]][-MAX_DOUBTS:])
        flags[events["edge"]] = False
        flags[self.events["edge"]] = True

    def forget_final(self, graph: Adjacency) -> None:
        """Drop the events of edges that have since been deleted, or had a believed event."""
        if len(self.events):
            self.events = self.events[graph.doubted[self.events["edge"]]]

    def take_believed(self, graph: Adjacency, clock: float) -> Rows | None:
        """Return rows that undo and repeat the events of each edge that has one now believed."""
        events = self.events
        if not len(events) or not (believed := events["time"] <= clock).any():
            return None
        chosen = np.isin(events["edge"], events["edge"][believed])
        repeated, self.events = events[chosen], events[~chosen]
        deleted = repeated[repeated["is_first"]]
        deleted["op"], deleted["time"] = Op.DELETE, deleted["former_time"]
        restored = deleted[deleted["former_weight"] > 0]
        restored["op"], restored["weight"] = Op.ADD, restored["former_weight"]
        rows = np.concatenate([deleted, restored, repeated])
        edges = graph.edges[rows["edge"]]
        ends = np.column_stack([edges["source"], edges["target"]])
        return Rows(rows["op"].copy(), ends, rows["weight"].copy(), rows["time"].copy())

    def restore(self, stored: StateReader, graph: Adjacency) -> None:
        self.events = events = stored.array("doubts", _DOUBT)
        stored.check_range(events["edge"], 1, graph.counts[0]["records"] - 1, "doubts.edge")
        stored.check_range(events["op"], 0, len(Op) - 1, "doubts.op")
        stored.check_finite(events[["time", "former_time"]], "doubts")
        stored.check_range(events["former_weight"], 0, np.finfo(np.float64).max, "doubts")
        possible = SETS_EDGE[events["op"]] & ~is_bad_weight(events["weight"])
        stored.check(possible & are_present(graph, events["edge"]), "a doubt has no edge")
        graph.doubted[events["edge"]] = True


def _since_first(events: Records) -> Records:
    """Keep each edge's events from the last one that is marked as a first."""
    edges, groups = np.unique(events["edge"], return_inverse=True)
    firsts, starts = np.flatnonzero(events["is_first"]), np.full(len(edges), -1)
    np.maximum.at(starts, groups[firsts], firsts)
    return events[(starts[groups] >= 0) & (starts[groups] <= np.arange(len(events)))]
