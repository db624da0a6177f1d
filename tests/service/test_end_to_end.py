import csv
import json
import random
import subprocess
from itertools import chain, combinations, islice
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from confluent_kafka.admin import ConfigResource

from tests.faults.load import START, ping_ticks
from tests.faults.verdict import stored_graph
from tests.site import TIDEWALK

SCHEMAS = Path(__file__).parents[2] / "schemas"


def topic_option(site, topic, name):
    resource = ConfigResource("topic", topic)
    return site.admin.describe_configs([resource])[resource].result()[name].value


def assert_fits_schema(site, name, suffix, schema):
    messages = site.read(name, suffix)
    assert messages
    validator = jsonschema.Draft7Validator(json.loads((SCHEMAS / f"{schema}.json").read_text()))
    for message in messages[:200]:
        validator.validate(message)


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def contacts_on_topic(site, name):
    events = site.read(name, "contacts")
    ends = [each for each in events if each["op"] == "end"]
    assert len(events) == 2 * len(ends)
    return sorted((*sorted([each["a"], each["b"]]), each["start"], each["time"]) for each in ends)


def contacts_in_file(site, pings, *options):
    site.run("contacts", pings, *options, "--out", "tables")
    with (site.folder / "tables" / "contacts.csv").open() as file:
        rows = list(csv.DictReader(file))
    return sorted((*sorted([r["a"], r["b"]]), float(r["start"]), float(r["end"])) for r in rows)


def test_replayed_files_come_out_on_every_topic_as_the_schemas_say(site):
    graph, space = site.graph(), site.space(triangles=True)
    # A consumer that starts first has the broker create this topic, with its own defaults.
    site.create_topic(f"tidewalk.{graph}.embeddings", 3, **{"max.message.bytes": "2000000"})
    pings = list(chain.from_iterable(islice(ping_ticks(40, random.Random(0)), 30)))
    ping_file = write_csv(site.folder / "pings.csv", pings)
    edges = [{"source": a, "target": b} for a, b in combinations(["007", "7", 'q"ü', "gone"], 2)]
    site.run("replay", write_csv(site.folder / "edges.csv", edges), "--to", graph)
    site.run("replay", ping_file, "--to", space)
    worker = site.start()
    site.wait(lambda: len(site.latest(graph, "embeddings")) == 4)
    bad_weight = {"source": 1, "target": 2, "weight": -1}
    site.send(graph, [{"op": "delete_node", "node": "gone"}, bad_weight])
    site.wait_status(graph, events=8, busy=False)
    site.wait_status(space, events=len(pings) + 1, busy=False)

    assert site.latest(graph, "embeddings").keys() == {"007", "7", 'q"ü'}
    assert [row["degree"] for row in site.latest(graph, "centrality").values()] == [2, 2, 2]
    (rejected,) = site.read(graph, "rejected")
    assert (rejected["offset"], json.loads(rejected["original"])) == (7, bad_weight)
    assert "weight" in rejected["reason"]
    expected = contacts_in_file(site, ping_file, "--radius", 50, "--max-gap", 10)
    assert contacts_on_topic(site, space) == expected

    for suffix in ("embeddings", "rejected"):
        assert_fits_schema(site, graph, suffix, suffix)
    for suffix in ("contacts", "components", "triangles", "pings"):
        assert_fits_schema(site, space, suffix, suffix)
    assert_fits_schema(site, graph, "centrality", "graph-centrality")
    assert_fits_schema(site, space, "centrality", "space-centrality")
    assert topic_option(site, f"tidewalk.{graph}.embeddings", "cleanup.policy") == "compact"
    assert topic_option(site, f"tidewalk.{graph}.embeddings", "max.message.bytes") == "2000000"
    assert topic_option(site, f"tidewalk.{space}.centrality", "cleanup.policy") == "compact"
    assert topic_option(site, f"tidewalk.{space}.journal", "retention.ms") == "-1"

    printed = site.run("tail", space, "contacts", "--no-follow").splitlines()
    assert list(map(json.loads, printed)) == site.read(space, "contacts")
    assert site.run("tail", space, "contacts", "-n", 2).splitlines() == printed[:2]
    assert '{"node":"gone","deleted":true}' in site.run("tail", graph, "embeddings", "--no-follow")
    assert "3 nodes, 3 edges" in site.run("status")
    worker.stop()
    assert site.run("status").count("no worker runs it") == 2
    assert "Traceback" not in worker.log


def test_a_contact_is_published_while_a_silent_object_holds_back_the_sweep(site):
    name = site.space(max_gap=300, lateness=2)
    site.create_topic(site.input_topic(name))
    pings = [{"id": "silent", "time": START, "x": 9000, "y": 0}]
    for second in range(20):
        pings.append({"id": "a", "time": START + second, "x": 0, "y": 0})
        pings.append({"id": "b", "time": START + second, "x": 100 - 10 * second, "y": 0})
    late, future = pings[1] | {"time": START + 0.5}, pings[1] | {"time": "2099-01-01T00:00:00Z"}
    site.send(name, [*pings, late, future, {"watermark": "2099-01-01T00:00:00Z"}])
    site.start()
    status = site.wait_status(name, rejected=3, busy=False)
    start, end = site.read(name, "contacts")
    assert start == {"op": "start", "a": "a", "b": "b", "time": START + 5, "x": 25, "y": 0}
    assert end == {"op": "end", "a": "a", "b": "b", "time": START + 15, "start": START + 5}
    assert site.read(name, "components") == []
    reasons = [each["reason"] for each in site.read(name, "rejected")]
    assert "late" in reasons[0] and "ahead" in reasons[1] and "ahead" in reasons[2]
    assert (status["engine"]["late"], status["engine"]["now"]) == (1, START + 19)
    assert status["clock"] is None


def test_a_graph_that_follows_a_space_finds_the_groups_that_travel_together(site):
    space = site.space(max_gap=15)
    graph = site.graph(follows=space, dimensions=16, walks_per_node=40, walk_length=20)
    site.configure(checkpoint_seconds=0)
    site.create_topic(site.input_topic(space))
    rng, groups = np.random.default_rng(0), np.arange(48) // 6
    phases, offsets = rng.uniform(0, 7, (8, 2)), rng.uniform(-15, 15, (48, 2))
    speeds = rng.uniform(0.01, 0.03, (8, 2))

    def send(seconds):
        for second in seconds:
            places = 300 * np.sin(phases + speeds * second)[groups] + offsets
            rows = enumerate(places.tolist())
            yield [{"id": i, "time": START + second, "x": x, "y": y} for i, (x, y) in rows]

    site.send(space, send(range(0, 1000, 5)))
    worker = site.start()
    site.wait(lambda: site.status(graph).get("events") and not site.status(graph)["busy"])
    worker.kill()
    worker = site.start()
    site.send(space, [*send(range(1000, 2000, 5)), {"watermark": START + 3000}])
    site.wait(lambda: worker.owns(site.status(space)) and worker.owns(site.status(graph)))
    site.wait_status(space, clock=START + 3000)
    ends = site.records(space, "contacts")[-1].offset()
    site.wait(lambda: site.status(graph)["offsets"][0] > ends and not site.status(graph)["busy"])
    worker.stop()

    def weights():
        rows = zip(*(column.tolist() for column in stored_graph(site, graph).edges()), strict=True)
        return {(min(a, b), max(a, b)): weight for a, b, weight in rows}

    together, contacts = {}, contacts_on_topic(site, space)
    for a, b, start, end in contacts:
        together[a, b] = together.get((a, b), 0) + max(end - start, 1)
    assert weights() == pytest.approx(together)
    assert any(groups[int(a)] != groups[int(b)] for a, b in together)
    published = site.latest(graph, "embeddings")
    vectors = np.array([published[str(index)]["vector"] for index in range(48)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = np.argsort(-vectors @ vectors.T)[:, 1:6]
    assert (groups[nearest] == groups[:, None]).all()

    # The space publishes its contacts again after a reset, and they must not count twice.
    site.run("reset", space, "--yes")
    worker = site.start()
    site.wait_status(graph, events=len(contacts) * 2, busy=False)
    worker.stop()
    assert weights() == pytest.approx(together)


def test_real_files_replay_whole_with_a_worker_killed_halfway(site, data_folder):
    graph, space = site.graph(), site.space(radius=200, max_gap=600)
    harbour = data_folder / "tracks" / "NYHarbor_2020_06_30_first_hour.csv"
    files = {graph: data_folder / "graphs" / "as733" / "edges.csv", space: harbour}
    # Each file is replayed to a stand-in, so that its messages can be passed on in halves.
    stand_ins = {graph: site.graph("edges"), space: site.space("pings", max_gap=600)}
    halves = {}
    for name, suffix in ((graph, "edges"), (space, "pings")):
        site.run("replay", files[name], "--to", stand_ins[name])
        values = [record.value() for record in site.records(stand_ins[name], suffix)]
        halves[name] = values[: len(values) // 2], values[len(values) // 2 :]
        site.create_topic(site.input_topic(name))
    site.configure(graphs={}, spaces={})
    site.graph(), site.space(radius=200, max_gap=600)
    for half in (0, 1):
        worker = site.start()
        for name in halves:
            site.send(name, halves[name][half])
        for name, (first, second) in halves.items():
            site.wait_status(name, offsets=[len(first) + half * len(second)], busy=False)
        worker.kill()

    degrees = {node: row["degree"] for node, row in site.latest(graph, "centrality").items()}
    assert sum(degrees.values()) == 2 * 7033
    assert site.latest(graph, "embeddings").keys() >= {node for node in degrees if degrees[node]}
    contacts = contacts_on_topic(site, space)
    assert len(contacts) == 585
    assert sum(end - start for *_, start, end in contacts) == pytest.approx(753_093, rel=0.005)
    assert contacts == contacts_in_file(site, harbour, "--radius", 200, "--max-gap", 600)


@pytest.mark.servers  # its own
def test_the_demo_publishes_from_both_agents_with_nothing_installed(tmp_path):
    # With no PATH there is no redis-server, so the demo must bring its own.
    demo = subprocess.Popen(
        ["/usr/bin/env", "PATH=", TIDEWALK, "demo"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    )
    try:
        broker = demo.stdout.readline().removeprefix("kafka: ").strip()
        assert demo.stdout.readline().startswith("dashboard: http://127.0.0.1:")
        for network, suffix, field in (
            ("social", "embeddings", "vector"),
            ("fleet", "contacts", "a"),
        ):
            command = [TIDEWALK, "tail", network, suffix, "-n", "1", "--kafka", broker]
            assert field in json.loads(subprocess.check_output(command, timeout=240))
    finally:
        demo.terminate()
        demo.communicate(timeout=60)
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []
