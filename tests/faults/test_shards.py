"""A space in eight shards, against the same input in one."""

import itertools
import json
import random
import threading
import time
from collections import Counter

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from tests.faults import moments
from tests.faults.load import ping_ticks
from tests.faults.verdict import stop_workers, stored_graph, totals

CITIES, PARTITIONS, SHARDS = 24, 12, 8


class Cities(threading.Thread):
    """Sends the pings of cities that lie far apart, keyed by city, until it is told to end."""

    def __init__(self, site, topic):
        super().__init__(daemon=True)
        self.producer, self.topic, self.ending, self.sent = site.producer(), topic, False, 0

    def run(self):
        cities = [ping_ticks(8, random.Random(city)) for city in range(CITIES)]
        for ticks in zip(*cities, strict=True):
            for city, tick in enumerate(ticks):
                pings = [
                    ping | {"id": f"{city}/{ping['id']}", "x": ping["x"] + 10_000 * city}
                    for ping in tick
                    if "x" in ping
                ]
                self.send(json.dumps(pings), f"city-{city}", city % PARTITIONS)
            if self.ending:
                break
            time.sleep(0.2)
        for partition in range(PARTITIONS):
            self.send(json.dumps({"watermark": pings[0]["time"] + 1000}), None, partition)
        self.send("not JSON", None, PARTITIONS - 1)
        self.producer.flush()

    def send(self, value, key, partition):
        self.producer.produce(self.topic, value, key, partition=partition)
        self.sent += 1


def test_eight_shards_on_one_two_and_three_workers_with_kills_give_the_unsharded_results(
    site, long_run
):
    site.configure(checkpoint_seconds=1, journal_bytes=50_000)
    name = site.space(shards=SHARDS)
    follower = site.graph("convoys", follows=name)
    site.create_topic(topic := site.input_topic(name), PARTITIONS)
    (cities := Cities(site, topic)).start()

    def share_the_shards(workers):
        def shared():
            running = [each for each in site.shard_statuses(name) if each.get("events")]
            shares = [sum(map(worker.owns, running)) for worker in workers]
            return sum(shares) == SHARDS and min(shares) >= SHARDS // len(workers) - 1

        site.wait(shared)

    def kill_in_a_transaction(worker):
        owned = [each for each in site.shard_statuses(name) if worker.owns(each)]
        shard = f"{name}.{owned[0]['shard']}-of-{SHARDS}"
        moments.freeze_when(worker, lambda: moments.in_transaction(site, shard))
        worker.kill()

    for _ in range(10 if long_run else 1):
        share_the_shards(workers := [site.start()])
        workers += [site.start(), site.start()]
        while workers:
            share_the_shards(workers)
            kill_in_a_transaction(workers.pop(0))
    cities.ending = True
    cities.join()
    whole = site.space("whole", input_topic=topic)
    whole_follower = site.graph("whole-convoys", follows=whole)
    site.start()
    site.wait_shards(name, cities.sent)
    site.wait_status(whole, messages=cities.sent, busy=False, open_contacts=0)

    assert contacts(site, name) == contacts(site, whole)
    assert len(contacts(site, name)) > 1000
    assert site.read(name, "rejected") == site.read(whole, "rejected") != []
    assert totals(site, name) == pytest.approx(totals(site, whole))
    assert lives_of_components(site, name) == lives_of_components(site, whole)
    group = ConsumerGroupTopicPartitions(f"{site.settings['kafka_group']}.{name}")

    def committed():
        (asked,) = site.admin.list_consumer_group_offsets([group]).values()
        return sum(each.offset for each in asked.result().topic_partitions)

    site.wait(lambda: committed() == cities.sent)
    for graph, space in ((follower, name), (whole_follower, whole)):
        end = moments.offset(site, space, "contacts")
        site.wait_status(graph, offsets=[end], busy=False)
    stop_workers(site)
    assert weights(site, follower) == pytest.approx(weights(site, whole_follower), abs=1e-4)


def contacts(site, name):
    return Counter(json.dumps(each | {"shard": None}) for each in site.read(name, "contacts"))


def lives_of_components(site, name):
    """Each component's events, without its id. An id that two shards gave would mix two."""
    events = sorted(site.read(name, "components"), key=lambda event: event["component"])
    return Counter(
        tuple((each["op"], each["time"], frozenset(each["members"])) for each in life)
        for _, life in itertools.groupby(events, lambda event: event["component"])
    )


def weights(site, name):
    edges = zip(*(column.tolist() for column in stored_graph(site, name).edges()), strict=True)
    return {frozenset((a, b)): weight for a, b, weight in edges}
