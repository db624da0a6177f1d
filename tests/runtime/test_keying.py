"""Which keys a shard takes, and which halt it."""

import json
import random
import zlib
from types import SimpleNamespace

import pytest

from tests.runtime.stand_ins import FakeClock
from tidewalk.agents.graph.keying import NodeKeyCheck
from tidewalk.agents.space.keying import DeviceKeyCheck
from tidewalk.core.shards import Shard
from tidewalk.events.decode import Decoder
from tidewalk.events.inputs import GRAPH_EVENTS, SPACE_EVENTS
from tidewalk.runtime.keying import Skips, WrongKeys
from tidewalk.storage.kafka.records import Records


class MemoryClaims(dict):
    def holders(self, kind, claims, how):
        for name, holder in claims.items():
            if how == "take" or (how == "claim" and (kind, name) not in self):
                self[kind, name] = holder
        return {name: self[kind, name] for name in claims if (kind, name) in self}


class Checked:
    def __init__(self, kind=DeviceKeyCheck, shard=0, claims=None):
        self.time, self.skips = FakeClock(), Skips()
        self.decoder = Decoder(SPACE_EVENTS if kind is DeviceKeyCheck else GRAPH_EVENTS, {}, 2**20)
        self._made_of = kind, Shard("net", shard, 2), MemoryClaims() if claims is None else claims
        self.skip(None)

    def skip(self, halt):
        """Go on as the task after a skip does."""
        kind, shard, claims = self._made_of
        if halt:
            self.skips.add(halt.value, self.time.now)
        self.check = kind(shard, self.time.clock)
        self.check.claims, self.check.skips = claims, self.skips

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
            kept = self.check.check(records.keys, decoded)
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
    "with a prefix": "bus{}".format,
    "in JSON": '{{"id":{}}}'.format,
    "as a binary number": lambda device: (device + 1).to_bytes(8),
    "a new key each time": lambda _: random.random(),
}


@pytest.mark.parametrize("at_once", [1, 1000])
@pytest.mark.parametrize("key_of", BY_DEVICE.values(), ids=BY_DEVICE)
def test_keys_that_stand_for_devices_halt(key_of, at_once):
    with pytest.raises(WrongKeys, match=r"keyed by their device.*contacts between shards"):
        Checked().take(pings(key_of), at_once)


def test_a_single_device_with_its_own_key_halts():
    with pytest.raises(WrongKeys, match="under 'bus-7'"):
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
        lambda device: "site-0" if device < 39 else "site-39",
    ],
)
def test_keys_that_hold_several_devices_pass(key_of, at_once):
    assert Checked().take(pings(key_of), at_once) == []


def test_a_site_may_begin_with_one_device_that_has_its_number():
    assert Checked().take(pings("site-{}".format, [1]), at_once=1) == []


@pytest.mark.parametrize(("key_of", "count"), [(str, 5), (lambda device: 10**14 + device, 120)])
def test_a_second_producer_that_keys_by_device_halts_and_a_skip_rejects_only_its_pings(
    key_of, count
):
    good, bad = pings(lambda _: "oslo"), pings(key_of, range(100, 100 + count))
    checked = Checked()
    checked.take(good)
    with pytest.raises(WrongKeys) as halt:
        checked.take(good + bad, at_once=40)
    checked.skip(halt)
    assert checked.take(good) == []
    rejected = [len(checked.take([ping])) for ping in bad[:count]]
    assert sum(rejected) >= min(count, 20)  # from their first ping on, if they were in that batch
    with pytest.raises(WrongKeys, match="no key"):
        checked.take(pings(lambda _: None, [3]))


def test_a_key_in_two_shards_halts_and_a_skip_lets_keys_move_for_a_while():
    first, second = (
        Checked(DeviceKeyCheck, shard, claims) for claims in [MemoryClaims()] for shard in (0, 1)
    )
    first.take([ping for city in "abc" for ping in pings(lambda _, city=city: city)])
    with pytest.raises(WrongKeys, match="the key 'a' has come to shard 0 too") as halt:
        second.take(pings(lambda _: "a"))
    second.skip(halt)
    assert second.take(pings(lambda _: "a") + pings(lambda _: "b")) == []
    second.time.now += 601
    with pytest.raises(WrongKeys, match="the key 'c'"):
        second.take(pings(lambda _: "c"))


def graph_shards():
    claims = MemoryClaims()
    return [Checked(NodeKeyCheck, shard, claims) for shard in (0, 1)]


@pytest.mark.parametrize("key_of", ["{0}", "{0}-{1}", "row{2}"])
def test_a_sparse_graph_that_is_keyed_by_node_pair_or_row_halts(key_of):
    chance, shards, inputs = random.Random(0), graph_shards(), ([], [])
    for row in range(2000):
        a, b = chance.sample(range(4000), 2)
        key = key_of.format(a, b, row)
        inputs[zlib.crc32(key.encode()) % 2].append((key, {"source": a, "target": b}))
    shards[0].take(inputs[0])
    with pytest.raises(WrongKeys, match="has come to shard 0 too") as halt:
        shards[1].take(inputs[1], at_once=100)
    shards[1].skip(halt)
    taken = {end for _, edge in inputs[0] for end in edge.values()}
    shared = [edge for _, edge in inputs[1] if taken & {*edge.values()}]
    assert len(shards[1].take(inputs[1], at_once=100)) == len(shared)


def test_a_tenant_may_be_a_star_around_its_own_name_and_takes_its_nodes_when_it_moves():
    star = [("acme", {"source": "acme", "target": leaf}) for leaf in range(50)]
    first, second = graph_shards()
    assert first.take(star, at_once=1) == []
    with pytest.raises(WrongKeys, match="the key 'acme'") as halt:
        second.take(star)
    second.skip(halt)
    assert second.take(star) == []
