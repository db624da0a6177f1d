import asyncio
import base64
import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.stored.recording import restore_checkpoints
from tests.stored.sample import EDGES, GRAPH, SPACE
from tidewalk import EvolvingGraph, ProximityNetwork
from tidewalk.agents.app import processor_class
from tidewalk.core.clock import SYSTEM_CLOCK
from tidewalk.runtime.recovery import recover
from tidewalk.settings.worker import Settings
from tidewalk.storage.journal import JournalReader, Place
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.redis.checkpoints import Checkpoints
from tidewalk.web.questions import Subject
from tidewalk.web.walks import Sampling, walks

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name
)


def assert_whole(engine):
    if isinstance(engine, ProximityNetwork):
        engine.only_events = False  # as the service has it, it returns no tables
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


def test_a_stored_checkpoint_answers_walks_and_its_keys_go_once_it_is_replaced(folder, site):
    stored, name = json.loads((folder / "graph-service.json").read_text()), site.graph()
    restore_checkpoints(site, name, stored, lambda text: text.replace(stored["name"], name))
    checkpoints = Checkpoints(site.redis, name)
    newest = checkpoints.manifests()[0]
    state = checkpoints.load(newest)
    graph, subject = (
        EvolvingGraph.from_state(state),
        Subject(SimpleNamespace(redis=site.redis), name),
    )

    def assert_walks_are_answered():
        for node in graph.nodes():
            answer = asyncio.run(walks(subject, Sampling(node=node)))
            assert answer["walks"] == graph.walks_through(node)
        with pytest.raises(KeyError, match="no node"):
            asyncio.run(walks(subject, Sampling(node="nobody")))

    assert_walks_are_answered()
    assert checkpoints.save(graph.state(with_index=True), Place(*newest["place"]))
    assert_walks_are_answered()
    np.testing.assert_equal(Checkpoints(site.redis, name).load(newest).arrays, state.arrays)
    assert checkpoints.save(graph.state(with_index=True), Place(*newest["place"]))
    assert len(site.redis.keys(f"tidewalk:{name}:*")) == 2  # the head and one hash
