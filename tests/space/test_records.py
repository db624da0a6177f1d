import numpy as np
import pytest

from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.records import ReusedMemory, layout
from tidewalk.space.sorting import time_order


@pytest.mark.parametrize("distinct", [1, 5, 700, 10**9])
@pytest.mark.parametrize("outlier", [0, -1e15])
def test_the_order_by_time_equals_numpys_with_ties_and_a_wild_time(distinct, outlier):
    random, records = np.random.default_rng(0), np.zeros(2000, layout(time="f8", key="i8"))
    records["time"] = 1.7e9 + random.integers(0, distinct, len(records)) / 1000
    records["time"][7] += outlier
    records["key"] = random.integers(0, 50, len(records))
    times, keys = records["time"], records["key"]
    assert time_order(times, keys).tolist() == np.lexsort((keys, times)).tolist()


def test_memory_is_used_again_only_once_no_view_of_it_is_left():
    memory = ReusedMemory(layout(time="f8", key="i8"))
    kept = memory.records(100)[:10]["time"]
    second = memory.records(100)
    assert not np.shares_memory(kept, second)
    address = second.ctypes.data
    del second
    assert memory.records(90).ctypes.data == address


@pytest.mark.parametrize("asked", [3, 200])
def test_ranks_follow_the_ids_while_slots_are_used_again(asked):
    random, ids = np.random.default_rng(0), ObjectIds()
    for turn in range(5):
        ids.admit([f"{'bus' * turn}.{number}" for number in random.integers(0, 1000, 100)])
        slots = random.choice(ids.taken_slots(), asked)
        ranks, in_order = ids.ranks(slots)
        assert ids.names(in_order[np.sort(ranks)]).tolist() == sorted(ids.names(slots))
        ids.release(ids.taken_slots()[::3])
