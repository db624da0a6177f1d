"""Which keys a shard takes, and which halt it."""

import json
import random
from types import SimpleNamespace

import pytest

from tests.runtime.stand_ins import FakeClock
from tidewalk.agents.graph.processor import GraphProcessor
from tidewalk.agents.space.processor import SpaceProcessor
from tidewalk.events.decode import Decoder
from tidewalk.events.inputs import GRAPH_EVENTS, SPACE_EVENTS
from tidewalk.runtime.keying import KeyCheck, WrongKeys
from tidewalk.storage.kafka.records import Records


class Checked:
    def __init__(self, processor=SpaceProcessor, events=SPACE_EVENTS):
        self.time, self.decoder = FakeClock(), Decoder(events, {}, 2**20)
        self.check = KeyCheck(processor.MEMBERS, self.time.clock)

    def take(self, messages, at_once=10**6):
        """Returns the reasons for the events that were rejected."""
        rows = [
            SimpleNamespace(
                topic="in",
                partition=0,
                offset=offset,
                timestamp=0,
                key=key if key is None or isinstance(key, bytes) else str(key).encode(),
                value=json.dumps(event).encode(),
            )
            for offset, (key, event) in enumerate(messages)
        ]
        reasons = []
        for start in range(0, len(rows), at_once):
            records = Records.of(rows[start : start + at_once], keyed=True)
            decoded = self.decoder.decode(records.values)
            kept = self.check.check(records, decoded)
            assert len(kept) + len(kept.faults) == len(decoded)
            reasons += [fault.reason for fault in kept.faults]
        return reasons


def pings(key_of, devices=range(40), rounds=5):
    return [
        (key_of(device), {"id": device, "time": second, "x": 0, "y": 0})
        for second in range(rounds)
        for device in devices
    ]


BY_DEVICE = {
    "as it is": str,
    "with a prefix": "bus:{}".format,
    "in JSON": '{{"id":{}}}'.format,
    "as a binary number": lambda device: (device + 1).to_bytes(8),
    "a new key each time": lambda _: random.random(),
}


@pytest.mark.parametrize("at_once", [1, 1000])
@pytest.mark.parametrize("key_of", BY_DEVICE.values(), ids=BY_DEVICE)
def test_keys_that_stand_for_devices_halt(key_of, at_once):
    with pytest.raises(WrongKeys, match=r"keyed by device.*contacts between shards"):
        Checked().take(pings(key_of), at_once)


def test_a_single_device_with_its_own_key_halts():
    with pytest.raises(WrongKeys, match="as 'bus-7' is"):
        Checked().take(pings(str, ["bus-7"]), at_once=1)


@pytest.mark.parametrize("key", [None, b""])
def test_one_ping_without_a_key_halts_but_a_watermark_needs_none(key):
    checked = Checked()
    assert checked.take([*pings(lambda _: "oslo"), (key, {"watermark": 9})]) == []
    with pytest.raises(WrongKeys, match="have no key"):
        checked.take(pings(lambda _: key, [1], rounds=1))


@pytest.mark.parametrize("at_once", [1, 1000])
@pytest.mark.parametrize(
    "key_of",
    [
        lambda device: device % 8,  # a site has the number of its first device
        lambda device: "shared" if device > 37 else f"flat-{device + 100}",  # most have one device
        lambda device: "oslo",
    ],
)
def test_keys_that_hold_several_devices_pass(key_of, at_once):
    assert Checked().take(pings(key_of), at_once) == []


def test_a_second_producer_that_keys_by_device_halts_and_a_skip_rejects_only_its_pings():
    good, bad = pings(lambda _: "oslo"), pings(str, range(100, 105))
    checked = Checked()
    checked.take(good)
    with pytest.raises(WrongKeys):
        checked.take(good + bad)
    checked = Checked()
    checked.check.forgive()
    reasons = checked.take(good + bad + pings(lambda _: None, [3]))
    assert sorted(each.rpartition(" message ")[2] for each in reasons) == (
        ["has no key"] * 5 + ["is keyed by device"] * 25
    )
    checked.time.now += 61
    assert checked.take(good) == []
    with pytest.raises(WrongKeys):
        checked.take(bad)


def edges(key_of):
    chance = random.Random(0)
    pairs = [chance.sample(range(30), 2) for _ in range(1000)]
    return [(key_of(a, b), {"source": a, "target": b}) for a, b in pairs]


@pytest.mark.parametrize("key_of", ["{0}", "{1}", "{0}-{1}", "row9{0:02}{1:02}"])
def test_edges_that_are_keyed_by_a_node_or_by_their_pair_halt(key_of):
    with pytest.raises(WrongKeys, match="shards would share nodes"):
        Checked(GraphProcessor, GRAPH_EVENTS).take(edges(key_of.format), at_once=50)


def test_a_tenant_may_begin_with_a_star_around_a_node_of_its_own_name():
    star = [(1, {"source": 1, "target": leaf}) for leaf in range(2, 12)]
    assert Checked(GraphProcessor, GRAPH_EVENTS).take(star + edges(lambda *_: 1)[:50], 1) == []
