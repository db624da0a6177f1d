"""Topics as others have set them up, what lag monitors see, and a broker that is too old."""

import asyncio
import logging
import struct

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import ConfigResource

from tidewalk.errors import TidewalkError
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka import topics
from tidewalk.storage.kafka.client import Kafka


def create_topics(site, name):
    async def create():
        async with Kafka(Settings.model_validate(site.settings)) as kafka:
            await kafka.create_topics(name)

    asyncio.run(create())


def setting(site, topic, name):
    (found,) = site.admin.describe_configs([ConfigResource("topic", topic)]).values()
    return found.result()[name].value


def test_a_refused_optional_setting_is_done_without_and_a_needed_one_is_explained(
    site, monkeypatch
):
    monkeypatch.setitem(topics._OPTIONAL, "segment.bytes", "1")
    name = site.graph()
    site.create_topic(f"tidewalk.{name}.centrality")
    create_topics(site, name)
    for suffix in ("embeddings", "centrality"):
        topic = f"tidewalk.{name}.{suffix}"
        site.wait(lambda topic=topic: setting(site, topic, "cleanup.policy") == "compact")
    monkeypatch.setitem(topics._NEEDED["journal"], "retention.ms", "-5")
    for network, verb in ((name, "set"), (site.graph("other"), "create")):
        with pytest.raises(TidewalkError, match=f"cannot {verb} .*: .*must be at least -1"):
            create_topics(site, network)


def test_compact_delete_is_kept_and_every_change_to_a_topic_is_told(site, caplog):
    name = site.graph()
    site.create_topic(kept := f"tidewalk.{name}.embeddings", **{"cleanup.policy": "compact,delete"})
    site.create_topic(changed := f"tidewalk.{name}.centrality", **{"retention.ms": "5000"})
    with caplog.at_level(logging.WARNING):
        create_topics(site, name)
    assert f"{kept} has cleanup.policy=compact,delete, which is left as it is" in caplog.text
    assert f"{changed} has been given cleanup.policy=compact" in caplog.text
    site.wait(lambda: setting(site, changed, "cleanup.policy") == "compact")
    assert setting(site, changed, "retention.ms") == "5000"
    assert setting(site, kept, "cleanup.policy") == "compact,delete"


def test_lag_monitors_see_the_offsets_and_a_halted_networks_lag_goes_on_growing(site):
    name = site.graph(max_nodes=2)
    site.create_topic(site.input_topic(name), 2)
    group = ConsumerGroupTopicPartitions(f"{site.settings['kafka_group']}.{name}")

    def committed():
        (found,) = site.admin.list_consumer_group_offsets([group]).values()
        partitions = [] if found.exception() else found.result().topic_partitions
        return {each.partition: each.offset for each in partitions}

    site.send(name, [{"source": 1, "target": 2}] * 3, partition=1)
    site.start()
    site.wait(lambda: committed() == {0: 0, 1: 3})
    site.send(name, [{"source": 3, "target": 4}])
    site.wait_status(name, phase="halted", lag=1)
    site.send(name, [{"source": 1, "target": 2}] * 600, partition=1)
    site.wait_status(name, phase="halted", lag=601)
    assert committed() == {0: 0, 1: 3}


def test_a_broker_without_topic_ids_is_named_as_too_old():
    async def kafka_2_7(reader, writer):
        (size,) = struct.unpack(">i", await reader.readexactly(4))
        _, version, number = struct.unpack_from(">hhi", await reader.readexactly(size))
        # Its only kind of request is Metadata, up to version 9.
        body = struct.pack(">ihihhh", number, 0, 1, 3, 0, 9) + bytes(4 * bool(version))
        writer.write(struct.pack(">i", len(body)) + body)
        await reader.read()
        writer.close()

    async def connect():
        async with await asyncio.start_server(kafka_2_7, "127.0.0.1", 0) as server:
            address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            await Kafka(Settings(kafka=address)).__aenter__()

    with pytest.raises(TidewalkError, match=r"is too old: tidewalk needs 2\.8 or later"):
        asyncio.run(connect())


def test_every_message_fits_a_small_max_message_bytes(site):
    name, small = site.graph(dimensions=64), {"max.message.bytes": "20000"}
    for suffix in ("edges", "embeddings", "centrality", "journal", "rejected"):
        site.create_topic(f"tidewalk.{name}.{suffix}", **small)
    edges = "".join(f"{node},{node + 1}\n" for node in range(3000))
    (site.folder / "edges.csv").write_text("source,target\n" + edges)
    site.run("replay", "edges.csv", "--to", name)
    site.send(name, [b"\1" * 19_000])
    site.configure(journal_bytes=0)
    site.start()
    site.wait_status(name, edges=3000, busy=False)
    assert len(site.latest(name, "embeddings")) == 3001
    assert [each["truncated"] for each in site.read(name, "rejected")] == [True]
    assert "will recover" not in site.workers[0].log
