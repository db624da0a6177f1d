"""The options `kinds` and `default_op`."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.graph.oracle import PlainGraph, arcs_of, random_events
from tidewalk import EvolvingGraph
from tidewalk.errors import InputError
from tidewalk.graph.changes import Changes, Op

KINDS, ENDS = ["user", "item"], ["source", "target"]


def weights(graph):
    return {(source, target): weight for source, target, weight in zip(*graph.edges(), strict=True)}


@pytest.mark.parametrize(
    "edges",
    [
        [(7, 7), ("7", 8)],
        np.array([[7, 7], [7, 8]]),
        pl.DataFrame({"source": [7, 7], "target": ["7", "8"]}),
        pd.DataFrame({"source": [7.0, 7.0], "target": [7, 8]}),
        pd.DataFrame({"item": [7, 8], "user": [7, 7]}),
        pl.DataFrame({"itemId": [7, 8], "userId": [7, 7], "note": "x"}),
    ],
)
def test_the_two_ends_have_ids_of_their_own(edges):
    graph = EvolvingGraph(kinds=KINDS)
    graph.add_edges(edges)
    graph.delete_edges([(8, 7)])
    assert weights(graph) == {("user:7", "item:7"): 1, ("user:7", "item:8"): 1}
    graph.delete_edges([(7, 8)])
    assert graph.neighbours("user:7") == [("item:7", 1)]


def test_a_frame_s_timestamp_and_its_deleted_flag_are_no_ends():
    graph = EvolvingGraph(expire_after="1d")
    graph.apply(pl.DataFrame({"u": 1, "v": [2, 3], "timestamp": 9, "__deleted": [False, True]}))
    assert (weights(graph), graph.clock) == ({(1, 2): 1}, 9)


def test_an_id_that_looks_like_a_full_one_is_not_taken_for_it():
    graph = EvolvingGraph(kinds="user,item")
    graph.add_edges([("item:7", 7)])
    assert weights(graph) == {("user:item:7", "item:7"): 1}


def test_a_node_is_named_with_its_kind():
    graph = EvolvingGraph(kinds=KINDS)
    graph.apply([{"source": 1, "target": 1}, {"op": "add_node", "node": "item:2"}])
    graph.delete_nodes(["user:1"])
    with pytest.raises(InputError, match="row 1: a node is named with its kind"):
        graph.add_nodes(["item:3", 4])
    nodes = ["shop:1", "user:5"]
    changes = Changes(np.full(2, Op.ADD_NODE, np.uint8), nodes, nodes, np.full(2, np.nan))
    assert [row for row, _ in graph.apply_changes(changes)] == [0]
    assert sorted(graph.nodes()) == ["item:1", "item:2", "user:5"]


@pytest.mark.parametrize("edges", [[(None, 1)], [(1, "")], [(1.5, 1)], nx.path_graph(2)])
def test_a_kind_makes_no_id_of_what_is_none(edges):
    with pytest.raises(InputError):
        EvolvingGraph(kinds=KINDS).add_edges(edges)


@pytest.mark.parametrize("kinds", ["user", ["a", "b", "c"], ["a:b", "c"], ["", "c"], 7])
def test_bad_kinds_are_refused(kinds):
    with pytest.raises(InputError, match="kinds"):
        EvolvingGraph(kinds=kinds)


def test_a_saved_graph_keeps_its_kinds(tmp_path):
    graph = EvolvingGraph(kinds=KINDS)
    graph.add_edges([(1, 1)])
    graph.save(path := tmp_path / "graph.npz")
    loaded = EvolvingGraph.load(path)
    loaded.increment_edges([(1, 1)])
    assert weights(loaded) == {("user:1", "item:1"): 2}
    with pytest.raises(InputError, match="saved with kinds"):
        EvolvingGraph.load(path, kinds=["a", "b"])


def test_default_op_is_that_of_events_without_one():
    graph = EvolvingGraph(default_op="increment")
    graph.apply([{"source": 1, "target": 2}, {"op": None, "source": 1, "target": 2}])
    graph.apply(pl.DataFrame({"source": [1], "target": [2]}))
    graph.apply(pl.DataFrame({"op": [None, "add"], "source": [1, 1], "target": [2, 2]}))
    graph.add_edges([(1, 2)])
    assert weights(graph) == {(1, 2): 4}


@pytest.mark.parametrize("kinds", [KINDS, ["user", "user"]])
def test_ids_stay_right_as_nodes_come_and_go_and_slots_are_used_again(kinds):
    graph, plain = EvolvingGraph(kinds=kinds, walks_per_node=1), PlainGraph()
    generator = np.random.default_rng(0)
    for round in range(60):
        events = [event for event in random_events(generator, 8, 10) if "source" in event]
        gone = f"{kinds[round % 2]}:{generator.integers(10)}"
        graph.apply([*events, {"op": "delete_node", "node": gone}])
        for event in events:
            ends = {end: f"{kind}:{event[end]}" for end, kind in zip(ENDS, kinds, strict=True)}
            plain.apply([event | ends])
        plain.apply([{"op": "delete_node", "node": gone}])
        graph.repair()
        assert arcs_of(graph) == plain.arcs()
