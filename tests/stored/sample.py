"""What the stored samples hold. `python -m tests.stored.sample FOLDER` writes a new set.

Add a folder whenever a format changes, and never rewrite an old one.
"""

import json
import sys
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

from scripts import brokers
from tests.site import PATIENCE, SMALL_GRAPH, Site
from tests.stored import inputs
from tests.stored.recording import as_text, record_checkpoints, record_topics, write_json
from tidewalk import EvolvingGraph, ProximityNetwork

GRAPH, SPACE = SMALL_GRAPH, {"radius": 50, "max_gap": 10}
EDGES = [("a", "b", 1.0), ("b", "c", 2.0), ("c", "ü", 0.5)]
# Three objects in contact from second 0 to 19, of which the last seconds are not yet final.
PINGS = [
    {"id": name, "time": second, "x": x, "y": 0}
    for second in range(20)
    for name, x in (("a", 0), ("b", 20), ("c", 40))
]

# The options of each space that is saved in mid-stream, and whether it is geographic.
SAVED_SPACES = {
    "linear-geographic": ({}, True),
    "linear-events": ({"events": True, "triangles": True}, False),
    "hold": ({"motion": "hold", "triangles": True}, False),
    "hold-geographic-events": ({"motion": "hold", "events": True}, True),
}
STOP_AT = 17  # the batches of input that a mid-stream sample has had
TABLES = ("contacts", "degrees", "triangles", "components", "memberships", "nodes")
EVENT_TABLES = ("contact_events", "component_events", "triangle_events")


def save_engines(folder):
    graph, space = EvolvingGraph(**GRAPH), ProximityNetwork(**SPACE)
    graph.add_edges(EDGES)
    graph.refresh()
    graph.save(folder / "graph.npz")
    ids, times, x, y = ([ping[field] for ping in PINGS] for field in PINGS[0])
    space.push(ids, times, x=x, y=y)
    space.save(folder / "space.npz")


def save_service(folder, site):
    """Each network's journal, which has a base and steps after it, and its keys in Redis."""
    edges = [dict(zip(("source", "target", "weight"), edge, strict=True)) for edge in EDGES]
    sent = {site.graph(): edges, site.space(): PINGS}
    for journal_bytes, part in ((0, slice(2)), (2**30, slice(2, None))):
        site.configure(journal_bytes=journal_bytes)
        worker = site.start()
        for name, events in sent.items():
            site.wait_status(name, phase="running")
            site.send(name, events[part])
            site.wait_status(name, messages=len(events[part]), busy=False)
        worker.stop()
    for name in sent:
        stored = {
            "name": name,
            "journal": [
                [record.key().decode(), as_text(record.value())]
                for record in site.records(name, "journal")
            ],
            **record_checkpoints(site, name),
        }
        (folder / f"{name.partition('-')[0]}-service.json").write_text(json.dumps(stored) + "\n")


def save_spaces_in_mid_stream(folder):
    """Each space's save, and in one file the pings before and after it and the rows so far."""
    described = {}
    for seed, (name, (options, geographic)) in enumerate(SAVED_SPACES.items()):
        options, batches = inputs.SPACE | options, inputs.ping_batches(seed, disorder=2)
        space, returned = ProximityNetwork(**options), defaultdict(list)
        for batch in batches[:STOP_AT]:
            add_rows(returned, push(space, batch, geographic))
        assert space.stats()["open_contacts"] and returned["contacts"], name
        space.save(folder / f"{name}.npz")
        described[name] = {
            "options": options,
            "geographic": geographic,
            "before": batches[:STOP_AT],
            "after": batches[STOP_AT:],
            "returned": returned,
        }
    write_json(folder / "mid-stream-spaces.json.gz", described)


def push(space, pings, geographic):
    ids, times = ([ping[field] for ping in pings] for field in ("id", "time"))
    return space.push(ids, times, **inputs.coordinates(pings, geographic))


def add_rows(tables, results):
    for name in (*TABLES, *EVENT_TABLES):
        tables[name] += getattr(results, name).to_polars().to_dicts()


def declare_networks(site):
    """Returns the input of each network, in batches. The follower has none of its own."""
    linear = site.space("linear", **inputs.SPACE, max_delay=3)
    site.create_topic(site.input_topic(linear), partitions=3)
    hold = site.space("hold", **inputs.SPACE, motion="hold", triangles=True)
    patient = site.space("patient", **inputs.SPACE, lateness=12)
    return {
        site.graph("graph"): inputs.edge_batches(0),
        site.graph("follower", follows=linear): [],
        linear: inputs.with_watermarks_and_late_pings(inputs.ping_batches(10)),
        hold: inputs.ping_batches(11),
        patient: inputs.ping_batches(12, disorder=9),
    }


def send(site, name, events):
    """Send pings to the partition of their id, and everything else to the first."""
    producer, topic = site.producer(), site.input_topic(name)
    count = len(site.partitions(topic))
    for event in events:
        partition = zlib.crc32(event.get("id", "").encode()) % count
        producer.produce(topic, json.dumps(event), partition=partition)
    assert producer.flush(PATIENCE) == 0


def feed(site, batches, first, stop):
    """Start a worker, and give it these batches as they would come live. Returns the worker."""
    worker = site.start()
    for name in batches:
        site.wait(lambda name=name: worker.owns(site.status(name)))
        site.wait_status(name, phase="running")
    fed = {name: own for name, own in batches.items() if own}
    for index in range(first, stop):
        for name, own in fed.items():
            send(site, name, own[index])
        for name, own in fed.items():
            site.wait_status(name, messages=sum(map(len, own[first : index + 1])))
    return worker


def save_service_in_mid_stream(folder, site):
    """Five networks whose worker was killed, each with a base, a later checkpoint, and steps."""
    batches = declare_networks(site)
    site.configure(journal_bytes=0, checkpoint_seconds=0)
    feed(site, batches, 0, 8).stop()
    site.configure(journal_bytes=2**30, checkpoint_seconds=10**6)
    feed(site, batches, 8, 12).stop()
    feed(site, batches, 12, STOP_AT).kill()
    networks = {}
    for name, own in batches.items():
        table = "graphs" if name in site.settings["graphs"] else "spaces"
        checkpoints, topics = record_checkpoints(site, name), record_topics(site, name)
        offset = json.loads(checkpoints["head"])["kept"][0]["place"][2]
        journal = [
            (json.loads(each.key()), each.offset()) for each in site.records(name, "journal")
        ]
        assert journal[0][0]["kind"] == "base" and journal[0][1] < offset, name
        assert any(label["kind"] == "step" and at > offset for label, at in journal), name
        networks[name.partition("-")[0]] = checkpoints | {
            "name": name,
            "table": table,
            "options": site.settings[table][name],
            "topics": topics,
            "checkpoint_offset": offset,
            "rest": [event for batch in own[STOP_AT:] for event in batch],
        }
    write_json(folder / "mid-stream-service.json.gz", networks)


def save_all(folder):
    folder.mkdir()
    save_engines(folder)
    save_spaces_in_mid_stream(folder)
    with (
        tempfile.TemporaryDirectory() as scratch,
        brokers.Kafka(Path(scratch, "kafka")) as kafka,
        brokers.Redis(Path(scratch, "redis")) as redis,
    ):
        for save in (save_service, save_service_in_mid_stream):
            with Site(Path(scratch), kafka.address, redis.address) as site:
                save(folder, site)


if __name__ == "__main__":
    save_all(Path(sys.argv[1]))
