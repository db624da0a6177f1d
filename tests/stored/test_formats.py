import asyncio
import base64
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.stored.recording import restore_checkpoints
from tests.stored.sample import EDGES, GRAPH, SPACE
from tidewalk import EvolvingGraph, ProximityNetwork
from tidewalk.agents.app import processor_class
from tidewalk.core.clock import SYSTEM_CLOCK
from tidewalk.runtime.recovery import recover
from tidewalk.settings import Settings
from tidewalk.storage.journal import JournalReader
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.redis.checkpoints import Checkpoints

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name
)


def assert_whole(engine):
    if isinstance(engine, ProximityNetwork):
        rest = engine.finish()
        contacts = rest.contacts.to_polars().sort("a", "b").rows()
        assert contacts == [("a", "b", 0, 19), ("a", "c", 0, 19), ("b", "c", 0, 19)]
        assert rest.nodes["triangle_seconds"].tolist() == [19] * 3
        return
    rows = zip(*(column.tolist() for column in engine.edges()), strict=True)
    assert sorted((min(a, b), max(a, b), weight) for a, b, weight in rows) == EDGES
    assert np.linalg.norm(engine.vector("a")) > 0
    engine.add_edges([("a", "new")])
    assert "new" in engine.refresh()


def test_saved_engines_open_whole(folder):
    assert_whole(EvolvingGraph.load(folder / "graph.npz"))
    assert_whole(ProximityNetwork.load(folder / "space.npz"))


@pytest.mark.parametrize(("kind", "options"), [("graph", GRAPH), ("space", SPACE)])
def test_a_stored_journal_and_checkpoint_each_open_whole(folder, site, kind, options):
    stored = json.loads((folder / f"{kind}-service.json").read_text())
    name = stored["name"]
    settings = Settings.model_validate(site.settings | {f"{kind}s": {name: options}})
    checkpoints, topic = Checkpoints(site.redis, name), f"tidewalk.{name}.journal"
    new_processor = partial(processor_class(name, settings), name, settings, SYSTEM_CLOCK)
    site.create_topic(topic)
    producer = site.producer()
    for key, value in stored["journal"]:
        producer.produce(topic, base64.b64decode(value), key)
    producer.flush()

    async def from_journal():
        async with Kafka(settings) as kafka, kafka.consumer() as consumer:
            reader = JournalReader(consumer, name, claim=len(stored["journal"]))
            return await recover(new_processor, reader, checkpoints, asyncio.to_thread)

    assert_whole(asyncio.run(from_journal()).processor.engine)

    restore_checkpoints(site, name, stored)
    processor = new_processor()
    processor.restore(checkpoints.load(checkpoints.manifests()[0]))
    assert_whole(processor.engine)
