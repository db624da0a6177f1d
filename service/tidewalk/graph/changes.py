"""A batch of changes to a graph, as columns."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.input_rules.edges import DEFAULT_OP, OPS


class Op(IntEnum):
    """Says what one row of `Changes` does."""

    ADD = 0
    INCREMENT = 1
    DELETE = 2
    ADD_NODE = 3
    DELETE_NODE = 4


OPS_BY_NAME: dict[str | None, Op] = {name: Op[op.upper()] for name, op in OPS.items()}
OPS_BY_NAME[None] = OPS_BY_NAME[DEFAULT_OP]


class Changes(NamedTuple):
    """Changes in the order in which they apply.

    `source` and `target` are id columns: lists, numpy arrays, or pandas or polars series.
    A row about a node names it in both. `weight` is NaN where none was given.
    """

    op: NDArray[np.uint8]
    source: Any
    target: Any
    weight: NDArray[np.float64]
