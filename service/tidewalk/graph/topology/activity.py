"""Keeps what the order of new edges tells: which nodes are active, and whom each met last.

Activity counts a node's new edges, and fades as the stream goes on. Its clock is the stream itself,
so it needs no times and no setting.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tidewalk.core.intrinsics import prefetch
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.graph.arrays import Ints, Records
from tidewalk.graph.topology.edits import FIRST_EDGE, NEW_EDGE, NODE_DELETED

LATEST = 5  # neighbours that are remembered for each node
NOBODY = -1
# Activity halves after this many new edges for each node of the graph.
_HALF_LIFE = 1 / 8
# The evidence on whether activity predicts anything halves after this many half-lives.
_EVIDENCE_LIFE = 32
_PRIOR_EVIDENCE = 1.0  # keeps the first few edges from deciding that
_LARGEST = 1e18
_AHEAD = 8  # rows whose nodes are on their way into the cache

_NODE = np.dtype(
    [
        ("level", np.float64),  # its activity when the clock stood at `stamp`
        ("stamp", np.float64),
        ("gained", np.float64),  # its new edges, without fading
        ("latest", np.int32, LATEST),  # the other ends of the last of them, newest first
        ("was_source", np.bool_),
    ],
    align=True,
)
_TOTAL_NAMES = ("clock", "nodes", "level", "gained", "observed", "expected", "last_source")
_TOTALS = np.dtype([(name, np.float64) for name in _TOTAL_NAMES], align=True)
_StoredTotals = Annotated[
    list[Annotated[float, Field(ge=0, le=_LARGEST)]],
    Field(min_length=len(_TOTAL_NAMES), max_length=len(_TOTAL_NAMES)),
]


class Activity:
    """Holds each slot's recent activity and latest neighbours."""

    def __init__(self) -> None:
        self._nodes = np.zeros(0, _NODE)
        self._totals = np.zeros(1, _TOTALS)
        self.created_edges = 0  # since it was made or restored

    def reserve(self, slot_count: int) -> None:
        if (known := len(self._nodes)) < slot_count:
            self._nodes = grown(self._nodes, slot_count)
            self._nodes["latest"][known:] = NOBODY

    def count(self, ends: Ints, outcomes: NDArray[np.uint8]) -> None:
        """Take in a batch of rows, with the outcomes that `edits.apply` gave them."""
        self.created_edges += _count(self._nodes, self._totals, ends, outcomes)

    def forget(self, slots: Ints) -> None:
        """Take in nodes that were deleted by no row."""
        self.count(np.column_stack([slots, slots]), np.full(len(slots), NODE_DELETED, np.uint8))

    def levels(self, slot_count: int) -> NDArray[np.float32]:
        """Return the present activity of the first slots."""
        nodes = self._nodes[:slot_count]
        ages = (self._totals["clock"] - nodes["stamp"]).astype(np.float32)
        levels: NDArray[np.float32] = nodes["level"].astype(np.float32) * np.exp2(-ages.clip(0, 60))
        return levels

    @property
    def latest(self) -> Ints:
        """Return [slots, LATEST] of slots or NOBODY. Some of these edges may be gone by now."""
        return self._nodes["latest"]

    @property
    def relevance(self) -> float:
        """Say from 0 to 1 how much more often new edges go to active nodes than by chance.

        It is near 0 for edges that come sorted or shuffled, whose order says nothing.
        """
        observed, expected = self._totals[["observed", "expected"]].item()
        return float(max(1 - (expected + _PRIOR_EVIDENCE) / (observed + _PRIOR_EVIDENCE), 0))

    def state(self, slot_count: int) -> State:
        self.reserve(slot_count)
        nodes = self._nodes[:slot_count]
        arrays = {f"activity.{field}": nodes[field].copy() for field in _NODE.names or ()}
        return State({"activity": list(self._totals.item())}, arrays)

    def restore(self, stored: StateReader, slot_count: int) -> None:
        self._totals[0] = tuple(stored.value("activity", _StoredTotals))
        self.reserve(slot_count)
        for field in _NODE.names or ():
            column, key = self._nodes[field][:slot_count], f"activity.{field}"
            column[:] = stored.array(key, column.dtype, column.shape)
            low, high = (NOBODY, slot_count - 1) if field == "latest" else (0, _LARGEST)
            stored.check_range(column, low, high, key)


@kernel
def _count(nodes: Records, all_totals: Records, ends: Ints, outcomes: NDArray[np.uint8]) -> int:
    """Take in the rows, and return how many of them created an edge."""
    created = 0
    for row in range(len(outcomes)):
        source, target = ends[row, 0], ends[row, 1]
        if outcomes[row] == NODE_DELETED:
            _forget(nodes, all_totals, source)
        elif outcomes[row] == NEW_EDGE or outcomes[row] == FIRST_EDGE:
            ahead = min(row + _AHEAD, len(outcomes) - 1)
            prefetch(nodes, ends[ahead, 0])
            prefetch(nodes, ends[ahead, 1])
            # The clock moves only when a source comes back after another. That never happens in a
            # list that is grouped by source, whose last rows are no more recent than its first.
            if nodes[source]["was_source"] and source != all_totals[0]["last_source"]:
                _tick(all_totals)
            nodes[source]["was_source"], all_totals[0]["last_source"] = True, source
            _weigh_evidence(nodes, all_totals, target)
            _gain(nodes, all_totals, source, target)
            _gain(nodes, all_totals, target, source)
            created += 1
    return created


@inlined_kernel
def _level(nodes: Records, all_totals: Records, slot: int) -> float:
    level: float = nodes[slot]["level"] * np.exp2(nodes[slot]["stamp"] - all_totals[0]["clock"])
    return level


@inlined_kernel
def _tick(all_totals: Records) -> None:
    totals = all_totals[0]
    half_lives = 1 / (_HALF_LIFE * max(totals["nodes"], 1))
    totals["clock"] += half_lives
    totals["level"] *= np.exp2(-half_lives)
    kept = 1 - np.log(2) * half_lives / _EVIDENCE_LIFE
    totals["observed"] *= kept
    totals["expected"] *= kept


@inlined_kernel
def _weigh_evidence(nodes: Records, all_totals: Records, target: int) -> None:
    """Compare the recent share of the target's edges with that of all. By chance they are equal."""
    totals, gained = all_totals[0], nodes[target]["gained"]
    if gained:
        totals["observed"] += _level(nodes, all_totals, target) / gained
        totals["expected"] += totals["level"] / max(totals["gained"], 1)


@inlined_kernel
def _gain(nodes: Records, all_totals: Records, slot: int, neighbour: int) -> None:
    node, totals = nodes[slot], all_totals[0]
    node["level"], node["stamp"] = _level(nodes, all_totals, slot) + 1, totals["clock"]
    totals["nodes"] += node["gained"] == 0
    node["gained"] += 1
    totals["gained"] += 1
    totals["level"] += 1
    for place in range(LATEST - 1, 0, -1):
        node["latest"][place] = node["latest"][place - 1]
    node["latest"][0] = neighbour


@inlined_kernel
def _forget(nodes: Records, all_totals: Records, slot: int) -> None:
    node, totals = nodes[slot], all_totals[0]
    totals["nodes"] -= node["gained"] > 0
    totals["gained"] -= node["gained"]
    totals["level"] = max(totals["level"] - _level(nodes, all_totals, slot), 0.0)
    node["level"] = node["stamp"] = node["gained"] = 0.0
    node["was_source"] = False
    for place in range(LATEST):
        node["latest"][place] = NOBODY
