"""A tidewalk installation as its users meet it: a settings file, commands, and Kafka clients.

The clients are librdkafka's, so nothing here shares code with the service.
"""

import json
import signal
import subprocess
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

import redis
import tomli_w
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

TIDEWALK = str(Path(sys.executable).with_name("tidewalk"))
PATIENCE = 150  # seconds; a first worker may have to compile the engines
SMALL_GRAPH = {"dimensions": 8, "walks_per_node": 4, "walk_length": 6, "refresh_seconds": 0.2}
READER = {
    "group.id": "tests",
    "enable.auto.commit": False,
    "auto.offset.reset": "earliest",
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "fetch.wait.max.ms": 10,
}


def eventually(probe, describe=lambda: "", seconds=PATIENCE):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if found := probe():
            return found
        assert time.monotonic() < deadline, f"waited in vain\n{describe()}"
        # A costly probe is made less often.
        time.sleep(min(0.05 + 2 * (time.monotonic() - asked), 0.5))


def read_to_end(consumer, partitions):
    """An open transaction gets half a second, since Kafka confirms a commit before it marks it."""
    consumer.assign([TopicPartition(each.topic, each.partition, -2) for each in partitions])
    ends, deadline = {}, time.monotonic() + 0.5

    def is_read(each):
        _, written = consumer.get_watermark_offsets(each, cached=True)
        return ends[each.partition] >= written or time.monotonic() > deadline

    while len(ends) < len(partitions) or not all(map(is_read, partitions)):
        for record in consumer.consume(10_000, timeout=0.01):
            if not record.error():
                yield record
            elif record.error().code() == KafkaError._PARTITION_EOF:
                ends[record.partition()] = record.offset()


class Worker:
    def __init__(self, folder, number, flags):
        self._log = folder / f"worker-{number}.log"
        with self._log.open("wb") as log:
            command = [TIDEWALK, "serve", *flags]
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def url(self):
        eventually(lambda: "dashboard: " in self.log or self.process.poll() is not None)
        assert "dashboard: " in self.log, self.log
        return self.log.partition("dashboard: ")[2].split()[0]

    def owns(self, status):
        return (status.get("owner") or "").endswith(f":{self.process.pid}")

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Site:
    def __init__(self, folder, kafka, redis_url):
        self.folder, self.workers = folder, []
        self._tag = uuid.uuid4().hex[:8]
        self.client = {"bootstrap.servers": kafka, "log_level": 0}
        self.redis = redis.Redis.from_url(redis_url)
        self.admin = AdminClient(self.client | {"allow.auto.create.topics": False})
        self.settings = {"kafka": kafka, "redis": redis_url, "kafka_group": self._tag}
        self.configure(http_port=0, session_seconds=3, graphs={}, spaces={})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()

    def configure(self, **settings):
        self.settings |= settings
        (self.folder / "tidewalk.toml").write_text(tomli_w.dumps(self.settings))

    def graph(self, name="graph", **options):
        """Declare a network, or declare it anew. Returns its name, which no other test has."""
        return self.declare("graphs", name, SMALL_GRAPH | options)

    def space(self, name="space", **options):
        return self.declare("spaces", name, {"radius": 50, "max_gap": 10} | options)

    def declare(self, table, name, options):
        name = f"{name}-{self._tag}"
        self.configure(**{table: self.settings[table] | {name: options}})
        return name

    def start(self, *flags):
        self.workers.append(Worker(self.folder, len(self.workers), flags))
        return self.workers[-1]

    def run(self, *arguments, ok=True, typed=None):
        done = subprocess.run(
            [TIDEWALK, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            input=typed,
            timeout=PATIENCE,
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout + done.stderr

    def status(self, name):
        return json.loads(self.redis.get(f"tidewalk:{name}:status") or "{}")

    def shard_statuses(self, name):
        count = (self.settings["graphs"] | self.settings["spaces"])[name]["shards"]
        return [self.status(f"{name}.{index}-of-{count}") for index in range(count)]

    def wait_shards(self, name, messages):
        """Until every shard runs and is at rest, and they have read so many messages in all."""

        def probe():
            statuses = self.shard_statuses(name)
            resting = all(each.get("phase") == "running" and not each["busy"] for each in statuses)
            return resting and sum(sum(each["offsets"]) for each in statuses) == messages

        self.wait(probe)

    def wait(self, probe, seconds=PATIENCE):
        def while_no_worker_has_failed():
            for worker in self.workers:
                assert worker.process.poll() != 1, worker.log
            return probe()

        return eventually(while_no_worker_has_failed, self._state_of_affairs, seconds)

    def wait_status(self, name, **expected):
        def probe():
            status = self.status(name)
            return expected.items() <= (status.get("engine", {}) | status).items() and status

        return self.wait(probe)

    def _state_of_affairs(self):
        names = [*self.settings["graphs"], *self.settings["spaces"]]
        logs = [worker.log[-3000:] for worker in self.workers[-3:]]
        return "\n".join([*logs, *(str(self.status(name)) for name in names)])

    def input_topic(self, name):
        kind = "graphs" if name in self.settings["graphs"] else "spaces"
        own = f"tidewalk.{name}.{'edges' if kind == 'graphs' else 'pings'}"
        return self.settings[kind][name].get("input_topic", own)

    def create_topic(self, topic, partitions=1, **config):
        self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        self.wait(lambda: len(self.partitions(topic)) == partitions)

    def partitions(self, topic):
        found = self.admin.list_topics(topic, timeout=30).topics[topic]
        return [TopicPartition(topic, index) for index in found.partitions]

    def producer(self, **config):
        limits = {"queue.buffering.max.messages": 0, "message.max.bytes": 4_000_000}
        return Producer(self.client | {"enable.idempotence": True} | limits | config)

    def send(self, name, events, partition=0):
        """Send events, or raw bytes, to a network's input."""
        # An idempotent producer would first wait half a second for its id.
        producer = self.producer(**{"enable.idempotence": False, "max.in.flight": 1})
        for event in events:
            value = event if event is None or isinstance(event, bytes) else json.dumps(event)
            producer.produce(self.input_topic(name), value, partition=partition)
        assert producer.flush(PATIENCE) == 0

    def records(self, name, suffix):
        """Every message that a topic holds now."""
        if not self.partitions(topic := f"tidewalk.{name}.{suffix}"):
            return []
        with closing(Consumer(self.client | READER)) as consumer:
            # Unless it knows the leaders already, a consumer waits half a second to ask again.
            consumer.list_topics(topic, timeout=30)
            return list(read_to_end(consumer, self.partitions(topic)))

    def read(self, name, suffix):
        return [json.loads(each.value() or "null") for each in self.records(name, suffix)]

    def latest(self, name, suffix):
        """What a compacted topic comes to."""
        values = {each.key().decode(): each.value() for each in self.records(name, suffix)}
        return {key: json.loads(value) for key, value in values.items() if value}
