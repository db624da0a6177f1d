import itertools
import json
import random
import time
import zlib

from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.faults.load import START, ping_ticks
from tests.faults.verdict import published


def test_no_ping_is_late_over_twelve_partitions_in_a_backlog_or_live(site):
    ticks = list(itertools.islice(ping_ticks(100, random.Random(0)), 400))
    for second, tick in enumerate(ticks):
        tick.append({"id": "fast clock", "time": START + second + 1800, "x": -900, "y": -900})
    ending = {"watermark": START + 3000}
    calm = site.space("calm")
    site.create_topic(site.input_topic(calm))
    site.send(calm, [*itertools.chain(*ticks), ending])
    names = {linger: site.space(f"linger{linger}") for linger in (0, 50, 500)}
    producers = {linger: site.producer(**{"linger.ms": linger}) for linger in names}
    for name in names.values():
        site.create_topic(site.input_topic(name), 12)
    used = {0: 12, 50: 11, 500: 12}  # an empty partition holds the clock, and so is the easy case

    def send(some_ticks, pause):
        for tick in some_ticks:
            for (linger, name), ping in itertools.product(names.items(), tick):
                partition = zlib.crc32(ping.get("id", "").encode()) % used[linger]
                value = json.dumps(ping)
                producers[linger].produce(site.input_topic(name), value, partition=partition)
            time.sleep(pause)

    send(ticks[:200], 0)
    site.start()
    for name in names.values():
        site.wait_status(name, messages=200 * 101, busy=False)
    # After a silence every partition counts as quiet, and then data comes at 100 times its pace.
    send([*ticks[200:], [ending]], 0.01)
    for producer in producers.values():
        producer.flush()

    for name in (calm, *names.values()):
        site.wait_status(name, messages=400 * 101 + 1, busy=False)
        assert site.read(name, "rejected") == []
        for suffix in ("contacts", "components"):
            assert published(site, name, suffix) == published(site, calm, suffix) != {}


def edges(first, count):
    return [{"source": index, "target": index + 1} for index in range(first, first + count)]


def test_new_partitions_are_read_and_lost_input_halts_the_network_until_skipped(site):
    name = site.graph()
    topic = site.input_topic(name)
    site.create_topic(topic)
    site.send(name, edges(0, 10))
    worker = site.start()
    site.wait_status(name, edges=10)

    site.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    site.wait(lambda: len(site.partitions(topic)) == 3)
    site.send(name, edges(10, 5), partition=2)
    site.wait_status(name, edges=15)
    assert "only a halted network" in site.run("skip", name, ok=False)

    worker.stop()
    site.send(name, edges(100, 10))
    expired = TopicPartition(topic, 0, 17)
    site.admin.delete_records([expired])[expired].result()
    worker = site.start()
    assert "7 messages" in site.wait_status(name, phase="halted")["reason"]
    assert "expired before they were read" in site.run("status")
    site.run("skip", name)
    site.wait_status(name, phase="running", edges=18)

    # The new topic is longer than the old one, so its offsets alone would give nothing away.
    worker.stop()
    site.admin.delete_topics([topic])[topic].result()
    site.wait(lambda: not site.partitions(topic))
    site.create_topic(topic, 3)
    for partition in range(3):
        site.send(name, edges(1000 * (partition + 1), 30), partition)
    site.start()
    assert "deleted and created again" in site.wait_status(name, phase="halted")["reason"]
    site.run("skip", name)
    site.wait_status(name, phase="running", edges=108)
