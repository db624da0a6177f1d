"""Keeps track of which nodes are connected, as edges are added and removed one at a time.

A group is a connected set of two or more nodes, and has no meaning outside the sweep. Every node
that changes group is logged, so that `components.settle` can name the outcome of a whole instant.
"""

from typing import NamedTuple

from tidewalk.core.intrinsics import prefetch, unsigned, widen
from tidewalk.core.lists import Lists, bounds
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.records import layout
from tidewalk.space.sweep.neighbours import FEW, at_home, has_few_at_home, prefetch_home

ALONE = 0  # the group and the component of a node that has none

FAR_BEYOND_CACHE = 150_000  # nodes; with fewer, to fetch far ahead does not pay

_LOOK_AHEAD = 3
_LAST_MARK = 65_534  # marks have 16 bits, so that those of a million nodes keep to the cache

# A group's members form a ring. It lies apart, so that the way round it keeps to the cache.
RING = layout(next="u4", previous="u4")

# `component` is the node's as of the last instant: it `joined` then, when the component's integral
# stood at `joined_integral`.
MEMBER = layout(
    joined="f8",
    joined_integral="f8",
    connected_seconds="f8",
    group="u4",
    component="u4",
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
    notes="i8",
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
    keeps_rows="i8",  # if 0, each row of an interval is written over the one before
)


class Groups(NamedTuple):
    members: Array
    rings: Array
    groups: Array
    counts: Array  # one record
    marks: Array  # a node is marked while this equals the stamp in use
    moved: Array  # the nodes that changed group in this instant
    touched: Array  # the groups that they left or joined
    queue: Array  # scratch, either half of which can take all the nodes


@inner_kernel
def unite(state: Groups, a: int, b: int) -> None:
    """An edge has joined two nodes that were not connected: move the smaller side over."""
    small, large = state.members[a]["group"], state.members[b]["group"]
    if state.groups[small]["size"] > state.groups[large]["size"]:
        small, large, a, b = large, small, b, a
    if large == ALONE:
        large = new_group(state)
        _enter(state, b, large)
    if small == ALONE:
        _enter(state, a, large)
        return
    source, target = _touched(state, small), _touched(state, large)
    # Going round the ring both ways at once halves the wait for memory.
    forward, backward = a, widen(state.rings[a]["previous"])
    for _ in range((source["size"] + 1) // 2):
        _relabel(state, forward, large)
        _relabel(state, backward, large)
        forward, backward = state.rings[forward]["next"], state.rings[backward]["previous"]
    splice(state.rings, a, b)
    source["size"], target["size"] = 0, target["size"] + source["size"]


@inner_kernel
def cut_off(state: Groups, neighbours: Lists, a: int, b: int) -> tuple[int, int]:
    """An edge is gone: search from both ends in turn, until they meet or one side runs out.

    Returns where in the queue that side's nodes begin, and their count, which is 0 if they met.
    """
    queue, stamp, half = state.queue, fresh_marks(state), len(state.queue) // 2
    queue[0], queue[half] = a, b
    state.marks[a], state.marks[b] = stamp - 1, stamp
    step, one, other = 0, 1, half + 1
    while True:
        if len(state.marks) > FAR_BEYOND_CACHE:
            prefetch_around(state, neighbours, queue[unsigned(min(step + _LOOK_AHEAD, one - 1))])
            prefetch_around(
                state, neighbours, queue[unsigned(min(half + step + _LOOK_AHEAD, other - 1))]
            )
        met, one = _visit(state, neighbours, queue[unsigned(step)], one, stamp - 1, stamp)
        also_met, other = _visit(
            state, neighbours, queue[unsigned(half + step)], other, stamp, stamp - 1
        )
        step += 1
        if met | also_met:
            return 0, 0
        if (one == step) | (other == half + step):
            return (0 if one == step else half), step


@inner_kernel
def prefetch_around(state: Groups, neighbours: Lists, node: int) -> None:
    """Fetch what a search reads when it visits this node, and those that it finds there."""
    for place in range(FEW):
        prefetch(state.marks, at_home(neighbours, node, place))
        prefetch_home(neighbours, at_home(neighbours, node, place))


@inner_kernel
def _visit(
    state: Groups, neighbours: Lists, node: int, tail: int, mark: int, other_mark: int
) -> tuple[bool, int]:
    """Mark a node's neighbours, and queue the new ones. Also says if they meet the other search."""
    met = False
    if not has_few_at_home(neighbours, node):
        for index in range(*bounds(neighbours, node)):
            other = state.queue[unsigned(tail)] = neighbours.items[unsigned(index)]
            seen, state.marks[other] = state.marks[other], mark
            met, tail = met | (seen == other_mark), tail + (seen != mark)
            prefetch_home(neighbours, other)
        return met, tail
    # The padding is marked already, so these loops are of one length and have no branch to guess.
    for place in range(FEW):
        other = state.queue[unsigned(tail)] = at_home(neighbours, node, place)
        seen = state.marks[unsigned(other)]
        met, tail = met | (seen == other_mark), tail + (seen != mark)
        prefetch_home(neighbours, other)
    for place in range(FEW):
        state.marks[unsigned(at_home(neighbours, node, place))] = mark
    return met, tail


@inner_kernel
def part(state: Groups, first: int, count: int) -> None:
    """Move so many nodes of the queue out of their group, into one of their own."""
    group = new_group(state) if count > 1 else ALONE
    for node in state.queue[first : first + count]:
        leave(state, node)
        if group != ALONE:
            _enter(state, node, group)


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
    member = state.members[node]
    origin = _touched(state, member["group"])
    origin["size"] -= 1
    unlink(state.rings, origin, node)
    _relabel(state, node, ALONE)


@inner_kernel
def unlink(rings: Array, group: Record, node: int) -> None:
    """Close a group's ring without this member."""
    following, previous = rings[unsigned(node)]["next"], rings[unsigned(node)]["previous"]
    group["member"] = rings[previous]["next"] = following
    rings[following]["previous"] = previous


@inner_kernel
def _enter(state: Groups, node: int, index: int) -> None:
    """Put a node that is alone into a group."""
    group = _touched(state, index)
    state.rings[node]["next"] = state.rings[node]["previous"] = node
    if group["size"]:
        splice(state.rings, node, group["member"])
    group["member"] = node
    group["size"] += 1
    _relabel(state, node, index)


@inner_kernel
def splice(rings: Array, one: int, other: int) -> None:
    """Make one ring of the two that these nodes are in."""
    after_one, after_other = rings[one]["next"], rings[other]["next"]
    rings[one]["next"], rings[after_other]["previous"] = after_other, one
    rings[other]["next"], rings[after_one]["previous"] = after_one, other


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
def new_group(state: Groups) -> int:
    counts = state.counts[0]
    index: int = counts["free_group"]
    if index:
        counts["free_group"] = state.groups[index]["member"]
    else:
        index = counts["groups"] = counts["groups"] + 1
    return index


@inner_kernel
def free_group(state: Groups, index: int) -> None:
    group, counts = state.groups[index], state.counts[0]
    group["size"], group["component"] = 0, ALONE
    group["member"], counts["free_group"] = counts["free_group"], index
