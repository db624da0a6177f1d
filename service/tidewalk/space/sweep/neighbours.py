"""Each node's neighbours, laid out so that most lists can be prefetched from the node's number."""

import numpy as np

from tidewalk.core.intrinsics import prefetch
from tidewalk.core.lists import Lists, flattened, grown, item_indices, sized_lists
from tidewalk.space.compiled import inner_kernel

_SHORT = 12  # a list of up to this many items starts at its node's number times this


def laid_out(neighbours: Lists, nodes: int) -> Lists:
    """The same lists for this many nodes, with room to grow. Short ones get fixed places."""
    sizes = grown(neighbours.spans, nodes)["size"][:nodes]
    away = np.where(sizes < _SHORT, 0, 2 * sizes)
    spare = 2 * nodes + int(away.sum()) + 64
    spans, items, used = sized_lists(np.append(np.full(nodes, _SHORT), away), np.uint32, spare)
    spans = spans.take(np.arange(nodes) + nodes * (away > 0))
    spans["size"] = sizes
    items[item_indices(spans)] = flattened(neighbours)
    return Lists(spans, items, used)


@inner_kernel
def prefetch_neighbours(neighbours: Lists, node: int) -> None:
    prefetch(neighbours.spans, node)
    prefetch(neighbours.items, node * _SHORT)
