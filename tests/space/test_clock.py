import math
import time

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.agents.space.calls import Push, to_entry
from tidewalk.agents.space.format_1_clock import Format1Clock
from tidewalk.errors import InputError
from tidewalk.space.admission import Delivery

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
    assert start + 280 <= space.clock <= start + 290


def test_a_large_fleet_outvotes_several_fast_clocks():
    space, ids = network(), np.arange(2000)
    for second in range(0, 100, 10):
        space.push(ids, second + 900 * ((ids < 12) & (second > 40)), x=ids * 100, y=ids * 0)
    assert (space.stats()["late"], space.clock) == (0, 90)


def test_a_burst_from_a_fast_clock_leaves_the_clock_alone():
    space = network()
    for second in range(0, 101, 10):
        report(space, "abc", second)
    push(space, [("a", 2000 + second, 0, 0) for second in range(200)])
    assert space.clock == 100
    assert report(space, "bc", 110).rejected.rows == 0


def test_the_clock_does_not_pass_the_wall_clock_even_if_most_devices_do():
    space = network()
    for second in range(0, 200, 10):
        pings = [(name, second + 2000 * (name != "c"), 0, 0) for name in "abc"]
        assert push(space, pings, now=second).rejected.rows == 0
    assert 180 <= space.clock <= 190


def test_the_clock_stands_still_while_the_stream_is_silent():
    space = network()
    for second in range(0, 101, 10):
        report(space, "abc", second)
    space.wait(86_400)
    assert space.clock == 100
    assert report(space, "abcd", 110).rejected.rows == 0


def test_the_clock_goes_on_when_most_devices_have_left():
    space = network()
    for second in range(0, 1000, 10):
        report(space, "abcdefg" if second <= 100 else "ab", second)
    assert space.clock >= 980


def test_a_stream_of_ids_that_each_ping_once_does_not_fill_the_buffer():
    space = network()
    for second in range(0, 6000, 10):
        report(space, range(second * 5, second * 5 + 50), second)
    assert space.stats()["buffered_pings"] < 6000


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
    assert (space.clock, space.stats()["buffered_pings"]) == (100, 1)


def test_a_lone_device_that_reports_rarely_does_not_fill_the_buffer():
    space = network()
    for day in range(100):
        report(space, "a", day * 86_400)
    assert space.stats()["buffered_pings"] == 1


def test_the_last_device_left_closes_its_contact_with_one_that_fell_silent():
    space = network()
    report(space, "ab", 0)
    report(space, "ab", 10)
    # b may yet upload, for max_delay + max_gap.
    assert push(space, [("a", second, 0, 0) for second in range(20, 340, 10)]).contacts.rows == 0
    results = push(space, [("a", second, 0, 0) for second in range(340, 380, 10)])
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


@pytest.mark.parametrize("cut", [0, 21, 24])
def test_a_late_ping_is_rejected_and_counted_however_the_stream_is_cut(cut):
    pings = [(name, second, 0, 0) for second in range(0, 101, 10) for name in "ab"]
    pings += [("c", 90, 0, 0), ("d", 89.9, 0, 0)]
    space = network(max_delay=10)
    results = push(space, pings[:cut]) + push(space, pings[cut:]) + space.finish()
    ((row, reason),) = rows(results.rejected)
    assert row == 23 - cut % 24 and reason.startswith("late")
    assert space.stats()["late"] == 1
    assert results.nodes["node"].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("lateness", [0, 3, 20, 200])
@pytest.mark.parametrize("count", [1, 2, 5, 300])
def test_a_set_lateness_accepts_every_ping_that_the_clock_of_format_1_did(count, lateness):
    random = np.random.default_rng(count)
    pings = wanderers(count, count=count, seconds=600 // count**0.3, side=5000)
    pings.sort(key=lambda ping: ping[1] + random.exponential(lateness / 2 + 1))
    former, clock, space = network(lateness=math.inf), Format1Clock(), network(lateness=lateness)
    for ping in pings[:2500]:
        name, time, x, y = (np.array([value], float) for value in ping)
        call = Push([str(name)], time, {"x": x, "y": y}, Delivery(NOW, NOW, 3.0, "sequence"))
        before = former.stats()["pings"]
        clock.replay(
            to_entry([call], {"ceiling": math.inf, "max_lone": math.inf}), former, lateness
        )
        assert call.make(space).rejected.rows <= 1 - (former.stats()["pings"] - before)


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
