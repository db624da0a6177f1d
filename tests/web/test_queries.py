"""Each question goes to both workers, of which only one owns the network."""

import itertools
import time
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from openapi_spec_validator import validate

from tests.web.client import get, ranking
from tests.web.conftest import AWKWARD_IDS, SECONDS, START, contacts_among, friendships, wanderers
from tests.web.openapi import OPENAPI, check_form

MEASURES = {
    "degree": nx.degree_centrality,
    "betweenness": nx.betweenness_centrality,
    "closeness": nx.closeness_centrality,
    "eigenvector": lambda graph: nx.eigenvector_centrality(graph, max_iter=10_000, tol=1e-9),
}


def answers(service, kind, question, **parameters):
    for url in service.urls:
        response = get(url, f"/api/{kind}s/{getattr(service, kind)}/{question}", **parameters)
        assert response.status == 200, response.text
        check_form(f"/api/{kind}s/{{network}}/{question}", response.json)
        yield response.json


def ask(service, kind, question, **parameters):
    first, second = answers(service, kind, question, **parameters)
    assert first == second
    return first


def cosines_to(node, service):
    published = service.site.latest(service.graph, "embeddings")
    vectors = {name: np.array(message["vector"]) for name, message in published.items()}
    units = {name: vector / np.linalg.norm(vector) for name, vector in vectors.items()}
    return {name: unit @ units[node] for name, unit in units.items() if name != node}


def highest(values, count):
    return pytest.approx(dict(sorted(values.items(), key=lambda row: -row[1])[:count]), abs=1e-5)


def test_the_served_openapi_document_is_valid_and_is_the_one_in_schemas(service):
    validate(OPENAPI)
    remedy = "python -m tidewalk.web.openapi > schemas/openapi.json"
    assert get(service.urls[0], "/openapi.json").json == OPENAPI, remedy


def test_either_worker_lists_every_network_with_its_owner(service):
    listings = [get(url, "/api/networks").json for url in service.urls]
    check_form("/api/networks", listings[0])
    first, second = ({row["name"]: row["owner"] for row in each["networks"]} for each in listings)
    assert first == second
    assert set(first.values()) == {listing["worker"] for listing in listings}


def test_vectors_are_those_on_the_topic_whatever_the_id_contains(service):
    published = service.site.latest(service.graph, "embeddings")
    for node in ("7", *AWKWARD_IDS):
        assert ask(service, "graph", "vector", node=node) == published[node]


@pytest.mark.parametrize("count", [5, 1000])
def test_similar_nodes_equal_brute_force_over_the_topic(service, count):
    found = ranking(ask(service, "graph", "similar", node="33", count=count))
    assert found == highest(cosines_to("33", service), count)
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_likely_links_are_all_unlinked_nodes_that_have_edges_in_order(service):
    found = ranking(ask(service, "graph", "likely-links", node="0", count=1000))
    assert set(found) == set(nx.non_neighbors(friendships(), "0"))
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_neighbours_come_with_their_weights(service):
    expected = {other: edge["weight"] for other, edge in friendships()["0"].items()}
    assert ranking(ask(service, "graph", "neighbours", node="0", count=100)) == expected


def test_graph_leaders_agree_with_networkx(service):
    graph = friendships()
    graph.add_node("bare")
    found = ranking(ask(service, "graph", "leaders", count=100))
    assert found == pytest.approx(nx.pagerank(graph), rel=0.02)
    assert ranking(ask(service, "graph", "leaders", measure="degree", count=1)) == {"0": 24}


def test_walks_from_redis_visit_the_node_along_edges_and_say_their_age(service):
    graph = friendships()
    for node in ("33", *AWKWARD_IDS):
        for answer in answers(service, "graph", "walks", node=node, count=3):
            assert len(answer["walks"]) == 3 < answer["total"]
            assert all(node in walk and nx.is_path(graph, walk) for walk in answer["walks"])
            assert answer["checkpoint_at"] + answer["age_seconds"] == pytest.approx(
                time.time(), abs=5
            )
    assert next(answers(service, "graph", "walks", node="bare"))["walks"] == [["bare"]] * 4


@pytest.mark.parametrize("measure", MEASURES)
def test_centrality_of_both_kinds_equals_networkx(service, measure):
    graphs = {"graph": friendships(), "space": contacts_among(wanderers()[-1])}
    graphs["graph"].add_node("bare")
    for (kind, graph), url in zip(graphs.items(), service.urls, strict=True):
        path = f"/api/{kind}s/{getattr(service, kind)}/centrality"
        answer = get(url, path, measure=measure, count=100).json
        assert ranking(answer) == pytest.approx(MEASURES[measure](graph), abs=1e-5)
        assert answer["edge_count"] == graph.number_of_edges()


def test_centrality_of_one_node_is_its_value_alone(service):
    answer = ask(service, "graph", "centrality", measure="degree", node="..")
    assert ranking(answer) == {"..": pytest.approx(1 / len(friendships()))}


def test_each_object_s_neighbours_triangles_and_component_equal_networkx(service):
    graph = contacts_among(wanderers()[-1])
    for node in graph:
        standing = ask(service, "space", "node", node=node)
        assert set(standing["neighbours"]) == set(graph[node])
        assert standing["triangles"] == len(standing["triangle_pairs"]) == nx.triangles(graph, node)
        assert set(standing["members"]) == nx.node_connected_component(graph, node)


def test_space_leaders_equal_a_count_second_by_second(service):
    graphs = [contacts_among(places) for places in wanderers()]
    expected = {
        "degree": dict(graphs[-1].degree),
        "triangles": nx.triangles(graphs[-1]),
        "contact_seconds": {node: sum(each.degree[node] for each in graphs) for node in graphs[0]},
    }
    for measure, values in expected.items():
        found = ranking(ask(service, "space", "leaders", measure=measure, count=100))
        assert found == pytest.approx({node: value for node, value in values.items() if value})


@pytest.mark.parametrize("since", [START + 12, (START + 12) * 1000, "2023-11-14T22:13:32Z"])
def test_tracing_equals_a_spread_second_by_second(service, since):
    places = wanderers()
    source = max(places[12], key=contacts_among(places[12]).degree)
    reached = {source: None}
    for second in range(12, SECONDS):
        for group in nx.connected_components(contacts_among(places[second])):
            if group & reached.keys():
                reached = dict.fromkeys(group, START + second) | reached
    del reached[source]
    answer = ask(service, "space", "reachable", node=source, since=since)
    assert {row["node"]: row["time"] for row in answer["nodes"]} == reached
    assert len(set(reached.values())) > 1
    window = answer["window"]
    assert (window["since"], window["until"]) == (START + 12, START + SECONDS)


def test_an_object_s_contacts_are_listed_and_add_up_to_its_direct_seconds(service):
    graphs = list(map(contacts_among, wanderers()))
    source = max(graphs[-1], key=graphs[-1].degree)
    expected = Counter(other for graph in graphs for other in graph[source])
    answer, seconds = ask(service, "space", "contacts", node=source), Counter()
    for contact in answer["contacts"]:
        seconds[contact["node"]] += contact["seconds"]
    assert seconds == expected
    assert {each["node"] for each in answer["contacts"] if not each["end"]} == {*graphs[-1][source]}
    assert (answer["window"]["since"], answer["window"]["truncated"]) == (START, False)

    exposed = ask(service, "space", "reachable", node=source, min_exposure="3s", max_hops=1)
    direct = {row["node"]: row["direct_seconds"] for row in exposed["nodes"]}
    assert direct == {node: total for node, total in expected.items() if total >= 3}
    assert 0 < len(direct) < len(expected)


def test_a_space_s_picture_has_every_contact(service):
    picture = next(answers(service, "space", "picture"))["picture"]
    drawn = {
        frozenset(picture["nodes"][end] for end in pair)
        for pair in zip(picture["a"], picture["b"], strict=True)
    }
    assert drawn == set(map(frozenset, contacts_among(wanderers()[-1]).edges))


@pytest.mark.parametrize(
    ("path", "parameters", "status", "words"),
    [
        ("graphs/{graph}/similar", {"node": "nobody"}, 404, "no node 'nobody'"),
        ("graphs/{graph}/vector", {"node": "bare"}, 404, "no vector"),
        ("graphs/{graph}/walks", {"node": "nobody"}, 404, "in the checkpoint"),
        ("graphs/{graph}/similar", {}, 400, "node: Field required"),
        ("graphs/{graph}/similar", {"node": "0", "count": -1}, 400, "count"),
        ("graphs/{graph}/similar", {"node": "0", "cuont": 3}, 400, "cuont"),
        ("graphs/{graph}/centrality", {"measure": "fame"}, 400, "betweenness"),
        ("graphs/{graph}/simlar", {"node": "0"}, 404, "no such query"),
        ("graphs/{space}/leaders", {}, 404, "no graph is named"),
        ("graphs/{halted}/similar", {"node": "0"}, 503, "is halted"),
        ("spaces/{space}/node", {"node": "nobody"}, 404, "no node"),
        ("spaces/{space}/leaders", {"settled": "soon"}, 400, "settled"),
        ("graphs/{graph}/centrality", {"measure": "degree", "settled": "true"}, 400, "settled"),
        ("spaces/{space}/reachable", {"node": "0", "since": "noon"}, 400, "since"),
        ("spaces/{space}/reachable", {"node": "0", "delay": "soon"}, 400, "delay: 'soon' is"),
        ("spaces/{empty}/encounters", {}, 400, "give it a min_duration"),
        ("spaces/{space}/contacts", {"node": "nobody"}, 404, "no node"),
        ("spaces/{empty}/centrality", {"measure": "degree", "node": "0"}, 404, "no node"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(service, path, parameters, status, words):
    for url in service.urls:
        response = get(url, "/api/" + path.format(**vars(service)), **parameters)
        assert (response.status, words in response.json["error"]) == (status, True), response.text


def test_an_empty_network_answers_with_no_rows(service):
    for question, parameters in (("leaders", {}), ("centrality", {"measure": "closeness"})):
        path = f"/api/spaces/{service.empty}/{question}"
        answer = get(service.urls[0], path, **parameters).json
        assert (answer["nodes"], answer["time"]) == ([], None)


def test_questions_follow_changes_and_then_a_new_owner(site):
    name = site.graph()
    site.configure(checkpoint_seconds=0.2)
    workers = [site.start(), site.start()]

    def answer(worker, question, **parameters):
        return get(worker.url, f"/api/graphs/{name}/{question}", **parameters)

    site.wait_status(name, phase="running")
    site.send(name, [[{"source": a, "target": b} for a, b in itertools.pairwise("abcde")]])
    site.wait(lambda: all(answer(each, "vector", node="e").status == 200 for each in workers))
    site.send(name, [[{"op": "delete_node", "node": "e"}, {"source": "a", "target": "f"}]])
    site.wait(lambda: all(answer(each, "walks", node="f").status == 200 for each in workers))
    site.wait(lambda: all(answer(each, "vector", node="f").status == 200 for each in workers))
    survivor, owner = sorted(workers, key=lambda worker: worker.owns(site.status(name)))
    assert set(ranking(answer(survivor, "similar", node="a").json)) == set("bcdf")
    assert set() < set(ranking(answer(survivor, "moved-most").json)) <= set("abcdf")

    owner.kill()
    refusal = answer(survivor, "similar", node="a")
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "2")
    assert name in refusal.json["error"]
    assert answer(survivor, "walks", node="a").status == 200
    site.wait(lambda: answer(survivor, "similar", node="a").status == 200)
    assert set(ranking(answer(survivor, "similar", node="a").json)) == set("bcdf")


def test_moved_most_equals_the_turn_between_two_published_versions(site):
    name = site.graph(min_move=0)
    url = site.start().url

    def directions(edges):
        site.send(name, [[{"source": a, "target": b} for a, b in edges]])
        site.wait(lambda: site.latest(name, "embeddings").keys() >= set(edges[-1]))
        published = site.latest(name, "embeddings")
        vectors = {node: np.array(message["vector"]) for node, message in published.items()}
        return {node: vector / np.linalg.norm(vector) for node, vector in vectors.items()}

    site.wait_status(name, phase="running")
    before = directions(list(itertools.pairwise("abcdefgh")))
    after = directions([("a", "h"), ("c", "f"), ("a", "new")])
    turns = {node: 1 - before[node] @ after[node] for node in before}
    said = {node: message["moved"] for node, message in site.latest(name, "embeddings").items()}
    assert said.pop("new") is None
    assert said == pytest.approx(turns, abs=1e-5)

    directions([("far", "away")])
    path = f"/api/graphs/{name}/moved-most"
    assert get(url, path, within="0").json == {"nodes": []}
    assert "movement_history" in get(url, path, within="2h").json["error"]
    found = ranking(get(url, path, count=3, within="15m").json)
    assert found == highest(turns, 3)
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert min(found.values()) > 1e-4


def test_path_measures_past_their_limit_are_refused_and_degree_still_answers(site):
    name = site.graph(walks_per_node=1, walk_length=2, dimensions=1)
    url, path = site.start().url, f"/api/graphs/{name}/centrality"
    events = [{"source": a, "target": b} for a, b in itertools.combinations(range(700), 2)]
    events += [{"op": "add_node", "node": node} for node in range(700, 20_500)]
    site.wait_status(name, phase="running")
    site.send(name, [events[at : at + 10_000] for at in range(0, len(events), 10_000)])
    site.wait_status(name, nodes=20_500, edges=244_650)
    for measure in ("betweenness", "closeness"):
        refusal = get(url, path, measure=measure)
        assert refusal.status == 422
        assert "5,000,000,000 nodes × edges" in refusal.json["error"]
        assert "20,500 × 244,650" in refusal.json["error"]
    assert get(url, path, measure="degree").json["edge_count"] == 244_650
