"""Draws the next step of a walk, by weight alone or with node2vec's bias."""

from typing import NamedTuple

from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import helper_kernel, inlined_kernel
from tidewalk.core.lists import bounds
from tidewalk.graph.topology.adjacency import Adjacency, find_edge, scale_at, weight_of
from tidewalk.graph.walks.rng import Rng, below, uniform

STOP = -1  # fills the rest of a walk that has reached a dead end


class Bias(NamedTuple):
    """The factors by which node2vec multiplies the weight of a step.

    A step to a neighbour of the previous node has the factor 1.
    """

    back: float  # 1 / p
    outward: float  # 1 / q


@inlined_kernel
def draw_arc(graph: Adjacency, node: int, rng: Rng) -> int:
    """Draw one of the arcs out of a node in proportion to its weight.

    Returns its index in `graph.arcs.items`, or STOP at a dead end.
    """
    low, end = bounds(graph.arcs, 2 * node)
    if low == end:
        return STOP
    if graph.nodes[node]["weighted_arcs"] == 0:
        return low + below(rng, end - low)
    point = uniform(rng) * graph.cumulative[end - 1]
    left = end - low
    while left > 1:
        half = left >> 1
        low += half if graph.cumulative[low + half - 1] <= point else 0
        left -= half
    return low


@helper_kernel
def factor(bias: Bias, goes_back: bool, is_shortcut: bool) -> float:
    """Return a step's bias. A shortcut is a step to a neighbour of the previous node."""
    if goes_back:
        return bias.back
    return 1.0 if is_shortcut else bias.outward


@inlined_kernel
def _factor_now(graph: Adjacency, bias: Bias, previous: int, following: int) -> float:
    shortcut = graph.edges[find_edge(graph, previous, following)]
    return factor(bias, following == previous, shortcut["source_place"] > 0)


@helper_kernel
def draw_biased_arc(graph: Adjacency, bias: Bias, previous: int, node: int, rng: Rng) -> int:
    """Draw like `draw_arc` for a walk that came from `previous`, which is STOP at its start."""
    start, end = bounds(graph.arcs, 2 * node)
    lowest, highest = min(1.0, bias.outward), max(1.0, bias.outward)
    for _ in range(8 + end - start):
        drawn = draw_arc(graph, node, rng)
        if previous == STOP or end - start <= 1:
            return drawn
        following = widen(graph.arcs.items[drawn]["node"])
        height = uniform(rng) * max(highest, bias.back)
        if following == previous:
            if height < bias.back:
                return drawn
        elif height < lowest or (
            height < highest and height < _factor_now(graph, bias, previous, following)
        ):
            return drawn
    # Rejection has by now cost as much as weighing every neighbour.
    total = 0.0
    for index in range(start, end):
        arc = graph.arcs.items[index]
        mass = weight_of(graph, widen(arc["edge"])) * scale_at(graph, arc["edge"], node)
        mass /= graph.nodes[node]["heaviest"]
        mass *= _factor_now(graph, bias, previous, widen(arc["node"]))
        total += mass
        if uniform(rng) * total < mass:
            drawn = index
    return drawn
