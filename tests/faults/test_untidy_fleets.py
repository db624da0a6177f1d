"""Slow links, uploads, wrong clocks, wrong watermarks and slow producers, through real Kafka."""

import itertools
import json
import time
from collections import Counter
from pathlib import Path

import jsonschema
import pytest

from tests.faults.verdict import stop_workers, stored_graph
from tests.space import oracle, untidy
from tests.space.drive import assert_close
from tests.space.untidy import OPTIONS, START
from tests.streams import SPREADS, as_event, contacts_of

SCHEMA = Path(__file__).parents[2] / "schemas" / "space-centrality.json"
FLEETS = {
    "late": "a third 150 s late",
    "uploads": "uploads after 11 minutes",
    "two-fast": "2 of 200 are 3 minutes fast",
    "fifth-fast": "a fifth 45 minutes fast",
}


class Feed:
    """A space with its input topic, and the pings that have been sent to it."""

    def __init__(self, site, producer, name, partitions, spread="keyed", **options):
        self.site, self.producer, self.pings = site, producer, []
        self.name = site.space(name, **OPTIONS | options)
        self.topic = site.input_topic(self.name)
        self._partitions, self._spread = partitions, SPREADS[spread]
        site.create_topic(self.topic, partitions)

    def send(self, pings):
        for ping in pings:
            partition = self._spread(len(self.pings), ping[0]) % self._partitions
            self.producer.produce(self.topic, json.dumps(as_event(ping)), partition=partition)
            self.pings.append(ping)
        assert self.producer.flush(120) == 0

    def wait_until_read(self):
        def read():
            status = self.site.status(self.name)
            taken = sum(status.get("engine", {}).get(each, 0) for each in ("pings", "rejected"))
            return status.get("phase") == "running" and taken == len(self.pings) and status

        return self.site.wait(read)

    def flush(self, at):
        self.wait_until_read()
        self.site.send(self.name, [{"watermark": at, "flush": True}])

    def events_after_flush(self, at):
        self.site.wait(lambda: self.site.status(self.name)["engine"].get("watermark", 0) >= at)
        self.site.wait_status(self.name, busy=False)
        assert self.site.read(self.name, "rejected") == [], self.name
        return self.site.read(self.name, "contacts")


def shifted(pings, seconds):
    return untidy.with_offsets(pings, lambda _: seconds)


def test_no_contact_of_an_untidy_fleet_is_lost_across_a_kill(site):
    producer, cases = site.producer(), []
    spreads = itertools.cycle(["keyed", "in-turn", "sticky"])
    for fleet, era, partitions in itertools.product(FLEETS, ("past", "now"), (1, 6)):
        feed = Feed(site, producer, f"{fleet}-{era}-{partitions}", partitions, next(spreads))
        cases.append((feed, era, *untidy.situation(FLEETS[fleet])))
        if (fleet, era, partitions) == ("fifth-fast", "past", 6):
            follower, followed = site.graph("follower", follows=feed.name), cases[-1][-1]

    ends = {}
    for feed, era, pings, _ in cases:
        # The devices from 2 on that are not a multiple of 5 have the right time in every fleet.
        right = max(ping[1] for ping in pings if untidy.number(ping) % 5 > 1) + 60
        shift = int(time.time() - right) if era == "now" else 0
        ends[feed] = shift, right if shift else max(ping[1] for ping in pings)
        feed.send(shifted(pings[: len(pings) // 2], shift))
    worker = site.start()
    for feed, *_ in cases:
        site.wait(lambda feed=feed: site.status(feed.name).get("messages"))
    worker.kill()
    for feed, _, pings, _ in cases:
        feed.send(shifted(pings[len(pings) // 2 :], ends[feed][0]))
    site.start()
    for feed, *_ in cases:
        feed.flush(sum(ends[feed]))

    validator = jsonschema.Draft7Validator(json.loads(SCHEMA.read_text()))
    for feed, era, _, expected in cases:
        shift, end = ends[feed]
        events = feed.events_after_flush(shift + end)
        starts = sorted((e["a"], e["b"], e["time"] - shift) for e in events if e["op"] == "start")
        # Pings that are dated in the future wait for their time.
        begun = [contact[:3] for contact in expected if contact[2] <= end]
        assert_close([each for each in starts if each[2] <= end], begun, 1e-5)
        ended = [
            (e["a"], e["b"], e["start"] - shift, e["time"] - shift) for e in events if "start" in e
        ]
        due = [contact for contact in expected if era == "past" or contact[3] <= end]
        assert_close(sorted(each for each in ended if each[3] <= end), due, 1e-5)
        rows = site.read(feed.name, "centrality")
        assert len({row["node"] for row in rows}) >= 72 and all("now" in row for row in rows)
        for row in rows[::10]:
            validator.validate(row)

    site.wait_status(follower, phase="running", lag=0, busy=False)
    stop_workers(site)
    seconds = Counter()
    for a, b, start, end in followed:
        seconds[a, b] += max(end - start, 1)
    edges = zip(*(column.tolist() for column in stored_graph(site, follower).edges()), strict=True)
    assert {(min(a, b), max(a, b)): weight for a, b, weight in edges} == pytest.approx(
        seconds, abs=1e-4
    )


def live_round(now, delay):
    """Twelve devices that swing past each other. Every third one is `delay` seconds behind."""
    times = [round(now - delay * (n % 3 == 0), 3) for n in range(12)]
    return [(f"d{n:03}", at, 40 * n + 3 * abs((at + n) % 14 - 7), n) for n, at in enumerate(times)]


def test_a_live_stream_loses_nothing_to_an_open_transaction_or_a_watermark_from_the_future(site):
    producer, slow = site.producer(), site.producer(**{"transactional.id": str(site.folder)})
    early = [Feed(site, producer, f"early-{count}", count) for count in (1, 3)]
    held = Feed(site, producer, "held", 3, max_gap=15)
    feeds, worker = [*early, held], site.start()
    slow.init_transactions()

    def stream(seconds, in_transaction=False):
        until = time.time() + seconds
        while (now := time.time()) < until:
            for feed in early:
                feed.send(live_round(now, 150))
            for number, ping in enumerate(live_round(now, 0)):
                sender = slow if in_transaction and number % 2 == 0 else producer
                partition = 0 if number % 2 == 0 else 1 + number // 6
                sender.produce(held.topic, json.dumps(as_event(ping)), partition=partition)
                held.pings.append(ping)
            assert producer.flush(120) == slow.flush(120) == 0
            time.sleep(0.5)

    for feed in feeds:
        site.wait_status(feed.name, phase="running")
    stream(1)
    for feed in early:
        site.send(feed.name, [{"watermark": time.time() + ahead} for ahead in (10, 600)])
    slow.begin_transaction()
    stream(6, in_transaction=True)
    worker.kill()
    site.start()
    stream(6, in_transaction=True)
    slow.commit_transaction()
    stream(1)
    for feed in feeds:
        feed.wait_until_read()
    for feed in early:
        recoveries = site.status(feed.name)["recoveries"]
        site.run("reset", feed.name, "--yes")
        site.wait(lambda f=feed, n=recoveries: site.status(f.name).get("recoveries", 0) > n)
        site.wait_status(feed.name, phase="running", lag=0, busy=False)
    for feed in early:
        feed.send(live_round(time.time(), 150))

    end = time.time()
    for feed in feeds:
        feed.flush(end)
    for feed in early:
        # The events from before the reset are still on the topic.
        events = [each for each in feed.events_after_flush(end) if each["op"] == "end"]
        found = {(each["a"], each["b"], each["start"], each["time"]) for each in events}
        assert_close(sorted(found), oracle.contacts(feed.pings, **OPTIONS), 1e-5)
    expected = oracle.contacts(held.pings, radius=50, max_gap=15)
    assert len(expected) >= 11
    assert_close(contacts_of(held.events_after_flush(end)), expected, 1e-5)


def test_a_start_needs_no_further_input_and_a_loss_is_still_told_after_a_restart(site):
    producer = site.producer()
    feeds = [Feed(site, producer, f"told-{count}", count) for count in (1, 3)]
    worker = site.start()
    for feed in feeds:
        feed.send((name, START + 60 * turn, 0, 0) for turn in range(2) for name in "ab")
    for feed in feeds:
        (event,) = site.wait(lambda feed=feed: site.read(feed.name, "contacts"))
        assert (event["op"], event["time"]) == ("start", START)
        site.wait_status(feed.name, busy=False)
        row = site.latest(feed.name, "centrality")["a"]
        now = {"time": START + 60, "degree": 1, "triangles": 0, "component_size": 2}
        assert (row["degree"], row["now"]) == (0, now)
        feed.send((name, START + 60 * turn, 0, 0) for turn in range(2, 41) for name in "ab")
    for feed in feeds:
        feed.wait_until_read()
        feed.send(("tardy", START + second, 0, 0) for second in (1150, 1200, 1250))

    told = {"cause": "delayed", "pings": 3, "devices": ["tardy"], "setting": "max_delay"}
    for restarted in (False, True):
        if restarted:
            worker.kill()
            worker = site.start()
        for feed in feeds:
            site.wait(lambda feed=feed, worker=worker: worker.owns(site.status(feed.name)))
            (loss,) = feed.wait_until_read()["losses"]
            assert loss.items() >= (told | {"value": 1300}).items()
            assert all(each in loss["message"] for each in ("3 pings", "tardy", "max_delay 1300"))
            assert f"{feed.name}: {loss['message']}" in worker.log
