import math

import numpy as np
import pytest

from tidewalk.agents.space.interleaving import LOOK_AHEAD, Rows, interleave


def order_of(partitions, complete=True, written=None):
    """The (partition, time) of each row that goes, and how many of them are certain."""
    owners = np.repeat(np.arange(len(partitions)), list(map(len, partitions)))
    times, stops = np.concatenate(partitions).astype(float), np.cumsum(list(map(len, partitions)))
    written = np.zeros(len(times)) if written is None else np.array(written, float)[owners]
    complete = np.broadcast_to(complete, len(stops)).copy()
    rows, _, certain = interleave(Rows(times, times, written), stops, complete, 0.0, 900.0)
    return list(zip(owners[rows].tolist(), times[rows].tolist(), strict=True)), certain


@pytest.mark.parametrize("run", [1, 200])
def test_tidy_partitions_come_out_sorted(run):
    times = np.arange(8000)
    order, _ = order_of([times[times // run % 16 == index] for index in range(16)])
    assert [time for _, time in order] == times.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_any_times_keep_each_partitions_own_order(seed):
    random = np.random.default_rng(seed)
    partitions = [random.choice([-math.inf, 0, 5, 500, 1e9], size) for size in (0, 3, 90, 400)]
    order, _ = order_of(partitions)
    for index, own in enumerate(partitions):
        assert [time for partition, time in order if partition == index] == own.tolist()


@pytest.mark.parametrize(("offset", "count"), [(180, 1), (180, 20), (2700, 200)])
def test_pings_from_fast_clocks_hold_up_no_others(offset, count):
    evens, odds = [*range(0, 400, 2)], [*range(1, 400, 2)]
    order, _ = order_of([evens, [*odds[:50], *[100 + offset + 0.5] * count, *odds[50:]]])
    assert [time for _, time in order if time % 1 == 0] == list(range(400))


@pytest.mark.parametrize("delay", [150, 10**8])
def test_late_pings_pull_nothing_forward(delay):
    mixed = [each for time in range(1, 400, 2) for each in (time, time - delay - 0.5)]
    order, _ = order_of([range(0, 400, 2), mixed])
    assert [time for _, time in order if time % 1 == 0] == list(range(400))


def test_a_run_from_a_device_far_behind_does_not_lead_its_partition_away():
    mixed = [each for time in range(1, 4000, 2) for each in (time, time - 1500.5)]
    order, _ = order_of([range(0, 4000, 2), [*mixed[:2000], *[500.5] * 100, *mixed[2000:]]])
    assert [time for _, time in order if time % 1 == 0] == list(range(4000))


def test_a_late_ping_behind_a_fast_one_goes_before_it_is_too_late():
    order, _ = order_of([range(2000), [5000, -200]])
    assert order[order.index((1, -200)) + 1] == (0, 251)


def test_a_late_ping_does_not_pull_its_run_past_one_that_was_written_first():
    order, _ = order_of([range(200), [200, 201, 50, 202]], written=[1, 2])
    assert [partition for partition, _ in order] == [0] * 200 + [1] * 4


def test_a_device_far_behind_does_not_pull_a_later_run_forward():
    order, _ = order_of([range(2000), [2000, 2001, 50, *range(2002, 2050)]], written=[1e6, 2e6])
    assert [partition for partition, _ in order[:1500]] == [0] * 1500


def test_fast_clocks_make_no_ping_late_on_a_partition_that_was_written_after_the_others():
    mixed = [time + 2700.5 * (time % 10 == 1) for time in range(1, 4000, 2)]
    order, _ = order_of([range(0, 4000, 2), mixed], written=[1e6, 2e6])
    times = np.array([time for _, time in order if time % 1 == 0])
    assert (np.maximum.accumulate(times) - times).max() < 500


def test_the_order_ends_or_is_uncertain_where_a_partition_runs_low():
    partitions = [range(0, 200, 2), range(1, 1000, 2)]
    order, certain = order_of(partitions, complete=[False, True])
    assert len(order) == certain == 2 * (100 - LOOK_AHEAD) + 1
    whole, certain = order_of(partitions)
    assert (len(whole), whole[:certain]) == (600, order)
    assert order_of([[], range(100)], complete=[False, True]) == ([], 0)
