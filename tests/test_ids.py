import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidewalk.core.ids import Ids, RecurringIds
from tidewalk.errors import InputError, LimitError

NUMBERS = st.integers(-5, 30) | st.sampled_from([-(2**63), 2**63 - 1, 2**40])
NAMES = NUMBERS | NUMBERS.map(str) | st.sampled_from(["007", "-0", "é", "\ud800", "a\0", 2**70])


@given(st.lists(st.tuples(st.lists(NUMBERS) | st.lists(NAMES), st.integers(0, 6)), max_size=8))
def test_admitting_releasing_and_storing_agree_with_a_dict(steps):
    ids, model = Ids(), {}
    for names, leaving in steps:
        assert ids.find(names).tolist() == [model.get(str(name), -1) for name in names]
        for name, slot in zip(names, ids.admit(names).tolist(), strict=True):
            assert model.setdefault(str(name), slot) == slot
        gone = [model.pop(name) for name in list(model)[:leaving]]
        ids.release(np.array(gone, int))
        ids = Ids.from_arrays(ids.arrays()) if leaving % 2 else ids
        assert len(ids) == len(set(model.values())) == len(model)
        assert ids.texts(np.array(list(model.values()), int)).tolist() == list(model)


def test_recurring_ids_get_the_slots_of_their_text_whatever_their_addresses():
    random, ids, plain = np.random.default_rng(0), Ids(), Ids()
    pool = np.array([f"car-{number}" for number in range(200)], object)
    for _ in range(300):
        # The objects that are replaced are freed, so that other ids get their addresses.
        pool[random.integers(200, size=20)] = [f"car-{n}" for n in random.integers(300, size=20)]
        column = pool[random.integers(200, size=random.integers(100))].view(RecurringIds)
        assert ids.find(column).tolist() == plain.find(column.tolist()).tolist()
        assert ids.admit(column).tolist() == plain.admit(column.tolist()).tolist()
        leaving = random.permutation(ids.taken_slots())[: random.integers(20)]
        for each in (ids, plain):
            each.release(leaving)
        assert ids.names(ids.taken_slots()).tolist() == plain.names(ids.taken_slots()).tolist()


@pytest.mark.parametrize("column", [list, tuple, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("values", [[9, 4, 9], ["b", "a", "b"]])
def test_slots_follow_first_appearance_in_any_container(column, values):
    ids = Ids()
    assert ids.admit(column(values)).tolist() == [0, 1, 0]
    assert ids.names(np.array([0, 1])).tolist() == values[:2]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_a_long_polars_series_gets_the_slots_of_its_list(dtype):
    names = [f"bus-{number}" for number in np.random.default_rng(0).integers(0, 999, 60_000)]
    assert Ids().admit(pl.Series(names, dtype=dtype)).tolist() == Ids().admit(names).tolist()


def test_ids_come_back_as_integers_until_one_is_given_as_text():
    ids = Ids()
    slots = ids.admit(np.array([7, 8], np.uint8))
    assert ids.find(["7", "07", "x"]).tolist() == [0, -1, -1]
    assert ids.names(slots).tolist() == [7, 8]
    assert ids.admit(["8"]).tolist() == [1]
    assert ids.names(slots).tolist() == ["7", "8"]
    assert ids.admit(np.array([8, 9])).tolist() == [1, 2]


def test_integers_past_64_bits_become_text():
    ids = Ids()
    assert ids.names(ids.admit(np.array([2**63], np.uint64))).tolist() == [str(2**63)]


@pytest.mark.parametrize("known", [[1], ["a"]])
@pytest.mark.parametrize("wrong", ["", None, 1.0, True, [1]])
def test_a_wrong_id_is_refused_and_admits_nothing(known, wrong):
    ids = Ids()
    ids.admit(known)
    with pytest.raises(InputError, match="an id is an integer or a string"):
        ids.admit([2, wrong])
    assert ids.names(np.arange(len(ids))).tolist() == known


def test_past_the_limit_nothing_is_admitted():
    ids = Ids()
    ids.admit([1, 2, 2], limit=2)
    with pytest.raises(LimitError):
        ids.admit([1, "x"], limit=2)
    assert ids.numeric and len(ids) == 2
