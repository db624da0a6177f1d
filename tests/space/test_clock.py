import math
import time
from itertools import groupby
from operator import itemgetter

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.agents.space.calls import Push, to_entry
from tidewalk.agents.space.format_1_clock import Format1Clock
from tidewalk.errors import InputError
from tidewalk.space.tracks.clock import Delivery

from .drive import push, rows, run, sorted_tables, wanderers

NOW, START = time.time(), 1_700_000_000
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


def steady(name, first, last, interval=10, offset=0):
    """(arrival, ping) of a device that stands still."""
    return [(t, (name, START + t + offset, 0, 0)) for t in range(first, last, interval)]


def played(timed, live, **options):
    """A network that has been given each ping as it arrives, by that wall clock if `live`."""
    space = ProximityNetwork(events=True, radius=50, max_gap=300, **options)
    for at, group in groupby(sorted(timed, key=itemgetter(0)), itemgetter(0)):
        push(space, [ping for _, ping in group], now=START + at if live else NOW)
    return space


@pytest.mark.parametrize("live", [True, False])
def test_the_clock_is_on_time_when_half_of_the_fleet_returns_from_a_quiet_night(live):
    timed = [each for n in range(30) for each in steady(n, n, 3600, 60)]
    timed += [each for n in range(15) for each in steady(n, 32_400 + n, 39_600, 60)]
    space = played(timed, live)
    assert space.stats()["late"] == 0
    assert space.clock > START + 39_400 and space.watermark > START + 38_500


@pytest.mark.parametrize(("live", "offset"), [(True, 180), (True, 2700), (False, 2700)])
def test_a_clock_that_is_set_right_loses_no_ping(live, offset):
    timed = [each for n in range(5) for each in steady(n, 0, 6000)]
    timed += steady(9, 105, 2000, offset=offset + 1) + steady(9, 2005, 6000)
    space = ProximityNetwork.from_state(played(timed, live).state())
    assert (space.stats()["late"], space.stats()["lateness"]) == (0, 2)
    whole = run([ping for _, ping in timed], radius=50, max_gap=300)
    assert rows(space.finish().nodes) == rows(whole.nodes)
    assert space.stats()["duplicates"] == 0


def test_fast_clocks_do_not_take_the_clock_while_others_are_offline():
    timed = [each for n in range(20) for each in steady(n, 0, 6000, offset=2700 * (n >= 14))]
    timed = [(3660 if ping[0] < 9 and 3000 <= at < 3660 else at, ping) for at, ping in timed]
    assert played(timed, live=False).stats()["late"] == 0


def test_the_backlog_of_an_outage_may_come_device_by_device():
    timed = [each for n in range(20) for each in steady(n, 0, 9000)]
    timed = [(6600 + ping[0] / 10 if 3000 <= at <= 6600 else at, ping) for at, ping in timed]
    space = played(timed, live=True)
    assert space.stats()["late"] == 0 and space.watermark > START + 8000


@pytest.mark.parametrize("after", [30, 600, 2000])
def test_an_upload_after_live_pings_have_resumed_names_a_lateness_that_keeps_it(after):
    timed = [each for n in range(8) for each in steady(n, n, 4000, 10)]
    timed = [(1660 + after if p[0] == 0 and 1000 <= at < 1660 else at, p) for at, p in timed]
    (loss,) = played(timed, live=True).losses()
    assert (loss.pings, loss.devices, loss.setting) == (66, ["0"], "lateness")
    assert played(timed, live=True, lateness=loss.value).losses() == []


def test_a_clock_that_is_set_back_in_a_replay_costs_only_its_own_pings_and_that_is_told():
    timed = [each for n in range(5) for each in steady(n, 0, 3000)]
    timed += steady(9, 105, 2000, offset=181) + steady(9, 2005, 3000)
    (loss,) = played(timed, live=False).losses()
    assert (loss.pings, loss.devices, loss.setting) == (18, ["9"], "lateness")
    assert played(timed, live=False, lateness=loss.value).losses() == []


def test_a_slightly_fast_clock_does_not_take_now_past_the_wall_clock():
    timed = steady(1, 0, 901, 1) + steady(2, 0, 901, 30) + steady(3, 0, 901, 1, offset=25)
    assert START + 900 <= played(timed, live=True).instant() <= START + 905


def test_a_resent_ping_or_a_reversed_upload_does_not_raise_lateness():
    timed = [each for n in range(5) for each in steady(n, 0, 2000, 1)]
    timed += [(at, ping) for at, ping in steady(9, 0, 2000, 60)] + [(1015, (9, START + 900, 0, 0))]
    timed = [(1500 if ping[0] == 0 and 840 <= at < 1500 else at, ping) for at, ping in timed]
    timed.sort(key=lambda each: -each[1][1])
    stats = played(timed, live=True).stats()
    assert (stats["late"], stats["duplicates"]) == (0, 1) and stats["lateness"] < 10


@pytest.mark.parametrize("live", [True, False])
def test_waiting_uses_up_whatever_is_said_to_be_due(live):
    timed = [each for n in range(5) for each in steady(n, 0, 3000)] + steady(
        9, 5, 3000, offset=2700
    )
    space = played(timed, live)
    for _ in range(2):
        space.wait(10, now=NOW)
    assert space.next_due() == (math.inf, math.inf)
