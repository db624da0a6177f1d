"""The inverted index lists, for each node, the steps at which walks visit it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.core.lists import Lists, extend, remove_at, reserve, sized_lists
from tidewalk.graph.arrays import Ints
from tidewalk.graph.walks.simulation import Walks
from tidewalk.graph.walks.steps import STOP

_GROUP = 16


class Index(NamedTuple):
    """Holds a posting list for each node. A posting is an index into `Walks.steps`."""

    postings: Lists  # by node, in no order
    places: Ints  # each step's place in its posting list, so that removal needs no search


def build_index(steps: Ints, node_capacity: int, step_capacity: int) -> Index:
    """Index all these steps, with a tenth to spare in each list and an eighth in the pool."""
    places = np.zeros(step_capacity, np.int32)
    visits = np.zeros(node_capacity, np.int32)
    _number_visits(steps, places, visits)
    capacities = _capacities(visits)
    spare = pool_size(len(steps), visits) - int(capacities.sum(dtype=np.int64))
    postings = sized_lists(capacities, np.int32, spare)
    postings.spans["size"] = visits
    _post_visits(steps, places, postings.spans["start"].copy(), postings.items)
    return Index(postings, places)


def _capacities(visits: Ints) -> Ints:
    return visits + visits // 10


def pool_size(step_count: int, visits: Ints) -> int:
    """Return how many postings a new index has room for, given each node's number of visits."""
    spare = step_count // 8 + min(step_count, 1 << 18)
    return int(_capacities(visits).sum(dtype=np.int64)) + spare


@kernel
def _number_visits(steps: Ints, places: Ints, visits: Ints) -> None:
    for step in range(len(steps)):
        node = steps[step]
        if node != STOP:
            places[step] = visits[node]
            visits[node] += 1


@kernel
def _post_visits(steps: Ints, places: Ints, starts: NDArray[np.int64], items: Ints) -> None:
    for step in range(len(steps)):
        if steps[step] != STOP:
            items[starts[steps[step]] + places[step]] = step


@kernel
def remove_cut_suffixes(index: Index, walks: Walks) -> None:
    """Remove the postings of the steps that have been cut off."""
    postings, cuts = index.postings, walks.cuts
    for member in range(cuts.totals[0]):
        if member % _GROUP == 0:
            _prefetch_postings(
                index, walks, cuts.walks[member : min(member + _GROUP, cuts.totals[0])]
            )
        walk = cuts.walks[member]
        end = (walk + 1) * walks.length
        for step in range(end - cuts.lengths[walk], end):
            node = widen(walks.steps[step])
            if node == STOP:
                break
            span, place = postings.spans[node], index.places[step]
            index.places[postings.items[span["start"] + span["size"] - 1]] = place
            remove_at(postings, node, span["start"] + place)


@inlined_kernel
def _prefetch_postings(index: Index, walks: Walks, group: Ints) -> None:
    """Prefetch, for a group of walks, the three dependent loads that each removal needs."""
    for walk in group:
        for step in (
            (walk + 1) * walks.length - walks.cuts.lengths[walk],
            (walk + 1) * walks.length - 1,
        ):
            prefetch(walks.steps, step)
            prefetch(index.places, step)
    for walk in group:
        end = (walk + 1) * walks.length
        for step in range(end - walks.cuts.lengths[walk], end):
            span = index.postings.spans[max(walks.steps[step], 0)]
            prefetch(index.postings.items, span["start"] + span["size"] - 1)
            prefetch(index.postings.items, span["start"] + index.places[step])


@kernel
def add_cut_suffixes(index: Index, walks: Walks) -> bool:
    """Add the postings of the redrawn steps.

    Returns False if the pool ran out of room. The index must then be built anew.
    """
    postings, cuts = index.postings, walks.cuts
    for walk in cuts.walks[: cuts.totals[0]]:
        end = (walk + 1) * walks.length
        for step in range(end - cuts.lengths[walk], end):
            node = widen(walks.steps[step])
            if node == STOP:
                break
            span = postings.spans[node]
            if span["size"] == span["capacity"] and not reserve(postings, node, widen(1)):
                return False
            index.places[step] = span["size"]
            postings.items[extend(postings, node)] = step
    return True
