import networkx as nx
import numpy as np
import pytest

from tests.graph.oracle import PlainGraph, random_events
from tidewalk import EvolvingGraph
from tidewalk.graph import updates

SMALL = {"walks_per_node": 5, "walk_length": 8, "dimensions": 8}


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(updates, "time", clock)
    return clock


@pytest.fixture
def published(communities):
    graph = EvolvingGraph(**SMALL)
    graph.add_edges(communities)
    graph.refresh()
    graph.take_updates()
    return graph


@pytest.mark.parametrize("directed", [False, True])
def test_a_subscriber_ends_up_with_the_graphs_vectors_and_centrality(clock, directed):
    generator, plain = np.random.default_rng(3), PlainGraph(directed)
    graph, vectors, ranks = EvolvingGraph(**SMALL, directed=directed), {}, {}
    for turn in range(80):
        events = random_events(generator, 25, 30)
        graph.apply(events)
        plain.apply(events)
        if turn % 3:
            graph.refresh()
        clock.now += 1
        news = graph.take_updates()
        for node in news.deleted:
            vectors.pop(node, None)
            ranks.pop(node, None)
        vectors.update(zip(news.nodes, news.vectors, strict=True))
        ranks.update(zip(news.ranked, zip(news.degree, news.pagerank, strict=True), strict=True))
        assert not graph.has_updates

        peer = nx.DiGraph() if directed else nx.Graph()
        peer.add_nodes_from(plain.ways)
        peer.add_weighted_edges_from((*arc, weight) for arc, weight in plain.arcs().items())
        assert ranks == {
            node: (peer.degree[node], pytest.approx(rank, rel=0.012))
            for node, rank in nx.pagerank(peer, tol=1e-9, max_iter=500).items()
        }
        if turn % 3:
            assert set(vectors) == set(graph.vector_table()[0])
            for node, vector in vectors.items():
                assert np.linalg.norm(graph.vector(node) - vector) <= 0.0501 * np.linalg.norm(
                    vector
                )


def test_a_small_change_publishes_only_what_moved_noticeably(communities):
    graph = EvolvingGraph(dimensions=16)
    graph.add_edges(communities)
    graph.refresh()
    assert len(graph.take_updates().nodes) == 200
    graph.add_edges([(0, 199)])
    moved, news = graph.refresh(), graph.take_updates()
    assert {0, 199} <= set(news.nodes)
    assert len(news.nodes) < len(moved) / 2
    assert {0, 199} <= set(news.ranked)
    assert len(news.ranked) < 20


def test_a_node_deleted_before_it_had_a_vector_gets_a_tombstone():
    graph = EvolvingGraph(**SMALL)
    graph.add_edges([("a", "b")])
    graph.delete_nodes(["a", "never there"])
    assert graph.take_updates().deleted.tolist() == ["a"]
    assert graph.take_updates().deleted.tolist() == []


def test_a_node_that_returns_with_an_edge_gets_a_vector_and_no_tombstone(published):
    published.delete_nodes([5])
    published.add_edges([(5, 6)])
    published.refresh()
    news = published.take_updates()
    assert 5 in news.nodes
    assert not len(news.deleted)


def test_tombstones_survive_a_restore(published):
    published.delete_nodes([5])
    assert EvolvingGraph.from_state(published.state()).take_updates().deleted.tolist() == [5]


def test_tombstones_that_nobody_reads_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(updates, "_MAX_UNREAD_TOMBSTONES", 10)
    graph = EvolvingGraph(**SMALL)
    for node in range(100):
        graph.add_nodes([node])
        graph.delete_nodes([node])
        graph.repair()
    assert 10 <= len(graph.state().meta["tombstones"]) <= 20


def test_republish_offers_everything_again(published):
    published.republish()
    news = published.take_updates()
    assert sorted(news.nodes) == sorted(news.ranked) == list(range(200))


def test_pagerank_is_held_back_and_catches_up_when_the_stream_is_quiet(
    published, clock, monkeypatch
):
    monkeypatch.setattr(updates, "_SECONDS_PER_VISIT", 1e-5)
    published.add_edges([(0, 199)])
    assert 199 in published.take_updates().ranked
    published.add_edges([(0, 198)])
    assert not len(published.take_updates().ranked)
    assert published.has_updates
    clock.now += 60
    assert 198 in published.take_updates().ranked
    assert not published.has_updates
