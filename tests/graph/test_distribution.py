"""After any changes the walks must pass for fresh ones, by enumerated path probabilities."""

import numpy as np
import pytest

from tests.graph.oracle import PlainGraph, p_value, random_events
from tidewalk import EvolvingGraph
from tidewalk.graph.walks import repair

# Some 400 comparisons are made, so a correct rule fails one with a chance of 1 in 2,500 seeds.
SIGNIFICANCE = 1e-6
BIASES = [(1, 1), (0.25, 3), (4, 0.3), (0.5, 1)]
KITE = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4)]

only_through_the_index = pytest.mark.parametrize("route", ["index"], indirect=True)


def edge(op, source, target, weight=None):
    return {"op": op, "source": source, "target": target, "weight": weight}


def fit_after(batches, directed=False, walks=4000, **options):
    """The worst p-value over a series of batches, each followed by a repair."""
    graph = EvolvingGraph(walks_per_node=walks, walk_length=4, directed=directed, **options)
    plain, worst = PlainGraph(directed), 1.0
    for events in batches:
        graph.apply(events)
        plain.apply(events)
        worst = min(worst, p_value(graph, plain))
    return worst


def kite_then(*events):
    return [[edge("add", *pair) for pair in KITE], events]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("p", "q"), BIASES)
def test_random_batches_leave_the_distribution_of_fresh_walks(route, directed, p, q):
    for seed, weighted in enumerate([False, True]):
        generator = np.random.default_rng([seed, directed, int(p * 4)])
        sizes = [16, 1, 1, 2, 3, 5, 8]
        batches = [random_events(generator, size, 6, weighted) for size in sizes]
        assert fit_after(batches, directed, 2500, p=p, q=q, seed=seed) > SIGNIFICANCE


@only_through_the_index
@pytest.mark.parametrize(("p", "q"), BIASES[:2])
@pytest.mark.parametrize(
    "events",
    [
        pytest.param([edge("add", 1, 3)], id="addition"),
        pytest.param([edge("delete", 2, 0)], id="deletion"),
        pytest.param([edge("add", 2, 3, 5), edge("add", 2, 0, 0.2)], id="weights both ways"),
        pytest.param([edge("add", 4, 0, 3), edge("add", 4, 1)], id="dead end opens"),
        pytest.param([edge("delete", 2, 0), edge("delete", 2, 3)], id="dead end forms"),
        pytest.param([edge("delete", 3, 4), edge("add", 3, 0)], id="only way replaced"),
        pytest.param([{"op": "delete_node", "node": 2}, edge("add", 2, 0)], id="node returns"),
    ],
)
def test_each_kind_of_change_is_exact(route, events, p, q):
    for directed in (False, True):
        assert fit_after(kite_then(*events), directed, p=p, q=q) > SIGNIFICANCE


@only_through_the_index
def test_errors_do_not_build_up_over_hundreds_of_repairs(route):
    graph, plain = EvolvingGraph(walks_per_node=8000, walk_length=4), PlainGraph()
    for event in random_events(np.random.default_rng(5), 300, 6):
        graph.apply(event)
        plain.apply([event])
        graph.repair()
    assert p_value(graph, plain) > SIGNIFICANCE


@only_through_the_index
@pytest.mark.parametrize(("p", "q"), [(1000, 0.001), (0.001, 1000), (1000, 1000)])
def test_a_bias_too_strong_for_rejection_sampling_is_still_exact(route, p, q):
    assert fit_after(kite_then(edge("add", 1, 3, 2)), p=p, q=q) > SIGNIFICANCE


@only_through_the_index
def test_a_loaded_graph_goes_on_exactly(route):
    graph, plain = EvolvingGraph(walks_per_node=4000, walk_length=4), PlainGraph()
    for events in [*kite_then(edge("add", 1, 3, 2)), [edge("add", 0, 4)], [edge("delete", 1, 2)]]:
        graph = EvolvingGraph.from_state(graph.state())
        graph.apply(events)
        plain.apply(events)
    assert p_value(graph, plain) > SIGNIFICANCE


@only_through_the_index
def test_weights_whose_sum_overflows_are_still_followed(route):
    graph, plain = EvolvingGraph(walks_per_node=4000, walk_length=3), PlainGraph()
    for source, target, weight in [(0, 1, 1.5), (0, 2, 1.0), (0, 3, 0.5)]:
        graph.add_edges([(source, target, weight * 1e308)])
        graph.repair()
        plain.apply([edge("add", source, target, weight)])
    assert p_value(graph, plain) > SIGNIFICANCE


@only_through_the_index
@pytest.mark.parametrize("share", [0.7, 1.15])
def test_the_comparison_exposes_a_new_edge_with_the_wrong_share(route, monkeypatch, share):
    claim = repair.cut_claimed_steps

    def claim_wrongly(graph, walks, postings):
        graph.nodes["unclaimed"] /= share
        claim(graph, walks, postings)

    monkeypatch.setattr(repair, "cut_claimed_steps", claim_wrongly)
    assert 0 < fit_after(kite_then(edge("add", 1, 3))) < SIGNIFICANCE


@only_through_the_index
def test_the_comparison_exposes_a_rule_that_overlooks_the_previous_node(route, monkeypatch):
    def first_order_rule(graph, walks, postings, bias):
        repair.cut_lost_steps(graph, walks, postings, 10**9)

    monkeypatch.setattr(repair, "cut_biased_steps", first_order_rule)
    batches = kite_then(edge("delete", 2, 0))
    batches[0].append(edge("add", 1, 4))
    assert 0 < fit_after(batches, q=2) < SIGNIFICANCE
