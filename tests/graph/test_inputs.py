import math

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.graph.oracle import arcs_of
from tidewalk import EvolvingGraph
from tidewalk.errors import InputError

ROWS = [(1, 2, 0.5), (2, 3, 1.0)]
COLUMNS = {"weight": [0.5, None], "Target": [2, 3], "Source": [1, 2], "note": ["x", "y"]}


@pytest.mark.parametrize(
    "edges",
    [
        pytest.param(ROWS, id="triples"),
        pytest.param([(1, 2, 0.5), [2, 3]], id="pair among triples"),
        pytest.param(iter(ROWS), id="iterator"),
        pytest.param(np.array(ROWS), id="array"),
        pytest.param(pd.DataFrame(COLUMNS, index=[9, 4]), id="pandas"),
        pytest.param(pl.DataFrame(COLUMNS), id="polars"),
        pytest.param(pl.DataFrame(ROWS, ["u", "v", "weight"], orient="row"), id="own names"),
        pytest.param(nx.DiGraph([(1, 2, {"weight": 0.5}), (2, 3)]), id="networkx"),
        pytest.param(nx.DiGraph([(1, 2, {"weight": 0.5}), (2, 3)]).edges(data=True), id="view"),
    ],
)
def test_each_form_of_edges_gives_the_same_graph(edges):
    graph = EvolvingGraph(directed=True)
    graph.add_edges(edges)
    assert arcs_of(graph) == {(1, 2): 0.5, (2, 3): 1}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_events_applies_in_order_and_keeps_text_ids(frame):
    graph = EvolvingGraph(directed=True)
    ops = ["add", "increment", "add", "remove"]
    graph.apply(frame({"op": ops, "src": ["007", "007", "b", "b"], "dst": ["b", "b", "c", "c"]}))
    assert arcs_of(graph) == {("007", "b"): 2}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_op_column_counts_in_any_case_and_beside_any_two_ends(frame):
    graph = EvolvingGraph(directed=True)
    graph.apply(frame({"Op": ["add", "add", "delete"], "From": [1, 2, 1], "To": [2, 3, 2]}))
    graph.apply(frame({"u": [3], "op": ["add"], "v": [4]}))
    assert arcs_of(graph) == {(2, 3): 1, (3, 4): 1}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("events", "nodes"),
    [
        ([{"op": "add_node", "node": "c"}, {"op": "delete_node", "node": "a"}], "bc"),
        ([{"op": "add", "source": "b", "target": "c"}, {"op": "delete_node", "node": "a"}], "bc"),
        ([{"op": "delete_node", "source": "a", "target": "-"}], "b"),
        ([{"op": "add_node", "source": "c", "target": None}], "abc"),
    ],
)
def test_a_frames_row_about_a_node_names_it_in_node_or_else_in_source(frame, events, nodes):
    graph = EvolvingGraph()
    graph.add_edges([("a", "b")])
    graph.apply(frame(events))
    assert graph.nodes().tolist() == list(nodes)


def test_adding_a_multigraph_again_sets_its_weights_and_incrementing_adds_them():
    peer = nx.MultiDiGraph([(1, 2), (1, 3), (1, 2, {"weight": 0.5}), (2, 1)])
    graph = EvolvingGraph(directed=True)
    for _ in range(2):
        graph.add_edges(peer)
        assert arcs_of(graph) == {(1, 2): 1.5, (1, 3): 1, (2, 1): 1}
    graph.increment_edges(peer)
    assert arcs_of(graph) == {(1, 2): 3, (1, 3): 2, (2, 1): 2}


@pytest.mark.parametrize(
    ("weights", "due"),
    [(np.float32(2), [2, 2]), ((2, None), [2, 1])],
    ids=["one for all", "tuple with a blank"],
)
def test_weights_can_come_beside_the_edges(weights, due):
    graph = EvolvingGraph()
    graph.add_edges([(1, 2), (2, 3)], weights)
    assert graph.edges()[2].tolist() == due


@pytest.mark.parametrize("weights", [[2], [None], [1, 2, 3], [[1, 2]]])
def test_a_list_of_weights_of_another_length_is_refused(weights):
    with pytest.raises(InputError, match="must be 2 numbers"):
        EvolvingGraph().add_edges([(1, 2), (2, 3)], weights)


def test_an_undirected_networkx_graph_brings_both_directions_and_its_isolated_nodes():
    peer = nx.MultiGraph([("a", "b"), ("b", "a")])
    peer.add_node("alone")
    graph = EvolvingGraph(directed=True)
    graph.add_edges(peer)
    assert arcs_of(graph) == {("a", "b"): 2, ("b", "a"): 2}
    assert graph.node_count == 3
    graph.delete_edges(peer)
    assert (graph.node_count, graph.edge_count) == (3, 0)


@pytest.mark.parametrize("nothing", [[], np.zeros((0, 2), int), nx.Graph()], ids=type)
def test_no_edges_are_no_change(nothing):
    graph = EvolvingGraph()
    graph.add_edges(nothing)
    graph.apply([])
    assert graph.refresh().tolist() == graph.walks() == graph.vectors.index_to_key == []


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("add_edges", ("a", "b"), "an edge is"),
        ("add_edges", [(1, 2), (3,)], "an edge is"),
        ("add_edges", np.zeros((2, 5), int), "shape"),
        ("add_edges", np.array([[1.5, 2]]), "an id is"),
        ("add_edges", [(1, 2), (3, 4, -1)], "row 1: a weight must be positive"),
        ("add_edges", [(1, 2), (3, 4, math.nan)], "row 1: a weight must be positive"),
        ("add_edges", [(1, 2, "heavy")], "weights must be"),
        ("add_edges", pl.DataFrame({"a": [1], "b": [2], "c": [3]}), "'source' and 'target'"),
        ("add_edges", pl.DataFrame({"source": [1, None], "target": [2, 3]}), "an id is"),
        ("add_edges", nx.DiGraph([(1, 2)]), "directed=True"),
        ("add_edges", nx.grid_2d_graph(2, 2), "an id is"),
        ("add_edges", [b"ab"], "an edge is"),
        ("add_edges", [{1, 2}], "an edge is"),
        ("add_edges", [(1, 2, 10**400)], "weights must be"),
        ("add_nodes", "alice", "a list of nodes"),
        ("add_nodes", b"alice", "a list of nodes"),
        ("delete_nodes", np.int64(3), "a list of nodes"),
        ("apply", [{"op": ["add"], "source": 1, "target": 2}], "op is one of"),
        ("apply", [{"op": "drop", "source": 1, "target": 2}], "op is one of"),
        ("apply", [{"source": 1, "target": 2}, {"source": 1}], "lacks 'target'"),
        ("apply", [("add", 1, 2)], "an event is a mapping"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(method, argument, message):
    graph = EvolvingGraph()
    with pytest.raises(InputError, match=message):
        getattr(graph, method)(argument)
    assert graph.node_count == 0


@pytest.mark.parametrize("option", [{"walk_length": 1}, {"p": 0}, {"dimension": 64}])
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=f"^{next(iter(option))}: "):
        EvolvingGraph(**option)
