"""Lists each triangle's start and end, for those who ask. The sweep counts them without it."""

from typing import NamedTuple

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
from tidewalk.space.records import MAX_COUNT, MAX_TIME, layout, pair_keys
from tidewalk.space.sorting import order_by

LINK = layout(since="f8", node="i8")
_UNLISTED = 2 * MAX_TIME  # the `since` of a contact whose triangles are left out

_THINNED = "sweep.listed_triangles"  # stored only while some may be left out

# A start, whose `end` is infinite, or an end.
TRIANGLE = layout(start="f8", end="f8", a="i8", b="i8", c="i8")


class _Progress(NamedTuple):
    changes: int
    triangles: int
    room: float  # for more triangles to start
    unlisted_ended: bool


class TooManyTriangles(LimitError):
    """More than `max_triangles`."""


class Triangles:
    """Keeps its own lists of neighbours, which also say since when each contact has lasted."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._links = empty_lists(LINK)
        self._linked_since = np.zeros(0)
        self._listed: int | None = None  # while it thins: the open triangles that it has listed

    def thin(self, open_count: int) -> None:
        """Leave out the contacts whose triangles might not fit, until the last such has ended."""
        self._listed = open_count if self._listed is None else self._listed

    def run(self, changes: Array, sort_keys: Array) -> Array:
        """The triangles that start and end with whole instants of changes in time order."""
        self._links = with_owners(self._links, len(sort_keys))
        self._linked_since = grown(self._linked_since, len(sort_keys), np.nan)
        # Ends go first, so that no triangle is made of contacts that never overlapped.
        changes = changes.take(order_by(changes["time"], changes["starts"]))
        found = np.zeros(len(changes), TRIANGLE)
        room = np.inf if self._listed is None else float(self._limit - self._listed)
        progress = _Progress(0, 0, room, False)
        while progress.changes < len(changes):
            reached, pool_full = _list_triangles(
                changes, progress, self._links, self._linked_since, sort_keys, found
            )
            progress = _Progress(*reached)
            self.check(progress.triangles // 2)
            if pool_full:
                self._links = repacked(self._links, 4, slack=1.0, spare=1.0)
            elif progress.changes < len(changes):
                found = grown(found, len(found) + 1)
        found = found[: progress.triangles]
        if self._listed is not None:
            self._listed += 2 * int(np.count_nonzero(found["end"] == np.inf)) - len(found)
            if progress.unlisted_ended and _UNLISTED not in flattened(self._links)["since"]:
                self._listed = None
        return found

    def state(self) -> dict[str, Array]:
        thinned = {} if self._listed is None else {_THINNED: np.array([self._listed])}
        return {"sweep.triangle_links": flattened(self._links)} | thinned

    def restore(self, stored: StateReader, degrees: Array, edges: Array, frontier: float) -> None:
        """`edges` are the sorted `pair_keys` of the sweep's neighbours, which these must equal."""
        links = stored.array("sweep.triangle_links", LINK, (len(edges),))
        stored.check_finite(links, "sweep.triangle_links")
        possible = links["since"] <= frontier
        if _THINNED in stored.state.arrays:
            self._listed = listed = stored.scalar(_THINNED, np.int64)
            stored.check(0 <= listed <= MAX_COUNT, f"{_THINNED} is out of range")
            possible |= links["since"] == _UNLISTED
        stored.check(possible, "a triangle's link is ahead of the frontier")
        stored.check_range(links["node"], 0, len(degrees) - 1, "a triangle's link")
        pairs = pair_keys(np.repeat(np.arange(len(degrees)), degrees), links["node"])
        stored.check(np.sort(pairs) == edges, "the triangles' links are not the contacts")
        self._links = from_flat(degrees, links)

    def check(self, count: int) -> None:
        if count > self._limit and self._listed is None:
            raise TooManyTriangles(
                f"more than {self._limit:,} triangles to list at once; turn triangles off (they "
                "are still counted), or raise max_triangles"
            )


@kernel
def _list_triangles(
    changes: Array,
    progress: _Progress,
    links: Lists,
    linked_since: Array,
    sort_keys: Array,
    found: Array,
) -> tuple[tuple[int, int, float, bool], bool]:
    """Returns the new `progress`, and True if it was `links` that was full."""
    first, count, room, unlisted_ended = progress
    for row in range(first, len(changes)):
        change = changes[row]
        a, b = widen(change["a"]), widen(change["b"])
        if count + links.spans[a]["size"] > len(found):
            return (row, count, room, unlisted_ended), False
        if not change["starts"]:
            _unlink(links, a, b)
            since, end = _unlink(links, b, a), change["time"]
            unlisted_ended |= since == _UNLISTED
        elif reserve(links, a, 1) and reserve(links, b, 1):
            # A crowd's triangles grow as this cube, so it stops early, and leaves room for others.
            fits = float(max(links.spans[a]["size"], links.spans[b]["size"])) ** 3 <= room
            since, end = change["time"] if fits else _UNLISTED, np.inf
        else:
            return (row, count, room, unlisted_ended), True
        if since != _UNLISTED:
            closed = _write_triangles(
                links, linked_since, sort_keys, a, b, since, end, found[count:]
            )
            count, room = count + closed, room - closed * change["starts"]
        if change["starts"]:
            for node, other in ((a, b), (b, a)):
                link = links.items[extend(links, node)]
                link["node"], link["since"] = other, since
    return (len(changes), count, room, unlisted_ended), False


@inner_kernel
def _write_triangles(
    links: Lists,
    linked_since: Array,
    sort_keys: Array,
    a: int,
    b: int,
    since: float,
    end: float,
    found: Array,
) -> int:
    """Write the triangles of one contact, and count them."""
    count = 0
    for index in range(*bounds(links, a)):
        linked_since[links.items[index]["node"]] = links.items[index]["since"]
    for index in range(*bounds(links, b)):
        third = links.items[index]
        if linked_since[third["node"]] < _UNLISTED and third["since"] < _UNLISTED:
            start = max(since, third["since"], linked_since[third["node"]])
            found[count]["start"], found[count]["end"] = start, end
            _name_corners(found[count], sort_keys, a, b, third["node"])
            count += 1
    for index in range(*bounds(links, a)):
        linked_since[links.items[index]["node"]] = np.nan
    return count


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
