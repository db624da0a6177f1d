"""What the demo's simulations promise, checked on the engines without the servers."""

import networkx as nx

from tidewalk.demo.simulation import NETWORKS, TICK_SECONDS, Fleet, Social
from tidewalk.space.network import ProximityNetwork

START = 1_700_000_000


def test_social_keeps_its_size_and_its_circles_while_members_drift():
    graph, social, circles = nx.Graph(), Social(), []
    for tick in range(600):
        for event in social.tick(START + tick):
            change = graph.remove_edge if event.get("op") == "delete" else graph.add_edge
            change(event["source"], event["target"])
        if tick in (0, 599):
            circles.append(nx.community.louvain_communities(graph, seed=0))
            assert 4.5 < graph.number_of_edges() / len(graph) < 5.5
    assert len(circles[0]) == len(circles[1]) == 7
    drifted = sum(min(len(late - early) for early in circles[0]) for late in circles[1])
    assert 10 < drifted < 60


def test_convoys_stay_together_and_meet_and_part():
    space, fleet, meetings = ProximityNetwork(**NETWORKS["spaces"]["fleet"]), Fleet(), 0
    encounters = set()
    for tick in range(240):
        pings = fleet.tick(START + tick * TICK_SECONDS)
        ids, times, lat, lon = zip(*(ping.values() for ping in pings), strict=True)
        results = space.push(ids, times, lat=lat, lon=lon)
        assert not results.rejected.rows
        for a, b in zip(results.contacts["a"], results.contacts["b"], strict=True):
            parties = {a.split("-")[0], b.split("-")[0]}
            meetings += len(parties) == 2 and "taxi" not in parties
        pairs = zip(results.encounters["a"], results.encounters["b"], strict=True)
        encounters |= {(a, b) for a, b in pairs if a.split("-")[0] != b.split("-")[0]}
    assert meetings > 100
    assert 20 < len(encounters) < meetings
    assert {name for name in ids if name.startswith("amber")} <= {
        *space.describe("amber-1")["members"]
    }
