import json

import pytest

from tests.runtime.rig import NAME, Rig, edge, graph, pair, space
from tests.runtime.stand_ins import EPOCH
from tidewalk.agents.graph.processor import GraphProcessor
from tidewalk.agents.space.processor import SpaceProcessor
from tidewalk.core.state import State, pack, pack_in_place, unpack
from tidewalk.settings.worker import topic_name
from tidewalk.storage import journal

JOURNAL = topic_name(NAME, "journal")
# Contacts start and end, and each cut falls inside one.
PARTS = [pair(range(15)), pair([*range(15, 20), *range(50, 65)]), [{"watermark": EPOCH}]]


def append_entry(rig, kind, number, meta, format=1):
    label = {"format": format, "kind": kind, "owner": "old", "number": number}
    key = json.dumps(label | {"part": 0, "parts": 1}).encode()
    rig.kafka.append(JOURNAL, key, pack(State(meta, {})))


@pytest.mark.parametrize("source", ["journal", "checkpoint", "base", "older checkpoint"])
async def test_a_space_that_crashes_after_every_batch_publishes_what_a_calm_one_does(rig, source):
    calm = Rig()
    async with calm.running(space()):
        await calm.send([event for part in PARTS for event in part])
    assert [each["op"] for each in calm.read("contacts")] == ["start", "end"] * 2

    settings = (
        space() | {"checkpoint_seconds": 0} | ({"journal_bytes": 0} if source == "base" else {})
    )
    for part in PARTS:
        async with rig.running(settings):
            await rig.send(part)
        if source == "older checkpoint":
            del rig.checkpoints.kept[1:]
        elif source != "checkpoint":
            rig.checkpoints.kept.clear()
    assert (rig.kafka.starts[JOURNAL, 0] > 0) == (source == "base")
    assert rig.read("contacts") == calm.read("contacts")
    assert rig.read("rejected") == []


async def test_a_graph_gets_its_edges_back_from_the_journal_and_publishes_its_vectors_again(rig):
    async with rig.running(graph()):
        await rig.send([edge("a", "b"), edge("b", "c")])
        await rig.send([edge("a", "b") | {"op": "delete"}, edge("a", "c")])
    rig.checkpoints.kept.clear()
    before = len(rig.records("embeddings"))
    async with rig.running(graph()) as network:
        assert {node for node, _ in await network.ask(lambda it: it.neighbours("c"))} == {"a", "b"}
        assert (network.status.engine["edges"], network.status.events) == (2, 0)
    assert {each["node"] for each in rig.read("embeddings")[before:]} == {"a", "b", "c"}


async def test_a_graph_comes_back_from_a_base_that_was_sent_in_several_buffers(rig):
    settings = graph(dimensions=4096, training=0.01) | {"checkpoint_seconds": 0, "journal_bytes": 0}
    async with rig.running(settings) as network:
        await rig.send([edge(0, leaf) for leaf in range(1, 70)])
        state = await network.ask(lambda it: it.state())
    assert len(pack_in_place(state)) > 1
    assert rig.kafka.starts[JOURNAL, 0] > 0
    rig.checkpoints.kept.clear()
    async with rig.running(settings) as network:
        assert (network.status.phase, network.status.engine["edges"]) == ("running", 69)


async def test_a_journal_without_its_first_steps_halts_the_network(rig):
    async with rig.running(space()):
        for part in PARTS:
            await rig.send(part)
    rig.checkpoints.kept.clear()
    await rig.kafka.trim(JOURNAL, 2)
    async with rig.running(space()) as network:
        assert network.status.phase == "halted"
        assert "part of the journal was deleted" in network.status.reason


async def test_an_entry_of_a_later_format_halts_the_network(rig):
    append_entry(rig, "step", 1, {}, format=journal.FORMAT + 1)
    async with rig.running(space()) as network:
        assert "upgrade tidewalk" in network.status.reason


async def test_a_reset_a_skip_and_an_empty_step_of_format_1_each_move_the_position(rig):
    topic = topic_name(NAME, "pings")
    for _ in range(5):
        rig.kafka.append(topic, None, b"bad")
    for number, (kind, meta) in enumerate(
        [("reset", {}), ("step", {"skipped_past_limit": True}), ("step", {})]
    ):
        append_entry(rig, kind, number, meta | {"position": [f"id of {topic}", [number + 1]]})
    async with rig.running(space()):
        assert [each["offset"] for each in rig.read("rejected")] == [3, 4]


async def test_a_processor_gets_migrated_steps_and_the_format_that_each_was_written_in(
    rig, monkeypatch
):
    position = [f"id of {topic_name(NAME, 'edges')}", [0]]
    append_entry(rig, "step", 1, {"version": 7, "position": position})
    async with rig.running(graph()):
        assert unpack(rig.records("journal")[-1].value).meta["processor"] == {"version": 7}
    rig.checkpoints.kept.clear()
    redone = []
    monkeypatch.setattr(GraphProcessor, "_redo", lambda _, *step: redone.append(step))
    async with rig.running(graph()):
        steps = [(entry.meta, written_in) for entry, written_in in redone]
        assert steps == [({"version": 7}, 1), ({"version": 7}, journal.FORMAT)]


@pytest.mark.parametrize("processor", [GraphProcessor, SpaceProcessor])
def test_each_kind_has_migrations_up_to_the_journals_format(processor):
    assert processor.STEP_FORMAT.version == journal.FORMAT
