"""Merges and splits components at an instant that has no other change, which is the usual case.

It is then plain which side keeps the id, so the members of the other can move in one pass. The
outcome is that of `components.settle`, to which all other cases are left.
"""

from tidewalk.core.intrinsics import prefetch, unsigned, widen
from tidewalk.space.compiled import inner_kernel
from tidewalk.space.sweep.components import (
    Components,
    close_row,
    free_component,
    new_component,
    rejoin,
    write_moves,
)
from tidewalk.space.sweep.groups import ALONE, Groups, free_group, new_group, splice, unlink


@inner_kernel
def merge(state: Groups, components: Components, a: int, b: int, time: float) -> None:
    """Join the components of two nodes that were not connected, and are not both alone."""
    members, rings, records, counts = (
        state.members,
        state.rings,
        components.records,
        state.counts[0],
    )
    own, other = records[members[a]["component"]], records[members[b]["component"]]
    stays = (own["size"] > other["size"]) | (
        (own["size"] == other["size"]) & (own["id"] < other["id"])
    )
    a, b = (b, a) if stays else (a, b)
    source, group = members[a]["group"], members[b]["group"]
    former, component = members[a]["component"], members[b]["component"]
    origin, target = records[former], records[component]
    count = max(widen(origin["size"]), 1)
    state.groups[group]["size"] += count
    close_row(counts, components, target, state.groups[group]["size"], time)
    if former == ALONE:
        rings[a]["next"] = rings[a]["previous"] = a
    else:
        close_row(counts, components, origin, 0, time)
        free_component(counts, origin, former)
        free_group(state, source)
    # Going round the ring both ways in turn halves the wait for memory.
    node, waiting = a, widen(rings[a]["previous"])
    for place in range(count):
        member, ring, state.moved[place] = members[unsigned(node)], rings[unsigned(node)], node
        rejoin(counts, components, node, member, target, time)
        member["group"], member["component"] = group, component
        node, waiting = waiting, widen(ring["previous"] if place & 1 else ring["next"])
    splice(rings, a, b)
    write_moves(counts, components, state.moved[:count], origin, target, time)


@inner_kernel
def split(state: Groups, components: Components, first: int, count: int, time: float) -> None:
    """Take so many nodes of the queue, which are under half of their component, out of it."""
    members, counts, nodes = state.members, state.counts[0], state.queue[first : first + count]
    for node in nodes:
        prefetch(members, node)
        prefetch(state.rings, node)
    source = state.groups[members[nodes[0]]["group"]]
    origin = components.records[source["component"]]
    source["size"] -= count
    close_row(counts, components, origin, source["size"], time)
    group = component = ALONE
    if count > 1:
        group, component = new_group(state), new_component(counts, components, count, time)
        formed = state.groups[group]
        formed["size"], formed["member"], formed["component"] = count, nodes[0], component
    target, previous = components.records[component], nodes[0]
    for node in nodes:
        member = members[node]
        unlink(state.rings, source, node)
        rejoin(counts, components, node, member, target, time)
        member["group"], member["component"] = group, component
        state.rings[node]["previous"], state.rings[previous]["next"] = previous, node
        previous = node
    state.rings[nodes[0]]["previous"], state.rings[previous]["next"] = previous, nodes[0]
    write_moves(counts, components, nodes, origin, target, time)
