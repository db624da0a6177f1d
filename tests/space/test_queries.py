import math
from functools import partial
from itertools import combinations, product
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.errors import InputError
from tidewalk.space.tracing import reachable

from . import oracle
from .drive import push, rows, run, wanderers

PINGS = wanderers(6, count=40, side=50)


@pytest.fixture(params=product(["linear", "hold"], [True, False]), ids=str)
def halfway(request):
    """The questions to a network in mid-stream, and its graph at the instant that they ask of."""
    motion, settled = request.param
    options = {"radius": 10, "max_gap": 4, "motion": motion}
    space = ProximityNetwork(max_delay=5, **options)
    push(space, PINGS[:400])
    graph = settled_graph(space, options) if settled else present_graph(PINGS[:400], motion)
    assert sum(nx.triangles(graph).values()) > 0
    assert space.instant(settled) == (space.stats()["swept_until"] if settled else PINGS[399][1])
    calls = ("snapshot", "describe", "leaders", "centrality")
    asked = {"settled": True} if settled else {}
    return SimpleNamespace(**{n: partial(getattr(space, n), **asked) for n in calls}), graph


def settled_graph(space, options):
    time = math.nextafter(space.stats()["swept_until"], 0)
    graph = oracle.graph_at(rows(run(PINGS, **options).contacts), time)
    for name, spans in oracle.spans(PINGS, 4, options["motion"], 350):
        if any(start <= time < end for start, end, *_ in spans):
            graph.add_node(name)
    return graph


def present_graph(pings, motion):
    """Each object goes on from its last ping as on its last span, for as long as that took."""
    now, places = pings[-1][1], {}
    for name, spans in oracle.spans(pings, 4, motion, 350):
        time = max(ping[1] for ping in pings if ping[0] == name)
        place = np.array(min(ping[2:] for ping in pings if ping[:2] == (name, time)))
        if motion == "linear" and spans and spans[-1][1] == time:
            start, _, origin, _ = spans[-1]
            place = place + (place - origin) * min((now - time) / (time - start), 1)
        if now - time <= 4:
            places[name] = place
    graph = nx.empty_graph(places)
    graph.add_edges_from(p for p in combinations(places, 2) if math.dist(*map(places.get, p)) <= 10)
    return graph


def earliest_arrivals(contacts, source, since):
    times = {source: since}
    for _ in range(40):
        for a, b, start, end in contacts:
            for one, other in ((a, b), (b, a)):
                if (time := max(times.get(one, math.inf), start)) < end:
                    times[other] = min(times.get(other, math.inf), time)
    del times[source]
    return times


def test_a_snapshot_is_the_graph_and_its_positions_show_just_those_contacts(halfway):
    space, graph = halfway
    snapshot = space.snapshot()
    places = {row["node"]: (row["x"], row["y"]) for row in snapshot.objects.to_polars().to_dicts()}
    near = (pair for pair in combinations(places, 2) if math.dist(*map(places.get, pair)) <= 10)
    assert set(places) == set(graph)
    assert set(map(frozenset, rows(snapshot.contacts))) == set(map(frozenset, graph.edges))
    assert set(map(frozenset, near)) == set(map(frozenset, graph.edges))


def test_a_sampled_snapshot_holds_every_contact_among_its_objects(halfway):
    space, graph = halfway
    snapshot = space.snapshot(limit=15)
    among = graph.subgraph(snapshot.objects["node"].tolist())
    assert (len(among), snapshot.object_count, snapshot.contact_count) == (
        15,
        len(graph),
        graph.size(),
    )
    assert snapshot.triangle_count == sum(nx.triangles(graph).values()) // 3
    assert snapshot.component_count == sum(len(each) > 1 for each in nx.connected_components(graph))
    assert set(map(frozenset, rows(snapshot.contacts))) == set(map(frozenset, among.edges))


def test_a_description_equals_networkxs(halfway):
    space, graph = halfway
    for node in graph:
        found, members = space.describe(str(node)), nx.node_connected_component(graph, node)
        assert found["neighbours"] == sorted(graph[node])
        assert found["triangle_pairs"] == sorted(map(sorted, graph.subgraph(graph[node]).edges))
        assert (found["degree"], found["triangles"]) == (
            graph.degree[node],
            nx.triangles(graph, node),
        )
        assert (found["members"], found["component_size"]) == (sorted(members), len(members))


def test_leaders_come_highest_first_and_then_by_id(halfway):
    space, graph = halfway
    for measure, values in (("degree", dict(graph.degree)), ("triangles", nx.triangles(graph))):
        expected = sorted(values.items(), key=lambda item: (-item[1], item[0]))
        assert rows(space.leaders(measure, 5)) == [item for item in expected[:5] if item[1]]
    with pytest.raises(InputError, match="one of degree, triangles"):
        space.leaders("fame")


@pytest.mark.parametrize("measure", ["degree", "betweenness", "closeness", "eigenvector"])
def test_centrality_equals_networkxs(halfway, measure):
    space, graph = halfway
    precision = {"max_iter": 10_000, "tol": 1e-9} if measure == "eigenvector" else {}
    expected = getattr(nx, f"{measure}_centrality")(graph, **precision)
    assert space.centrality(measure) == pytest.approx(expected, abs=1e-5)


def test_an_empty_network_answers_with_nothing_and_knows_no_node():
    space = ProximityNetwork(radius=10, max_gap=4)
    assert (
        space.snapshot().objects.rows == space.leaders().rows == space.take_centrality().rows == 0
    )
    assert space.centrality("betweenness") == {}
    for query in (space.describe, space.reachable):
        with pytest.raises(KeyError, match="no node 'a'"):
            query("a")


@pytest.mark.parametrize("since", [None, 15, 33.3])
def test_tracing_a_table_equals_brute_force_along_real_contacts(since):
    table = run(PINGS, radius=5, max_gap=4).contacts
    expected = earliest_arrivals(rows(table), 3, -math.inf if since is None else since)
    for contacts in (table, table.to_polars(), table.to_pandas()):
        found = rows(reachable(contacts, 3, since))
        assert {node: time for node, time, *_ in found} == expected
    hops = {3: 0} | {node: count for node, _, _, count, _ in found}
    for node, time, via, count, _ in found:
        assert oracle.graph_at(rows(table), time).has_edge(node, via) and count == hops[via] + 1


@pytest.mark.parametrize("motion", ["linear", "hold"])
def test_live_tracing_equals_brute_force_over_the_pings_so_far(motion):
    options = {"radius": 5, "max_gap": 4, "motion": motion}
    space, watermark = ProximityNetwork(lateness=math.inf, **options), PINGS[300][1]
    push(space, PINGS)
    space.advance(watermark)
    known = rows(run([ping for ping in PINGS if ping[1] < watermark], **options).contacts)
    for source in range(0, 40, 5):
        found = {node: time for node, time, *_ in rows(space.reachable(source, 10))}
        assert found == earliest_arrivals(known, source, 10)


def test_tracing_from_before_the_history_is_refused():
    space, ids = ProximityNetwork(radius=10, max_gap=4, history=100), np.array([1, 2, 1, 2])
    space.push(ids, [0, 0, 3, 3], x=ids, y=ids)
    space.advance(50)
    assert rows(space.reachable(1, 0)) == [(2, 0, 1, 1, 3)]
    space.advance(500)
    assert space.reachable(1).rows == 0
    with pytest.raises(InputError, match="kept back to 3"):
        space.reachable(1, 0)


def test_a_contact_with_a_blank_time_passes_nothing_on():
    contacts = {"a": [1, 1, 1], "b": [2, 3, 4], "start": [None, 0, 0], "end": [1, None, 1]}
    assert reachable(contacts, 1)["node"].tolist() == [4]
