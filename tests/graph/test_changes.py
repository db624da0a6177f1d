import itertools
import math
from collections import defaultdict

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.graph.oracle import PlainGraph, arcs_of, random_events
from tidewalk import EvolvingGraph
from tidewalk.errors import InputError, LimitError
from tidewalk.graph.changes import Changes, Op
from tidewalk.graph.topology import topology


def changes(*rows):
    ops, sources, targets, weights = map(list, zip(*rows, strict=True))
    return Changes(np.array(ops, np.uint8), sources, targets, np.array(weights, float))


def assert_index_is_exact(graph):
    due = defaultdict(list)
    for step, slot in enumerate(graph._corpus.rows.ravel().tolist()):
        due[slot].append(step)
    for slot in range(graph._corpus.slot_count):
        postings = graph._corpus.postings(slot)
        assert sorted(postings.tolist()) == due[slot]
        assert graph._corpus.index.places[postings].tolist() == list(range(len(postings)))


@pytest.mark.parametrize("directed", [False, True])
def test_a_long_stream_keeps_edges_walks_and_index_true(route, directed):
    generator = np.random.default_rng(1)
    graph = EvolvingGraph(directed=directed, walks_per_node=3, walk_length=6, dimensions=8)
    plain = PlainGraph(directed)
    for size in generator.choice([1, 3, 40, 400], 40):
        events = random_events(generator, size, 60)
        graph.apply(events)
        plain.apply(events)
        assert arcs_of(graph) == plain.arcs()
        assert sorted(graph.nodes()) == sorted(plain.ways)
        assert graph.node_count == len(plain.ways)
        assert graph.edge_count * (2 - directed) == len(plain.arcs())
        if size == 3:
            continue  # so that some repairs span several batches
        walks = graph.walks()
        assert sorted(walk[0] for walk in walks) == sorted(3 * list(plain.ways))
        for walk in walks:
            assert all(head in plain.ways[tail] for tail, head in itertools.pairwise(walk))
            assert len(walk) == 6 or not plain.ways[walk[-1]]
        assert_index_is_exact(graph)
        graph.refresh()


@pytest.mark.parametrize("route", ["index"], indirect=True)
def test_the_index_survives_running_out_of_room(route):
    graph = EvolvingGraph(walks_per_node=5, walk_length=8)
    graph.add_nodes(range(100))
    for spoke in range(1, 100):
        graph.add_edges([(0, spoke)])
        graph.repair()
    assert_index_is_exact(graph)


@pytest.mark.parametrize("size", [1, 7, 500])
def test_the_edges_do_not_depend_on_batching(size):
    events = random_events(np.random.default_rng(2), 500, 15)
    graph, plain = EvolvingGraph(), PlainGraph()
    plain.apply(events)
    for first in range(0, len(events), size):
        graph.apply(events[first : first + size])
    assert arcs_of(graph) == plain.arcs()


def test_a_repair_leaves_other_walks_alone():
    graph = EvolvingGraph(walks_per_node=5, walk_length=6)
    graph.add_edges([(node, (node + 1) % 200) for node in range(200)])
    before = graph.walks()
    graph.add_edges([(0, 100)])
    changed = [old for old, new in zip(before, graph.walks(), strict=True) if old != new]
    assert changed
    assert all({0, 100} & set(walk) for walk in changed)


def test_changes_that_cancel_out_repair_nothing(communities):
    graph = EvolvingGraph(walks_per_node=4)
    graph.add_edges(communities)
    before = graph.walks()
    graph.delete_edges(communities[:300])
    graph.add_edges(communities[:300])
    assert graph.walks() == before


def test_a_self_loop_creates_the_node_and_no_edge():
    graph = EvolvingGraph(walks_per_node=2)
    graph.add_edges([("a", "a")])
    assert (graph.edge_count, graph.walks()) == (0, [["a"], ["a"]])


def test_deleting_what_is_absent_changes_nothing():
    graph = EvolvingGraph()
    graph.delete_edges([(1, 2)])
    graph.delete_nodes([3])
    assert graph.node_count == graph.stats()["pending_changes"] == 0
    assert graph.walks() == []
    assert not graph.has_updates


def test_an_integer_and_its_text_are_one_id():
    graph = EvolvingGraph()
    graph.add_edges([(7, 8)])
    assert graph.nodes().tolist() == [7, 8]
    graph.add_edges([("7", "007")])
    assert graph.nodes().tolist() == ["7", "8", "007"]


def test_bad_weights_and_overflow_refuse_their_rows_alone():
    graph = EvolvingGraph()
    refused = graph.apply_changes(
        changes(
            (Op.ADD, "a", "b", 1e308),
            (Op.INCREMENT, "a", "b", 1e308),
            (Op.ADD, "a", "ghost", 0),
            (Op.ADD, "a", "b", -1),
            (Op.INCREMENT, "ghost", "b", math.inf),
            (Op.ADD, "b", "c", math.nan),
            (Op.DELETE, "b", "c", -1),
        )
    )
    assert [row for row, _ in refused] == [1, 2, 3, 4]
    assert "overflow" in refused[0][1]
    assert "positive and finite, not -1" in refused[2][1]
    assert graph.nodes().tolist() == ["a", "b", "c"]
    assert arcs_of(graph) == {("a", "b"): 1e308, ("b", "a"): 1e308}


def test_an_unweighted_graph_ignores_every_weight():
    graph = EvolvingGraph(weighted=False, directed=True)
    graph.add_edges([(1, 2, -5), (2, 3, 9), (3, 4, math.nan)])
    graph.increment_edges([(1, 2), (3, 1)])
    assert arcs_of(graph) == {(1, 2): 1, (2, 3): 1, (3, 4): 1, (3, 1): 1}


@pytest.mark.parametrize(
    ("limit", "message"), [({"max_nodes": 3}, "past 3 nodes"), ({"max_edges": 2}, "past 2 edges")]
)
def test_a_batch_past_a_limit_changes_nothing(limit, message):
    graph = EvolvingGraph(**limit)
    graph.add_edges([(1, 2), (2, 3), (3, 2), (1, 2), (1, 1)])
    with pytest.raises(LimitError, match=message):
        graph.add_edges([(1, 2, 5), (3, 4)])
    graph.add_edges([(2, 1), (2, 3)])
    assert graph.nodes().tolist() == [1, 2, 3]
    assert graph.edges()[2].tolist() == [1, 1]


def test_a_graph_loaded_with_lower_limits_can_change_and_shrink_but_not_grow():
    large = EvolvingGraph(directed=True)
    large.add_edges([(1, 2), (2, 3), (3, 4), (4, 5)])
    graph = EvolvingGraph.from_state(large.state(), max_nodes=2, max_edges=1)
    graph.delete_nodes([5, 6])
    graph.delete_edges([(3, 4)])
    graph.add_edges([(1, 2, 7)])
    with pytest.raises(LimitError):
        graph.add_edges([(1, 3)])
    assert arcs_of(graph) == {(1, 2): 7, (2, 3): 1}


def test_deleted_nodes_make_room_under_the_limit():
    graph = EvolvingGraph(max_nodes=2)
    for first in range(0, 20, 2):
        graph.add_edges([(first, first + 1)])
        graph.delete_nodes([first, first + 1])
    assert graph.node_count == 0


def test_more_steps_than_the_index_can_number_are_refused():
    graph = EvolvingGraph(walks_per_node=100_000, walk_length=1000)
    with pytest.raises(LimitError, match="past 21 nodes"):
        graph.add_nodes(range(22))


def test_a_bad_id_changes_nothing():
    graph = EvolvingGraph()
    with pytest.raises(InputError, match="an id is"):
        graph.add_edges([("a", "b"), ("c", None)])
    graph.add_edges([(1, 2)])
    assert graph.nodes().tolist() == [1, 2]


def test_endless_turnover_of_nodes_reuses_their_memory():
    graph = EvolvingGraph(walks_per_node=2, walk_length=4, dimensions=4)
    for node in range(500):
        graph.add_edges([(node, node + 1)])
        graph.delete_nodes([node - 10])
        graph.refresh()
    assert len(graph.state().arrays["vectors"]) < 15
    assert len(graph._topology.graph.edges) < 30


def test_a_restored_index_is_exact_and_follows_further_changes(route):
    generator = np.random.default_rng(3)
    graph = EvolvingGraph(directed=True, walks_per_node=3, walk_length=5)
    for size in (300, 1, 10, 1, 100, 3):
        graph.apply(random_events(generator, size, 40))
        state = graph.state(with_index=True)
        graph = EvolvingGraph.from_state(state)
        assert_index_is_exact(graph)
        np.testing.assert_equal(graph.state(with_index=True).arrays, state.arrays)


@pytest.mark.parametrize("kinds", [None, "a,b"])
@pytest.mark.parametrize(
    "form",
    [
        np.array,
        np.ndarray.tolist,
        lambda edges: [(source, str(target)) for source, target in edges],
        lambda edges: pl.DataFrame(edges).cast(pl.String),
        lambda edges: pd.DataFrame(edges, index=range(len(edges), 0, -1)),
    ],
)
def test_a_bulk_load_gives_the_graph_that_any_other_batch_would(monkeypatch, kinds, form):
    edges, states = np.random.default_rng(0).integers(60, size=(300, 2)), []
    for rows in (math.inf, 0):
        monkeypatch.setattr(topology, "_BULK_ROWS", rows)
        graph = EvolvingGraph(kinds=kinds, max_nodes=120, dimensions=1)
        graph.add_edges(edges[-5:])
        with pytest.raises(LimitError, match="past 120 nodes"):
            graph.add_edges(form(np.arange(200).reshape(-1, 2)))
        graph.increment_edges(form(edges))
        states.append(graph.state().arrays)
    np.testing.assert_equal(*states)
