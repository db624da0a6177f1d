"""Spreads something from one node along contacts, a stretch of time after another."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from tidewalk.core.jit import allocating_kernel, helper_kernel
from tidewalk.core.lists import grown
from tidewalk.space.compiled import Array
from tidewalk.space.records import pair_keys
from tidewalk.space.sorting import order_by

_UNREACHED = 2**62
_ROUNDING = 1e-6  # seconds by which a sum of contacts may fall short, as 0.7 + 0.1 does of 0.8


class Arrivals(NamedTuple):
    """Columns of the ways in which nodes were reached, by time and then hops. The source is first.

    With a limit on hops, a node also has each later arrival with fewer hops, which may go further.
    """

    time: Array
    hops: Array
    node: Array
    via: Array


class _Limits(NamedTuple):
    min_exposure: float
    delay: float
    max_hops: int
    hop_cost: int  # 1 if hops are limited, and otherwise 0


class _Pairs(NamedTuple):
    """A stretch's contacts, once in each direction, and grouped by pair."""

    firsts: Array  # by node: the first of its pairs
    others: Array  # by pair: the other node
    bounds: Array  # by pair: the first of its contacts, which are in order of their starts
    starts: Array
    ends: Array


class _Exposures(NamedTuple):
    """The seconds that nodes have spent with a carrier, where these are not yet enough."""

    keys: Array  # sorted `pair_keys` of the carrier's arrival, by its row, and the exposed node
    seconds: Array


class Spread:
    """Nodes are slots. Memory grows with the nodes and the exposures under way, not with time."""

    def __init__(
        self, source: int, since: float, min_exposure: float, delay: float, max_hops: int | None
    ) -> None:
        self._source = source
        most = min(max_hops or _UNREACHED, _UNREACHED)
        self._limits = _Limits(float(min_exposure), float(delay), most, int(max_hops is not None))
        self.arrivals = Arrivals(np.array([float(since)]), *np.array([[0], [source], [source]]))
        self.direct_seconds = np.zeros(0)  # by node
        self._exposures = _Exposures(np.zeros(0, np.int64), np.zeros(0))

    def cross(self, a: Array, b: Array, start: Array, end: Array, ranks: Array) -> None:
        """Follow all the contacts of the next stretch of time, which are cut off at its borders.

        `ranks` has each node's place in id order, so that the same chain always wins a tie.
        """
        arrivals, hop_cost = self.arrivals, self._limits.hop_cost
        costs = np.full(len(ranks), _UNREACHED)
        np.minimum.at(costs, arrivals.node, arrivals.hops * hop_cost)
        owners, others = np.concatenate([a, b]), np.concatenate([b, a])
        rows = np.flatnonzero((costs[others] > hop_cost) | (owners == self._source))
        contacts = rows % max(len(a), 1)
        pairs = _grouped(owners[rows], others[rows], start[contacts], end[contacts], len(ranks))

        self.direct_seconds = grown(self.direct_seconds, len(ranks))
        _add_direct_seconds(pairs, self._source, self.direct_seconds)
        reached, begun = _search(pairs, arrivals, self._exposures, costs, ranks, self._limits)
        self.arrivals = Arrivals(*map(np.concatenate, zip(arrivals, reached, strict=True)))

        keys, seconds = map(np.concatenate, zip(self._exposures, begun, strict=True))
        carriers, exposed = np.divmod(keys, 1 << 32)
        kept = np.flatnonzero(costs[exposed] > (self.arrivals.hops[carriers] + 1) * hop_cost)
        kept = kept[np.argsort(keys[kept], kind="stable")]
        self._exposures = _Exposures(keys[kept], seconds[kept])


def _grouped(owners: Array, others: Array, start: Array, end: Array, node_count: int) -> _Pairs:
    order = order_by(owners.astype(np.int64) * node_count + others, start)
    owners, others = owners[order], others[order].astype(np.int64)
    bounds = np.flatnonzero(np.diff(pair_keys(owners, others), prepend=-1))
    firsts = np.searchsorted(owners[bounds], np.arange(node_count + 1))
    return _Pairs(firsts, others[bounds], np.append(bounds, len(order)), start[order], end[order])


@helper_kernel
def _exposure(pairs: _Pairs, pair: int, since: float, needed: float) -> tuple[float, float]:
    """A pair's seconds in contact from `since`, and when these reach `needed`, or else inf."""
    seconds = 0.0
    for contact in range(pairs.bounds[pair], pairs.bounds[pair + 1]):
        start, end = max(since, pairs.starts[contact]), pairs.ends[contact]
        if start < end:
            if needed < math.inf and seconds + (end - start) >= needed - _ROUNDING:
                return needed, min(start + (needed - seconds), end)
            seconds, since = seconds + (end - start), end  # an overlap counts once
    return seconds, math.inf


@allocating_kernel
def _add_direct_seconds(pairs: _Pairs, source: int, seconds: Array) -> None:
    for pair in range(pairs.firsts[source], pairs.firsts[source + 1]):
        seconds[pairs.others[pair]] += _exposure(pairs, pair, -math.inf, math.inf)[0]


@allocating_kernel
def _search(
    pairs: _Pairs,
    earlier: Arrivals,
    exposures: _Exposures,
    costs: Array,
    ranks: Array,
    limits: _Limits,
) -> tuple[Arrivals, _Exposures]:
    """Dijkstra's search for arrivals. Returns the new ones, and the exposures that have begun.

    An arrival counts only if it lowers its node's cost, which is the fewest hops so far times
    `hop_cost`. `costs` and the seconds of `exposures` are updated in place.
    """
    known = len(earlier.time)
    # The last three are the row of the carrier's arrival, the node, and the carrier.
    frontier = [(0.0, 0, 0, 0, 0, 0) for _ in range(0)]
    times, steps, nodes, vias = [0.0][:0], [0][:0], [0][:0], [0][:0]
    begun_keys, begun_seconds = [0][:0], [0.0][:0]
    row = 0
    while row < known or frontier:
        if row < known:
            time, hops, node = earlier.time[row], earlier.hops[row], earlier.node[row]
        else:
            time, hops, _, _, node, via = heapq.heappop(frontier)
            if costs[node] <= hops * limits.hop_cost:
                continue
            costs[node] = hops * limits.hop_cost
            times.append(time)
            steps.append(hops)
            nodes.append(node)
            vias.append(via)
        passes_from = time + limits.delay if hops else time
        for pair in range(pairs.firsts[node], pairs.firsts[node + 1]):
            other = pairs.others[pair]
            if hops == limits.max_hops or costs[other] <= (hops + 1) * limits.hop_cost:
                continue
            key = row << 32 | other
            place = np.searchsorted(exposures.keys, key)
            under_way = place < len(exposures.keys) and exposures.keys[place] == key
            before = exposures.seconds[place] if under_way else 0.0
            seconds, arrival = _exposure(pairs, pair, passes_from, limits.min_exposure - before)
            if arrival < math.inf:
                heapq.heappush(frontier, (arrival, hops + 1, ranks[other], row, other, node))
            elif under_way:
                exposures.seconds[place] += seconds
            elif seconds:
                begun_keys.append(key)
                begun_seconds.append(seconds)
        row += 1
    reached = Arrivals(np.array(times), np.array(steps), np.array(nodes), np.array(vias))
    return reached, _Exposures(np.array(begun_keys), np.array(begun_seconds))
