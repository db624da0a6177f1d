"""What people use in place of the space engine."""

import networkit as nk
import networkx as nx
import numpy as np
from scipy.spatial import cKDTree

import fleets
from harness import seconds

nk.setNumberOfThreads(1)


def networkit_snapshots(batches):
    """Every object's degree, clustering and component, at the instant of each batch."""
    for batch in batches:
        points = np.column_stack([batch["x"], batch["y"]])
        tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
        pairs = tree.query_pairs(fleets.RADIUS, output_type="ndarray")
        graph = nk.Graph(len(points))
        graph.addEdges(tuple(np.ascontiguousarray(pairs.T)))
        np.bincount(pairs.ravel(), minlength=len(points))
        nk.centrality.LocalClusteringCoefficient(graph).run().scores()
        nk.components.ConnectedComponents(graph).run().getPartition().getVector()


def dynamic_components_rate(a, b, start, end):
    """Changes a second, over all after time 0. Building the events is not timed."""
    graph, first = nk.Graph(int(max(a.max(), b.max())) + 1), start == 0
    graph.addEdges((a[first], b[first]))
    components = nk.components.DynConnectedComponents(graph)
    components.run()
    kinds = nk.dynamics.GraphEventType
    edits = ((graph.addEdge, kinds.EDGE_ADDITION), (graph.removeEdge, kinds.EDGE_REMOVAL))
    steps = []
    for place in np.argsort(np.concatenate([start, end]))[first.sum() :].tolist():
        side, row = divmod(place, len(a))
        (edit, kind), pair = edits[side], (int(a[row]), int(b[row]))
        steps.append((edit, pair, nk.dynamics.GraphEvent(kind, *pair, 1.0)))

    def work():
        for edit, pair, event in steps:
            edit(*pair)
            components.update(event)

    return len(steps) / seconds(work)


def networkx_snapshot_seconds(a, b, start, end, times):
    """The mean time for one snapshot's degrees, triangles and components, given its edges."""
    pairs = np.column_stack([a, b])
    snapshots = [pairs[(start <= time) & (time < end)].tolist() for time in times]

    def work():
        for edges in snapshots:
            graph = nx.Graph(edges)
            dict(graph.degree), nx.triangles(graph), list(nx.connected_components(graph))

    return seconds(work) / len(times)
