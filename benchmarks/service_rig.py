"""Real servers, real workers, and the loads that the service benchmarks put on them."""

import itertools
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import psutil
from confluent_kafka import Consumer, TopicPartition

import fleets
from harness import data_folder

sys.path.insert(0, str(Path(__file__).parent.parent))

from scripts import brokers
from tests.site import Site

CARS = 10_000


@contextmanager
def servers():
    with (
        tempfile.TemporaryDirectory() as folder,
        brokers.Kafka(Path(folder, "kafka")) as kafka,
        brokers.Redis(Path(folder, "redis")) as redis,
    ):
        yield kafka, redis


@contextmanager
def default_site(kafka, redis):
    """A site with none of the tests' shortcuts."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Site(Path(folder), kafka.address, redis.address) as site,
    ):
        del site.settings["session_seconds"]
        yield site


def default_graph(site, name="graph"):
    return site.declare("graphs", name, {})


def cpu_seconds(process):
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def lines(frame):
    return frame.write_ndjson().encode().splitlines()


def car_frames(seconds, count=CARS):
    for batch in itertools.islice(fleets.geographic(count), seconds):
        frame = pl.DataFrame(
            {"id": batch["ids"], "time": batch["times"], "lat": batch["lat"], "lon": batch["lon"]}
        )
        yield frame.with_columns(
            pl.format("car-{}", "id").alias("id"), pl.col("lat", "lon").round(7)
        )


def ping_frame(batch, first_second):
    """A batch of a fleet that began at the wall time `first_second`."""
    times = batch["times"] - fleets.EPOCH + first_second
    return pl.DataFrame({"id": batch["ids"], "time": times, "x": batch["x"], "y": batch["y"]})


def car_pings(seconds, count=CARS):
    return (line for frame in car_frames(seconds, count) for line in lines(frame))


def blogcatalog():
    """Its edges, or None without the data."""
    folder = data_folder()
    return folder and pl.read_csv(folder / "graphs" / "blogcatalog" / "edges.csv")


def churn(edges, count, seed=0):
    """Edges of the graph deleted, and put back a thousand events later."""
    rng = np.random.default_rng(seed)
    for _ in range(0, count, 2000):
        chosen = edges[rng.choice(len(edges), 1000, replace=False)]
        yield from lines(chosen.with_columns(op=pl.lit("delete")))
        yield from lines(chosen)


@contextmanager
def held_back(site, messages_by_network, partitions, **settings):
    """Messages in an open transaction. They all reach the workers at once, when the block ends.

    They come in rounds of CARS, so on several partitions a place in the round gives a car's key.
    """
    settings |= {"transactional.id": "load", "transaction.timeout.ms": 600_000}
    producer = site.producer(**settings)
    keys = [f"car-{car}".encode() if partitions > 1 else None for car in range(CARS)]
    producer.init_transactions()
    producer.begin_transaction()
    for name, messages in messages_by_network.items():
        topic = site.input_topic(name)
        for count, message in enumerate(messages):
            producer.produce(topic, message, keys[count % CARS])
            if count % 100_000 == 0:
                producer.flush()
    producer.flush()
    yield
    producer.commit_transaction()


def drain(site, workers, loads, counts, partitions=1, **settings):
    """(wall, each worker's CPU) seconds from the release of a backlog until all is published."""
    before = {name: site.wait_status(name, phase="running", busy=False) for name in loads}
    with held_back(site, loads, partitions, **settings):
        cpu = [cpu_seconds(worker.process) for worker in workers]
    started = time.time()
    done = [
        site.wait_status(name, messages=before[name]["messages"] + count, busy=False)
        for name, count in counts.items()
    ]
    assert not any(status["rejected"] for status in done)
    used = [cpu_seconds(each.process) - old for each, old in zip(workers, cpu, strict=True)]
    return max(status["stepped_at"] for status in done) - started, used, done


@contextmanager
def arrivals(site, name, suffix):
    """Collects (wall time, key, value) of new messages, as a read_committed consumer gets them."""
    consumer = Consumer(site.client | {"group.id": "bench", "enable.auto.commit": False})
    consumer.assign([TopicPartition(f"tidewalk.{name}.{suffix}", 0, -1)])
    seen, done = [], threading.Event()

    def listen():
        while not done.is_set():
            records = consumer.consume(10_000, timeout=0.005)
            now = time.time()
            seen.extend((now, each.key(), each.value()) for each in records if not each.error())

    thread = threading.Thread(target=listen)
    thread.start()
    time.sleep(1)
    try:
        yield seen
    finally:
        done.set()
        thread.join()
        consumer.close()


def send_on_time(site, name, timed_messages):
    """Send each (wall time, message), or (wall time, message, car), when its time has come."""
    producer, topic = site.producer(), site.input_topic(name)
    partitions = len(site.partitions(topic))
    for due, message, *car in timed_messages:
        if (early := due - time.time()) > 0:
            producer.poll(0)
            time.sleep(max(early, 0.005))
        value = message if isinstance(message, bytes) else orjson.dumps(message)
        producer.produce(topic, value, partition=sum(car) % partitions)
    producer.flush()


def send_as_arrays(site, name, frames):
    """Send pings on the partitions that `send_on_time` chooses, one array a frame and partition."""
    producer, topic = site.producer(), site.input_topic(name)
    partitions = len(site.partitions(topic))
    for frame in frames:
        for partition in range(partitions):
            share = frame.filter(pl.col("id") % partitions == partition)
            producer.produce(topic, share.write_json(), partition=partition)
        producer.flush()
