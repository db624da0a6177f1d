"""Lists each triangle's start and end, for those who ask. The sweep counts them without it."""

import numpy as np

from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import kernel
from tidewalk.core.lists import (
    Lists,
    bounds,
    empty_lists,
    extend,
    flattened,
    from_flat,
    grown,
    remove_at,
    repacked,
    reserve,
    with_owners,
)
from tidewalk.core.restoring import StateReader
from tidewalk.errors import LimitError
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.object_ids import precedes
from tidewalk.space.records import layout, pair_keys
from tidewalk.space.sorting import order_by

LINK = layout(since="f8", node="i8")

# A start, whose `end` is infinite, or an end.
TRIANGLE = layout(start="f8", end="f8", a="i8", b="i8", c="i8")


class Triangles:
    """Keeps its own lists of neighbours, which also say since when each contact has lasted."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._links = empty_lists(LINK)
        self._linked_since = np.zeros(0)

    def run(self, changes: Array, sort_keys: Array) -> Array:
        """The triangles that start and end with whole instants of changes in time order."""
        self._links = with_owners(self._links, len(sort_keys))
        self._linked_since = grown(self._linked_since, len(sort_keys), np.nan)
        # Ends go first, so that no triangle is made of contacts that never overlapped.
        changes = changes.take(order_by(changes["time"], changes["starts"]))
        found = np.zeros(len(changes), TRIANGLE)
        done = count = 0
        while done < len(changes):
            done, count, pool_full = _list_triangles(
                changes, done, self._links, self._linked_since, sort_keys, found, count
            )
            self.check(count // 2)
            if pool_full:
                self._links = repacked(self._links, 4, slack=1.0, spare=1.0)
            elif done < len(changes):
                found = grown(found, len(found) + 1)
        return found[:count]

    def state(self) -> dict[str, Array]:
        return {"sweep.triangle_links": flattened(self._links)}

    def restore(self, stored: StateReader, degrees: Array, edges: Array, frontier: float) -> None:
        """`edges` are the sorted `pair_keys` of the sweep's neighbours, which these must equal."""
        links = stored.array("sweep.triangle_links", LINK, (len(edges),))
        stored.check_finite(links, "sweep.triangle_links")
        stored.check(links["since"] <= frontier, "a triangle's link is ahead of the frontier")
        stored.check_range(links["node"], 0, len(degrees) - 1, "a triangle's link")
        pairs = pair_keys(np.repeat(np.arange(len(degrees)), degrees), links["node"])
        stored.check(np.sort(pairs) == edges, "the triangles' links are not the contacts")
        self._links = from_flat(degrees, links)

    def check(self, count: int) -> None:
        if count > self._limit:
            raise LimitError(
                f"more than {self._limit:,} triangles to list at once; turn triangles off (they "
                "are still counted), or raise max_triangles"
            )


@kernel
def _list_triangles(
    changes: Array,
    first: int,
    links: Lists,
    linked_since: Array,
    sort_keys: Array,
    found: Array,
    count: int,
) -> tuple[int, int, bool]:
    """Returns the changes done and triangles found, and True if it was `links` that was full."""
    for row in range(first, len(changes)):
        change = changes[row]
        a, b = widen(change["a"]), widen(change["b"])
        if count + links.spans[a]["size"] > len(found):
            return row, count, False
        if not change["starts"]:
            _unlink(links, a, b)
            since, end = _unlink(links, b, a), change["time"]
        elif reserve(links, a, 1) and reserve(links, b, 1):
            since, end = change["time"], np.inf
        else:
            return row, count, True
        for index in range(*bounds(links, a)):
            linked_since[links.items[index]["node"]] = links.items[index]["since"]
        for index in range(*bounds(links, b)):
            third = links.items[index]
            if not np.isnan(linked_since[third["node"]]):
                start = max(since, third["since"], linked_since[third["node"]])
                found[count]["start"], found[count]["end"] = start, end
                _name_corners(found[count], sort_keys, a, b, third["node"])
                count += 1
        for index in range(*bounds(links, a)):
            linked_since[links.items[index]["node"]] = np.nan
        if change["starts"]:
            for node, other in ((a, b), (b, a)):
                link = links.items[extend(links, node)]
                link["node"], link["since"] = other, since
    return len(changes), count, False


@inner_kernel
def _unlink(links: Lists, node: int, other: int) -> float:
    index, _ = bounds(links, node)
    while links.items[index]["node"] != other:
        index += 1
    since: float = links.items[index]["since"]
    remove_at(links, node, index)
    return since


@inner_kernel
def _name_corners(triangle: Record, sort_keys: Array, a: int, b: int, c: int) -> None:
    """Put the corners in id order, given that a precedes b."""
    if precedes(sort_keys, c, b):
        b, c = c, b
        if precedes(sort_keys, b, a):
            a, b = b, a
    triangle["a"], triangle["b"], triangle["c"] = a, b, c
