"""Edges that expire and fade, against a plain model and with times that are wrong."""

import math
from datetime import UTC, datetime

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.graph.oracle import PlainGraph, PlainTimedGraph, arcs_of, p_value
from tests.graph.test_distribution import SIGNIFICANCE
from tidewalk import EvolvingGraph
from tidewalk.errors import InputError, LimitError

SMALL = {"walks_per_node": 2, "walk_length": 4, "dimensions": 4}
DAY = 86_400
WRONG_TIMES = [5000, 1.6e9, 4e9, 1e300, math.inf]


def timed_events(generator, count, nodes, gaps, ops=("add", "increment", "increment")):
    times = np.cumsum(generator.choice(gaps, count)).tolist()
    return [
        {"op": str(generator.choice(ops)), "source": source, "target": target, "time": time}
        | {"weight": [None, 0.25, 3.0][generator.integers(3)]}
        for time in times
        for source, target in [generator.choice(nodes, 2, replace=False).tolist()]
    ]


def chain(graph, times):
    """Give each time an edge that is named after it."""
    graph.increment_edges([(f"a{time}", f"b{time}") for time in times], times=times)


def names(graph):
    return {float(source[1:]) for source in graph.edges()[0]}


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("size", [1, 7, 400])
@pytest.mark.parametrize(
    "options", [{"expire_after": 20}, {"half_life": 8}, {"expire_after": 20, "half_life": 3}]
)
def test_any_stream_in_any_batches_gives_the_plain_graph(options, size, directed):
    generator = np.random.default_rng([size, directed])
    # The long gaps put times in doubt, and a restart comes in the middle of it.
    events = timed_events(generator, 400, 7, [0, 1, 1, 1, 2, 2, 3, 9, 45])
    graph = EvolvingGraph(**SMALL, **options, directed=directed)
    plain, compared = PlainTimedGraph(directed, **options), 0
    for start in range(0, len(events), size):
        graph.apply(events[start : start + size])
        plain.apply(events[start : start + size])
        if start % 21 == 0:
            graph = EvolvingGraph.from_state(graph.state())
        if start + size >= len(events):
            graph.advance(plain.clock)
        if graph.clock == plain.clock:
            compared += 1
            assert arcs_of(graph) == pytest.approx(plain.arcs(), rel=1e-9, abs=1e-300)
            assert set(graph.nodes()) == set(plain.ways)
    assert compared > 200 / size


def test_deletions_mix_with_expiry():
    events = timed_events(np.random.default_rng(0), 300, 9, [1, 2], ("add", "increment", "delete"))
    graph, plain = EvolvingGraph(**SMALL, expire_after=20), PlainTimedGraph(expire_after=20)
    for event in events:
        graph.advance(event["time"])
        graph.apply(event)
        plain.apply([event])
        assert arcs_of(graph) == plain.arcs()
        assert set(graph.nodes()) == set(plain.ways)


@pytest.mark.parametrize("order", ["whole", "pieces", "shuffled"])
def test_bitcoin_otc_keeps_exactly_its_window(data_folder, order):
    events = pl.read_csv(data_folder / "graphs/bitcoin_otc/edges.csv").drop("weight")
    graph = EvolvingGraph(**SMALL, directed=True, expire_after="30d")
    size, checked = (700 if order == "pieces" else len(events)), 0
    for start in range(0, len(events), size):
        batch = events[start : start + size]
        graph.add_edges(batch.sample(fraction=1, shuffle=order == "shuffled", seed=0))
        seen = events[: start + size]
        window = seen.filter(pl.col("time") > seen["time"].max() - 30 * DAY)
        assert set(arcs_of(graph)) == set(window.select("source", "target").iter_rows())
        assert set(graph.nodes()) == {*window["source"], *window["target"]}
        checked += len(window)
    assert checked > 10


@pytest.mark.parametrize("wrong", WRONG_TIMES)
@pytest.mark.parametrize("place", [0, 1, 5, 10])
@pytest.mark.parametrize("size", [1, 11])
def test_one_time_far_ahead_neither_expires_nor_fades_nor_stays(wrong, place, size):
    graph = EvolvingGraph(**SMALL, expire_after=100, half_life=10)
    times = list(range(10))
    times.insert(place, wrong)
    for start in range(0, 11, size):
        chain(graph, times[start : start + size])
    assert graph.clock == 9
    assert names(graph) == set(times)
    assert graph.neighbours("a4") == [("b4", pytest.approx(0.5**0.5))]
    assert graph.neighbours(f"a{wrong}")[0][1] <= 1
    chain(graph, list(range(10, 120)))
    assert names(graph) == set(range(20, 120))


@pytest.mark.parametrize("place", [0, 1, 2, 5])
def test_one_time_far_behind_harms_no_other_edge(place):
    graph = EvolvingGraph(**SMALL, expire_after=100)
    graph.add_edges([("a-1", "b-1")])  # without a time, before the clock has started
    times = list(range(1000, 1010))
    times.insert(place, 0)
    for time in times:
        chain(graph, [time])
    assert names(graph) == {-1, *range(1000, 1010)}


def test_wrong_times_here_and_there_never_agree():
    graph = EvolvingGraph(**SMALL, expire_after=1000)
    chain(graph, [1e6 + time if time % 10 == 9 else time for time in range(500)])
    assert (graph.clock, graph.edge_count, graph.stats()["doubted_times"]) == (498, 500, 50)


def test_no_number_of_events_makes_the_clock_jump_into_the_future():
    graph = EvolvingGraph(**SMALL, expire_after=100)
    chain(graph, [1, 2, 3, *range(4_000_000_000, 4_000_000_020)])
    assert (graph.clock, graph.edge_count) == (3, 23)


def test_after_a_silence_the_third_event_moves_the_clock():
    graph = EvolvingGraph(**SMALL, expire_after=100)
    for time in [1, 2, 3, 4, 5, 1000, 6, 1001]:
        chain(graph, [time])
    assert graph.clock == 6
    chain(graph, [1002])
    assert names(graph) == {1000, 1001, 1002}
    graph.advance(1100)
    assert names(graph) == {1001, 1002}


def test_an_event_out_of_order_counts_at_its_time_and_one_outside_the_window_is_counted():
    graph = EvolvingGraph(**SMALL, expire_after=100, half_life=10)
    graph.advance(200)
    graph.increment_edges([(1, 2), (1, 2), (3, 4), (5, 6)], times=[200, 190, 101, 100])
    assert graph.neighbours(1) == [(2, 1.5)]
    assert (graph.edge_count, graph.node_count, graph.stats()["late_events"]) == (2, 4, 1)
    graph.advance(201)
    graph.advance(0)
    assert (graph.clock, graph.edge_count) == (201, 1)


def test_increments_out_of_order_keep_an_edge_alive_as_they_would_in_order():
    graph = EvolvingGraph(**SMALL, expire_after=100)
    times = [*range(0, 400, 20), *range(10, 400, 20)]
    graph.increment_edges([(1, 2)] * 2, times=[0, 0])
    graph.increment_edges([(1, 2)] * len(times), times=times)
    assert graph.neighbours(1) == [(2, 42)]


def test_only_nodes_whose_last_edge_expires_go_and_they_get_tombstones():
    graph = EvolvingGraph(**SMALL, expire_after=10)
    graph.add_nodes(["alone"])
    graph.add_edges([("a", "b"), ("c", "d"), ("loop", "loop")], times=0)
    graph.delete_edges([("c", "d")])
    graph.add_edges([("b", "e")], times=2)
    graph.refresh()
    graph.take_updates()
    graph.advance(10)
    assert sorted(graph.nodes()) == ["alone", "b", "c", "d", "e"]
    assert graph.take_updates().deleted.tolist() == ["a"]


def test_a_refused_batch_does_not_move_the_clock():
    graph = EvolvingGraph(**SMALL, expire_after=10, max_nodes=6)
    chain(graph, [0, 1])
    with pytest.raises(LimitError):
        chain(graph, [50, 51, 52])
    assert (graph.clock, graph.edge_count) == (1, 2)


def test_memory_is_flat_on_an_endless_stream_of_new_ids():
    graph = EvolvingGraph(**SMALL, expire_after=500, kinds=["payer", "shop"])
    sizes = []
    for start in range(0, 60_000, 500):
        ids = np.arange(start, start + 500)
        graph.increment_edges(np.column_stack([ids, ids // 3]), times=ids)
        if start % 2000 == 0:
            graph.refresh()
            state = graph.state(with_index=True)
            sizes.append(sum(array.nbytes for array in state.arrays.values()))
            assert len(state.meta["tombstones"]) <= 20_000
    assert graph.edge_count == 500
    assert max(sizes[15:]) <= 1.05 * max(sizes[:5])


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 3), (1000, 0.001)])
def test_walks_have_the_distribution_of_fresh_ones_on_the_faded_weights(route, directed, p, q):
    options = {"half_life": 4, "expire_after": 30}
    graph = EvolvingGraph(
        walks_per_node=2500, walk_length=4, p=p, q=q, directed=directed, **options
    )
    plain, generator = PlainTimedGraph(directed, **options), np.random.default_rng(1)
    events = timed_events(generator, 60, 6, [0, 1, 2, 7], ("add", "increment", "delete"))
    for batch in np.split(events, [20, 21, 22, 24, 27, 32, 40]):
        graph.apply(batch)
        plain.apply(batch)
        graph.advance(plain.clock)
        assert p_value(graph, plain) > SIGNIFICANCE


@pytest.mark.parametrize("route", ["index"], indirect=True)
def test_walks_are_right_after_thousands_of_half_lives(route):
    graph, plain = EvolvingGraph(walks_per_node=3000, walk_length=3, half_life=1), PlainGraph()
    # These fade far below what a float can hold, and their ratio must survive.
    ancient = [{"source": 10, "target": 11, "weight": 3}, {"source": 10, "target": 12}]
    graph.apply([event | {"time": 0} for event in ancient])
    plain.apply(ancient)
    busy = PlainTimedGraph(half_life=1)
    events = timed_events(np.random.default_rng(2), 6000, 4, [0, 0.5, 1], ("increment",))
    for batch in np.array_split(events, 100):
        graph.apply(batch)
        busy.apply(batch)
        graph.repair()
    assert graph.clock == busy.clock > 2500
    plain.ways |= busy.ways
    assert p_value(graph, plain) > SIGNIFICANCE
    assert p_value(EvolvingGraph.from_state(graph.state()), plain) > SIGNIFICANCE
    peer = nx.Graph([(*ends, {"weight": weight}) for ends, weight in plain.arcs().items()])
    assert graph.centrality("pagerank") == pytest.approx(nx.pagerank(peer, tol=1e-12, max_iter=999))


def test_a_saved_graph_can_take_up_change_and_drop_time():
    graph = EvolvingGraph(walks_per_node=3000, walk_length=3)
    graph.add_edges([(1, 2), (1, 3)])
    graph = EvolvingGraph.from_state(graph.state(), half_life=10, expire_after=100)
    graph.advance(1000)
    graph.increment_edges([(1, 3)], times=1010)
    assert graph.neighbours(1) == [(3, 1.5), (2, 0.5)]
    for half_life, weight in ((5, 0.25), (None, 1)):
        changed = EvolvingGraph.from_state(graph.state(), half_life=half_life)
        plain = PlainGraph()
        plain.ways = {1: {2: weight, 3: 1.5}, 2: {1: weight}, 3: {1: 1.5}}
        assert arcs_of(changed) == plain.arcs()
        assert p_value(changed, plain) > SIGNIFICANCE
    graph.advance(1100)
    assert graph.neighbours(1)[0][0] == 3 and graph.edge_count == 1
    assert EvolvingGraph.from_state(graph.state(), half_life=None, expire_after=None).clock is None


NOON = datetime(2024, 6, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "change",
    [
        lambda graph: graph.add_edges([(1, 2)], times="2024-06-01T12:00:00Z"),
        lambda graph: graph.add_edges([(1, 2)], times=[NOON.timestamp() * 1000]),
        lambda graph: graph.add_edges(nx.Graph([(1, 2)]), times=NOON),
        lambda graph: graph.add_edges(pd.DataFrame({"a": [1], "b": [2], "Time": [NOON]})),
        lambda graph: graph.apply(pl.DataFrame({"op": "add", "src": 1, "dst": 2, "time": NOON})),
        lambda graph: graph.apply({"source": 1, "target": 2, "time": NOON}),
    ],
)
def test_times_come_in_any_form(change):
    graph = EvolvingGraph(**SMALL, half_life="1h")
    change(graph)
    graph.advance("2024-06-01 14:00")
    assert graph.neighbours(1) == [(2, 0.25)]


def test_what_is_no_time_is_refused_but_only_by_a_graph_that_uses_time():
    event = {"source": 1, "target": 2, "time": "lunch"}
    timed, untimed = EvolvingGraph(**SMALL, expire_after=1), EvolvingGraph(**SMALL)
    for change in (
        lambda graph: graph.apply(event),
        lambda graph: graph.add_edges(pl.DataFrame(event)),
        lambda graph: graph.add_edges([(1, 2)], times=[1, 2]),
    ):
        change(untimed)
        with pytest.raises(InputError, match="time"):
            change(timed)
    with pytest.raises(InputError, match="cannot move"):
        timed.advance(math.inf)
    untimed.advance(1e9)
    assert (timed.edge_count, untimed.edge_count, untimed.clock) == (0, 1, None)


def test_a_decrement_takes_weight_away_and_the_edge_with_the_last_of_it():
    graph = EvolvingGraph(**SMALL)
    graph.increment_edges([(1, 2)] * 3, weights=[0.1, 0.2, 1])
    graph.apply([{"op": "decrement", "source": source, "target": 1} for source in (2, 9)])
    assert graph.neighbours(1) == [(2, pytest.approx(0.3))]
    graph.apply({"op": "decrement", "source": 1, "target": 2, "weight": 0.3})
    assert (graph.edge_count, graph.node_count) == (0, 2)


def test_walks_are_fresh_after_room_was_made_without_drawing_them(monkeypatch):
    monkeypatch.setattr("tidewalk.graph.evolving._MAX_DELETED_NODES", 4)
    graph = EvolvingGraph(walks_per_node=2000, walk_length=3, dimensions=4, expire_after=8)
    plain = PlainTimedGraph(expire_after=8)
    for time in range(100):
        event = {"source": time // 2, "target": time // 2 + 1 + time % 2, "time": time}
        graph.apply(event)
        plain.apply([event])
        if time == 10:
            graph.repair()
            drawn = graph.stats()["repaired_walks"]
    assert graph.stats()["repaired_walks"] == drawn
    assert p_value(graph, plain) > SIGNIFICANCE
    assert len(graph.state().arrays["linked"]) < 25
