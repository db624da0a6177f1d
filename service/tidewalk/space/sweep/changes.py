"""SLOT's sweep: one pass over starts and ends gives degrees, triangles and components."""

from tidewalk.core.intrinsics import prefetch, unsigned, widen
from tidewalk.core.jit import kernel
from tidewalk.core.lists import Lists, bounds, extend, remove_at, reserve
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.lanes import LANES
from tidewalk.space.records import layout
from tidewalk.space.sweep import lone_change
from tidewalk.space.sweep.components import Components, settle
from tidewalk.space.sweep.groups import ALONE, Groups, cut_off, fresh_marks, part, unite
from tidewalk.space.sweep.neighbours import common_of_few, index_of, prefetch_neighbours
from tidewalk.space.sweep.tallies import Tallies, add_noted_triangles, count_contact, settle_degree

# The start or the end of a contact between two slots.
CHANGE = layout(time="f8", a="u4", b="u4", starts="i8")

_NEAR_AHEAD, _FAR_AHEAD = 4, 12
_FAR_BEYOND_CACHE = 50_000  # nodes; with fewer, fetching their neighbours does not pay


@kernel
def apply_changes(
    changes: Array,
    instant: int,
    done: int,
    neighbours: Lists,
    tallies: Tallies,
    state: Groups,
    components: Components,
) -> tuple[int, int, bool]:
    """Go on from the instant that begins at row `instant`, whose starts are in up to row `done`.

    Returns those two again when the outputs are full, or the neighbours' pool is (then with True).
    """
    counts, room = state.counts[0], len(tallies.degree_rows) - len(tallies.records)
    while instant < len(changes) and _most_rows(counts) < room:
        time, following = changes[unsigned(instant)]["time"], unsigned(instant + 1)
        lone = instant + 1 == len(changes) or changes[following]["time"] != time
        # Starts go first, so that a link handed from one pair to another splits nothing.
        while done < len(changes) and changes[unsigned(done)]["time"] == time:
            if done + _FAR_AHEAD < len(changes):
                _look_ahead(changes, done, neighbours, tallies, state, components)
            change = changes[unsigned(done)]
            if change["starts"]:
                if not (_has_room(neighbours, change["a"]) and _has_room(neighbours, change["b"])):
                    add_noted_triangles(tallies, counts)
                    return instant, done, True
                _start(neighbours, tallies, state, components, change, lone)
            done += 1
        for row in range(instant, done):
            if not changes[unsigned(row)]["starts"]:
                _end(neighbours, tallies, state, components, changes[unsigned(row)], lone)
        for row in range(instant, done):
            change = changes[unsigned(row)]
            for node in (change["a"], change["b"]):
                settle_degree(tallies, counts, node, neighbours.spans[node]["size"], time)
        if counts["moved"]:
            settle(state, components, time)
        instant = done
    add_noted_triangles(tallies, counts)
    return instant, done, False


@inner_kernel
def _look_ahead(
    changes: Array,
    row: int,
    neighbours: Lists,
    tallies: Tallies,
    state: Groups,
    components: Components,
) -> None:
    """Fetch what the coming changes will touch. Each stage reads what the one before fetched."""
    near, far = changes[unsigned(row + _NEAR_AHEAD)], changes[unsigned(row + _FAR_AHEAD)]
    for node in (far["a"], far["b"]):
        prefetch_neighbours(neighbours, node)
        prefetch(tallies.records, node)
        prefetch(state.members, node)
    for node in (near["a"], near["b"]):
        member = state.members[node]
        prefetch(state.groups, member["group"])
        prefetch(components.records, member["component"])
        if len(tallies.records) > _FAR_BEYOND_CACHE:
            prefetch(state.members, member["next"])
            prefetch(state.members, member["previous"])
            start, end = bounds(neighbours, widen(node))
            for other in neighbours.items[start : min(end, start + 8)]:
                prefetch(state.marks, other)
                prefetch_neighbours(neighbours, other)


@inner_kernel
def _most_rows(counts: Record) -> int:
    most = max(counts["degree_rows"], counts["component_rows"], counts["membership_rows"])
    return int(max(most, counts["move_rows"]))


@inner_kernel
def _has_room(neighbours: Lists, node: int) -> bool:
    span = neighbours.spans[node]
    return bool(span["size"] < span["capacity"] or reserve(neighbours, node, 1))


@inner_kernel
def _start(
    neighbours: Lists,
    tallies: Tallies,
    state: Groups,
    components: Components,
    change: Record,
    lone: bool,
) -> None:
    a, b, time = widen(change["a"]), widen(change["b"]), change["time"]
    common = _common_neighbours(neighbours, state, a, b)
    neighbours.items[unsigned(extend(neighbours, a))] = b
    neighbours.items[unsigned(extend(neighbours, b))] = a
    tallies.records[a]["contacts"] += 1
    tallies.records[b]["contacts"] += 1
    count_contact(tallies, state.counts[0], a, b, state.queue[:common], time, 1)
    if common:
        return
    one, other = state.members[a]["group"], state.members[b]["group"]
    if lone and one != other:
        lone_change.merge(state, components, a, b, time)
    elif one != other or one == ALONE:
        unite(state, a, b)


@inner_kernel
def _end(
    neighbours: Lists,
    tallies: Tallies,
    state: Groups,
    components: Components,
    change: Record,
    lone: bool,
) -> None:
    a, b, time = widen(change["a"]), widen(change["b"]), change["time"]
    common = _common_neighbours(neighbours, state, a, b)
    index_of_b, index_of_a = index_of(neighbours, a, b), index_of(neighbours, b, a)
    remove_at(neighbours, a, index_of_b)
    remove_at(neighbours, b, index_of_a)
    count_contact(tallies, state.counts[0], a, b, state.queue[:common], time, -1)
    if common:  # so the two are still connected
        return
    first, count = cut_off(state, neighbours, a, b)
    if lone and 0 < 2 * count < state.groups[state.members[a]["group"]]["size"]:
        lone_change.split(state, components, first, count, time)
    else:
        part(state, first, count)


@inner_kernel
def _common_neighbours(neighbours: Lists, state: Groups, a: int, b: int) -> int:
    """Put them in the queue, and count them."""
    if max(neighbours.spans[a]["size"], neighbours.spans[b]["size"]) <= LANES:
        return common_of_few(neighbours, a, b, state.queue)
    mark, common = fresh_marks(state), 0
    for index in range(*bounds(neighbours, a)):
        state.marks[neighbours.items[unsigned(index)]] = mark
    for index in range(*bounds(neighbours, b)):
        node = state.queue[unsigned(common)] = neighbours.items[unsigned(index)]
        common += state.marks[node] == mark
    return common
