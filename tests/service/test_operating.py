import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice

import pytest
from click.testing import CliRunner
from confluent_kafka import TopicPartition

from scripts.brokers import free_port
from tests.events.bad_messages import ANY_NETWORK, PINGS
from tests.faults import moments
from tests.faults.load import START
from tidewalk.cli.main import main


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
    crowded, calm = site.space("crowded", max_contacts=10_000, lateness=0), site.space("calm")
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
    # The last message makes the crowd's pings final, so it is the one that the space halts at.
    moving_on = [ping | {"time": START + 10} for ping in crowd[:100]]
    site.send(crowded, [*crowd, moving_on + pair(range(8, 20))])
    assert "max_contacts" in site.wait_status(crowded, phase="halted")["reason"]
    site.send(calm, [*pair(range(5)), {"watermark": START + 100}])
    site.wait(lambda: len(site.read(calm, "contacts")) == 2)

    site.run("skip", crowded)
    site.send(crowded, [*pair(range(100, 105)), {"watermark": START + 200}])
    site.wait_status(crowded, phase="running", clock=START + 200, busy=False)
    contacts, by_pair = site.read(crowded, "contacts"), defaultdict(list)
    for each in contacts:
        by_pair[each["a"], each["b"]].append(each["op"])
    assert all(ops == ["start", "end"] * (len(ops) // 2) for ops in by_pair.values())
    events = [(each["op"], each["a"], each["time"]) for each in contacts]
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


def test_a_reset_from_a_time_starts_each_partition_with_what_was_written_since(site):
    space, graph = site.space(), site.graph()
    noon = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0) - timedelta(1)
    for name in (space, graph):
        site.create_topic(site.input_topic(name), 3)
    producer = site.producer()
    # The last partition has nothing from noon on. The pings' own times are years earlier.
    for partition, minutes in [(0, -2), (0, 0), (0, 1), (1, -2), (1, -1), (1, 5), (2, -1)]:
        label = f"{partition}@{minutes}"
        written = {"partition": partition, "timestamp": int(noon.timestamp() + 60 * minutes) * 1000}
        edge, ping = {"source": "hub", "target": label}, pair([0])[0] | {"id": label}
        producer.produce(site.input_topic(graph), json.dumps(edge), **written)
        producer.produce(site.input_topic(space), json.dumps(ping), **written)
    producer.flush()
    site.start()
    site.wait_status(graph, edges=7)
    site.wait_status(space, pings=7)

    said = site.run("reset", space, "--from", int(noon.timestamp() * 1000), "--yes")
    assert f"written to {site.input_topic(space)} since {noon:%FT%T}.000Z: about 3 messages" in said
    local = ("--time-zone", "Asia/Tokyo", "--time-format", "day-first")
    site.run("reset", graph, "--from", f"{noon:%d/%m/%Y} 21:00", *local, "--yes")
    site.wait(lambda: site.latest(graph, "centrality").keys() == {"hub", "0@0", "0@1", "1@5"})
    site.wait(lambda: site.latest(space, "centrality").keys() == {"0@0", "0@1", "1@5"})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--from", "soon"], "is not a time"),
        (["--from", "2024"], "give a date"),
        (["--from", "2999-01-01"], "in the future"),
        (["--from", "2024-01-01", "--from-now"], "not both"),
    ],
)
def test_a_reset_from_a_wrong_time_forgets_nothing(site, flags, words):
    name = site.space()
    assert words in site.run("reset", name, *flags, "--yes", ok=False)
    assert site.records(name, "journal") == []


def test_status_and_the_log_tell_each_loss_on_one_line(site):
    name, odd = site.space(max_gap=300), "x\n\x1b[2J"
    site.create_topic(site.input_topic(name))
    slow = [{"id": "slow", "time": START + t, "x": 900, "y": 0} for t in range(0, 3000, 400)]
    pings = sorted(pair(range(0, 3000, 10)) + slow, key=lambda ping: ping["time"])
    site.send(name, [*pings, {"id": odd, "time": START + 1000, "x": 0, "y": 0}])
    worker = site.start()
    site.wait_status(name, rejected=1, busy=False)
    late, unbridged = (line for line in site.run("status").splitlines() if "keep such" in line)
    assert late.startswith("  warning: 1 ping of device x\\n\\x1b[2J rejected: they came up to")
    assert "use max_delay" in late
    assert "pings of device slow can meet nobody" in unbridged and "use max_gap 1300" in unbridged
    assert late.partition("warning: ")[2] in worker.log and "\x1b" not in worker.log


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


@pytest.mark.parametrize("command", ["serve", "demo"])
def test_on_windows_a_worker_says_what_it_needs(monkeypatch, tmp_path, command):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    monkeypatch.chdir(tmp_path)
    refusal = CliRunner().invoke(main, [command])
    assert refusal.exit_code == 1 and "needs Linux or macOS" in refusal.output
