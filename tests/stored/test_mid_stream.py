"""This release goes on from where each stored format's release was stopped.

Only the results in all are compared with the oracles, and not which call or step gave each.
"""

import json
from collections import defaultdict
from itertools import chain
from pathlib import Path

import networkx as nx
import pytest

from tests.graph.oracle import PlainGraph
from tests.site import eventually
from tests.space import oracle
from tests.stored import expected, inputs, sample
from tests.stored.recording import Restored, read_json
from tidewalk import ProximityNetwork

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name
)
STREAMS = ("contacts", "components", "triangles")


@pytest.mark.parametrize("name", sample.SAVED_SPACES)
def test_a_space_saved_in_mid_stream_goes_on_to_the_oracles_tables(folder, name):
    stored = read_json(folder / "mid-stream-spaces.json.gz")[name]
    space, options = ProximityNetwork.load(folder / f"{name}.npz"), stored["options"]
    tables = defaultdict(list, stored["returned"])
    for batch in stored["after"]:
        sample.add_rows(tables, sample.push(space, batch, stored["geographic"]))
    sample.add_rows(tables, space.finish())

    pings = list(chain(*stored["before"], *stored["after"]))
    found = {each: sorted(tuple(row.values()) for row in tables[each]) for each in sample.TABLES}
    contacts = found.pop("contacts")
    expected.assert_contacts(contacts, pings, options)
    wanted = oracle.tables(contacts, {ping["id"] for ping in pings})
    expected.assert_close(found.pop("nodes"), wanted.pop("nodes"))
    assert found == wanted | ({} if options.get("triangles") else {"triangles": []})
    if options.get("events"):
        events = (tables[each] for each in sample.EVENT_TABLES)
        assert expected.assert_events(*events, pings, options) == contacts


@pytest.mark.parametrize("source", ["checkpoint and journal", "journal alone"])
def test_a_worker_goes_on_from_a_killed_one_to_the_oracles_results(folder, site, source):
    networks = read_json(folder / "mid-stream-service.json.gz")
    restored = Restored(site, networks)
    names = restored.names
    restored.fill_kafka()
    if source == "checkpoint and journal":
        restored.fill_redis()
        for role, network in networks.items():
            # With the base gone, only the checkpoint can give the state.
            restored.trim_journal(role, network["checkpoint_offset"])
    models = {role: models_of(site, names[role]) for role in ("graph", "follower")}
    for role, network in networks.items():
        if network["rest"]:
            sample.send(site, names[role], network["rest"])
    worker = site.start()

    spaces = [role for role, network in networks.items() if network["table"] == "spaces"]
    for role in spaces:
        wait_until_read(site, names[role], "pings")
        sample.send(site, names[role], [{"watermark": inputs.START + inputs.SECONDS + 100}])
    for role in spaces:
        wait_until_read(site, names[role], "pings")
        site.wait(lambda role=role: has_settled(site, names[role]))
    contacts = {role: check_space(site, names[role], networks[role]["options"]) for role in spaces}
    wait_until_read(site, names["graph"], "edges")
    check_graph(site, names["graph"], *graph_of_events(site, names["graph"]))
    check_graph(site, names["follower"], *graph_of_contacts(contacts["linear"]))
    if source == "checkpoint and journal":
        assert {role: models_of(site, names[role]) for role in models} == models
    worker.stop()


def models_of(site, name):
    return {row["model"] for row in site.latest(name, "embeddings").values()}


def wait_until_read(site, name, suffix):
    ends = {record.partition(): record.offset() + 1 for record in site.records(name, suffix)}
    site.wait_status(name, phase="running", offsets=[ends[each] for each in sorted(ends)])


def has_settled(site, name):
    degrees = [row["degree"] for row in site.latest(name, "centrality").values()]
    return not any(degrees) and site.status(name).get("busy") is False


def split_input(site, name, suffix):
    """The events that were used, and those that were rejected. None may be rejected twice."""
    places = [(each["partition"], each["offset"]) for each in site.read(name, "rejected")]
    assert len(set(places)) == len(places)
    events = {
        (record.partition(), record.offset()): json.loads(record.value())
        for record in site.records(name, suffix)
    }
    rejected = [events.pop(place) for place in places]
    return list(events.values()), rejected


def check_space(site, name, options):
    used, rejected = split_input(site, name, "pings")
    assert {ping["id"] for ping in rejected} == ({"late"} if name.startswith("linear") else set())
    pings = [event for event in used if "id" in event]
    events = (site.read(name, suffix) for suffix in STREAMS)
    contacts = expected.assert_events(*events, pings, options)
    expected.assert_totals(site.latest(name, "centrality"), contacts)
    return contacts


def graph_of_events(site, name):
    """The graph that the input describes, and its nodes that have had an edge."""
    used, rejected = split_input(site, name, "edges")
    assert rejected == [{"bad": 1}] * (inputs.SECONDS // 2)
    plain, linked = PlainGraph(), set()
    for event in used:
        plain.apply([event])
        linked = {node for node, ways in plain.ways.items() if ways or node in linked}
    graph = nx.empty_graph(plain.ways)
    graph.add_weighted_edges_from((*ends, weight) for ends, weight in plain.arcs().items())
    return graph, linked


def graph_of_contacts(contacts):
    """A pair's weight is its seconds in contact, where each contact counts at least one."""
    seconds = defaultdict(float)
    for a, b, start, end in contacts:
        seconds[a, b] += max(end - start, 1)
    graph = nx.Graph((*pair, {"weight": weight}) for pair, weight in seconds.items())
    return graph, set(graph)


def check_graph(site, name, graph, embedded):
    """A graph's topics come to their final values some time after its input has been read."""

    def mismatch():
        assert site.status(name).get("phase") != "halted", site.status(name)
        topics = (site.latest(name, suffix) for suffix in ("centrality", "embeddings"))
        return expected.graph_mismatch(*topics, graph, embedded)

    eventually(lambda: not mismatch(), mismatch)
    site.wait_status(name, busy=False, lag=0)
    assert not mismatch()
    versions = [each["version"] for each in site.read(name, "embeddings") if each]
    assert versions == sorted(versions)
