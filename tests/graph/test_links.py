from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.graph.oracle import PlainGraph, random_events
from tidewalk import EvolvingGraph
from tidewalk.errors import InputError
from tidewalk.graph.embedding import links

SMALL = {"walks_per_node": 5, "walk_length": 8, "dimensions": 20}


class PlainHistory:
    """Follows events one by one, and fades every node's activity at every tick."""

    def __init__(self, directed):
        self.graph = PlainGraph(directed)
        self.level, self.gained, self.met = Counter(), Counter(), defaultdict(list)
        self.sources, self.last_source, self.observed, self.expected = set(), None, 0, 0

    def apply(self, event):
        pair = event.get("source"), event.get("target")
        was_there = pair in self.graph.arcs()
        self.graph.apply([event])
        if event.get("op") == "delete_node":
            for by_node in (self.level, self.gained, self.met):
                by_node.pop(event["node"], None)
            self.sources.discard(event["node"])
        elif not was_there and pair in self.graph.arcs():
            self.count(*pair)

    def count(self, source, target):
        if source in self.sources and source != self.last_source:
            half_lives = 8 / len(self.gained)
            for node in self.level:
                self.level[node] *= 0.5**half_lives
            self.observed *= 1 - np.log(2) * half_lives / 32
            self.expected *= 1 - np.log(2) * half_lives / 32
        self.sources.add(source)
        self.last_source = source
        if target in self.gained:
            self.observed += self.level[target] / self.gained[target]
            self.expected += self.level.total() / self.gained.total()
        for node, other in ((source, target), (target, source)):
            self.level[node] += 1
            self.gained[node] += 1
            self.met[node].append(other)

    def scores(self, node, vectors, contexts):
        arcs = self.graph.arcs()
        edges = arcs if self.graph.directed else {frozenset(arc) for arc in arcs}
        degree = Counter(end for edge in edges for end in edge)
        latest = [each for each in self.met[node][-5:] if {(node, each), (each, node)} & {*arcs}]
        shift = 0
        if latest:
            shift = unit(sum(unit(vectors[each]) for each in latest)) - unit(vectors[node])
        relevance = max(1 - (self.expected + 1) / (self.observed + 1), 0)
        return {
            other: vectors[node] @ contexts[other]
            + (contexts[node] + 3 * shift) @ unit(vectors[other])
            + 0.3 * np.log(degree[other])
            + 0.9 * relevance * np.log(0.1 + self.level[other])
            for other in degree
            if other != node and (node, other) not in arcs
        }


def unit(vector):
    return vector / np.linalg.norm(vector)


def drifting_edges(count, seed=0):
    """Edges among 40 nodes at a time, of 240 that each have their turn."""
    generator = np.random.default_rng(seed)
    return generator.integers(40, size=(count, 2)) + np.arange(count)[:, None] * 200 // count


def built(edges, **options):
    graph = EvolvingGraph(**SMALL, **options)
    graph.add_edges(edges)
    graph.refresh()
    return graph


@pytest.mark.parametrize("directed", [False, True])
def test_likely_links_equal_the_formula_worked_out_plainly(directed):
    events = random_events(np.random.default_rng(4), 300, 30)
    events += [{"source": a, "target": b} for a, b in drifting_edges(600).tolist()]
    events += [{"op": "delete", "source": each["source"], "target": each["target"]}
               for each in events[-40::2]]  # fmt: skip
    graph, history = EvolvingGraph(**SMALL, directed=directed), PlainHistory(directed)
    graph.apply(events)
    graph.refresh()
    for event in events:
        history.apply(event)
    assert history.observed > 1.5 * history.expected
    arrays = graph.state().arrays
    vectors, contexts = (
        dict(zip(arrays["ids.numbers"].tolist(), arrays[key], strict=True))
        for key in ("vectors", "contexts")
    )
    for node in graph.vector_table()[0][::7].tolist():
        found = graph.likely_links(node, 1000)
        assert dict(found) == pytest.approx(history.scores(node, vectors, contexts), abs=1e-4)
        assert found == sorted(found, key=lambda pair: -pair[1])
        assert graph.likely_links(node, 3) == found[:3]


def test_activity_does_not_depend_on_batches_or_on_a_restart(tmp_path):
    edges = drifting_edges(900)
    whole, parted = built(edges), EvolvingGraph(**SMALL)
    for batch in np.array_split(edges, 7):
        parted.add_edges(batch)
        parted.save(tmp_path / "graph.npz")
        parted = EvolvingGraph.load(tmp_path / "graph.npz")
    assert parted.state().meta["activity"] == whole.state().meta["activity"]
    for key, array in whole.state().arrays.items():
        assert not key.startswith("activity.") or (parted.state().arrays[key] == array).all()
    assert EvolvingGraph.from_state(whole.state()).likely_links(7) == whole.likely_links(7)


@pytest.mark.parametrize("order", ["stream", "sorted", "shuffled"])
def test_activity_counts_only_where_the_order_of_edges_means_something(order):
    edges = drifting_edges(3000)
    if order != "stream":
        edges = np.unique(np.sort(edges), axis=0)
    if order == "shuffled":
        edges = np.random.default_rng(0).permutation(edges)
    graph = built(edges, link_vectors=True)
    news = graph.take_updates()
    degree = dict(zip(news.ranked, news.degree, strict=True))
    by_activity = news.candidates[:, -1] - 0.3 * np.log([degree[node] for node in news.nodes])
    assert np.ptp(by_activity) > 1.5 if order == "stream" else np.ptp(by_activity) < 0.2


def test_a_slot_that_is_used_again_inherits_nothing():
    graph = built([("shop:1", "a"), ("shop:1", "b"), ("a", "b"), ("b", "c")])
    graph.delete_nodes(["shop:1"])
    graph.refresh()
    graph.add_edges([("bank:1", "c")])
    assert [node for node, _ in graph.likely_links("a")] == ["c"]
    graph.refresh()
    assert graph.state().arrays["activity.gained"].tolist() == [1, 2, 3, 2]
    assert graph.similar("a", kind="shop") == []
    assert [node for node, _ in graph.similar("a", kind="bank")] == ["bank:1"]


def test_kind_filters_both_queries_and_links_go_to_the_other_kind(communities):
    first = built(communities, kinds=["user", "item"])
    for graph in (first, EvolvingGraph.from_state(first.state())):
        everything = graph.similar("user:7", 1000)
        for kind in ("user", "item"):
            expected = [pair for pair in everything if pair[0].startswith(kind)][:10]
            assert graph.similar("user:7", kind=kind) == expected
            assert {node[:4] for node, _ in graph.likely_links("user:7", kind=kind)} == {kind}
        assert graph.likely_links("user:7") == graph.likely_links("user:7", kind="item")
        assert graph.likely_links("item:40") == graph.likely_links("item:40", kind="user")
    for query in (graph.similar, graph.likely_links):
        with pytest.raises(InputError, match="kind is user or item, not 'items'"):
            query("user:7", kind="items")


@pytest.mark.parametrize(("directed", "min_move"), [(False, 0), (True, 0), (False, 0.05)])
def test_a_subscriber_to_link_vectors_ranks_as_the_graph_does(directed, min_move):
    graph = EvolvingGraph(**SMALL, directed=directed, min_move=min_move, link_vectors=True)
    generator, queries, candidates = np.random.default_rng(3), {}, {}
    for batch in np.array_split(drifting_edges(600), 30):
        graph.apply(random_events(generator, 15, 30))
        graph.add_edges(batch)
        graph.delete_edges(batch[::3])
        graph.refresh()
        news = graph.take_updates()
        for node in news.deleted:
            queries.pop(node, None)
            candidates.pop(node, None)
        queries.update(zip(news.nodes, news.queries, strict=True))
        candidates.update(zip(news.nodes, news.candidates, strict=True))
        assert {node for node, row in candidates.items() if row.any()} == {
            *np.concatenate(graph.edges()[:2])
        }
        for node in list(queries)[::5]:
            for other, score in graph.likely_links(node, 20):
                size = float(np.linalg.norm(queries[node]) * np.linalg.norm(candidates[other]))
                allowed = 1e-4 + (2 * min_move + min_move**2) * size
                assert queries[node] @ candidates[other] == pytest.approx(score, abs=allowed)
    assert not len(graph.take_updates().nodes)


@pytest.mark.parametrize("kind", [None, "user"])
@pytest.mark.parametrize("count", [0, 5, 1000])
def test_many_nodes_at_once_get_the_suggestions_that_each_gets_alone(kind, count, monkeypatch):
    monkeypatch.setattr(links, "_ROWS_AT_A_TIME", 50)
    graph = EvolvingGraph(kinds=["user", "item"], **SMALL)
    graph.add_edges(drifting_edges(2000))
    graph.refresh()
    graph.delete_nodes(["item:100"])
    nodes = [*graph.nodes().tolist(), "user:7"]
    for node, ranking in zip(nodes, graph.likely_links_of(nodes, count, kind=kind), strict=True):
        alone = graph.likely_links(node, 1000, kind=kind)
        scores = [score for _, score in ranking]
        assert scores == pytest.approx([score for _, score in alone[:count]], abs=1e-4)
        assert scores == pytest.approx([dict(alone)[other] for other, _ in ranking], abs=1e-4)
    assert graph.likely_links_of([]) == []
    with pytest.raises(InputError, match="a list of ids"):
        graph.likely_links_of("user:7")
    with pytest.raises(KeyError, match="item:100"):
        graph.likely_links_of(["item:100"])
