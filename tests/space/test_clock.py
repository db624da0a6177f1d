import math
import time

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.errors import InputError

from .drive import push, rows, run, sorted_tables, wanderers

NOW = time.time()
IN_2099 = 4_070_908_800


def network(**options):
    return ProximityNetwork(**{"radius": 10, "max_gap": 30, "events": True} | options)


def report(space, names, at):
    return push(space, [(name, at, 0, 0) for name in names])


@pytest.mark.parametrize("count", [2, 3, 10_000])
@pytest.mark.parametrize("rounds_per_call", [1, 30])
@pytest.mark.parametrize("events", [False, True])
@pytest.mark.parametrize(
    ("start", "skew"), [(NOW - 300, 1800), (1.4e9, 3e8)], ids=["live", "replay"]
)
def test_one_fast_clock_makes_no_other_ping_late(count, rounds_per_call, events, start, skew):
    space, ids = network(events=events), np.tile(np.arange(count), rounds_per_call)
    for first in range(0, 30, rounds_per_call):
        rounds = np.repeat(np.arange(first, first + rounds_per_call), count)
        space.push(ids, start + 10 * rounds + skew * (ids == 0), x=ids * 100, y=ids * 0)
    assert space.stats()["rejected"] == 0
    assert space.clock == start + 290


def test_a_large_fleet_outvotes_several_fast_clocks():
    space, ids = network(), np.arange(2000)
    for second in range(0, 100, 10):
        space.push(ids, second + 900 * ((ids < 12) & (second > 40)), x=ids * 100, y=ids * 0)
    assert (space.stats()["late"], space.clock) == (0, 90)


def test_a_burst_from_a_fast_clock_leaves_the_clock_alone():
    space = network()
    report(space, "abc", 100)
    push(space, [("a", 2000 + second, 0, 0) for second in range(200)])
    assert space.clock == 100
    assert report(space, "bc", 110).rejected.rows == 0


def test_a_fast_device_read_ahead_of_the_others_vouches_only_for_max_lone():
    space = network()
    report(space, "bc", 100)
    push(space, [("a", 2000 + second, 0, 0) for second in range(5000)], max_lone=30)
    assert space.reached == 100


def test_a_fast_device_left_alone_moves_the_clock_by_no_more_than_the_time_that_passes():
    space = network()
    push(space, [("fast", 1800, 0, 0), ("b", 0, 0, 0), ("c", 0, 0, 0)])
    push(space, [("fast", 1800 + second, 0, 0) for second in range(1, 1001)])
    assert 900 < space.clock <= 1000
    assert report(space, "bc", 1001).rejected.rows == 0


@pytest.mark.parametrize("events", [False, True])
def test_a_lone_device_moves_the_clock(events):
    space = network(events=events)
    push(space, [("a", second, 0, 0) for second in range(0, 101, 10)])
    assert (space.clock, space.stats()["buffered_pings"]) == (100, 2)


def test_a_lone_device_that_reports_rarely_does_not_fill_the_buffer():
    space = network()
    for day in range(100):
        report(space, "a", day * 86_400)
    assert space.stats()["buffered_pings"] == 1


def test_the_last_device_left_closes_its_contact_with_one_that_fell_silent():
    space = network()
    report(space, "ab", 0)
    report(space, "ab", 10)
    results = push(space, [("a", second, 0, 0) for second in range(20, 90, 10)])
    assert rows(results.contacts) == [("a", "b", 0, 10)]


def test_a_ping_dated_2099_is_rejected_and_changes_nothing():
    space = network()
    report(space, [1, 2], 100)
    before = space.state()
    results = report(space, ["new"], IN_2099)
    assert "future" in results.rejected["reason"][0]
    after = space.state()
    assert after.arrays.keys() == before.arrays.keys()
    assert all(
        array.tobytes() == before.arrays[key].tobytes() for key, array in after.arrays.items()
    )


@pytest.mark.parametrize("cut", [0, 2, 4])
def test_a_late_ping_is_rejected_and_counted_however_the_stream_is_cut(cut):
    pings = [("a", 100, 0, 0), ("b", 100, 0, 0), ("c", 90, 0, 0), ("d", 89.9, 0, 0)]
    space = network()
    results = push(space, pings[:cut]) + push(space, pings[cut:]) + space.finish()
    ((row, reason),) = rows(results.rejected)
    assert row == 3 - cut % 4 and reason.startswith("late")
    assert space.stats()["late"] == 1
    assert results.nodes["node"].tolist() == ["a", "b", "c"]


def test_results_and_late_pings_do_not_depend_on_replay_speed():
    random = np.random.default_rng(0)
    pings = sorted(wanderers(0, count=30), key=lambda ping: ping[1] + random.exponential(3))
    options = {"radius": 10, "max_gap": 4, "events": True}
    at_once, one_by_one = run(pings, **options), run(pings, range(len(pings)), **options)
    assert at_once.rejected.rows == one_by_one.rejected.rows > 10
    assert sorted_tables(at_once) == sorted_tables(one_by_one)


def test_without_events_one_call_may_hold_a_whole_unsorted_recording():
    pings = wanderers(0)
    expected = sorted_tables(run(pings, radius=10, max_gap=4))
    assert sorted_tables(run(pings[::-1], radius=10, max_gap=4)) == expected


def test_the_clock_waits_at_the_ceiling_and_goes_on_when_it_lifts():
    space = network()
    push(space, [("a", 500, 0, 0), ("b", 500, 0, 0)], ceiling=100)
    assert push(space, [("c", 95, 0, 0)], ceiling=100).rejected.rows == 0
    assert space.clock == 100
    space.push([], [])
    assert space.clock == 500


def test_with_infinite_lateness_only_a_watermark_makes_pings_final():
    space = network(lateness=math.inf)
    for second in (1000, 10, 0):
        assert report(space, "ab", second).rejected.rows == 0
    assert rows(space.advance(100).contacts) == [("a", "b", 0, 10)]
    assert rows(space.advance(50).contacts) == []
    assert [report(space, "a", second).rejected.rows for second in (99, 100)] == [1, 0]


def test_a_finished_network_takes_no_more_pings_and_repeats_no_rows():
    space = network()
    report(space, "ab", 0)
    assert [space.finish().nodes.rows for _ in range(2)] == [2, 0]
    with pytest.raises(InputError, match="finished"):
        report(space, "a", 1)
