"""The formats of a graph's stored state, and the migrations from each to the next."""

from typing import Annotated

import numpy as np
from pydantic import Field

from tidewalk.core.migrations import StateFormat
from tidewalk.core.restoring import shapes_of
from tidewalk.core.state import State
from tidewalk.graph.topology.activity import Activity

Count = Annotated[int, Field(ge=0, lt=2**63)]
"""The type of the counters in a state's `meta`."""


def _from_format_1(state: State) -> State:
    """Format 2 records the arrays' shapes. It also allows an index, and unused edge records."""
    activity = Activity().state(len(state.arrays["linked"]))  # none is known yet
    arrays = state.arrays | activity.arrays
    arrays["novelty"] = np.zeros(len(arrays["linked"]), np.float32)
    meta = state.meta | activity.meta | {"shapes": shapes_of(arrays)}
    meta["changed_share"] = meta.pop("novelty")
    meta["strain"] = 0.0
    return State(meta, arrays)


GRAPH_FORMAT = StateFormat("graph", (_from_format_1,))


def _is_walks(key: str) -> bool:
    return key in ("walks", "untrained") or _is_index(key)


def _is_index(key: str) -> bool:
    return key.startswith("index.")


def has_walks(state: State) -> bool:
    """Say whether a state was stored with its walks, even if some arrays have been lost since."""
    return any(map(_is_walks, [*state.arrays, *state.meta["shapes"]]))


def has_index(state: State) -> bool:
    """Say whether a state was stored with its inverted index."""
    return any(map(_is_index, [*state.arrays, *state.meta["shapes"]]))


def without_walks(state: State) -> State:
    """Return the part of a state that cannot be computed again. `from_state` draws new walks."""
    arrays = {key: array for key, array in state.arrays.items() if not _is_walks(key)}
    shapes = {key: shape for key, shape in state.meta["shapes"].items() if not _is_walks(key)}
    return State(state.meta | {"shapes": shapes}, arrays)
