"""Gives the groups their public ids, once all the changes of an instant are in.

An id goes to the group that holds most of its former members, and a group that is offered several
takes the one that it shares most with. Ties go by node id and by age, so nothing depends on the
order of the changes. The work is in proportion to the nodes that moved, whatever the groups' size.
"""

from typing import NamedTuple

from tidewalk.core.intrinsics import prefetch, unsigned, widen
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.object_ids import precedes
from tidewalk.space.records import layout
from tidewalk.space.sweep.groups import ALONE, Groups, free_group, leave

# It has had its present members `since`, and `integral` is that of size − 1 up to then. Within an
# instant: `heir` is the best group so far, which has `overlap` of its members, the first of them
# by id `least`; `tally` and `tally_least` are the same for the group being counted. For a free
# component, `tally_least` is the next free one.
COMPONENT = layout(
    id="i8",
    born="f8",
    since="f8",
    integral="f8",
    size="u4",
    heir="u4",
    overlap="u4",
    least="u4",
    tally="u4",
    tally_least="u4",
)

COMPONENT_ROW = layout(component="i8", start="f8", end="f8", size="i8")
MEMBERSHIP_ROW = layout(node="i8", component="i8", start="f8", end="f8")

# A node's move between two components (0 is none), with their sizes afterwards.
MOVE_ROW = layout(
    time="f8", origin="i8", target="i8", origin_size="u4", target_size="u4", node="u4", formed="u4"
)


class Components(NamedTuple):
    records: Array
    sort_keys: Array
    component_rows: Array
    membership_rows: Array
    move_rows: Array  # empty unless moves are wanted


@inner_kernel
def settle(state: Groups, components: Components, time: float) -> None:
    """Bring the components up to date with the groups, and write the rows that end."""
    counts = state.counts[0]
    for place in range(counts["touched"]):
        group = state.groups[state.touched[place]]
        if group["size"] == 1:
            leave(state, group["member"])
    for place in range(counts["moved"]):
        prefetch(components.sort_keys, state.moved[place] * components.sort_keys.shape[1])
        member = state.members[state.moved[place]]
        group = state.groups[member["group"]]
        member["next_arrival"], group["arrivals"] = group["arrivals"], state.moved[place]
    touched = state.touched[: counts["touched"]]
    for index in touched:
        _offer_to_arrivals(state, components, index)
    for index in touched:
        _offer_to_stayers(state, components, index)
    for index in touched:
        _claim_heir(state, components, state.groups[index]["component"])
    for index in touched:
        _resize(state, components, state.groups[index]["component"], time)
    _name_new_components(state, components, touched, time)
    _move_members(state, components, touched, time)
    for index in touched:
        _tidy(state, components, index)
    counts["moved"] = counts["touched"] = 0


@inner_kernel
def _offer_to_arrivals(state: Groups, components: Components, index: int) -> None:
    """Make a group the heir of each other component that no group so far has more of."""
    group = state.groups[index]
    node = group["arrivals"]
    while node >= 0:
        member = state.members[node]
        if member["component"] != group["component"]:
            group["strangers"] += 1
            former = components.records[member["component"]]
            if former["tally"] == 0 or precedes(components.sort_keys, node, former["tally_least"]):
                former["tally_least"] = node
            former["tally"] += 1
        node = member["next_arrival"]
    node, unoffered = group["arrivals"], widen(group["strangers"])
    while unoffered:
        member = state.members[node]
        former = components.records[member["component"]]
        if former["tally"]:
            _offer(components, former, index, former["tally"], former["tally_least"])
            unoffered -= former["tally"]
            former["tally"] = 0
        node = member["next_arrival"]


@inner_kernel
def _offer_to_stayers(state: Groups, components: Components, index: int) -> None:
    group = state.groups[index]
    former, stayers = components.records[group["component"]], group["size"] - group["strangers"]
    if group["component"] != ALONE and stayers > 0:
        # Only a tie needs the least of them, and then as many have moved as there are to look at.
        tied = stayers == former["overlap"]
        least = _least(state, components, group, group["component"]) if tied else 0
        _offer(components, former, index, stayers, least)


@inner_kernel
def _offer(components: Components, former: Record, index: int, overlap: int, least: int) -> None:
    if overlap > former["overlap"] or (
        overlap == former["overlap"] and precedes(components.sort_keys, least, former["least"])
    ):
        former["heir"], former["overlap"], former["least"] = index, overlap, least


@inner_kernel
def _least(state: Groups, components: Components, group: Record, only: int) -> int:
    """A group's first member by id, among those of the component `only` unless that is ALONE."""
    least, node = -1, group["member"]
    for _ in range(group["size"]):
        if (only == ALONE or state.members[node]["component"] == only) and (
            least < 0 or precedes(components.sort_keys, node, least)
        ):
            least = node
        node = state.rings[node]["next"]
    return least


@inner_kernel
def _claim_heir(state: Groups, components: Components, component: int) -> None:
    former = components.records[component]
    if component == ALONE or former["heir"] == ALONE:
        return
    heir = state.groups[former["heir"]]
    rival = components.records[heir["winner"]]
    if heir["winner"] == ALONE or (
        (former["overlap"], -former["id"]) > (rival["overlap"], -rival["id"])
    ):
        heir["winner"] = component


@inner_kernel
def _resize(state: Groups, components: Components, component: int, time: float) -> None:
    former = components.records[component]
    heir = state.groups[former["heir"]]
    size = heir["size"] if heir["winner"] == component else 0
    if component != ALONE and not size == former["size"] == former["overlap"]:
        close_row(state.counts[0], components, former, size, time)


@inner_kernel
def close_row(
    counts: Record, components: Components, former: Record, size: int, time: float
) -> None:
    """End the row of a component whose members change, and which will have this many."""
    row = components.component_rows[counts["component_rows"]]
    counts["component_rows"] += counts["keeps_rows"]
    row["component"], row["size"] = former["id"], former["size"]
    row["start"], row["end"] = former["since"], time
    former["integral"] += (former["size"] - 1.0) * (time - former["since"])
    former["since"], former["size"] = time, size


@inner_kernel
def _name_new_components(
    state: Groups, components: Components, touched: Array, time: float
) -> None:
    """Number the groups that won no id, in the order of their first members."""
    counts, new = state.counts[0], 0
    for index in touched:
        group = state.groups[index]
        if group["size"] and group["winner"] == ALONE:
            state.queue[new] = _least(state, components, group, ALONE)
            new += 1
    _sort_by_id(state.queue[:new], components.sort_keys)
    for node in state.queue[:new]:
        group = state.groups[state.members[node]["group"]]
        group["winner"] = new_component(counts, components, group["size"], time)


@inner_kernel
def new_component(counts: Record, components: Components, size: int, time: float) -> int:
    index: int = counts["free_component"]
    if index:
        counts["free_component"] = components.records[index]["tally_least"]
    else:
        index = counts["components"] = counts["components"] + 1
    counts["last_id"] += 1
    counts["open_components"] += 1
    born = components.records[index]
    born["id"], born["size"], born["integral"] = counts["last_id"], size, 0.0
    born["born"] = born["since"] = time
    return index


@inner_kernel
def free_component(counts: Record, component: Record, index: int) -> None:
    component["tally_least"], counts["free_component"] = counts["free_component"], index
    counts["open_components"] -= 1


@inner_kernel
def _sort_by_id(nodes: Array, sort_keys: Array) -> None:
    """Shell sort, which needs no memory."""
    gap = len(nodes)
    while gap > 1:
        gap = max(gap * 5 // 11, 1) | 1
        for end in range(gap, len(nodes)):
            node, place = nodes[end], end
            while place >= gap and precedes(sort_keys, node, nodes[place - gap]):
                nodes[place] = nodes[place - gap]
                place -= gap
            nodes[place] = node


@inner_kernel
def _move_members(state: Groups, components: Components, touched: Array, time: float) -> None:
    counts = state.counts[0]
    for index in touched:
        group = state.groups[index]
        if group["component"] != ALONE and group["component"] != group["winner"]:
            # The id went elsewhere, so even those that stayed have moved.
            node = group["member"]
            for _ in range(group["size"]):
                state.moved[counts["moved"]] = node
                counts["moved"] += 1 - state.members[node]["moved"]
                node = state.rings[node]["next"]
    for node in state.moved[: counts["moved"]]:
        member = state.members[node]
        member["moved"] = 0
        winner = state.groups[member["group"]]["winner"]
        if winner != member["component"]:
            origin, target = components.records[member["component"]], components.records[winner]
            rejoin(counts, components, node, member, target, time)
            member["component"] = winner
            if len(components.move_rows):
                _write_move(counts, components, node, origin, target, time)


@inner_kernel
def rejoin(
    counts: Record, components: Components, node: int, member: Record, target: Record, time: float
) -> None:
    """End a node's stay in its component, if it has one, and begin that in the target."""
    if member["component"] != ALONE:
        origin = components.records[member["component"]]
        row = components.membership_rows[unsigned(counts["membership_rows"])]
        counts["membership_rows"] += counts["keeps_rows"]
        row["node"], row["component"] = node, origin["id"]
        row["start"], row["end"] = member["joined"], time
        member["connected_seconds"] += origin["integral"] - member["joined_integral"]
    member["joined"], member["joined_integral"] = time, target["integral"]


@inner_kernel
def write_moves(
    counts: Record,
    components: Components,
    nodes: Array,
    origin: Record,
    target: Record,
    time: float,
) -> None:
    """If moves are wanted, write those of these nodes."""
    if len(components.move_rows):
        for node in nodes:
            _write_move(counts, components, node, origin, target, time)


@inner_kernel
def _write_move(
    counts: Record, components: Components, node: int, origin: Record, target: Record, time: float
) -> None:
    moved = components.move_rows[counts["move_rows"]]
    counts["move_rows"] += 1
    moved["time"], moved["node"], moved["formed"] = time, node, target["born"] == time
    moved["origin"], moved["origin_size"] = origin["id"], origin["size"]
    moved["target"], moved["target_size"] = target["id"], target["size"]


@inner_kernel
def _tidy(state: Groups, components: Components, index: int) -> None:
    """Free a group and its former component if they are empty, and clear their scratch."""
    group, counts = state.groups[index], state.counts[0]
    former = components.records[group["component"]]
    former["heir"] = former["overlap"] = 0
    if group["component"] != ALONE and former["size"] == 0:
        free_component(counts, former, group["component"])
    group["component"], group["touched"] = group["winner"], 0
    if group["size"] == 0:
        free_group(state, index)
