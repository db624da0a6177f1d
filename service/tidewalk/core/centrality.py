"""Computes the classic centrality measures of a network, ignoring its weights."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from tidewalk.errors import InputError, LimitError

Measure = Literal["degree", "betweenness", "closeness", "eigenvector"]

# Betweenness and closeness search from every node, so they cost nodes × edges.
MAX_PATH_WORK = 5_000_000_000
_MAX_ITERATIONS, _TOLERANCE = 10_000, 1e-9


def centrality(
    measure: str, node_count: int, sources: NDArray[Any], targets: NDArray[Any], directed: bool
) -> NDArray[np.float64]:
    """Compute the measure for nodes 0 to `node_count` - 1, scaled as networkx scales it."""
    if measure not in get_args(Measure):
        raise InputError(f"measure is one of {', '.join(get_args(Measure))}, not {measure!r}")
    if measure == "degree" or not len(sources):
        degrees = np.bincount(np.concatenate([sources, targets]), minlength=node_count)
        return degrees / max(node_count - 1, 1)
    if measure == "eigenvector":
        return _eigenvector(node_count, sources, targets, directed)
    if node_count * len(sources) > MAX_PATH_WORK:
        raise LimitError(
            f"{measure} is limited to {MAX_PATH_WORK:,} nodes × edges, and this network has "
            f"{node_count:,} × {len(sources):,}"
        )
    import rustworkx

    graph: Any = rustworkx.PyDiGraph() if directed else rustworkx.PyGraph()
    graph.add_nodes_from(range(node_count))
    graph.extend_from_edge_list(list(zip(sources.tolist(), targets.tolist(), strict=True)))
    if measure == "betweenness":
        scores = rustworkx.betweenness_centrality(graph)
    else:
        scores = rustworkx.closeness_centrality(graph)
    return np.array([scores[node] for node in range(node_count)])


def _eigenvector(
    node_count: int, sources: NDArray[Any], targets: NDArray[Any], directed: bool
) -> NDArray[np.float64]:
    """Power iteration. Each node keeps its own value too, or a bipartite graph would oscillate."""
    from scipy.sparse import csr_array

    into = csr_array((np.ones(len(sources)), (targets, sources)), shape=(node_count, node_count))
    into = into if directed else into.maximum(into.T)
    values: NDArray[np.float64] = np.full(node_count, 1 / node_count)
    for _ in range(_MAX_ITERATIONS):
        former, values = values, values + into @ values
        values /= np.linalg.norm(values)
        if np.abs(values - former).sum() < node_count * _TOLERANCE:
            return values
    raise LimitError("eigenvector centrality does not converge on this network")
