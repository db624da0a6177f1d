"""Builds by propagation, and the fresh walks that changed nodes earn."""

import numpy as np
import pytest

from tidewalk import EvolvingGraph


def built(edges, weights=None, **options):
    graph = EvolvingGraph(**options)
    graph.add_edges(edges, weights)
    graph.refresh()
    return graph


def directions(graph, nodes):
    vectors = np.array([graph.vector(node) for node in nodes])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def share_alike(graph, nodes, group):
    """The share of these nodes' ten most similar ones that are in the same group."""
    pairs = ((node, other) for node in nodes for other, _ in graph.similar(node))
    return np.mean([group(node) == group(other) for node, other in pairs])


def within_groups(generator, groups, size, count):
    ends = generator.integers(size, size=(count, 2))
    return ends + size * generator.integers(groups, size=(count, 1))


@pytest.mark.parametrize("refreshes", [1, 20])
def test_customers_who_pay_merchants_are_similar_only_within_their_town(refreshes):
    """Every walk ends after one step. An id's last digit is its town."""
    generator, customers = np.random.default_rng(0), np.repeat(np.arange(2000), 5)
    merchants = 10_000 + 10 * generator.integers(20, size=len(customers)) + customers % 10
    payments = generator.permutation(np.column_stack([customers, merchants]))
    graph = EvolvingGraph(directed=True)
    for batch in np.split(payments, refreshes):
        graph.increment_edges(batch)
        graph.refresh()
    assert share_alike(graph, graph.nodes()[::3], lambda node: node % 10) == 1


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("heavy", "light"), [(100, 1), (1e308, 1e-308)])
def test_a_build_follows_the_heavy_edges(directed, heavy, light):
    generator = np.random.default_rng(0)
    noise, inside = (
        generator.integers(2000, size=(30_000, 2)),
        within_groups(generator, 20, 100, 9000),
    )
    weights = np.repeat([light, heavy], [len(noise), len(inside)])
    graph = built(np.concatenate([noise, inside]), weights, directed=directed, training=1e-6)
    assert graph.stats()["tokens_trained"] == 0
    assert share_alike(graph, range(0, 2000, 20), lambda node: node // 100) > 0.95


def test_a_build_tells_roles_apart_whose_nodes_never_link_to_each_other():
    """Of the ten roles, which are the last digit of an id, each even one favours the next."""
    generator = np.random.default_rng(0)
    edges = generator.integers(2000, size=(40_000, 2))
    edges[:16_000] = (
        edges[:16_000] // 10 * 10 + 2 * generator.integers(5, size=(16_000, 1)) + [0, 1]
    )
    graph = built(generator.permutation(edges))
    assert share_alike(graph, range(0, 2000, 21), lambda node: node % 10) > 0.95


def test_a_customer_is_like_the_shops_of_its_own_town():
    edges = 2 * within_groups(np.random.default_rng(0), 10, 100, 20_000) + [0, 1]
    graph = built(edges, training=1e-6)
    customers, shops = (directions(graph, range(side, 2000, 2)) for side in (0, 1))
    assert np.mean((customers @ shops.T).argmax(axis=1) // 100 == np.arange(1000) // 100) > 0.99


def test_a_graph_that_doubles_is_built_anew_in_the_space_that_it_had():
    edges = within_groups(np.random.default_rng(0), 10, 100, 12_000)
    graph = built(np.append(edges[:6000], [[5000, 5001]], axis=0))
    centres = directions(graph, range(1000)).reshape(10, 100, -1).mean(axis=1)
    isolated, model = graph.vector(5000), graph.model
    graph.delete_edges([(5000, 5001)])
    graph.add_edges(edges[6000:])
    assert sorted(graph.refresh()) == list(range(1000))
    nearest = (directions(graph, range(1000)) @ centres.T).argmax(axis=1)
    assert np.mean(nearest == np.arange(1000) // 100) > 0.99
    assert graph.model == model
    assert len(graph.moved_most(2000)) == 1000
    np.testing.assert_array_equal(graph.vector(5000), isolated)


def test_new_nodes_apart_from_all_others_find_their_own_communities(communities):
    graph = built(within_groups(np.random.default_rng(0), 50, 100, 20_000) + 1000)
    graph.add_edges(communities)
    graph.refresh()
    assert share_alike(graph, range(200), lambda node: node // 50) > 0.95


def test_a_change_that_no_stored_walk_crosses_is_trained_on(communities):
    graph = built(communities, walks_per_node=1, walk_length=2)
    crossed = {frozenset(walk) for walk in graph.walks()}
    edge = next(edge for edge in communities.tolist() if frozenset(edge) not in crossed)
    graph.delete_edges([edge])
    assert set(edge) <= set(graph.refresh())


@pytest.mark.parametrize("training", [1, 3])
def test_a_node_earns_training_by_the_share_of_its_weight_that_changed(communities, training):
    graph = built(communities, directed=True, walks_per_node=1, walk_length=2, training=training)
    total, before = (
        sum(weight for _, weight in graph.neighbours(0)),
        graph.stats()["tokens_trained"],
    )
    graph.add_edges([(0, 199, total / 3)])
    graph.refresh()
    assert graph.stats()["tokens_trained"] - before == pytest.approx(training * 1000 / 4, abs=4)


@pytest.mark.parametrize("dimensions", [1, 2, 17, 300])
@pytest.mark.parametrize("edges", [[(0, 1)], [(0, leaf) for leaf in range(1, 400)]], ids=len)
def test_any_number_of_dimensions_gives_finite_vectors(dimensions, edges):
    graph = built(edges, dimensions=dimensions)
    graph.add_edges(np.array(edges) + 1000)
    graph.refresh()
    assert np.isfinite(graph.vector_table()[1]).all()


def test_the_contexts_follow_edges_that_surprise_and_not_those_that_come_back():
    generator, turns = np.random.default_rng(0), []
    edges = within_groups(generator, 10, 100, 6000)
    for coming in (edges, generator.permutation(1000)[edges]):
        graph = built(edges, dimensions=32)
        before = graph.state().arrays["contexts"]
        for gone, come in zip(np.split(edges, 30), np.split(coming, 30), strict=True):
            for change, batch in ((graph.delete_edges, gone), (graph.add_edges, come)):
                change(batch)
                graph.refresh()
        turns.append(np.linalg.norm(graph.state().arrays["contexts"] - before))
    assert turns[1] > 5 * turns[0]


def test_a_few_edges_among_isolated_nodes_do_not_start_a_build(communities):
    graph = built(communities)
    graph.delete_edges(communities)
    graph.refresh()
    before = graph.stats()["tokens_trained"]
    graph.add_edges(np.arange(10).reshape(5, 2))
    graph.refresh()
    # Ten nodes earn 1,000 tokens each. The smallest build has 12,000.
    assert graph.stats()["tokens_trained"] - before < 11_500
