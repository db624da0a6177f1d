"""Counting rejects by reason, and the words for Kafka's failures."""

import asyncio
import itertools
import string

import pytest
from aiokafka import errors

from tests.runtime.rig import Rig, edge, graph, space
from tidewalk.events.decoded import Fault
from tidewalk.runtime import rejects
from tidewalk.runtime.status import Status
from tidewalk.storage.kafka.client import plainly


def counts(status):
    return {each["reason"]: each["count"] for each in status.reject_reasons}


def reject(reason, offset=0):
    return {"reason": reason, "topic": "input", "partition": 0, "offset": offset}


def count(status, reasons, now, offset=0, dropped=0):
    """Add a step in which a message is rejected for each reason."""
    faults = [Fault(index, None, reason) for index, reason in enumerate(reasons)]
    rejected = [reject(reason, offset) for reason in reasons]
    gone = [reject("dropped", -1)] * bool(dropped)
    rejects.add(status, rejects.tally(rejected, faults, gone, dropped, now))


def rejected_by(settings, events):
    async def run():
        async with (rig := Rig()).running(settings) as network:
            await rig.send(events)
            return network.status

    return asyncio.run(run())


def test_values_do_not_split_a_reason_and_fields_do():
    place = {"id": "a", "time": 1, "lat": 1, "lon": 1}
    status = rejected_by(
        space(),
        [
            *(place | {"lat": 95 + number} for number in range(30)),
            *(place | {"lon": word} for word in ("east", "a; b", "it's")),
            *(place | {"lat": number, "lon": "east"} for number in (91.5, 92)),
            *(7, "text"),
        ],
    )
    assert counts(status) == {
        "lat should be less than or equal to 90": 30,
        "lon should be a valid number": 3,
        "lat should be less than or equal to 90; lon should be a valid number": 2,
        "an event is a JSON object": 2,
    }
    latest = status.reject_reasons[0]["latest"]
    assert (latest["offset"], latest["reason"][-10:]) == (29, "but is 124")


def test_each_event_of_an_array_counts_under_its_own_reason():
    negative = [edge(1, 2) | {"weight": -number} for number in range(1, 41)]
    status = rejected_by(graph(), [[*negative, edge(1, 2), {"target": 1}]])
    assert counts(status) == {"a weight must be positive and finite": 40, "source is missing": 1}


def test_an_array_whose_reject_is_cut_short_is_counted_whole():
    pings = [{"id": "a", "time": 1, "lat": 100 + number, "lon": 1} for number in range(20_000)]
    status = rejected_by(space(), [pings])
    assert counts(status) == {"lat should be less than or equal to 90": 20_000}


def test_ever_new_reasons_hide_neither_a_frequent_one_nor_the_latest():
    status = Status(name="net", kind="graph")
    count(status, ["frequent"] * 3000, 0)
    words = ["".join(each) for each in itertools.product(string.ascii_lowercase, repeat=2)]
    for now, word in enumerate(words, 1):
        count(status, [word], now)
    found = counts(status)
    assert (found["frequent"], found["zz"], len(found)) == (3000, 1, 21)
    assert sum(found.values()) == 3000 + len(words)


def test_a_new_owner_adds_its_counts_to_the_former_ones_and_keeps_their_times():
    former, new = (Status(name="net", kind="graph") for _ in range(2))
    count(former, ["too large: 1,001 bytes"], 10, dropped=500)
    count(new, ["too large: 2,002 bytes"], 20, offset=1)
    rejects.inherit(new, b"damaged")
    rejects.inherit(new, rejects.to_keep(former).encode())
    assert counts(new) == {"dropped": 500, "too large: 2,002 bytes": 2}
    assert [(each["first_at"], each["last_at"]) for each in new.reject_reasons] == [
        (10, 10),
        (10, 20),
    ]
    assert [each["offset"] for each in new.latest_rejects] == [-1, 0, 1]


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (errors.RequestTimedOutError(), "it does not answer in time"),
        (errors.NodeNotReadyError("Attempt to send to node 1"), "it does not answer in time"),
        (errors.KafkaConnectionError("broker 1 does not answer"), "broker 1 does not answer"),
        (errors.NotEnoughReplicasError(), "not enough replicas"),
        (errors.TopicAuthorizationFailedError("pings"), "topic authorization failed (pings)"),
    ],
)
def test_a_failure_of_kafka_is_put_into_words(error, words):
    wrapped = errors.KafkaError(f"Unexpected error: {error!r}")
    wrapped.__cause__ = error
    assert plainly(error) == plainly(wrapped) == words
