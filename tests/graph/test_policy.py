import numpy as np
import pytest

from tidewalk import EvolvingGraph

RING = [(node, (node + 1) % 2000) for node in range(2000)]


def settled(**options):
    graph = EvolvingGraph(walks_per_node=4, dimensions=4, **options)
    graph.add_edges(RING)
    graph.refresh_due(0)
    graph.refresh()
    return graph


def refresh_times(graph, batches, interval, until):
    """Feed a batch each interval, on a trainer that takes a second for 50,000 tokens."""
    times = []
    for tick in range(int(until / interval)):
        graph._embedding.trainer.tokens_per_second = 50_000
        graph.add_edges(batches[tick] if tick < len(batches) else [])
        if graph.refresh_due(tick * interval):
            graph.refresh()
            times.append(tick * interval)
    return times


@pytest.mark.parametrize("policy", ["periodic", "adaptive"])
def test_nothing_is_due_without_a_change(policy):
    assert not settled(refresh=policy).refresh_due(1e6)


def test_a_periodic_refresh_waits_for_its_interval():
    graph = settled(refresh_seconds=10)
    graph.add_edges([(0, 500)])
    assert [graph.refresh_due(now) for now in (5, 9.9, 10)] == [False, False, True]


def test_enough_changes_make_a_refresh_due_early():
    graph = settled(refresh_seconds=1000, refresh_changes=3)
    graph.add_edges([(0, 500), (1, 600), (0, 1)])  # the last is there already
    assert not graph.refresh_due(5)
    graph.delete_edges([(0, 1)])
    assert graph.refresh_due(6)


def test_an_adaptive_refresh_follows_a_peak_in_repairs():
    graph = settled(refresh="adaptive", adaptive_cutoff=1, adaptive_peak=6)
    for second in range(1, 20):
        graph.add_edges([(50 * second, 50 * second + 25)])
        assert not graph.refresh_due(second)
    graph.add_edges([(node, node + 500) for node in range(1000, 1400, 40)])
    assert graph.refresh_due(20)
    assert graph.refresh_due(20.1)
    graph.refresh()
    graph.add_edges([(1950, 1975)])
    assert not graph.refresh_due(21)


def test_an_adaptive_refresh_comes_when_repairs_add_up_to_the_cutoff():
    graph = settled(refresh="adaptive", adaptive_cutoff=0.05, adaptive_peak=1000)
    start, due = graph.stats()["repaired_walks"], False
    for second in range(1, 40):
        graph.add_edges([(50 * second, 50 * second + 25)])
        due = graph.refresh_due(second)
        assert due == (graph.stats()["repaired_walks"] - start >= 0.05 * 8000)
    assert due


def test_an_adaptive_refresh_does_not_leave_a_lone_change_waiting_for_ever():
    graph = settled(refresh="adaptive", adaptive_seconds=30)
    graph.add_edges([(0, "new")])
    assert [graph.refresh_due(now) for now in (5, 34, 35)] == [False, False, True]


@pytest.mark.parametrize("policy", ["periodic", "adaptive"])
def test_a_graph_that_arrives_in_many_batches_is_built_once(policy):
    edges = np.random.default_rng(0).integers(2000, size=(20_000, 2))
    options = {"walks_per_node": 4, "dimensions": 4, "refresh": policy}
    graph, at_once = EvolvingGraph(**options), EvolvingGraph(**options)
    (time,) = refresh_times(graph, np.split(edges, 40), interval=0.1, until=10)
    assert 4 < time < 6
    at_once.add_edges(edges)
    at_once.refresh()
    np.testing.assert_array_equal(graph.vector_table()[1], at_once.vector_table()[1])


def test_under_endless_overload_refreshes_are_rare_but_go_on():
    batches = np.random.default_rng(0).integers(2000, size=(400, 500, 2))
    gaps = np.diff(refresh_times(settled(), batches, interval=0.1, until=40))
    assert len(gaps) >= 1
    assert all(10 < gap < 15 for gap in gaps)  # twice the 5.6 s of the largest refresh


def test_a_light_load_is_refreshed_every_second():
    batches = np.random.default_rng(0).integers(2000, size=(20, 1, 2))
    assert refresh_times(settled(), batches, interval=0.5, until=10) == list(range(1, 10))


def test_edges_that_come_and_go_without_a_refresh_take_bounded_memory():
    graph, generator = EvolvingGraph(walks_per_node=1), np.random.default_rng(0)
    for _ in range(50):
        edges = generator.integers(5000, size=(20_000, 2))
        graph.add_edges(edges)
        graph.delete_edges(edges)
    assert len(graph._topology.graph.edges) < 250_000
