import math

import numpy as np
import pytest

from tidewalk.agents.space.interleaving import interleave

RESERVE = 32


def order_of(partitions, complete=True):
    """The (partition, time) of each row that goes, when each is due, and how many are certain."""
    owners = np.repeat(np.arange(len(partitions)), list(map(len, partitions)))
    times, stops = np.concatenate(partitions).astype(float), np.cumsum(list(map(len, partitions)))
    reserves, complete = np.full(len(stops), RESERVE), np.broadcast_to(complete, len(stops))
    rows, due, certain = interleave(times, stops, reserves, complete)
    return list(zip(owners[rows].tolist(), times[rows].tolist(), strict=True)), due, certain


@pytest.mark.parametrize("run", [1, 200])
def test_tidy_partitions_come_out_sorted(run):
    times = np.arange(8000)
    order, *_ = order_of([times[times // run % 16 == index] for index in range(16)])
    assert [time for _, time in order] == times.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_any_times_keep_each_partitions_order_and_each_row_is_due_at_the_earliest_left(seed):
    random = np.random.default_rng(seed)
    choices = [math.inf, 1e9, 1e9, 1e9, -500, 0, 0, 5]
    partitions = [np.arange(size) + random.choice(choices, size) for size in (0, 3, 90, 400)]
    order, due, _ = order_of(partitions)
    for index, own in enumerate(partitions):
        assert [time for partition, time in order if partition == index] == own.tolist()
    times = [time for _, time in order]
    assert all(due[row] == min(times[row:]) for row, time in enumerate(times) if time < math.inf)


@pytest.mark.parametrize(("offset", "count"), [(180, 1), (180, 20), (2700, 2000)])
def test_pings_from_fast_clocks_hold_up_no_others(offset, count):
    evens, odds = [*range(0, 400, 2)], [*range(1, 400, 2)]
    order, *_ = order_of([evens, [*odds[:50], *[100 + offset + 0.5] * count, *odds[50:]]])
    assert [time for _, time in order if time % 1 == 0] == list(range(400))


def test_a_late_ping_behind_a_fast_one_goes_first():
    order, *_ = order_of([range(2000), [5000, -200]])
    assert order[:3] == [(1, 5000), (1, -200), (0, 0)]


def test_a_row_without_a_time_follows_the_one_before_it():
    order, *_ = order_of([[1, 3], [math.inf, 2, math.inf, 4]])
    assert [time for _, time in order] == [math.inf, 1, 2, math.inf, 3, 4]


def test_the_order_ends_or_is_uncertain_where_a_partition_runs_low():
    partitions = [range(0, 200, 2), range(1, 1000, 2)]
    order, _, certain = order_of(partitions, complete=[False, True])
    assert len(order) == certain == 2 * (100 - RESERVE) - 1
    whole, _, certain = order_of(partitions)
    assert (len(whole), whole[:certain]) == (600, order)
    assert order_of([[], range(100)], complete=[False, True])[0] == []
