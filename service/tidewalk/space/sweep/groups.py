"""Keeps track of which nodes are connected, as edges are added and removed one at a time.

A group is a connected set of two or more nodes, and has no meaning outside the sweep. Every node
that changes group is logged, so that `components.settle` can name the outcome of a whole instant.
"""

from typing import NamedTuple

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.lists import Lists, bounds
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.records import layout
from tidewalk.space.sweep.neighbours import prefetch_neighbours

ALONE = 0  # the group and the component of a node that has none

_LAST_MARK = 65_534  # marks have 16 bits, so that those of a million nodes keep to the cache

# `next` and `previous` ring a group's members. `component` is the node's as of the last instant:
# it `joined` then, when the component's integral stood at `joined_integral`.
MEMBER = layout(
    joined="f8",
    joined_integral="f8",
    connected_seconds="f8",
    group="u4",
    component="u4",
    next="u4",
    previous="u4",
    next_arrival="i4",
    moved="u4",
)

# `member` is any one of them, or for a free group the next free one. Within an instant: `arrivals`
# heads a list of those that moved in, `strangers` of them from other components, and `winner` is
# the component that it will be.
GROUP = layout(
    size="u4",
    member="u4",
    component="u4",
    touched="u4",
    arrivals="i4",
    strangers="u4",
    winner="u4",
    least="u4",
)

COUNTS = layout(
    stamp="i8",
    moved="i8",
    touched="i8",
    groups="i8",
    free_group="i8",
    components="i8",
    free_component="i8",
    last_id="i8",
    open_components="i8",
    open_contacts="i8",
    open_triangles="i8",
    degree_rows="i8",
    component_rows="i8",
    membership_rows="i8",
    move_rows="i8",
)


class Groups(NamedTuple):
    members: Array
    groups: Array
    counts: Array  # one record
    marks: Array  # a node is marked while this equals the stamp in use
    moved: Array  # the nodes that changed group in this instant
    touched: Array  # the groups that they left or joined
    queue: Array  # scratch, with a place for every node


@inner_kernel
def unite(state: Groups, a: int, b: int) -> None:
    """An edge has been added: move the smaller side into the larger."""
    small, large = state.members[a]["group"], state.members[b]["group"]
    if small == large != ALONE:
        return
    if state.groups[small]["size"] > state.groups[large]["size"]:
        small, large, a, b = large, small, b, a
    if large == ALONE:
        large = _new_group(state)
        _enter(state, b, large)
    if small == ALONE:
        _enter(state, a, large)
        return
    source, target = _touched(state, small), _touched(state, large)
    # Going round the ring both ways at once halves the wait for memory.
    forward, backward = a, widen(state.members[a]["previous"])
    for _ in range((source["size"] + 1) // 2):
        _relabel(state, forward, large)
        _relabel(state, backward, large)
        forward, backward = state.members[forward]["next"], state.members[backward]["previous"]
    _splice(state.members, a, b)
    source["size"], target["size"] = 0, target["size"] + source["size"]


@inner_kernel
def part(state: Groups, neighbours: Lists, a: int, b: int) -> None:
    """An edge is gone: search from both ends in turn, until they meet or one side runs out."""
    queue, stamp = state.queue, fresh_marks(state)
    # One side's queue grows up from the front, and the other's down from the back.
    mark, first, head, tail, step = stamp - 1, 0, 0, 1, 1
    other = (stamp, len(queue) - 1, len(queue) - 1, len(queue) - 2, -1)
    queue[0], queue[-1] = a, b
    state.marks[a], state.marks[b] = mark, other[0]
    while True:
        start, end = bounds(neighbours, widen(queue[head]))
        head += step
        for index in range(start, end):
            node = neighbours.items[index]
            seen = state.marks[node]
            if seen == other[0]:
                return
            state.marks[node] = mark
            queue[tail] = node
            prefetch_neighbours(neighbours, node)
            tail += step * (seen != mark)
        if head == tail:
            break
        (mark, first, head, tail, step), other = other, (mark, first, head, tail, step)
    for place in range(first, tail, step):
        prefetch(state.members, queue[place])
    group = _new_group(state) if tail != first + step else ALONE
    for place in range(first, tail, step):
        leave(state, queue[place])
        if group != ALONE:
            _enter(state, queue[place], group)


@inner_kernel
def fresh_marks(state: Groups) -> int:
    """A mark that no node has, and nor has the one below it."""
    counts = state.counts[0]
    if counts["stamp"] >= _LAST_MARK:
        for node in range(len(state.marks)):
            state.marks[node] = 0
        counts["stamp"] = 0
    counts["stamp"] += 2
    return int(counts["stamp"])


@inner_kernel
def leave(state: Groups, node: int) -> None:
    """Take a node out of its group."""
    members, member = state.members, state.members[node]
    origin = _touched(state, member["group"])
    origin["size"] -= 1
    origin["member"] = members[member["previous"]]["next"] = member["next"]
    members[member["next"]]["previous"] = member["previous"]
    _relabel(state, node, ALONE)


@inner_kernel
def _enter(state: Groups, node: int, index: int) -> None:
    """Put a node that is alone into a group."""
    group = _touched(state, index)
    state.members[node]["next"] = state.members[node]["previous"] = node
    if group["size"]:
        _splice(state.members, node, group["member"])
    group["member"] = node
    group["size"] += 1
    _relabel(state, node, index)


@inner_kernel
def _splice(members: Array, one: int, other: int) -> None:
    """Make one ring of the two that these nodes are in."""
    after_one, after_other = members[one]["next"], members[other]["next"]
    members[one]["next"], members[after_other]["previous"] = after_other, one
    members[other]["next"], members[after_one]["previous"] = after_one, other


@inner_kernel
def _relabel(state: Groups, node: int, group: int) -> None:
    member, counts = state.members[node], state.counts[0]
    state.moved[counts["moved"]] = node
    counts["moved"] += 1 - member["moved"]
    member["moved"], member["group"] = 1, group


@inner_kernel
def _touched(state: Groups, index: int) -> Record:
    """A group, which is noted as changed in this instant."""
    group, counts = state.groups[index], state.counts[0]
    if not group["touched"]:
        group["touched"], group["arrivals"], group["strangers"], group["winner"] = 1, -1, 0, ALONE
        state.touched[counts["touched"]] = index
        counts["touched"] += 1
    return group


@inner_kernel
def _new_group(state: Groups) -> int:
    counts = state.counts[0]
    index: int = counts["free_group"]
    if index:
        counts["free_group"] = state.groups[index]["member"]
    else:
        index = counts["groups"] = counts["groups"] + 1
    return index
