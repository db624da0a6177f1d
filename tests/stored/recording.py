"""Copying what a service has in Kafka and Redis into JSON, and from there into other servers."""

import base64
import gzip
import io
import json
import uuid
from itertools import groupby

import numpy as np
from confluent_kafka import TopicCollection, TopicPartition

from tests.site import PATIENCE


def as_text(content):
    return None if content is None else base64.b64encode(content).decode()


def as_bytes(text):
    return None if text is None else base64.b64decode(text)


def write_json(path, content):
    path.write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))


def read_json(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def topic_id(site, topic):
    found = site.admin.describe_topics(TopicCollection([topic]))[topic].result().topic_id
    halves = found.get_most_significant_bits(), found.get_least_significant_bits()
    return "".join(f"{half % 2**64:016x}" for half in halves)


def record_topics(site, name):
    """For each suffix: the topic's id, its partitions, and (partition, offset, key, value) rows."""
    prefix = f"tidewalk.{name}."
    topics = [each for each in site.admin.list_topics(timeout=30).topics if each.startswith(prefix)]
    return {
        topic.removeprefix(prefix): {
            "id": topic_id(site, topic),
            "partitions": len(site.partitions(topic)),
            "records": [
                [each.partition(), each.offset(), as_text(each.key()), as_text(each.value())]
                for each in site.records(name, topic.removeprefix(prefix))
            ],
        }
        for topic in sorted(topics)
    }


def record_checkpoints(site, name):
    hashes = {
        key.decode(): {field.decode(): as_text(value) for field, value in fields.items()}
        for key in site.redis.keys(f"tidewalk:{name}:*:*")
        for fields in [site.redis.hgetall(key)]
    }
    return {"head": site.redis.get(f"tidewalk:{name}:checkpoints").decode(), "hashes": hashes}


def restore_checkpoints(site, name, recorded, relabel=str):
    site.redis.set(f"tidewalk:{name}:checkpoints", relabel(recorded["head"]))
    for key, fields in recorded["hashes"].items():
        site.redis.hset(relabel(key), mapping={each: as_bytes(fields[each]) for each in fields})


class Restored:
    """A recorded service on this site's servers.

    Kafka chooses the id of a new topic, and tests that share a broker need their own names. So
    these two are replaced wherever the recording mentions them. Nothing else is touched.
    """

    def __init__(self, site, networks):
        self._site, self._networks = site, networks
        self.names = {
            role: site.declare(network["table"], role, network["options"])
            for role, network in networks.items()
        }
        self._labels = {networks[role]["name"]: name for role, name in self.names.items()}
        for role, network in networks.items():
            options = json.loads(self._relabel(json.dumps(network["options"])))
            site.declare(network["table"], role, options)
            for suffix, recorded in network["topics"].items():
                topic = f"tidewalk.{self.names[role]}.{suffix}"
                site.create_topic(topic, recorded["partitions"])
                self._labels[recorded["id"]] = topic_id(site, topic)

    def fill_kafka(self):
        plain = self._site.producer()
        atomic = self._site.producer(**{"transactional.id": uuid.uuid4().hex})
        atomic.init_transactions(PATIENCE)
        followed = {network["options"].get("follows") for network in self._networks.values()}
        for role, network in self._networks.items():
            for suffix, recorded in network["topics"].items():
                topic = f"tidewalk.{self.names[role]}.{suffix}"
                records = [(*row[:2], *map(as_bytes, row[2:])) for row in recorded["records"]]
                if suffix == "journal":
                    self._fill_journal(plain, atomic, topic, records)
                elif suffix == "contacts" and network["name"] in followed:
                    _produce_at_offsets(atomic, topic, records)
                else:
                    for partition, _, key, value in records:
                        plain.produce(topic, value, key, partition)
        assert plain.flush(PATIENCE) == 0

    def fill_redis(self):
        for role, network in self._networks.items():
            restore_checkpoints(self._site, self.names[role], network, self._relabel)

    def trim_journal(self, role, before_offset):
        partition = TopicPartition(f"tidewalk.{self.names[role]}.journal", 0, before_offset)
        for deletion in self._site.admin.delete_records([partition]).values():
            deletion.result()

    def _fill_journal(self, plain, atomic, topic, records):
        start = records[0][1]
        for _ in range(start):
            plain.produce(topic, b"trimmed")
        assert plain.flush(PATIENCE) == 0
        entries = [(*record[:3], self._relabel_entry(record[3])) for record in records]
        _produce_at_offsets(atomic, topic, entries)
        (role,) = (role for role, name in self.names.items() if f".{name}." in topic)
        self.trim_journal(role, start)

    def _relabel(self, text):
        for old, new in self._labels.items():
            text = text.replace(old, new)
        return text

    def _relabel_entry(self, entry):
        if not entry:
            return entry
        arrays, file = dict(np.load(io.BytesIO(entry))), io.BytesIO()
        meta = self._relabel(arrays["meta"].tobytes().decode())
        np.savez(file, **arrays | {"meta": np.frombuffer(meta.encode(), np.uint8)})
        return file.getvalue()


def _produce_at_offsets(producer, topic, records):
    """Each run of adjacent offsets was one transaction, whose marker took the offset after it."""
    offsets = []
    for _, run in groupby(enumerate(records), lambda pair: pair[1][1] - pair[0]):
        producer.begin_transaction()
        for _, (partition, _, key, value) in run:
            producer.produce(
                topic, value, key, partition, lambda _, sent: offsets.append(sent.offset())
            )
        producer.commit_transaction(PATIENCE)
    assert offsets == [record[1] for record in records]
