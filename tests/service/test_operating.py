import json
from itertools import cycle, islice

import pytest
from confluent_kafka import TopicPartition

from scripts.brokers import free_port
from tests.events.bad_messages import ANY_NETWORK, PINGS
from tests.faults import moments
from tests.faults.load import START


def pair(seconds, apart=40):
    return [
        {"id": name, "time": START + second, "x": x, "y": 0}
        for second in seconds
        for name, x in (("a", 0), ("b", apart))
    ]


def one_line(output):
    assert len(output.splitlines()) == 1, output
    return output


@pytest.mark.parametrize(
    ("command", "flag", "address", "words"),
    [
        (["serve"], "--kafka", "127.0.0.1:{}", "cannot reach Kafka at 127.0.0.1"),
        (["serve"], "--redis", "redis://:hunter2@127.0.0.1:{}", "cannot reach Redis at 127.0.0.1"),
        (["tail", "a", "contacts"], "--kafka", "127.0.0.1:{}", "cannot reach Kafka"),
        (["status"], "--redis", "redis://127.0.0.1:{}", "cannot reach Redis"),
    ],
)
def test_an_unreachable_server_gives_one_clear_line(site, command, flag, address, words):
    site.graph()
    line = one_line(site.run(*command, flag, address.format(free_port()), ok=False))
    assert words in line and "hunter2" not in line


def test_bad_messages_and_a_crowd_past_the_limit_leave_the_other_network_running(site):
    crowded, calm = site.space("crowded", max_contacts=10_000), site.space("calm")
    site.create_topic(site.input_topic(crowded), **{"max.message.bytes": "3000000"})
    site.create_topic(site.input_topic(calm))
    bad = [*islice(cycle(ANY_NETWORK + PINGS), 9_999), (b"x" * 2_000_000, "too large")]
    site.send(crowded, [message for message, _ in bad] + pair(range(8)))
    site.start()
    site.wait_status(crowded, rejected=10_000, events=16)
    rejected = site.read(crowded, "rejected")
    assert [each["offset"] for each in rejected] == list(range(10_000))
    assert all(words in each["reason"] for each, (_, words) in zip(rejected, bad, strict=True))

    crowd = [{"id": i, "time": START + t, "x": 900, "y": 0} for t in (8, 9) for i in range(50_000)]
    site.send(crowded, [*crowd, *pair(range(8, 20))])
    assert "max_contacts" in site.wait_status(crowded, phase="halted")["reason"]
    site.send(calm, [*pair(range(5)), {"watermark": START + 100}])
    site.wait(lambda: len(site.read(calm, "contacts")) == 2)

    site.run("skip", crowded)
    site.send(crowded, [*pair(range(100, 105)), {"watermark": START + 200}])
    site.wait_status(crowded, phase="running", clock=START + 200, busy=False)
    events = [(each["op"], each["a"], each["time"]) for each in site.read(crowded, "contacts")]
    assert [op for op, *_ in events] == ["start", "end"] * (len(events) // 2)
    assert events[-2:] == [("start", "a", START + 100), ("end", "a", START + 104)]
    assert site.read(crowded, "rejected")[-1]["reason"].startswith("skipped by an operator")


def test_a_setting_that_the_state_cannot_follow_is_refused_until_a_reset(site):
    space, graph = site.space(), site.graph()
    for name in (space, graph):
        site.create_topic(site.input_topic(name))
    site.send(space, [*pair(range(5), apart=70), {"watermark": START + 100}])
    site.send(graph, [{"source": "old", "target": "older"}])
    worker = site.start()
    site.wait_status(space, events=11, busy=False)
    first_model = site.wait_status(graph, edges=1, busy=False)["model"]
    worker.stop()

    site.space(radius=80)
    refusal = one_line(site.run("serve", ok=False))
    assert "radius = 50.0" in refusal and f"tidewalk reset {space}" in refusal
    # The journal knows too, should Redis have forgotten.
    site.redis.delete(f"tidewalk:{space}:checkpoints")
    site.graph(learning_rate=0.02)
    site.start()
    assert "radius" in site.wait_status(space, phase="halted")["reason"]
    assert site.wait_status(graph, edges=1)["model"] == first_model
    assert "nothing to skip" in site.run("skip", space, ok=False)

    site.run("reset", space, typed="n\n", ok=False)
    assert site.status(space)["phase"] == "halted"
    site.run("reset", space, typed="y\n")
    site.wait(lambda: len(site.read(space, "contacts")) == 2)

    site.run("reset", graph, "--from-now", "--yes")
    site.send(graph, [{"source": "new", "target": "newer"}])
    site.wait(lambda: site.latest(graph, "embeddings").keys() == {"new", "newer"})
    assert site.latest(graph, "embeddings")["new"]["model"] != first_model
    site.wait(lambda: site.latest(graph, "centrality").keys() == {"new", "newer"})
    assert [each["phase"] for each in json.loads(site.run("status", "--json"))] == ["running"] * 2


def test_a_lost_journal_halts_the_network_and_repeats_nothing(site):
    deleted, cut = site.space("deleted"), site.space("cut")
    for name in (deleted, cut):
        site.create_topic(site.input_topic(name))
        site.send(name, [*pair(range(5)), {"watermark": START + 100}])
    worker = site.start()
    for name in (deleted, cut):
        site.wait_status(name, events=11, busy=False)
    worker.stop()

    journal = f"tidewalk.{deleted}.journal"
    site.admin.delete_topics([journal])[journal].result()
    site.wait(lambda: not site.partitions(journal))
    before = TopicPartition(f"tidewalk.{cut}.journal", 0, moments.offset(site, cut))
    site.admin.delete_records([before])[before].result()
    site.start()
    assert "not of this journal" in site.wait_status(deleted, phase="halted")["reason"]
    assert "journal was deleted" in site.wait_status(cut, phase="halted")["reason"]
    assert [len(site.read(name, "contacts")) for name in (deleted, cut)] == [2, 2]
