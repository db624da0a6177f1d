"""Catching a worker at a chosen moment."""

import json
import signal
import time

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec


def offset(site, name, suffix="journal", which=OffsetSpec.latest, committed=False):
    partition = TopicPartition(f"tidewalk.{name}.{suffix}", 0)
    level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED

    def answer():
        # A broker that has only just started refuses for a moment.
        (asked,) = site.admin.list_offsets({partition: which()}, isolation_level=level).values()
        return not asked.exception() and asked.result()

    return site.wait(answer).offset


def journal_start(site, name):
    return offset(site, name, which=OffsetSpec.earliest)


def in_transaction(site, name):
    return offset(site, name, committed=True) < offset(site, name)


def in_checkpoint(site, name):
    return "writing" in json.loads(site.redis.get(f"tidewalk:{name}:checkpoints") or "{}")


def freeze_when(worker, condition, seconds=120):
    """Stop the worker at a moment when the condition holds, and still does once all is quiet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        worker.process.send_signal(signal.SIGSTOP)
        if condition():
            time.sleep(0.2)
            if condition():
                return
        worker.process.send_signal(signal.SIGCONT)
        time.sleep(0.003)
    raise AssertionError(f"the moment never came\n{worker.log}")


def thaw(worker):
    worker.process.send_signal(signal.SIGCONT)


def wait_for_steps(site, names, count=3):
    """Until each network's journal has grown by a few steps: a record and a marker each."""
    for name in names:
        site.wait(lambda name=name: site.partitions(f"tidewalk.{name}.journal"))
        goal = offset(site, name, committed=True) + 2 * count
        site.wait(lambda name=name, goal=goal: offset(site, name, committed=True) >= goal)
