from itertools import pairwise

import numpy as np
import pytest

from tests.graph.oracle import arcs_of, random_events
from tidewalk import EvolvingGraph
from tidewalk.core.state import State
from tidewalk.errors import InputError
from tidewalk.graph.stored import without_walks
from tidewalk.graph.walks import corpus


@pytest.fixture(params=[False, True], ids=["undirected", "directed"])
def graph(request):
    """Trained, with further changes waiting."""
    generator = np.random.default_rng(6)
    graph = EvolvingGraph(directed=request.param, walks_per_node=4, walk_length=6, dimensions=10)
    graph.apply(random_events(generator, 500, 40))
    graph.refresh()
    graph.apply(random_events(generator, 3, 40))
    graph.add_edges([(1, 100)])
    graph.add_nodes([200])
    graph.delete_nodes([2])
    return graph


def test_a_loaded_graph_equals_the_saved_one(graph, tmp_path):
    graph.save(tmp_path / "graph.npz")
    loaded = EvolvingGraph.load(tmp_path / "graph.npz")
    assert (loaded.options, loaded.model) == (graph.options, graph.model)
    assert loaded.stats() == graph.stats() | {"refresh_seconds": 0}
    assert arcs_of(loaded) == arcs_of(graph)
    assert loaded.walks() == graph.walks()
    np.testing.assert_equal(loaded.state().arrays, graph.state().arrays)


def test_a_loaded_graph_trains_on_what_was_waiting(graph):
    loaded = EvolvingGraph.from_state(graph.state())
    before = graph.stats()["tokens_trained"]
    assert loaded.refresh_due(0)
    assert 100 in loaded.refresh()
    graph.refresh()
    # Each draws its own fresh walks.
    tokens = graph.stats()["tokens_trained"]
    assert loaded.stats()["tokens_trained"] - before == pytest.approx(tokens - before, rel=0.1)
    assert sorted(loaded.take_updates().nodes) == sorted(graph.vector_table()[0])


def test_a_state_shares_no_memory_with_either_graph(graph):
    state = graph.state()
    copy = {name: array.copy() for name, array in state.arrays.items()}
    for going_on in (graph, EvolvingGraph.from_state(state)):
        going_on.apply(random_events(np.random.default_rng(7), 100, 50))
        going_on.refresh()
    np.testing.assert_equal(state.arrays, copy)


def test_an_empty_graph_can_be_restored():
    graph = EvolvingGraph.from_state(EvolvingGraph().state())
    assert not len(graph.take_updates().ranked)
    graph.add_edges([("a", "b")])
    assert sorted(graph.refresh()) == ["a", "b"]


def test_only_options_that_the_state_can_follow_may_change(graph):
    assert EvolvingGraph.from_state(graph.state(), window=2, dimensions=10).options.window == 2
    with pytest.raises(InputError, match="saved with walk_length 6, and cannot go on"):
        EvolvingGraph.from_state(graph.state(), walk_length=7)


@pytest.mark.parametrize(
    ("meta", "message"), [({"kind": "space"}, "not a graph"), ({"format": 99}, "upgrade")]
)
def test_a_foreign_state_is_refused(graph, meta, message):
    state = graph.state()
    with pytest.raises(InputError, match=message):
        EvolvingGraph.from_state(State(state.meta | meta, state.arrays))


def test_a_stored_index_is_used_and_no_other_is_built(graph, monkeypatch):
    state, indexed = graph.state(with_index=True), []
    build = corpus.build_index
    monkeypatch.setattr(
        corpus,
        "build_index",
        lambda steps, *rest: indexed.append(len(steps)) or build(steps, *rest),
    )
    assert EvolvingGraph.from_state(state).walks_through(1) == graph.walks_through(1)
    assert not any(indexed)


def test_deleting_an_edge_moves_no_other_in_the_state_even_after_a_restore(graph):
    before = graph.state()
    restored = EvolvingGraph.from_state(before)
    source, target, _ = restored.edges()
    restored.delete_edges([(source[0], target[0])])
    after = restored.state()
    assert (before.arrays["edges.weight"] != after.arrays["edges.weight"]).sum() == 1


def test_a_state_without_walks_keeps_its_vectors_and_gets_valid_walks(graph):
    graph.refresh()
    restored = EvolvingGraph.from_state(without_walks(graph.state()))
    edges = set(zip(*(column.tolist() for column in graph.edges()[:2]), strict=True))
    walks = [list(walk) for walk in restored.walks()]
    assert sorted(walk[0] for walk in walks) == sorted(walk[0] for walk in graph.walks())
    assert all(step in edges or step[::-1] in edges for walk in walks for step in pairwise(walk))
    assert len(restored.refresh()) == 0
    assert restored.model == graph.model
    np.testing.assert_array_equal(restored.vectors.vectors, graph.vectors.vectors)


def test_a_first_build_is_as_thorough_after_its_walks_were_lost(communities):
    graph = EvolvingGraph(walks_per_node=3, walk_length=8, dimensions=8)
    graph.add_edges(communities)
    restored = EvolvingGraph.from_state(without_walks(graph.state()))
    lengths = []
    for each in (graph, restored):
        each.refresh()
        lengths.append(np.linalg.norm(each.vector_table()[1]))
    assert lengths[1] == pytest.approx(lengths[0], rel=0.1)


def test_walks_follow_small_changes_with_a_restore_after_each():
    followed = 0
    for seed in range(12):
        graph = EvolvingGraph(directed=True, walks_per_node=1, walk_length=2, seed=seed)
        graph.add_edges([(0, 1), (0, 2, 0.001)])
        for power in range(1, 31):
            graph = EvolvingGraph.from_state(graph.state())
            graph.add_edges([(0, 2, 1.1**power - 1)])
        followed += graph.walks()[0] == [0, 2]
    assert followed >= 9  # the edge has 94% of the weight by now


@pytest.mark.parametrize(("newcomers", "same_model"), [(1, True), (500, False)])
def test_lost_training_gives_a_new_model_only_if_most_nodes_are_new(graph, newcomers, same_model):
    graph.refresh()
    model = graph.model
    graph.add_edges([(f"new{index}", "hub") for index in range(newcomers)])
    graph.note_lost_training()
    assert (graph.model == model) == same_model


def test_a_live_state_never_gives_a_node_the_vector_of_its_slots_next_owner(communities):
    graph = EvolvingGraph(dimensions=16)
    graph.add_edges(communities)
    graph.refresh()
    state = graph.state(live=True)
    assert list(state.arrays).index("has_vector") > list(state.arrays).index("contexts")
    graph.delete_nodes([7])
    graph.repair()
    graph.add_edges([(1000, 199)])
    graph.refresh()
    loaded = EvolvingGraph.from_state(state)
    np.testing.assert_array_equal(loaded.vector(199), graph.vector(199))
    assert set(loaded.nodes()) - set(loaded.vector_table()[0]) == {7}


def test_a_later_build_does_not_show_in_a_live_state(communities):
    graph = EvolvingGraph(dimensions=16)
    graph.add_edges(communities[::2])
    graph.refresh()
    state, before = graph.state(live=True), graph.vector_table()
    graph.add_edges(communities)
    graph.refresh()
    np.testing.assert_equal(EvolvingGraph.from_state(state).vector_table(), before)
