"""A batch of changes to a graph, as columns."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.ids import Ids
from tidewalk.input_rules.edges import OPS


class Op(IntEnum):
    """Says what one row of `Changes` does."""

    ADD = 0
    INCREMENT = 1
    DELETE = 2
    ADD_NODE = 3
    DELETE_NODE = 4
    DECREMENT = 5
    # An increment of an edge that has lasted until its time, however long ago its last event was.
    # No event names it: only the contacts of a space are known to last.
    EXTEND = 6


# Indexed with a column of ops, these say which rows are about a node, and which make an edge.
ABOUT_NODE = np.isin(np.arange(len(Op)), [Op.ADD_NODE, Op.DELETE_NODE])
SETS_EDGE = np.isin(np.arange(len(Op)), [Op.ADD, Op.INCREMENT, Op.EXTEND])


def ops_by_name(default_op: str) -> dict[str | None, Op]:
    """Return the op that each name stands for, and under None that of an event without one."""
    return {name: Op[op.upper()] for name, op in [(None, default_op), *OPS.items()]}


class Changes(NamedTuple):
    """Changes in the order in which they apply.

    `source` and `target` are id columns: lists, numpy arrays, or pandas or polars series.
    A row about a node names it in both. `weight` is NaN where none was given, and so is
    `time`, which is in epoch seconds and may be left out.
    """

    op: NDArray[np.uint8]
    source: Any
    target: Any
    weight: NDArray[np.float64]
    time: NDArray[np.float64] | None = None

    def take(self, rows: slice) -> "Changes":
        times = None if self.time is None else self.time[rows]
        return Changes(
            self.op[rows], self.source[rows], self.target[rows], self.weight[rows], times
        )

    def ends(self) -> NDArray[Any]:
        """Join both id columns into an array of [rows, 2], keeping the type of each id."""
        source, target = _array(self.source), _array(self.target)
        ends = np.empty((len(source), 2), source.dtype if source.dtype == target.dtype else object)
        ends[:, 0], ends[:, 1] = source, target
        return ends


class Mentions:
    """Finds the rows of a batch that are the first to have their source, or their target."""

    def __init__(self, changes: Changes) -> None:
        columns, is_first = (changes.source, changes.target), np.zeros(len(changes.op), np.bool_)
        self._numbers = [Ids().admit(column) for column in columns]  # in order of appearance
        for numbers in self._numbers:
            is_first |= np.diff(np.maximum.accumulate(numbers), prepend=np.int32(-1)) > 0
        rows = self._rows = np.flatnonzero(is_first)
        ends = (
            each.gather(rows) if hasattr(each, "gather") else _array(each)[rows] for each in columns
        )
        self.firsts = Changes(changes.op[rows], next(ends), next(ends), changes.weight[rows])

    def for_all_rows(self, slots: NDArray[np.int32]) -> NDArray[np.int32]:
        """Turn the slots of the ends of `firsts` into those of the whole batch."""
        ends = np.empty((len(self._numbers[0]), 2), np.int32)
        for end, numbers in enumerate(self._numbers):
            by_number = np.empty(len(self._rows), np.int32)
            by_number[numbers[self._rows]] = slots[:, end]
            ends[:, end] = by_number[numbers]
        return ends


def _array(column: Any) -> NDArray[Any]:
    if hasattr(column, "to_numpy"):
        column = column.to_numpy()
    return column if isinstance(column, np.ndarray) else np.array(column, object)
