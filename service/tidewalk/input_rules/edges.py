"""Says which ops and weights a change to a graph may have."""

import math
from typing import Any

DEFAULT_OP = "add"

# Every name that an op goes by, and the op that it stands for.
EDGE_OPS = {
    "add": "add",
    "increment": "increment",
    "decrement": "decrement",
    "delete": "delete",
    "insert": "add",
    "+": "add",
    "remove": "delete",
    "del": "delete",
    "-": "delete",
}
NODE_OPS = {"add_node": "add_node", "delete_node": "delete_node", "remove_node": "delete_node"}
OPS = EDGE_OPS | NODE_OPS

# Debezium flattens the deletion of a row into the row itself, with this field set.
DELETED_FLAG = "__deleted"
# For each default op, the op of an event with that flag.
UNDOING = {"add": "delete", "increment": "decrement"}


def is_set(flag: Any) -> bool:
    """Whether a flag is true, as a boolean or as text."""
    return str(flag).lower() == "true"


def is_bad_weight(weights: Any) -> Any:
    """Whether each of an array or polars expression is a weight that no edge may have.

    NaN passes, since it stands for "no weight given".
    """
    return (weights <= 0) | (weights == math.inf)
