"""A graph that starts from a file, which only its first start needs."""

import json

import pytest
from aiokafka.errors import KafkaError

from tests.graph.oracle import arcs_of
from tests.runtime.rig import NAME, edge, graph, until
from tests.runtime.test_recovery import JOURNAL, append_entry
from tidewalk import EvolvingGraph
from tidewalk.storage.journal import Journal

SEED = {("1", "2"): 2, ("2", "3"): 1}


@pytest.fixture(params=["edges.csv", "graph.npz"])
def file(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".csv":
        path.write_text("source,target\n1,2\n1,2\n2,3\n4,\n")
    else:
        saved = EvolvingGraph(directed=True, dimensions=8, walks_per_node=4, walk_length=6, q=2)
        saved.increment_edges([(1, 2), (1, 2), (2, 3)])
        saved.refresh()
        saved.save(path)
    return path


def starting_from(file, **options):
    return graph(**{"start_from": file, "directed": True, "default_op": "increment"} | options)


def edges_of(network):
    return {tuple(map(str, ends)): w for ends, w in arcs_of(network.processor.engine).items()}


def published(rig):
    latest = {record.key.decode(): record.value for record in rig.records("embeddings")}
    return {node: json.loads(value) for node, value in latest.items() if value}


@pytest.mark.parametrize("source", ["journal", "checkpoint"])
async def test_only_the_first_start_needs_the_file(rig, file, source):
    settings = starting_from(file, input_topic="clicks", fields={"source": "by", "target": "on"})
    rig.kafka.append("clicks", None, b'{"by": 2, "on": 3}')
    async with rig.running(settings, clean_stop=True):
        assert published(rig).keys() == {"1", "2", "3"}
    if file.suffix == ".npz":
        assert published(rig)["1"]["model"] == EvolvingGraph.load(file).model
    file.unlink()
    if source == "journal":
        rig.checkpoints.kept.clear()
    async with rig.running(settings) as network:
        await rig.send([{"by": 3, "on": 1}])
        assert edges_of(network) == SEED | {("2", "3"): 2, ("3", "1"): 1}
        assert network.processor.engine.options.q == (2 if file.suffix == ".npz" else 1)


@pytest.mark.parametrize("failing", ["base", "step"])
async def test_a_failure_during_the_start_neither_loses_nor_repeats_the_file(
    rig, file, failing, monkeypatch
):
    append, failed = Journal.append, []

    async def fail_once(journal, kind, *rest):
        if kind == failing and not failed:
            failed.append(kind)
            rig.kafka.failures.append(KafkaError())
            if failing == "step":
                file.unlink()
        return await append(journal, kind, *rest)

    monkeypatch.setattr(Journal, "append", fail_once)
    async with rig.running(starting_from(file)) as network:
        await until(lambda: network.status.steps)
        assert failed and edges_of(network) == SEED
        assert published(rig).keys() == {"1", "2", "3"}


async def test_without_its_file_a_new_graph_halts_and_does_not_start_empty(rig, file):
    hidden = file.rename(file.with_name("hidden"))
    rig.kafka.append(f"tidewalk.{NAME}.edges", None, json.dumps(edge(3, 1)).encode())
    async with rig.running(starting_from(file)) as network:
        assert f"this worker has no file {file}" in network.status.reason
        assert (network.status.phase, network.status.skippable) == ("halted", False)
    hidden.rename(file)
    async with rig.running(starting_from(file)) as network:
        assert edges_of(network) == SEED | {("3", "1"): 1}


async def test_a_graph_that_has_run_ignores_the_file_until_it_is_reset(rig, file, monkeypatch):
    async with rig.running(graph(directed=True)):
        await rig.send([edge(8, 9)])
    async with rig.running(starting_from(file)) as network:
        assert edges_of(network) == {("8", "9"): 1}
    position = {"topic_id": f"id of tidewalk.{NAME}.edges", "offsets": [1]}
    append_entry(rig, "reset", 0, {"position": position}, format=2)

    async def tail(_, topic):
        yield list(rig.kafka.logs[topic, 0])

    monkeypatch.setattr("tidewalk.runtime.resetting.tail", tail)
    for _ in range(2):
        async with rig.running(starting_from(file)) as network:
            assert edges_of(network) == SEED
            assert published(rig).keys() == {"1", "2", "3"}
        file.unlink(missing_ok=True)
        rig.checkpoints.kept.clear()
    assert [json.loads(each.key)["kind"] for each in rig.kafka.logs[JOURNAL, 0]].count("base") == 1


async def test_a_saved_graph_that_does_not_fit_the_settings_halts(rig, tmp_path):
    EvolvingGraph(dimensions=16).save(path := tmp_path / "graph.npz")
    async with rig.running(starting_from(path, directed=False)) as network:
        assert "saved with dimensions 16, and cannot go on with 8" in network.status.reason


async def test_a_file_has_the_topics_fields_and_the_graphs_kinds_and_window(rig, tmp_path, caplog):
    path = tmp_path / "payments.csv"
    days = "".join(f"2023-01-{day:02},{day},{day}\n" for day in range(1, 21))
    path.write_text(f"paid,payee,payer\n{days}2023-01-20,,7\n")
    fields = {"source": "payer", "target": "payee", "time": "paid"}
    settings = starting_from(path, fields=fields, kinds=["card", "shop"], expire_after="2d")
    async with rig.running(settings) as network:
        assert edges_of(network) == {("card:19", "shop:19"): 1, ("card:20", "shop:20"): 1}
    assert "has 1 unusable rows like line 22: target is blank" in caplog.text


async def test_edges_without_times_count_from_the_first_time_on_the_topic(rig, file):
    async with rig.running(starting_from(file, expire_after=100)) as network:
        await rig.send([{"watermark": 1000}])
        await rig.send([{"watermark": 1099}])
        assert edges_of(network) == SEED
        await rig.send([{"watermark": 1100}])
        assert published(rig) == edges_of(network) == {}
