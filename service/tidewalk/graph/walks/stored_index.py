"""Stores the inverted index as it lies in memory, and restores it without building it again.

A repair changes only a few postings, and the rest keep their places across a restore. That is
what lets a checkpoint write only what has changed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.hashing import mix
from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.core.lists import SPAN, Lists, bounds
from tidewalk.core.restoring import StateReader
from tidewalk.graph.arrays import Ints, extended
from tidewalk.graph.walks.index import Index, pool_size
from tidewalk.graph.walks.steps import STOP

_SPAN_KEYS = {"index.starts": "start", "index.sizes": "size", "index.capacities": "capacity"}
_AHEAD = 48  # postings whose places are on their way into the cache


def index_arrays(index: Index, slot_count: int) -> dict[str, NDArray[Any]]:
    """Return a copy of the posting lists, with the unused room between them."""
    spans, items, used = index.postings
    arrays = {key: spans[field][:slot_count].copy() for key, field in _SPAN_KEYS.items()}
    return arrays | {"index.postings": items[: used[0]].copy()}


def restored_index(
    stored: StateReader, steps: Ints, slot_count: int, node_capacity: int, step_capacity: int
) -> Index:
    """Read the index of these steps, and refuse the state if it is any other."""
    items = stored.array("index.postings", np.int32, copy=False)
    stored.check_range(items, 0, len(steps) - 1, "index.postings")
    spans = np.zeros(node_capacity, SPAN)
    for key, field in _SPAN_KEYS.items():
        spans[field][:slot_count] = stored.array(key, SPAN[field], (slot_count,))
        stored.check_range(spans[field], 0, len(items), key)
    stored.check(spans["size"] <= spans["capacity"], "a posting list is longer than its room")
    in_order = np.sort(spans[spans["capacity"] > 0], order="start")
    limits = np.append(in_order["start"][1:], len(items))
    stored.check(in_order["start"] + in_order["capacity"] <= limits, "posting lists overlap")

    pool = extended(items, max(len(items), pool_size(len(steps), spans["size"])))
    index = Index(Lists(spans, pool, np.array([len(items)])), np.zeros(step_capacity, np.int32))
    stored.check(_fill_places(index) == _hash_visits(steps), "the index does not fit the walks")
    return index


@inlined_kernel
def _hash_visit(step: int, node: int) -> np.uint64:
    """Sums of these tell two sets of visits apart without comparing them one by one."""
    return mix(np.uint64((step + 1) << 32 | node))


@kernel
def _hash_visits(steps: Ints) -> np.uint64:
    total = np.uint64(0)
    for step in range(len(steps)):
        if steps[step] != STOP:
            total += _hash_visit(step, widen(steps[step]))
    return total


@kernel
def _fill_places(index: Index) -> np.uint64:
    """Work out `places` from the posting lists, and return the sum of their visits' hashes."""
    postings, total = index.postings, np.uint64(0)
    for node in range(len(postings.spans)):
        start, end = bounds(postings, node)
        for posting in range(start, end):
            prefetch(index.places, postings.items[min(posting + _AHEAD, len(postings.items) - 1)])
            step = widen(postings.items[posting])
            index.places[step] = posting - start
            total += _hash_visit(step, node)
    return total
