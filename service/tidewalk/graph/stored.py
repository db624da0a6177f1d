"""Reading a graph's stored state without building the graph."""

from collections.abc import Iterator

import numpy as np

from tidewalk.core.ids import Ids
from tidewalk.core.state import State
from tidewalk.graph.index import build_index

KIND, FORMAT = "graph", 1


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
