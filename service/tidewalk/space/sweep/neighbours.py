"""Each node's neighbours, as pooled lists that a search can fetch without first asking where."""

import numpy as np

from tidewalk.core.intrinsics import prefetch
from tidewalk.core.lists import Lists, grown, sized_lists
from tidewalk.space.compiled import Array, inner_kernel

_HOME = 12  # a list of up to this many lies at its node's number times this


def rehomed(neighbours: Lists, nodes: int) -> Lists:
    """The same lists for this many nodes, each at home if it fits, and with room to grow."""
    sizes = grown(neighbours.spans, nodes)["size"][:nodes]
    away = np.where(sizes < _HOME, 0, 2 * sizes)
    spare = 2 * nodes + int(away.sum()) + 64
    spans, items, used = sized_lists(np.append(np.full(nodes, _HOME), away), np.uint32, spare)
    spans = spans.take(np.arange(nodes) + nodes * (away > 0))
    spans["size"] = sizes
    items[item_indices(spans)] = neighbours.items[item_indices(neighbours.spans)]
    return Lists(spans, items, used)


def item_indices(spans: Array) -> Array:
    """Where the items of these lists are in their pool, one list after another."""
    sizes = spans["size"]
    indices: Array = np.repeat(spans["start"] - (np.cumsum(sizes) - sizes), sizes)
    return indices + np.arange(len(indices))


@inner_kernel
def prefetch_neighbours(neighbours: Lists, node: int) -> None:
    prefetch(neighbours.spans, node)
    prefetch(neighbours.items, node * _HOME)
