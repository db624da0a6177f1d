"""Every operation in random order, under settings and weights at the ends of their ranges."""

import itertools

import numpy as np
import pytest

from tests.graph.oracle import PlainGraph, arcs_of, p_value, random_events
from tidewalk import EvolvingGraph
from tidewalk.core.state import pack, unpack
from tidewalk.graph import updates
from tidewalk.graph.stored import without_walks

SETTINGS = {
    "least": {"walks_per_node": 1, "walk_length": 2, "dimensions": 1, "negatives": 1, "window": 1},
    "wide": {"walk_length": 3, "window": 100, "negatives": 100, "learning_rate": 0.05},
    "directed": {"directed": True, "negatives": 6},
    "biased": {"p": 0.001, "q": 1000},
    "directed and biased": {"directed": True, "p": 1000, "q": 0.001},
    "gensim": {"directed": True, "trainer": "gensim", "window": 9},
}
NODES = 14


def extreme_events(generator, count, nodes):
    scales = [1e-300, 1, 1e300]
    return [
        event | {"weight": event["weight"] * scales[generator.integers(3)]}
        if event.get("weight")
        else event
        for event in random_events(generator, count, nodes)
    ]


def respelt(generator, event, spellings):
    """The same event, with each id of a type drawn at random."""
    ids = sorted(event.keys() & {"source", "target", "node"})
    return event | {key: spellings[generator.integers(len(spellings))](event[key]) for key in ids}


def assert_walks_fit(graph, plain):
    walks, options = [list(map(int, walk)) for walk in graph.walks()], graph.options
    assert sorted(walk[0] for walk in walks) == sorted(options.walks_per_node * list(plain.ways))
    for walk in walks:
        assert all(head in plain.ways[tail] for tail, head in itertools.pairwise(walk))
        assert len(walk) == options.walk_length or not plain.ways[walk[-1]]


class Subscriber:
    def __init__(self):
        self.vectors, self.ranks = {}, {}

    def read(self, graph):
        news = graph.take_updates()
        for node in map(int, news.deleted):
            self.vectors.pop(node, None)
            self.ranks.pop(node, None)
        self.vectors.update(zip(map(int, news.nodes), news.vectors, strict=True))
        self.ranks.update(zip(map(int, news.ranked), news.pagerank, strict=True))


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_graph_and_subscriber_stay_true_through_any_mix(route, settings, monkeypatch):
    monkeypatch.setattr(updates, "_SECONDS_PER_VISIT", 0)
    generator, subscriber, linked = np.random.default_rng(8), Subscriber(), set()
    usual = {"walks_per_node": 3, "walk_length": 5, "dimensions": 7, "min_move": 0}
    graph = EvolvingGraph(**usual | settings, max_nodes=NODES)
    plain = PlainGraph(graph.options.directed)
    for turn in range(150):
        events = extreme_events(generator, generator.choice([0, 1, 2, 30]), NODES)
        spellings = [int, np.int16, np.uint64] + [str, np.str_] * (turn > 75)
        graph.apply(respelt(generator, event, spellings) for event in events)
        for event in events:
            plain.apply([event])
            linked = (linked & set(plain.ways)).union(*plain.arcs())
        assert {(int(a), int(b)): w for (a, b), w in arcs_of(graph).items()} == plain.arcs()

        walk, refresh, read, reload, lose_walks = generator.random(5) < [0.3, 0.4, 0.4, 0.1, 0.03]
        if reload or lose_walks:
            state = unpack(pack(graph.state()))
            graph = EvolvingGraph.from_state(without_walks(state) if lose_walks else state)
        if walk:
            assert_walks_fit(graph, plain)
        if refresh:
            graph.refresh()
        if read:
            subscriber.read(graph)
            assert set(subscriber.ranks) == set(plain.ways)
            assert sum(subscriber.ranks.values()) == pytest.approx(
                min(len(plain.ways), 1), abs=0.011
            )
        if refresh and read:
            assert set(subscriber.vectors) == set(map(int, graph.vector_table()[0])) == linked
            for node, vector in subscriber.vectors.items():
                assert np.isfinite(vector).all()
                assert vector.tolist() == graph.vector(node).tolist()


@pytest.mark.parametrize("bias", [{}, {"p": 0.25, "q": 4}], ids=["plain", "biased"])
@pytest.mark.parametrize("directed", [False, True])
def test_walks_stay_fresh_under_weights_600_orders_of_magnitude_apart(route, directed, bias):
    generator, plain = np.random.default_rng(9), PlainGraph(directed)
    graph = EvolvingGraph(directed=directed, walks_per_node=600, walk_length=3, **bias)
    for _ in range(25):
        events = extreme_events(generator, generator.choice([1, 3, 8]), 5)
        graph.apply(events)
        plain.apply(events)
        assert p_value(graph, plain) > 1e-5
