"""Estimates a graph's memory from its size."""

from tidewalk.graph.options import GraphOptions
from tidewalk.graph.topology.topology import Topology

_NODE, _TEXT_ID, _WALK, _STEP = 300, 130, 16, 13
_EDGE, _EDGE_WEIGHT, _EDGE_TIME = 47, 26, 9


def bytes_needed(options: GraphOptions, topology: Topology, movement_rows: int) -> int:
    """Count the published vectors too."""
    row = 4 * options.dimensions
    node = _NODE + _TEXT_ID * (not topology.ids.numeric) + row * (7 if options.link_vectors else 3)
    node += options.walks_per_node * (_WALK + _STEP * options.walk_length)
    edge = _EDGE + _EDGE_WEIGHT * bool(len(topology.graph.weights)) + _EDGE_TIME * options.uses_time
    edges = topology.count("records")  # deleted ones keep their room
    return node * topology.ids.slot_count + edge * edges + row // 2 * movement_rows
