"""What the stored samples hold. `python -m tests.stored.sample FOLDER` writes a new set.

Add a folder whenever a format changes, and never rewrite an old one.
"""

import base64
import json
import sys
import tempfile
from pathlib import Path

from scripts import brokers
from tests.site import SMALL_GRAPH, Site
from tidewalk import EvolvingGraph, ProximityNetwork

GRAPH, SPACE = SMALL_GRAPH, {"radius": 50, "max_gap": 10}
EDGES = [("a", "b", 1.0), ("b", "c", 2.0), ("c", "ü", 0.5)]
# Three objects in contact from second 0 to 19, of which the last seconds are not yet final.
PINGS = [
    {"id": name, "time": second, "x": x, "y": 0}
    for second in range(20)
    for name, x in (("a", 0), ("b", 20), ("c", 40))
]


def as_text(content):
    return base64.b64encode(content).decode()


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
    inputs = {site.graph(): edges, site.space(): PINGS}
    for journal_bytes, part in ((0, slice(2)), (2**30, slice(2, None))):
        site.configure(journal_bytes=journal_bytes)
        worker = site.start()
        for name, events in inputs.items():
            site.wait_status(name, phase="running")
            site.send(name, events[part])
            site.wait_status(name, messages=len(events[part]), busy=False)
        worker.stop()
    for name in inputs:
        hashes = site.redis.keys(f"tidewalk:{name}:*:*")
        stored = {
            "name": name,
            "journal": [
                [record.key().decode(), as_text(record.value())]
                for record in site.records(name, "journal")
            ],
            "head": site.redis.get(f"tidewalk:{name}:checkpoints").decode(),
            "hashes": {
                key.decode(): {
                    field.decode(): as_text(value)
                    for field, value in site.redis.hgetall(key).items()
                }
                for key in hashes
            },
        }
        (folder / f"{name.partition('-')[0]}-service.json").write_text(json.dumps(stored) + "\n")


if __name__ == "__main__":
    (target := Path(sys.argv[1])).mkdir()
    save_engines(target)
    with (
        tempfile.TemporaryDirectory() as scratch,
        brokers.Kafka(Path(scratch, "kafka")) as kafka,
        brokers.Redis(Path(scratch, "redis")) as redis,
        Site(Path(scratch), kafka.address, redis.address) as site,
    ):
        save_service(target, site)
