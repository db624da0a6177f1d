"""Finds the walks that a change affects, and the step at which each must be cut.

Think of a step as a point drawn uniformly from the mass of all the arcs out of a node. A change
takes some mass away and adds some. Then, for each stored step:

1. If its point was taken away, the step is *lost*, and is drawn again from all the mass.
2. Otherwise the new mass *claims* it, with the share that this mass has of the whole.
3. Otherwise it stays.

Each case leaves a uniform point in the mass as it stands. A walk is cut at its first step that does
not stay. Stopping counts as a step, and is lost when a dead end gets an edge.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.intrinsics import prefetch, widen
from tidewalk.core.jit import helper_kernel, inlined_kernel, kernel
from tidewalk.core.lists import Lists, bounds
from tidewalk.graph.arrays import Ints
from tidewalk.graph.topology.adjacency import (
    Adjacency,
    find_edge,
    pair_hash,
    scale_at,
    weight_of,
)
from tidewalk.graph.topology.change_log import gain_of, old_weight_of
from tidewalk.graph.walks.rng import uniform
from tidewalk.graph.walks.simulation import ANY, GROUP, Walks, include
from tidewalk.graph.walks.steps import STOP, Bias, draw_biased_arc, factor

_AHEAD = 48  # postings whose steps are on their way into the cache


@inlined_kernel
def _ratio(graph: Adjacency, index: int) -> float:
    return weight_of(graph, index) / old_weight_of(graph, index)


@inlined_kernel
def _cut_after(walks: Walks, step: int, following: int) -> None:
    """Mark what follows a step to be redrawn, with `following` or ANY as the next node.

    Of two cuts in one walk the earlier wins, and of two at one step the one made first.
    """
    walk = step // walks.length
    if include(walks.cuts, walk, (walk + 1) * walks.length - step - 1):
        walks.forced[walk] = following


@inlined_kernel
def _visit(walks: Walks, postings: Lists, posting: int, end: int) -> int:
    """Return the step that a posting names, and prefetch that of a later posting before `end`."""
    prefetch(walks.steps, postings.items[min(posting + _AHEAD, end - 1)])
    return widen(postings.items[posting])


@kernel
def cut_whole_walks(walks: Walks, nodes: Ints) -> None:
    """Cut off all of each walk that starts at one of these nodes."""
    for node in nodes:
        for walk in range(node * walks.per_node, (node + 1) * walks.per_node):
            include(walks.cuts, walk, walks.length)


@kernel
def cut_at_nodes(graph: Adjacency, walks: Walks, postings: Lists) -> None:
    """Cut the walks of nodes that came or went, and those that stopped where they can now go on."""
    for place in range(graph.counts[0]["changed_nodes"]):
        node = widen(graph.changed_nodes[place])
        if graph.nodes[node]["restart"]:
            cut_whole_walks(walks, graph.changed_nodes[place : place + 1])
        if graph.nodes[node]["was_dead_end"] and graph.arcs.spans[2 * node]["size"]:
            start, end = bounds(postings, node)
            for posting in range(start, end):
                _cut_after(walks, widen(postings.items[posting]), widen(ANY))


@kernel
def cut_lost_steps(graph: Adjacency, walks: Walks, postings: Lists, budget: int) -> bool:
    """Find the steps over each lighter edge among the visits to its less visited end.

    Does nothing and returns False if that would mean reading more than `budget` postings.
    """
    changed = graph.changed_edges[: graph.counts[0]["changed_edges"]]
    for index in changed:
        edge = graph.edges[index]
        if gain_of(graph, widen(index)) < 0:
            spans = postings.spans
            budget -= min(spans[edge["source"]]["size"], spans[edge["target"]]["size"])
    if budget < 0:
        return False
    for index in changed:
        edge = graph.edges[index]
        if gain_of(graph, widen(index)) >= 0:
            continue
        near, far, leaves, arrives = edge["source"], edge["target"], True, not graph.directed
        if postings.spans[far]["size"] < postings.spans[near]["size"]:
            near, far, leaves, arrives = far, near, arrives, leaves
        kept_share = _ratio(graph, widen(index))
        start, end = bounds(postings, widen(near))
        for posting in range(start, end):
            step = _visit(walks, postings, posting, end)
            # A match across the end of a walk cuts off nothing.
            if arrives and step and walks.steps[step - 1] == far:
                _lose(walks, step - 1, kept_share)
            if leaves and step + 1 < len(walks.steps) and walks.steps[step + 1] == far:
                _lose(walks, step, kept_share)
    return True


@inlined_kernel
def _lose(walks: Walks, step: int, kept_share: float) -> None:
    """Cut after a step, unless it falls in the share of its weight that is kept."""
    if uniform(walks.rng) >= kept_share:
        _cut_after(walks, step, widen(ANY))


@kernel
def sweep_lost_steps(
    graph: Adjacency, walks: Walks, count: int, edge_filter: NDArray[np.bool_]
) -> None:
    """Find the steps over lighter edges in one pass over the first `count` walks.

    `edge_filter` must be all False and a power of two long. It becomes a Bloom filter of the
    lighter edges, which spares most steps a look-up.
    """
    mask, steps = len(edge_filter) - 1, walks.steps
    for index in graph.changed_edges[: graph.counts[0]["changed_edges"]]:
        edge = graph.edges[index]
        if gain_of(graph, widen(index)) < 0:
            edge_filter[pair_hash(edge["source"], edge["target"]) & mask] = True
            edge_filter[pair_hash(edge["target"], edge["source"]) & mask] = True
    for walk in range(count):
        for step in range(walk * walks.length, (walk + 1) * walks.length - 1):
            node, following = steps[step], steps[step + 1]
            if edge_filter[pair_hash(node, following) & mask] and following != STOP:
                _lose(walks, step, _ratio(graph, find_edge(graph, widen(node), widen(following))))
                if walks.cuts.lengths[walk] >= (walk + 1) * walks.length - step - 1:
                    break


@kernel
def cut_claimed_steps(graph: Adjacency, walks: Walks, postings: Lists) -> None:
    """Let each heavier edge claim its share of the visits to its ends. Lost steps come first.

    The edges of a node claim in turn, each by its share of the mass that the earlier ones left.
    """
    for index in graph.changed_edges[: graph.counts[0]["changed_edges"]]:
        edge = graph.edges[index]
        gain = gain_of(graph, widen(index))
        if gain <= 0:
            continue
        node, following = widen(edge["source"]), widen(edge["target"])
        for _ in range(1 if graph.directed else 2):
            record = graph.nodes[node]
            mass = gain * scale_at(graph, index, node) / record["heaviest"]
            share = mass / record["unclaimed"] if mass < record["unclaimed"] else 1.0
            record["unclaimed"] -= mass
            _claim(walks, postings, node, following, share)
            node, following = following, node


@inlined_kernel
def _claim(walks: Walks, postings: Lists, node: int, following: int, share: float) -> None:
    """Send a random `share` of the visits to `node` on to `following`.

    Geometric skips mean that only the chosen postings are read, a group at a time.
    """
    start, end = bounds(postings, node)
    posting, scale, count = float(start - 1), 1 / math.log1p(-share), GROUP
    while count == GROUP:
        count = 0
        while count < GROUP:
            posting += 1 + np.floor(math.log(1 - uniform(walks.rng)) * scale)
            if not posting < end:
                break
            prefetch(postings.items, int(posting))
            walks.cursors[count]["step"] = int(posting)
            count += 1
        for cursor in walks.cursors[:count]:
            _cut_after(walks, widen(postings.items[cursor["step"]]), following)


@kernel
def cut_biased_steps(graph: Adjacency, walks: Walks, postings: Lists, bias: Bias) -> None:
    """Apply the rule under node2vec's bias, where a step's mass depends on the node before it.

    So every step from a changed node is checked, and unless q is 1 the step after it as well.
    """
    for node in graph.changed_nodes[: graph.counts[0]["changed_nodes"]]:
        start, end = bounds(postings, widen(node))
        for posting in range(start, end):
            step = _visit(walks, postings, posting, end)
            goes_on = _check_step(graph, walks, bias, step)
            # If the next node has changed too, its step is checked with that node.
            if goes_on and bias.outward != 1 and not graph.nodes[walks.steps[step + 1]]["changed"]:
                _check_step(graph, walks, bias, step + 1)


@helper_kernel
def _check_step(graph: Adjacency, walks: Walks, bias: Bias, step: int) -> bool:
    """Cut after `step` if the rule says so. Returns True if the walk goes on as before."""
    walk, position = divmod(step, walks.length)
    if walks.cuts.lengths[walk] >= walks.length - position - 1 or walks.steps[step + 1] == STOP:
        return False
    previous = widen(walks.steps[step - 1] if position else STOP)
    node, stored = widen(walks.steps[step]), widen(walks.steps[step + 1])
    if uniform(walks.rng) >= _growth(graph, bias, previous, node, stored):
        _cut_after(walks, step, widen(ANY))
        return False
    # A fresh draw falls in the new mass with just the share that this mass has of the whole.
    fresh = widen(graph.arcs.items[draw_biased_arc(graph, bias, previous, node, walks.rng)]["node"])
    if uniform(walks.rng) >= 1 / _growth(graph, bias, previous, node, fresh):
        _cut_after(walks, step, fresh)
        return False
    return True


@helper_kernel
def _growth(graph: Adjacency, bias: Bias, previous: int, node: int, following: int) -> float:
    """Return a step's mass now, divided by its mass before the change."""
    if not graph.directed and not graph.nodes[following]["changed"]:
        return 1.0
    growth = _ratio(graph, find_edge(graph, node, following))
    if previous == STOP or not graph.nodes[previous]["changed"]:
        return growth
    shortcut, goes_back = find_edge(graph, previous, following), following == previous
    growth *= factor(bias, goes_back, weight_of(graph, shortcut) > 0)
    return growth / factor(bias, goes_back, old_weight_of(graph, shortcut) > 0)
