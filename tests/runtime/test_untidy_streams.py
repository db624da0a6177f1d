"""However an untidy fleet's pings are partitioned and fetched, they give the sorted file."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from tests.runtime.bare_space import BareSpace
from tests.runtime.stand_ins import EPOCH
from tests.space import untidy
from tests.space.drive import rows, run
from tests.space.untidy import OPTIONS, START, number
from tests.streams import SPREADS, as_event, contacts_of

BAD = [{"bad": 1}, "bad", [7], {"id": "d000", "time": "never", "x": 0, "y": 0}]


class Message(NamedTuple):
    arrival: float
    partition: int
    event: object


def drawn_fleet(random, count, minutes, interval):
    """Pings with their times of arrival, in that order, and the devices that are late or fast."""
    late = random.random(count) < random.choice([0, 0.05, 0.33])
    delays = late * random.choice([np.full(count, 150), random.uniform(0, 600, count)])
    fast = random.permutation(count) < random.choice([0, 0.02, 0.2, 0.35]) * count
    offsets = fast * ~late * random.choice([5, 180, 700, 2700])
    offline = ~late & (random.random(count) < random.choice([0, 0.1]))
    outages = np.where(offline, START + random.uniform(0, minutes * 60 - 660, count), math.inf)

    def arrival(ping):
        since = outages[number(ping)]
        return since + 660 if since <= ping[1] < since + 660 else ping[1] + delays[number(ping)]

    pings = untidy.arriving(untidy.fleet(count, minutes, interval), arrival)
    dated = untidy.with_offsets(pings, lambda device: float(offsets[device]))
    return dated, list(map(arrival, pings)), late | (offsets > 0)


def drawn_messages(random, pings, arrivals, odd, partitions, recorded):
    """Spread the pings as producers may. The last partition is sometimes left empty."""
    used = partitions - int(partitions > 2 and random.random() < 0.3)
    spread = random.choice([*SPREADS, "odd together"])
    # The first partition has the devices that are late or fast. In a recording it needs another
    # one too, since no timestamp shows which are fast.
    together = odd | (recorded & (np.arange(len(odd)) == odd.argmin()))
    array_size, bad_share = int(random.choice([1, 1, 7])), random.choice([0, 0.01])
    stray_share, stray_delay = random.choice([0, 0.03]), float(random.choice([2000, 6e8]))
    messages, filling = [], {}
    for row, (ping, arrival) in enumerate(zip(pings, arrivals, strict=True)):
        if spread == "odd together":
            partition = 0 if together[number(ping)] else number(ping) % max(used - 1, 1) + 1
        else:
            partition = SPREADS[spread](row if spread == "sticky" else row // array_size, ping[0])
        partition = int(partition % used)
        if array_size == 1:
            messages.append(Message(arrival, partition, as_event(ping)))
        elif row // array_size == filling.get(partition, (None,))[0]:
            filling[partition][1].append(as_event(ping))
        else:
            filling[partition] = row // array_size, [as_event(ping)]
            sent = arrivals[min((row // array_size + 1) * array_size, len(pings)) - 1]
            messages.append(Message(sent, partition, filling[partition][1]))
        if random.random() < bad_share:
            messages.append(messages[-1]._replace(event=BAD[row % len(BAD)]))
        if random.random() < stray_share:  # a device that is too late to be kept
            stray = ("stray", arrival - stray_delay, -9000, 0)
            messages.append(messages[-1]._replace(partition=0, event=as_event(stray)))
    return messages


def take_step(random, space, seconds, fetch_size):
    """Now and then the worker is replaced afterwards."""
    space.step(seconds, lambda: int(random.integers(fetch_size // 2, fetch_size + 1)))
    if random.random() < 0.05:
        space.checkpoint()
    if random.random() < 0.02:
        space.restart()


def deliver(random, space, messages, fetch_size, live_share, recorded):
    """Send a backlog, and then the rest as it comes."""
    backlog = int(len(messages) * (1 - live_share))
    per_step = len(messages) // 60
    for index, message in enumerate(messages):
        if recorded:
            space.time.now += 1e-5
        else:
            space.time.now = max(space.time.now, float(message.arrival) - START)
        space.send(message.partition, message.event)
        if index >= backlog and random.random() < 1 / per_step:
            take_step(random, space, 0.2 * recorded, fetch_size)
    while space.unconsumed:
        take_step(random, space, 0.5, fetch_size)


def assert_gives_the_sorted_file(seed, count, minutes, interval, fetch_sizes):
    random = np.random.default_rng(seed)
    pings, arrivals, odd = drawn_fleet(random, count, minutes, interval)
    partitions = int(random.choice([1, 2, 3, 6, 11, 16]))
    recorded = random.random() < 0.5  # or else each message is written at its time of arrival
    messages = drawn_messages(random, pings, arrivals, odd, partitions, recorded)
    space = BareSpace(partitions, wall=START + 10**6 * recorded, **OPTIONS)
    live_share = random.choice([0, 0.5, 1])
    deliver(random, space, messages, random.choice(fetch_sizes), live_share, recorded)
    assert_nothing_is_lost(space, pings, messages)


def assert_nothing_is_lost(space, pings, messages):
    space.time.now += 10**4
    space.send(0, {"watermark": max(ping[1] for ping in pings) + 301})
    for _ in range(3):
        space.step(4)

    rejected = [each for each in space.read("rejected") if "stray" not in each["original"]]
    assert [each["reason"] for each in rejected if each["reason"].startswith("late")] == []
    assert len(rejected) == sum(message.event in BAD for message in messages)
    places = {(record.partition, record.offset) for record in space.consumed}
    assert len(places) == len(space.consumed) == len(messages) + 1
    whole = run(sorted(pings, key=lambda ping: ping[1]), lateness=math.inf, **OPTIONS)
    assert contacts_of(space.read("contacts")) == sorted(rows(whole.contacts)) != []


@pytest.mark.parametrize("seed", [*range(40), 65, 100, 209, 295])
def test_a_small_fleet_loses_no_ping(seed):
    count, minutes = [(90, 60), (30, 150)][seed % 2]
    assert_gives_the_sorted_file(seed, count, minutes, 60, fetch_sizes=[60, 300, 5000])


@pytest.mark.parametrize("seed", range(100, 106))
def test_a_backlog_of_many_fetches_loses_no_ping(seed):
    assert_gives_the_sorted_file(seed, 300, 30, 10, fetch_sizes=[300, 1250])


def drawn_partitions(random, fast, partitions):
    """Choose partitions by row and device. The fast devices may have some to themselves."""
    layout = random.choice([*SPREADS, "fast alone", "fast alone", "fast and one more"])
    if layout in SPREADS:
        return lambda row, device: SPREADS[layout](row, device) % partitions
    apart, theirs = fast.copy(), int(random.integers(1, partitions))
    apart[fast.argmin()] = layout == "fast and one more"
    chosen = np.where(
        apart, *random.integers([[0], [theirs]], [[theirs], [partitions]], (2, len(fast)))
    )
    return lambda row, device: int(chosen[device])


def assert_fast_clocks_cost_nothing(seed, count, minutes, interval):
    """A recording comes in up to three parts, each with one timestamp for all its messages."""
    random = np.random.default_rng(seed)
    fast = random.permutation(count) < int(random.choice([0.1, 0.3, 0.49]) * count)
    offset = random.choice([1000, 2700, 20_000, 5e7, 0])
    offsets = fast * (offset or random.uniform(0, 9000, count))
    delays = (
        ~fast * (random.random(count) < random.choice([0, 0.3])) * random.uniform(0, 800, count)
    )
    pings = untidy.arriving(
        untidy.fleet(count, minutes, interval), lambda ping: ping[1] + delays[number(ping)]
    )
    pings = untidy.with_offsets(pings, lambda device: float(offsets[device]))
    partitions = int(random.choice([2, 3, 6, 16]))
    partition_of, size = drawn_partitions(random, fast, partitions), random.choice([300, 5000])
    messages = [
        Message(0, partition_of(row, number(ping)), as_event(ping))
        for row, ping in enumerate(pings)
    ]
    space = BareSpace(partitions, wall=START + 6e7, **OPTIONS)
    for part in np.array_split(np.arange(len(messages)), random.integers(1, 4)):
        for row in part:
            space.send(*messages[row][1:])
        while space.unconsumed:
            take_step(random, space, 0.5, size)
        space.time.now += int(random.choice([0, 5000]))
    assert_nothing_is_lost(space, pings, messages)


@pytest.mark.parametrize("seed", range(24))
def test_a_recording_without_timestamps_loses_no_ping_to_any_minority_of_fast_clocks(seed):
    assert_fast_clocks_cost_nothing(seed, *[(90, 90), (15, 400)][seed % 2], 60)


def test_a_ping_is_rejected_for_the_same_reason_live_as_in_a_backlog():
    """The clock passes a slow device's last pings, which only real time might have made final."""

    def reasons(live):
        space = BareSpace(1, max_gap=10)
        for tick in range(330):
            slow = {"id": "slow", "time": EPOCH - 2000 + tick % 200, "x": 0, "y": 0}
            space.send(0, *(slow | {"id": n, "time": EPOCH - 1000 + tick} for n in range(5)), slow)
            if live:
                space.step(0.1)
        space.step()
        return [(each["offset"], each["reason"]) for each in space.read("rejected")]

    assert len({reason for _, reason in reasons(live=True)}) == 2
    assert reasons(live=True) == reasons(live=False)
