"""Networks with shards, through commands, queries and the dashboard, beside twins without."""

import json
import zlib
from types import SimpleNamespace

import networkx as nx
import pytest
from confluent_kafka.admin import NewPartitions
from playwright.sync_api import expect

from tests.site import Site
from tests.web.client import get, ranking
from tests.web.conftest import SECONDS, START, wanderers
from tests.web.looking import drawn_pixels, figure, search

SHARDS = 3
CITIES = ["bergen", "oslo", "turku", "riga", "malmo"]
REPLAY = ["--key", "city", "--partitioner", "crc32"]


def shard_of(city, partitions=SHARDS):
    return zlib.crc32(city.encode()) % partitions % SHARDS


def write_files(folder):
    rows = [
        f"{city},{city}-{name},{START + second},{place.real + 2000 * east},{place.imag}"
        for second, places in enumerate(wanderers())
        for east, city in enumerate(CITIES)
        for name, place in list(places.items())[: 20 + 4 * east]
    ]
    (folder / "pings.csv").write_text("\n".join(["city,id,time,x,y", *rows]))
    rows = [f"{city},{a},{b}" for city in CITIES for a, b in friends_in(city).edges]
    (folder / "edges.csv").write_text("\n".join(["city,source,target", *rows]))


def friends_in(city):
    graph = nx.barabasi_albert_graph(10 * len(city), 2, seed=len(city))
    return nx.relabel_nodes(graph, lambda node: f"{city}-{node}")


@pytest.fixture(scope="module")
def sharded(servers, tmp_path_factory):
    assert {*map(shard_of, CITIES)} == {*range(SHARDS)}
    with Site(tmp_path_factory.mktemp("site"), servers.kafka, servers.redis) as site:
        site.configure(checkpoint_seconds=0.2, session_seconds=20)
        write_files(site.folder)
        options = {"motion": "hold", "min_duration": 5}
        space, graph = site.space(shards=SHARDS, **options), site.graph(shards=SHARDS)
        site.create_topic(site.input_topic(space), SHARDS)
        twin = site.space("twin", input_topic=site.input_topic(space), **options)
        workers = [site.start(), site.start()]

        def shared():
            statuses = [*site.shard_statuses(space), *site.shard_statuses(graph), site.status(twin)]
            running = all(status.get("phase") == "running" for status in statuses)
            return running and all(any(map(worker.owns, statuses)) for worker in workers)

        site.wait(shared)  # a shard that moved later would lose its earlier pictures
        site.run("replay", "pings.csv", "--to", space, "--no-watermark", *REPLAY)
        site.run("replay", "edges.csv", "--to", graph, *REPLAY)
        for shard in range(SHARDS):
            site.send(space, [{"watermark": START + SECONDS}], partition=shard)
        counts = {
            each: len(site.records(each, suffix))
            for each, suffix in [(space, "pings"), (graph, "edges")]
        }
        for name, count in counts.items():
            site.wait_shards(name, count)
        site.wait_status(twin, swept_until=START + SECONDS, busy=False)
        urls = [worker.url for worker in workers]
        yield SimpleNamespace(
            site=site, space=space, graph=graph, twin=twin, urls=urls, counts=counts
        )


def rounded(answer):
    return json.loads(answer.text, parse_float=lambda text: round(float(text), 6))


@pytest.mark.parametrize(
    ("question", "parameters"),
    [
        ("leaders", {"count": 30}),
        ("leaders", {"measure": "contact_seconds"}),
        ("centrality", {"measure": "betweenness"}),
        ("centrality", {"measure": "closeness", "node": "oslo-3"}),
        ("centrality", {"measure": "degree", "node": "riga-3", "settled": True}),
        ("centrality", {"measure": "degree", "node": "nobody"}),
        ("contacts", {"node": "riga-3"}),
        ("reachable", {"node": "turku-3", "since": START + 5}),
        ("node", {"node": "nobody"}),
    ],
)
def test_a_query_has_the_answer_that_it_has_without_shards(sharded, question, parameters):
    ours, twins = (
        get(url, f"/api/spaces/{name}/{question}", **parameters)
        for url, name in zip(sharded.urls, (sharded.space, sharded.twin), strict=True)
    )
    assert ours.status == twins.status == (404 if parameters.get("node") == "nobody" else 200)
    assert rounded(ours) == rounded(twins)


def test_objects_encounters_and_the_picture_come_from_every_shard(sharded):
    def ask(name, question, **parameters):
        return get(sharded.urls[0], f"/api/spaces/{name}/{question}", **parameters).json

    rows = sharded.site.latest(sharded.space, "centrality")
    for city in CITIES:
        ours, twins = (
            ask(each, "node", node=f"{city}-3", settled=True)
            for each in (sharded.space, sharded.twin)
        )
        assert ours.pop("component") == rows[f"{city}-3"].get("component")
        assert rows[f"{city}-3"]["shard"] == shard_of(city)
        assert ours.items() < twins.items()

    def seen(name):
        picture = ask(name, "picture", settled=True)["picture"]
        graph = nx.empty_graph(nodes := picture["nodes"])
        graph.add_edges_from(
            (nodes[a], nodes[b]) for a, b in zip(picture["a"], picture["b"], strict=True)
        )
        assert len({*picture["component"]} - {0}) == picture["component_count"]
        encounters = sorted(map(json.dumps, ask(name, "encounters", count=1000)["encounters"]))
        return nx.to_dict_of_dicts(graph), picture["leaders"], picture["triangle_count"], encounters

    assert seen(sharded.space) == seen(sharded.twin)
    one = ask(sharded.space, "picture", shard=1)["picture"]["nodes"]
    assert {shard_of(node.partition("-")[0]) for node in one} == {1}
    assert "has no shard 3" in ask(sharded.space, "leaders", shard=3)["error"]


def test_earlier_pictures_and_the_charts_are_those_of_a_space_without_shards(sharded):
    def seen(name):
        earlier, counts = (
            get(sharded.urls[1], f"/api/spaces/{name}/{question}", **asked).json["picture"]
            for question, asked in (("picture", {"time": START + 12.5}), ("counts", {}))
        )
        places = zip(earlier["x"], earlier["component_size"], strict=True)
        objects = dict(zip(earlier["nodes"], places, strict=True))
        return objects, earlier["leaders"], earlier["time"], counts["instants"]

    objects, _, time, instants = ours = seen(sharded.space)
    assert ours == seen(sharded.twin)
    assert (len(objects), time, instants[0]["node_count"]) == (140, START + 12.5, 140)


def test_each_shard_of_a_graph_has_its_own_model_and_queries_find_any_node(sharded):
    site, whole = sharded.site, nx.union_all(map(friends_in, CITIES))
    vectors = site.latest(sharded.graph, "embeddings")
    assert vectors.keys() == set(whole)
    models = {(shard_of(node.partition("-")[0]), row["model"]) for node, row in vectors.items()}
    assert len(models) == len({model for _, model in models}) == SHARDS

    def ask(question, **parameters):
        return get(sharded.urls[1], f"/api/graphs/{sharded.graph}/{question}", **parameters)

    for node in (f"{city}-2" for city in CITIES):
        assert ask("vector", node=node).json == vectors[node]
        assert ranking(ask("neighbours", node=node, count=99).json).keys() == set(whole[node])
        assert site.wait(lambda node=node: ask("walks", node=node).json.get("total"))
    assert ask("similar", node="nobody").status == ask("walks", node="nobody").status == 404
    assert ranking(ask("leaders", measure="degree", count=999).json) == dict(whole.degree)
    closeness = ranking(ask("centrality", measure="closeness", count=999).json)
    assert closeness == pytest.approx(nx.closeness_centrality(whole))


def test_status_and_metrics_have_the_whole_and_its_parts(sharded):
    site = sharded.site
    statuses = {each["name"]: each for each in json.loads(site.run("status", "--json"))}
    ours, twins = statuses[sharded.space], statuses[sharded.twin]
    assert [each["phase"] for each in (ours, *ours["shards"])] == ["running"] * 4
    assert ours["offsets"] == twins["offsets"]
    for name in ("objects", "open_contacts", "triangles", "components", "swept_until", "now"):
        assert ours["engine"][name] == twins["engine"][name]
    metrics = "".join(get(url, "/metrics").text for url in sharded.urls)
    for shard in range(SHARDS):
        labels = f'{{kind="space",network="{sharded.space}",shard="{shard}"}}'
        assert metrics.count(f"tidewalk_owned{labels} 1.0") == 1
        assert metrics.count(f"tidewalk_space_objects{labels}") == 1


def test_replay_refuses_what_would_go_to_the_wrong_shards_or_be_late(sharded):
    def refusal(*options):
        return sharded.site.run("replay", "pings.csv", "--to", sharded.space, *options, ok=False)

    assert "give --key COLUMN" in refusal()
    assert "id is each row's id" in refusal("--key", "id")
    assert "all 4,200 pings would be rejected as late" in refusal(*REPLAY)


def test_unkeyed_pings_halt_their_shard_alone_and_the_page_shows_the_others(sharded, page):
    site, space, (url, _) = sharded.site, sharded.space, sharded.urls
    page.goto(f"{url}/#network={sharded.graph}")
    assert drawn_pixels(page, site)
    page.goto(f"{url}/#network={space}")
    expect(figure(page, "Objects")).to_have_text("140")

    site.send(space, [{"id": "stray", "time": START + SECONDS, "x": 0, "y": 0}], partition=1)
    site.wait(lambda: site.shard_statuses(space)[1]["phase"] == "halted")
    said = site.run("status")
    assert f"{space} (space): shards: 2 running, 1 halted" in said
    assert "messages have no key, so contacts between shards would be missed" in said
    assert "shard 1 cannot answer" in get(url, f"/api/spaces/{space}/leaders").json["error"]
    expect(page.locator(".banner.halted")).to_contain_text("1 shard of 3 not running")
    elsewhere = [city for city in CITIES if shard_of(city) != 1]
    present = sum(20 + 4 * CITIES.index(city) for city in elsewhere)
    expect(figure(page, "Objects")).to_have_text(str(present))
    known = get(url, f"/api/spaces/{space}/node", node=f"{elsewhere[0]}-3").json
    assert known["missing_shards"] == [1]
    search(page, f"{elsewhere[0]}-3")
    expect(page.locator(".details")).to_contain_text("Degree")
    page.get_by_label("Shard").select_option("1")
    expect(page.locator(".notice")).to_contain_text("halted")
    page.goto(f"{url}/#operations")
    expect(page.locator(".shards .badge.halted")).to_have_count(1)

    assert "1 message went to" in site.run("skip", space)
    (rejected,) = site.read(space, "rejected")
    assert (rejected["partition"], json.loads(rejected["original"])["id"]) == (1, "stray")


def test_a_key_that_added_partitions_move_halts_until_it_is_skipped(sharded):
    site, graph = sharded.site, sharded.graph
    topic = site.input_topic(graph)
    site.admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    site.wait(lambda: len(site.partitions(topic)) == 5)
    city = next(each for each in CITIES if shard_of(each, 5) != shard_of(each))
    producer = site.producer()
    producer.produce(topic, json.dumps({"source": "new", "target": "newer"}), city)
    producer.flush()
    halted = site.wait(lambda: site.shard_statuses(graph)[shard_of(city, 5)]["reason"])
    assert f"the key '{city}' has come to shard {shard_of(city)} too" in halted
    site.run("skip", graph)
    site.wait(lambda: "newer" in site.latest(graph, "embeddings"))
    assert site.read(graph, "rejected") == []


def test_reset_empties_every_shard_and_is_the_way_to_another_number_of_them(sharded):
    site, graph = sharded.site, sharded.graph
    nodes = site.latest(graph, "embeddings").keys()
    site.run("reset", graph, "--from-now", "--yes")
    assert site.latest(graph, "embeddings") == site.latest(graph, "centrality") == {}
    site.wait(lambda: all(each["engine"]["nodes"] == 0 for each in site.shard_statuses(graph)))

    site.configure(spaces={})
    site.graph(shards=1)
    assert "with shards = 3, and these settings have 1" in site.run("reset", graph, "-y", ok=False)
    for worker in site.workers:
        worker.stop()
    assert "has stored state with shards = 3, which cannot become 1" in site.run("serve", ok=False)
    site.run("reset", graph, "--yes")
    site.start()
    site.wait(lambda: site.latest(graph, "embeddings").keys() == nodes)
