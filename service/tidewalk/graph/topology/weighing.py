"""Works out what one row does to the weight and the time of its edge."""

import math

import numpy as np

from tidewalk.core.jit import inlined_kernel
from tidewalk.graph.arrays import Records
from tidewalk.graph.changes import Op
from tidewalk.graph.topology.adjacency import Adjacency, fade, weight_of
from tidewalk.graph.topology.change_log import log_edge

_INCREMENT, _DELETE = int(Op.INCREMENT), int(Op.DELETE)
_DECREMENT, _EXTEND = int(Op.DECREMENT), int(Op.EXTEND)

# A weight that fades stays within these, since 0 means that there is no edge.
LIGHTEST, _HEAVIEST = float(np.finfo(np.float64).tiny), float(np.finfo(np.float64).max)
_ROUNDING = 1e-9  # a decrement that leaves no more than this share of a weight deletes the edge

# A row's time and whether it is doubted. If so, the kernel notes what its edge was like before.
MARK = np.dtype(
    [
        ("time", np.float64),
        ("former_weight", np.float64),
        ("former_time", np.float64),
        ("edge", np.int32),
        ("doubted", np.bool_),
        ("is_first", np.bool_),
    ],
    align=True,
)
NO_MARKS = np.zeros(0, MARK)


@inlined_kernel
def takes_away(op: int) -> bool:
    return op in (_DELETE, _DECREMENT)


@inlined_kernel
def new_weight(op: int, current: float, given: float, share: float) -> float:
    """Return an edge's weight after a row, of whose own weight only `share` is left."""
    amount = (1.0 if math.isnan(given) else given) * share
    if op == _DELETE:
        return 0.0
    if op == _DECREMENT:
        return current - amount if current - amount > _ROUNDING * current else 0.0
    if op in (_INCREMENT, _EXTEND):
        return current + amount
    return current if math.isnan(given) and current else amount


@inlined_kernel
def weight_in_time(graph: Adjacency, index: int, op: int, given: float, time: float) -> float:
    """Return an edge's weight after a row, as of the time that `stamp` gives the edge."""
    current = weight_of(graph, index)
    gap = time - graph.times[index] if current else 0.0
    if takes_away(op):
        if gap >= graph.expire_after:
            return current  # it has expired already, and so takes its nodes along
        return new_weight(op, current, given, fade(graph, max(-gap, 0.0)))
    if abs(gap) >= graph.expire_after and op != _EXTEND:
        # The edge expired between the two events, so only the later one counts.
        return new_weight(op, 0.0, given, 1.0) if gap > 0 else current
    share = fade(graph, max(-gap, 0.0))
    weight = new_weight(op, current * fade(graph, max(gap, 0.0)), given, share)
    if graph.half_life == math.inf:
        return weight
    # Adding an edge again, without a weight, brings it back up to 1.
    return max(weight, share if math.isnan(given) else 0.0, LIGHTEST)


@inlined_kernel
def has_lapsed(graph: Adjacency, index: int, op: int, time: float) -> bool:
    """Say whether an edge had expired before this row, though it has not been deleted yet."""
    return bool(op != _EXTEND and time - graph.times[index] >= graph.expire_after)


@inlined_kernel
def stamp(graph: Adjacency, index: int, op: int, mark: Records) -> bool:
    """Give an edge the time of a row, if later. Returns True if its weights have faded thereby."""
    weight, time, former_time = weight_of(graph, index), mark["time"], graph.times[index]
    if mark["doubted"]:
        mark["edge"], mark["is_first"] = index, not graph.doubted[index]
        mark["former_weight"] = weight
        mark["former_time"] = former_time if weight else time
    graph.doubted[index] = mark["doubted"]
    if takes_away(op) or (weight and time <= former_time):
        return False
    graph.times[index] = time
    if graph.half_life == math.inf:
        return False
    log_edge(graph, index)
    place = graph.edges[index]["log_place"] - 1
    if graph.old_weights[place]:
        faded = graph.old_weights[place] * fade(graph, time - former_time)
        graph.old_weights[place] = min(max(faded, LIGHTEST), _HEAVIEST)
    return True
