import itertools

import numpy as np
import polars as pl
import pytest

from tests.graph.oracle import PlainGraph, arcs_of
from tidewalk import EvolvingGraph


@pytest.mark.parametrize(
    ("name", "directed", "op", "edge_count"),
    [("as733", False, None, 7033), ("collegemsg", True, "increment", 20_296)],
)
def test_a_real_stream_ends_with_its_edges_valid_walks_and_vectors(
    data_folder, name, directed, op, edge_count
):
    events = pl.read_csv(data_folder / "graphs" / name / "edges.csv")
    events = events.with_columns(op=pl.lit(op) if op else pl.col("op").replace("remove", "delete"))
    graph = EvolvingGraph(directed=directed, walks_per_node=2, dimensions=16)
    for batch in events.iter_slices(200):
        graph.apply(batch)
        graph.refresh()
    plain = PlainGraph(directed)
    plain.apply(events.iter_rows(named=True))
    arcs = plain.arcs()
    assert graph.edge_count == edge_count
    assert arcs_of(graph) == arcs
    assert all(step in arcs for walk in graph.walks() for step in itertools.pairwise(walk))
    ids, vectors = graph.vector_table()
    assert set(ids) >= {node for arc in arcs for node in arc}
    assert np.isfinite(vectors).all()
