"""Checks the sweep's stored arrays, and builds from them what a state leaves out."""

import numpy as np

from tidewalk.core.restoring import StateReader, with_fields
from tidewalk.space.compiled import Array
from tidewalk.space.records import MAX_COUNT, MAX_TIME, copied, is_among, pair_keys, where
from tidewalk.space.sorting import in_time_order, is_sorted
from tidewalk.space.sweep.changes import CHANGE
from tidewalk.space.sweep.components import COMPONENT
from tidewalk.space.sweep.groups import GROUP, MEMBER, RING
from tidewalk.space.sweep.tallies import TALLY

# The order of a ring, by `next`, and the `member` at which it is entered, decide the order of rows.
STORED_MEMBER = np.dtype(
    [("joined", "f8"), ("joined_integral", "f8"), ("connected_seconds", "f8"), ("next", "u4")]
)
STORED_COMPONENT = np.dtype([("id", "i8"), ("since", "f8"), ("integral", "f8"), ("member", "u4")])


def open_components(groups: Array, components: Array) -> Array:
    """The stored form of the components that have members."""
    groups = where(groups, groups["size"] > 0)
    records = with_fields(components.take(groups["component"]), STORED_COMPONENT)
    records["member"] = groups["member"]
    return records


def read_tallies(stored: StateReader, slot_count: int, frontier: float) -> Array:
    tallies = stored.array("sweep.tallies", TALLY, (slot_count,))
    stored.check_finite(tallies, "sweep.tallies")
    _check_swept(stored, frontier, tallies["degree_since"], tallies["triangles_since"])
    degrees, triangles = tallies["degree"], tallies["triangles"]
    stored.check_range(degrees, 0, slot_count - 1, "a degree")
    stored.check_range(tallies["contacts"], 0, MAX_COUNT, "a count of contacts")
    stored.check(degrees <= tallies["contacts"], "a node has more neighbours than contacts")
    possible = (triangles >= 0) & (triangles <= degrees * (degrees - 1) // 2)
    stored.check(possible.all() and triangles.sum() % 3 == 0, "a count of triangles is impossible")
    return tallies


def _check_swept(stored: StateReader, frontier: float, *times: Array) -> None:
    for each in times:
        # A time that was never set is 0, wherever the frontier is. A flush sweeps its own instant.
        stored.check((each <= frontier) | (each == 0), "the sweep is ahead of the frontier")


def checked_edges(stored: StateReader, degrees: Array, neighbours: Array) -> Array:
    """The sorted `pair_keys` of each node with each of its neighbours."""
    stored.check_range(neighbours, 0, len(degrees) - 1, "a neighbour")
    nodes = np.repeat(np.arange(len(degrees)), degrees)
    edges = np.sort(pair_keys(nodes, neighbours))
    stored.check(nodes != neighbours, "a node is its own neighbour")
    stored.check(np.diff(edges) != 0, "a neighbour is listed twice")
    stored.check(edges == np.sort(pair_keys(neighbours, nodes)), "a contact has only one side")
    return edges


def read_components(
    stored: StateReader, degrees: Array, neighbours: Array, last_id: int, frontier: float
) -> tuple[Array, Array, Array, Array]:
    """The members, rings, groups and components. Group i is component i, and 0 stands for none."""
    saved = stored.array("sweep.components", STORED_COMPONENT)
    saved_members = stored.array("sweep.members", STORED_MEMBER, (len(degrees),))
    members, rings = with_fields(saved_members, MEMBER), with_fields(saved_members, RING)
    stored.check_finite(saved, "sweep.components")
    stored.check_finite(members, "sweep.members")
    _check_swept(stored, frontier, saved["since"], members["joined"])
    stored.check(0 <= last_id <= MAX_COUNT, "the last component id is out of range")
    stored.check_range(saved["id"], 1, last_id, "a component's id")
    stored.check(np.diff(np.sort(saved["id"])) != 0, "two components have one id")
    stored.check_range(saved["member"], 0, len(degrees) - 1, "a component's member")

    labels, numbers = _connected_sets(degrees, neighbours), np.arange(1, len(saved) + 1)
    number_of_label = np.zeros(len(degrees), np.int64)
    number_of_label[labels[saved["member"]]] = numbers
    members["group"] = members["component"] = number_of_label[labels]
    sizes = np.bincount(members["group"], minlength=len(saved) + 1)[1:]
    fits = (sizes >= 2).all() and sizes.sum() == np.count_nonzero(degrees)
    stored.check(fits, "the components are not those of the contacts")
    _link_rings(stored, rings, members["group"] > 0, labels)

    groups, components = np.zeros(len(saved) + 1, GROUP), np.zeros(len(saved) + 1, COMPONENT)
    components[1:] = with_fields(saved, COMPONENT)
    components["born"][1:] = -np.inf  # only the instant of its birth reads this
    components["size"][1:] = groups["size"][1:] = sizes
    groups["member"][1:], groups["component"][1:] = saved["member"], numbers
    return members, rings, groups, components


def _link_rings(stored: StateReader, rings: Array, grouped: Array, labels: Array) -> None:
    """Set `previous`, once it is certain that `next` leads once round each component."""
    stored.check_range(rings["next"], 0, len(rings) - 1, "the next member of a component")
    nodes = np.arange(len(rings))
    following = np.where(grouped, rings["next"], nodes)
    rings["previous"][following] = nodes
    circles = _connected_sets(np.ones(len(nodes), np.int64), following)
    stored.check(
        (rings["previous"][following] == nodes).all()
        and (labels[following] == labels).all()
        and circles.max(initial=0) == labels.max(initial=0),
        "the members of a component do not form one ring",
    )


def _connected_sets(degrees: Array, neighbours: Array) -> Array:
    """A label from 0 for each node, which it shares with the nodes that it is connected to."""
    from scipy.sparse import csgraph, csr_array  # slow to import, and needed only here

    starts, shape = np.append(0, np.cumsum(degrees)), (len(degrees),) * 2
    graph = csr_array((np.ones(len(neighbours)), neighbours, starts), shape)
    labels: Array = csgraph.connected_components(graph, directed=False)[1]
    return labels


def read_pending(
    stored: StateReader, slot_count: int, edges: Array, frontier: float
) -> list[Array]:
    """The runs of changes that are not yet due.

    Each change must end a contact that is open, or start another.
    """
    runs = [run for _, run in stored.blocks("sweep.pending", CHANGE)]
    stored.check([is_sorted(run["time"]) for run in runs], "the changes are out of order")
    changes = copied(np.zeros(0, CHANGE), *runs)
    stored.check_range(changes["time"], max(frontier, -MAX_TIME), MAX_TIME, "a change's time")
    stored.check_pairs(changes, slot_count, "a change")
    changes = in_time_order(changes)
    pairs, by_pair = grouped_by_pair(changes)
    follows = np.diff(pairs, prepend=-1) == 0
    was_open = np.where(follows, np.roll(by_pair["starts"], 1), is_among(pairs, edges))
    stored.check(by_pair["starts"] == 1 - was_open, "a pair's starts and ends do not alternate")
    stored.check(np.diff(by_pair["time"])[follows[1:]] > 0, "a pair changes twice at one instant")
    return runs


def grouped_by_pair(changes: Array) -> tuple[Array, Array]:
    """The `pair_keys` of changes, lower slot first and sorted, and the changes in that order."""
    a, b = changes["a"], changes["b"]
    pairs = pair_keys(np.minimum(a, b), np.maximum(a, b))
    order = np.argsort(pairs, kind="stable")
    return pairs[order], changes.take(order)
