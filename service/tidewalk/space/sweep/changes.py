"""SLOT's sweep: one pass over starts and ends gives degrees, triangles and components."""

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import kernel
from tidewalk.core.lists import Lists, bounds, extend, remove_at, reserve
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.records import layout
from tidewalk.space.sweep.components import (
    Components,
    settle,
)
from tidewalk.space.sweep.groups import Groups, fresh_marks, part, unite
from tidewalk.space.sweep.neighbours import prefetch_neighbours

# The start or the end of a contact between two slots.
CHANGE = layout(time="f8", a="u4", b="u4", starts="i8")

# A node's counts and integrals.
# Each integral is complete up to its `since`. `degree` is as of the last instant.
TALLY = layout(
    triangles="i8",
    triangles_since="f8",
    triangle_seconds="f8",
    degree="i8",
    degree_since="f8",
    contact_seconds="f8",
    contacts="i8",
)

DEGREE_ROW = layout(node="i8", start="f8", end="f8", degree="i8")

_FAR_BEYOND_CACHE = 50_000  # nodes; with fewer, fetching their neighbours does not pay


@kernel
def apply_changes(
    changes: Array,
    instant: int,
    done: int,
    neighbours: Lists,
    tallies: Array,
    state: Groups,
    components: Components,
    degree_rows: Array,
) -> tuple[int, int, bool]:
    """Go on from the instant that begins at row `instant`, whose starts are in up to row `done`.

    Returns those two again when the outputs are full, or the neighbours' pool is (then with True).
    """
    counts = state.counts[0]
    while instant < len(changes) and _most_rows(counts) + len(tallies) < len(degree_rows):
        time = changes[instant]["time"]
        # Starts go first, so that a link handed from one pair to another splits nothing.
        while done < len(changes) and changes[done]["time"] == time:
            if done + 10 < len(changes):
                _look_ahead(changes[done:], neighbours, tallies, state, components)
            a, b = widen(changes[done]["a"]), widen(changes[done]["b"])
            if changes[done]["starts"]:
                if not (reserve(neighbours, a, 1) and reserve(neighbours, b, 1)):
                    return instant, done, True
                _start(neighbours, tallies, state, a, b, time)
            done += 1
        for row in range(instant, done):
            if not changes[row]["starts"]:
                _end(neighbours, tallies, state, changes[row]["a"], changes[row]["b"], time)
        for row in range(instant, done):
            _settle_degree(neighbours, tallies, counts, degree_rows, changes[row]["a"], time)
            _settle_degree(neighbours, tallies, counts, degree_rows, changes[row]["b"], time)
        if counts["moved"]:
            settle(state, components, time)
        instant = done
    return instant, done, False


@inner_kernel
def _look_ahead(
    coming: Array, neighbours: Lists, tallies: Array, state: Groups, components: Components
) -> None:
    """Fetch what the coming changes will touch. Each stage reads what the one before fetched."""
    for node in (coming[9]["a"], coming[9]["b"]):
        prefetch_neighbours(neighbours, node)
        prefetch(tallies, node)
        prefetch(state.members, node)
    for node in (coming[4]["a"], coming[4]["b"]):
        member = state.members[node]
        prefetch(state.groups, member["group"])
        prefetch(components.records, member["component"])
        if len(tallies) > _FAR_BEYOND_CACHE:
            start, end = bounds(neighbours, widen(node))
            for other in neighbours.items[start : min(end, start + 8)]:
                prefetch(state.marks, other)
                prefetch(tallies, other)
                prefetch_neighbours(neighbours, other)


@inner_kernel
def _most_rows(counts: Record) -> int:
    most = max(counts["degree_rows"], counts["component_rows"], counts["membership_rows"])
    return int(max(most, counts["move_rows"]))


@inner_kernel
def _start(neighbours: Lists, tallies: Array, state: Groups, a: int, b: int, time: float) -> None:
    for node, other in ((a, b), (b, a)):
        neighbours.items[extend(neighbours, node)] = other
        tallies[node]["contacts"] += 1
    common, _, _ = _common_neighbours(neighbours, state, a, b)
    _count_triangles(tallies, state, a, b, common, time, 1)
    if not common:
        unite(state, a, b)


@inner_kernel
def _end(neighbours: Lists, tallies: Array, state: Groups, a: int, b: int, time: float) -> None:
    common, index_of_b, index_of_a = _common_neighbours(neighbours, state, a, b)
    remove_at(neighbours, a, index_of_b)
    remove_at(neighbours, b, index_of_a)
    _count_triangles(tallies, state, a, b, common, time, -1)
    # With a common neighbour, the two are still connected.
    if not common:
        part(state, neighbours, a, b)


@inner_kernel
def _common_neighbours(neighbours: Lists, state: Groups, a: int, b: int) -> tuple[int, int, int]:
    """Put them in the queue. Returns their count, and where b is in a's list and a in b's."""
    mark, common, index_of_b, index_of_a = fresh_marks(state), 0, 0, 0
    start, end = bounds(neighbours, a)
    for index in range(start, end):
        node = neighbours.items[index]
        state.marks[node] = mark
        index_of_b += index * (node == b)
    start, end = bounds(neighbours, b)
    for index in range(start, end):
        node = state.queue[common] = neighbours.items[index]
        common += state.marks[node] == mark
        index_of_a += index * (node == a)
    return common, index_of_b, index_of_a


@inner_kernel
def _count_triangles(
    tallies: Array, state: Groups, a: int, b: int, common: int, time: float, sign: int
) -> None:
    """Add or take away a contact, and its triangles with the `common` nodes in the queue."""
    for place in range(common):
        _add_triangles(tallies[state.queue[place]], time, sign)
    _add_triangles(tallies[a], time, sign * common)
    _add_triangles(tallies[b], time, sign * common)
    state.counts[0]["open_contacts"] += sign
    state.counts[0]["open_triangles"] += sign * common


@inner_kernel
def _add_triangles(tally: Record, time: float, count: int) -> None:
    tally["triangle_seconds"] += tally["triangles"] * (time - tally["triangles_since"])
    tally["triangles_since"] = time
    tally["triangles"] += count


@inner_kernel
def _settle_degree(
    neighbours: Lists, tallies: Array, counts: Record, rows: Array, node: int, time: float
) -> None:
    tally, degree = tallies[node], neighbours.spans[node]["size"]
    if degree == tally["degree"]:
        return
    row = rows[counts["degree_rows"]]
    counts["degree_rows"] += tally["degree"] > 0
    row["node"], row["degree"] = node, tally["degree"]
    row["start"], row["end"] = tally["degree_since"], time
    tally["contact_seconds"] += tally["degree"] * (time - tally["degree_since"])
    tally["degree"], tally["degree_since"] = degree, time
