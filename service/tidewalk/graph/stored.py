"""Reading a graph's stored state without building the graph."""

from collections.abc import Iterator

import numpy as np

from tidewalk.core.ids import Ids
from tidewalk.core.state import State
from tidewalk.errors import InputError
from tidewalk.graph.walks.index import build_index
from tidewalk.graph.walks.steps import STOP

KIND, FORMAT = "graph", 1


def check_bounds(state: State, slot_count: int) -> None:
    """The compiled code trusts these numbers as indices."""
    options, arrays = state.meta["options"], state.arrays
    walk_count, length = slot_count * options["walks_per_node"], options["walk_length"]
    ranges = {
        "walks": (STOP, slot_count - 1),
        "edges.source": (0, slot_count - 1),
        "edges.target": (0, slot_count - 1),
        "untrained": (0, length),
    }
    if "walks" not in arrays:
        del ranges["walks"], ranges["untrained"]
    elif arrays["walks"].shape != (walk_count, length) or len(arrays["untrained"]) != walk_count:
        raise InputError("this graph's state is damaged: its walks do not fit its nodes")
    for name, (lowest, highest) in ranges.items():
        if arrays[name].size and not lowest <= arrays[name].min() <= arrays[name].max() <= highest:
            raise InputError(f"this graph's state is damaged: {name} is out of range")


def without_walks(state: State) -> State:
    """The part of a state that cannot be computed again. `from_state` draws new walks for it."""
    arrays = {
        name: each for name, each in state.arrays.items() if name not in ("walks", "untrained")
    }
    return State(state.meta, arrays)


def postings_by_node(state: State) -> Iterator[tuple[str, bytes]]:
    """Each node's id, and its postings in ascending order as little-endian uint32.

    A posting is walk * walk_length + position, an index into the flattened array `walks`.
    """
    ids, steps = Ids.from_arrays(state.arrays), state.arrays["walks"].ravel()
    postings = build_index(np.require(steps, requirements="W"), ids.slot_count, len(steps)).postings
    slots = np.flatnonzero(postings.spans["size"])
    for name, (start, size, _) in zip(
        ids.texts(slots), postings.spans[slots].tolist(), strict=True
    ):
        yield name, postings.items[start : start + size].astype("<u4").tobytes()
