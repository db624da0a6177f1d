"""Under default settings an untidy stream gives the tables of the sorted file."""

import math
import random
from itertools import pairwise

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.space.tables import Results

from . import oracle, untidy
from .drive import assert_close, assert_sweep_is_right, push, rows, run, sorted_tables, wanderers
from .untidy import OPTIONS, START

each_motion = pytest.mark.parametrize("motion", ["linear", "hold"])


def whole_file(pings, **options):
    return sorted_tables(run(sorted(pings, key=lambda p: p[1]), lateness=math.inf, **options))


def with_restarts(pings, cuts, **options):
    """`run`, with the network saved and restored between every two calls."""
    space, calls = ProximityNetwork(**options), []
    for first, last in pairwise([0, *cuts, len(pings)]):
        calls.append(push(space, pings[first:last]))
        space = ProximityNetwork.from_state(space.state())
    return Results.joined([*calls, space.finish()])


@pytest.mark.parametrize("events", [False, True])
@pytest.mark.parametrize("size", [7, 500, 2500])
@pytest.mark.parametrize("name", untidy.SITUATIONS)
def test_no_contact_is_lost(name, size, events):
    pings, expected = untidy.situation(name)
    drive = run if size < 100 else with_restarts
    results = drive(pings, range(size, len(pings), size), events=events, **OPTIONS)
    assert rows(results.rejected) == []
    assert len(expected) > 300
    assert_close(sorted(rows(results.contacts)), expected, 1e-5)


def drawn_stream(seed):
    """Pings with gaps, spikes and repeats, in an order with delays, outages and clock offsets."""
    random = np.random.default_rng(seed)
    count = int(random.choice([3, 8, 25]))
    pings = wanderers(seed, count, seconds=200, side=12 * count**0.5, lattice=seed % 3 == 0)
    delays = random.uniform(0, 20, count) * (random.random(count) < 0.4)
    offsets = np.zeros(count)
    offsets[random.choice(count, count // 4, replace=False)] = random.choice([5, 60, 3000, 1e8])
    outages = random.uniform(20, 400, count)

    def arrival(ping):
        since = outages[ping[0]]
        return (since + 18 if since <= ping[1] < since + 18 else ping[1]) + delays[ping[0]]

    pings = [(n, time + offsets[n], x, y) for n, time, x, y in sorted(pings, key=arrival)]
    return pings, np.sort(random.integers(0, len(pings), random.choice([1, 20, 200])))


@each_motion
@pytest.mark.parametrize("seed", range(12))
def test_any_delays_outages_offsets_and_batches_give_the_sorted_files_tables(seed, motion):
    pings, cuts = drawn_stream(seed)
    options = {"radius": 10, "max_gap": 5, "motion": motion, "triangles": True}
    results = (run, with_restarts)[seed % 2](pings, cuts, events=seed % 4 < 2, **options)
    assert rows(results.rejected) == []
    assert sorted_tables(results) == whole_file(pings, **options)
    if seed < 3:
        assert_close(sorted(rows(results.contacts)), oracle.contacts(pings, 10, 5, motion), 1e-6)
        assert_sweep_is_right(results, {ping[0] for ping in pings})


@each_motion
@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_rejected_the_tables_are_those_of_the_accepted_pings(seed, motion):
    random = np.random.default_rng(seed)
    pings = wanderers(seed, count=20, seconds=120, lattice=seed % 2 == 0)
    pings.sort(key=lambda ping: ping[1] + random.exponential(4) + 15 * (ping[0] < 3))
    options = {"radius": 10, "max_gap": 4, "max_delay": 12, "motion": motion, "triangles": True}
    results = run(pings, events=True, **options)
    late = set(results.rejected["row"].tolist())
    assert len(set(results.rejected["reason"])) == 2
    accepted = [ping for row, ping in enumerate(pings) if row not in late]
    assert sorted_tables(results) == whole_file(accepted, **options)
    one_by_one = with_restarts(pings, range(0, len(pings), 9), events=True, **options)
    assert one_by_one.rejected.rows == len(late)
    assert sorted_tables(one_by_one) == sorted_tables(results)


@each_motion
def test_late_devices_meet_the_archive_of_a_large_fleet(motion):
    random, count = np.random.default_rng(0), 1500
    path = random.uniform(0, 1800, (count, 2)) + random.normal(0, 8, (60, count, 2)).cumsum(0)
    # A few upload 25 s at a time, a few are always behind, and a few fall silent and return.
    arrival = np.arange(60)[:, None] + np.zeros(count)
    arrival[:, :5], arrival[:, 5:8] = arrival[:, :5] // 25 * 25 + 25, arrival[:, 5:8] + 20
    arrival[10:30, 8:40] = arrival[45:, 40:90] = np.inf
    options = {"radius": 50, "max_gap": 3, "motion": motion}
    space, calls, sent, archived = ProximityNetwork(events=True, **options), [], [], 0
    for second in range(85):
        times, ids = np.nonzero(arrival == second)
        sent += zip(ids.tolist(), times.tolist(), *path[times, ids].T.tolist(), strict=True)
        calls.append(space.push(ids, times, x=path[times, ids, 0], y=path[times, ids, 1]))
        if second % 20 == 0:
            archived += sum("archive" in key for key in space.state().arrays)
            space = ProximityNetwork.from_state(space.state())
    results = Results.joined([*calls, space.finish()])
    assert archived and results.rejected.rows == 0
    assert sorted_tables(results) == whole_file(sent, **options)


@pytest.mark.parametrize("order", ["newest first", "current first", "shuffled"])
def test_an_upload_may_come_in_any_order(order):
    pings, random = untidy.fleet(), np.random.default_rng(0)

    def arrival(ping):
        uploaded = untidy.upload_time(ping)
        current = uploaded - ping[1] < 60
        keys = {"newest first": -ping[1], "current first": not current, "shuffled": random.random()}
        return uploaded, keys[order]

    results = run(untidy.arriving(pings, arrival), events=True, **OPTIONS)
    assert rows(results.rejected) == []
    assert sorted_tables(results) == whole_file(pings, **OPTIONS)


def test_one_ping_from_the_future_does_not_make_its_own_device_late():
    pings = list(untidy.fleet())
    pings[1000] = (pings[1000][0], pings[1000][1] + 2700, 0, 0)
    assert rows(run(pings, events=True, **OPTIONS).rejected) == []


@pytest.mark.parametrize("ahead", [5, 600, 86_400])
def test_a_watermark_from_the_future_rejects_no_ping_of_a_live_stream(ahead):
    pings, expected = untidy.situation("a third 150 s late")
    space, calls = ProximityNetwork(events=True, **OPTIONS), []
    for first in range(0, len(pings), 30):
        now = max(ping[1] for ping in pings[: first + 30])
        calls.append(push(space, pings[first : first + 30], now=now))
        if first == 900:
            calls.append(space.advance(now + ahead, now=now))
            space = ProximityNetwork.from_state(space.state())
    results = Results.joined([*calls, space.finish()])
    assert rows(results.rejected) == []
    assert_close(sorted(rows(results.contacts)), expected, 1e-5)


def test_a_watermark_from_the_future_ends_a_silent_stream_once_its_time_has_come():
    space = ProximityNetwork(events=True, **OPTIONS)
    push(
        space, [(name, START + second, 0, 0) for second in (0, 60) for name in "ab"], now=START + 60
    )
    assert space.advance(START + 361, now=START + 61).contacts.rows == 0
    assert space.wait(299, now=START + 360).contacts.rows == 0
    assert rows(space.wait(1, now=START + 361).contacts) == [("a", "b", START, START + 60)]


@each_motion
def test_a_flush_ends_every_contact_and_the_next_recording_loses_no_ping(motion):
    pings, options = untidy.fleet(), OPTIONS | {"motion": motion}
    first, second = pings[:1800], pings[1800:]
    space, end = ProximityNetwork(events=True, **options), first[-1][1]
    results = push(space, first) + space.advance(end, flush=True)
    assert [space.stats()[name] for name in ("open_contacts", "components", "objects")] == [0] * 3
    whole = whole_file(first, **options)["contacts"]
    cut = [(a, b, start, min(stop, end)) for a, b, start, stop in whole]
    assert_close(sorted(rows(results.contacts)), cut, 1e-6)
    space = ProximityNetwork.from_state(space.state())
    results = push(space, second) + space.finish()
    assert rows(results.rejected) == []
    assert sorted_tables(results)["contacts"] == whole_file(second, **options)["contacts"]


@each_motion
@pytest.mark.parametrize("seed", range(5))
def test_a_flush_at_the_instant_of_its_last_contacts_can_be_restored(motion, seed):
    draw = random.Random(seed)

    def recording(names, seconds):
        return [(name, START + t, draw.uniform(0, 90), 0) for t in seconds for name in names]

    # Two devices meet at the flush's instant and go on, and the next recording begins with it.
    first = recording("abcd", range(0, 101, 10))
    first += [(name, START + t, 500, 0) for t in (100, 110, 120) for name in "yz"]
    second, outcomes = recording("cdef", range(100, 201, 10)), []
    for go_on in (lambda space: space, lambda space: ProximityNetwork.from_state(space.state())):
        space = ProximityNetwork(events=True, motion=motion, **OPTIONS)
        results = push(space, first) + space.wait(5) + space.advance(START + 100, flush=True)
        for ping in second:
            results += push(space := go_on(space), [ping])
        outcomes.append(sorted_tables(results + space.finish()))
    assert outcomes[0] == outcomes[1]


@each_motion
def test_a_start_comes_out_when_both_have_reported_two_seconds_past_it(motion):
    space = ProximityNetwork(events=True, motion=motion, **OPTIONS)
    push(space, [(name, START - 0.5, 900, 900) for name in ("silent", "quiet", "mute")])
    for second in range(20):
        pings = [("a", START + second, 0, 0), ("b", START + second, 98 - 5 * second, 0)]
        if times := push(space, pings).contact_events["time"].tolist():
            break
    # A held position is known to have lasted only once the next ping has come.
    start, published = {"linear": (9.6, 12), "hold": (10, 13)}[motion]
    assert (times, second) == ([pytest.approx(START + start, abs=1e-5)], published)


def test_real_time_counts_for_lateness():
    space = ProximityNetwork(events=True, **OPTIONS)
    push(space, [(name, START + second, 0, 0) for second in (0, 60) for name in "ab"])
    assert space.wait(1.5).contact_events.rows == 0
    assert space.next_due()[0] == pytest.approx(0.5)
    assert space.wait(0.5).contact_events["op"].tolist() == ["start"]


def test_lateness_grows_with_the_disorder_that_devices_show():
    random, pings = np.random.default_rng(0), untidy.fleet(40, 20, interval=5)
    pings = untidy.arriving(pings, lambda ping: ping[1] + random.uniform(0, 30))
    space = ProximityNetwork(events=True, **OPTIONS)
    assert space.stats()["lateness"] == 2
    late = push(space, pings).rejected["row"]
    assert 0 < len(late) <= 3 and late.max() < len(pings) / 20
    assert 25 < space.stats()["lateness"] <= 100


def test_memory_follows_the_pings_within_max_delay_and_max_gap():
    space, ids, sizes = ProximityNetwork(radius=50, max_gap=3), np.arange(1000), []
    for second in range(400):
        space.push(ids, np.full(1000, second), x=ids * 100.0, y=ids % 2 * second)
        sizes.append(sum(array.nbytes for array in space.state().arrays.values()))
    assert max(sizes[200:]) <= 1.05 * max(sizes[:200]) < 1000 * (30 + 3) * 130
