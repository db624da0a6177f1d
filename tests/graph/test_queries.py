import networkx as nx
import numpy as np
import pytest

from tests.graph.oracle import PlainGraph, random_events
from tidewalk import EvolvingGraph
from tidewalk.errors import InputError


@pytest.fixture(params=[False, True], ids=["undirected", "directed"])
def graphs(request):
    """An engine whose slots have holes, and the same graph in networkx."""
    generator, plain = np.random.default_rng(4), PlainGraph(request.param)
    graph = EvolvingGraph(directed=request.param, walks_per_node=5, walk_length=8, dimensions=20)
    for events in (random_events(generator, 600, 30), [{"op": "delete_node", "node": 9}]):
        graph.apply(events)
        plain.apply(events)
        graph.refresh()
    peer = nx.DiGraph() if request.param else nx.Graph()
    peer.add_nodes_from(plain.ways)
    peer.add_weighted_edges_from((*arc, weight) for arc, weight in plain.arcs().items())
    return graph, peer


def cosine(a, b):
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def best(scores, count):
    ordered = sorted(scores.items(), key=lambda item: -item[1])[:count]
    return [(node, pytest.approx(score, abs=1e-5)) for node, score in ordered]


@pytest.mark.parametrize("count", [0, 3, 1000])
def test_similar_nodes_equal_brute_force_among_those_with_edges(graphs, count):
    graph, peer = graphs
    vectors = dict(zip(*graph.vector_table(), strict=True))
    *asking, alone = list(vectors)[:6]
    edges = [edge for edge in peer.edges if alone in edge]
    graph.delete_edges(edges)
    peer.remove_edges_from(edges)
    for node in (*asking, alone):
        others = {other for other in vectors if peer.degree[other]} - {node}
        scores = {other: cosine(vectors[node], vectors[other]) for other in others}
        assert graph.similar(node, count) == best(scores, count)


def test_walks_through_a_node_are_those_that_contain_it(graphs):
    graph, peer = graphs
    graph.add_edges([(0, "new")])
    for node in ("new", *map(str, peer)):
        found = graph.walks_through(node, 10_000)
        assert found == [walk for walk in graph.walks() if node in walk]
        assert len(graph.walks_through(node, 2)) == 2


def test_neighbours_come_with_their_weights_heaviest_first(graphs):
    graph, peer = graphs
    for node in peer:
        found = graph.neighbours(node)
        assert dict(found) == {other: edge["weight"] for other, edge in peer[node].items()}
        assert [weight for _, weight in found] == sorted(dict(found).values(), reverse=True)


@pytest.mark.parametrize(
    ("measure", "oracle"),
    [
        ("degree", nx.degree_centrality),
        ("betweenness", nx.betweenness_centrality),
        ("closeness", nx.closeness_centrality),
        ("eigenvector", lambda peer: nx.eigenvector_centrality(peer, 10_000, 1e-10)),
        ("pagerank", lambda peer: nx.pagerank(peer, max_iter=500, tol=1e-12)),
    ],
)
def test_centrality_equals_networkx(graphs, measure, oracle):
    graph, peer = graphs
    assert graph.centrality(measure) == pytest.approx(oracle(peer), abs=1e-6)
    assert EvolvingGraph().centrality(measure) == {}


def test_pagerank_takes_weights_whose_sum_overflows():
    huge, plain = EvolvingGraph(), EvolvingGraph()
    huge.add_edges([(0, 1), (0, 2)], weights=[1.5e308, 0.5e308])
    plain.add_edges([(0, 1), (0, 2)], weights=[3, 1])
    assert huge.centrality("pagerank") == pytest.approx(plain.centrality("pagerank"))


@pytest.mark.parametrize(
    "query", ["vector", "similar", "likely_links", "walks_through", "neighbours"]
)
def test_an_unknown_or_just_deleted_node_raises_key_error(query):
    graph = EvolvingGraph(walks_per_node=2)
    graph.add_edges([("a", "b")])
    graph.refresh()
    graph.delete_nodes(["a"])
    for node in ("a", "stranger"):
        with pytest.raises(KeyError, match="there is no node"):
            getattr(graph, query)(node)


def test_bad_questions_get_the_cause():
    graph = EvolvingGraph()
    graph.add_edges([("a", "b")])
    with pytest.raises(KeyError, match="no vector before"):
        graph.similar("a")
    with pytest.raises(InputError, match=r"one of .*pagerank"):
        graph.centrality("fame")
    with pytest.raises(InputError, match="negative"):
        graph.walks_through("a", -1)
