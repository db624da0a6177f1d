"""SLOT's sweep: one pass over starts and ends gives degrees, triangles and components."""

from tidewalk.core.intrinsics import prefetch, unsigned, widen
from tidewalk.core.jit import kernel
from tidewalk.core.lists import Lists, bounds, extend, reserve
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.lanes import LANES
from tidewalk.space.records import layout
from tidewalk.space.sweep import lone_change
from tidewalk.space.sweep.components import Components, settle
from tidewalk.space.sweep.groups import ALONE, Groups, cut_off, fresh_marks, part, unite
from tidewalk.space.sweep.neighbours import (
    link_or_unlink,
    prefetch_home,
    remove_neighbour,
)
from tidewalk.space.sweep.scouting import SCOUTED, Scout, scout_ahead
from tidewalk.space.sweep.tallies import Tallies, add_noted_triangles, count_contact, settle_degree

# The start or the end of a contact between two slots.
CHANGE = layout(time="f8", a="u4", b="u4", starts="i8")

_LOOK_AHEAD = 12


@kernel
def apply_changes(
    changes: Array,
    instant: int,
    done: int,
    neighbours: Lists,
    tallies: Tallies,
    state: Groups,
    components: Components,
    scout: Scout,
) -> tuple[int, int, bool]:
    """Go on from the instant that begins at row `instant`, whose starts are in up to row `done`.

    Returns those two again when the outputs are full, or the neighbours' pool is (then with True).
    """
    counts, room = state.counts[0], len(tallies.degree_rows) - len(tallies.records)
    while instant < len(changes) and _most_rows(counts) < room:
        time, stop = changes[unsigned(instant)]["time"], done + 1
        while stop < len(changes) and changes[unsigned(stop)]["time"] == time:
            stop += 1
        lone = stop == instant + 1
        # Starts go first, so that a link handed from one pair to another splits nothing.
        for turn in range(2 - lone):
            for row in range(instant if turn else done, stop):
                if row % SCOUTED == 0 and len(scout.scratch):
                    scout_ahead(changes[row : row + SCOUTED], neighbours, state, scout)
                if row + _LOOK_AHEAD < len(changes):
                    _look_ahead(
                        changes[unsigned(row + _LOOK_AHEAD)], neighbours, tallies, state, scout
                    )
                change = changes[unsigned(row)]
                due = (change["starts"] ^ turn) + lone
                if due and not _apply(neighbours, tallies, state, components, change, lone):
                    add_noted_triangles(tallies, counts)
                    return instant, row, True
        for row in range(instant, stop):
            a, b = changes[unsigned(row)]["a"], changes[unsigned(row)]["b"]
            settle_degree(tallies, counts, a, neighbours.spans[a]["size"], time)
            settle_degree(tallies, counts, b, neighbours.spans[b]["size"], time)
        if counts["moved"]:
            settle(state, components, time)
        instant = done = stop
    add_noted_triangles(tallies, counts)
    return instant, done, False


@inner_kernel
def _look_ahead(
    change: Record, neighbours: Lists, tallies: Tallies, state: Groups, scout: Scout
) -> None:
    for node in (change["a"], change["b"]):
        prefetch(neighbours.spans, node)
        prefetch_home(neighbours, node)
        prefetch(tallies.records, node)
        if not len(scout.scratch):
            prefetch(state.members, node)


@inner_kernel
def _most_rows(counts: Record) -> int:
    most = max(counts["degree_rows"], counts["component_rows"], counts["membership_rows"])
    return int(max(most, counts["move_rows"]))


@inner_kernel
def _has_room(neighbours: Lists, node: int) -> bool:
    span = neighbours.spans[node]
    return bool(span["size"] < span["capacity"] or reserve(neighbours, node, 1))


@inner_kernel
def _apply(
    neighbours: Lists,
    tallies: Tallies,
    state: Groups,
    components: Components,
    change: Record,
    lone: bool,
) -> bool:
    """Start or end a contact. False, with nothing done, if the neighbours' pool is full."""
    a, b, time, starts = widen(change["a"]), widen(change["b"]), change["time"], change["starts"]
    if max(neighbours.spans[change["a"]]["size"], neighbours.spans[change["b"]]["size"]) < LANES:
        common = link_or_unlink(neighbours, a, b, starts, state.queue)
    else:
        if starts and not (_has_room(neighbours, a) and _has_room(neighbours, b)):
            return False
        common = _common_neighbours(neighbours, state, a, b)
        for node, other in ((a, b), (b, a)):
            if starts:
                neighbours.items[unsigned(extend(neighbours, node))] = other
            else:
                remove_neighbour(neighbours, node, other)
    tallies.records[change["a"]]["contacts"] += starts
    tallies.records[change["b"]]["contacts"] += starts
    count_contact(tallies, state.counts[0], a, b, state.queue, common, time, 2 * starts - 1)
    if common:  # so the two are connected with this contact and without it
        return True
    if starts:
        _connect(state, components, a, b, time, lone)
    else:
        _disconnect(neighbours, state, components, a, b, time, lone)
    return True


@inner_kernel
def _connect(
    state: Groups, components: Components, a: int, b: int, time: float, lone: bool
) -> None:
    one, other = state.members[a]["group"], state.members[b]["group"]
    if lone and one != other:
        lone_change.merge(state, components, a, b, time)
    elif one != other or one == ALONE:
        unite(state, a, b)


@inner_kernel
def _disconnect(
    neighbours: Lists,
    state: Groups,
    components: Components,
    a: int,
    b: int,
    time: float,
    lone: bool,
) -> None:
    first, count = cut_off(state, neighbours, a, b)
    if lone and 0 < 2 * count < state.groups[state.members[a]["group"]]["size"]:
        lone_change.split(state, components, first, count, time)
    else:
        part(state, first, count)


@inner_kernel
def _common_neighbours(neighbours: Lists, state: Groups, a: int, b: int) -> int:
    """Put them in the queue, and count them."""
    mark, common = fresh_marks(state), 0
    for index in range(*bounds(neighbours, a)):
        state.marks[neighbours.items[unsigned(index)]] = mark
    for index in range(*bounds(neighbours, b)):
        node = state.queue[unsigned(common)] = neighbours.items[unsigned(index)]
        common += state.marks[node] == mark
    return common
