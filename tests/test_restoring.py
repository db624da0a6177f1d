import numpy as np
import pytest
from pydantic import BaseModel

from tidewalk.core.ids import Ids
from tidewalk.core.migrations import StateFormat
from tidewalk.core.options import restored_options
from tidewalk.core.restoring import StateReader, shapes_of
from tidewalk.core.state import State
from tidewalk.errors import InputError

POINT = np.dtype([("x", "f8"), ("slot", "u4")], align=True)


def reader(**arrays):
    return StateReader(State({"kind": "space"}, arrays))


def test_records_are_read_by_field_name_whatever_their_layout():
    stored = np.array([(7, 0, 1.5)], [("slot", ">u4"), ("dropped", "i2"), ("x", "f8")])
    points = reader(points=stored).array("points", POINT)
    assert points.dtype == POINT
    assert points.tolist() == [(1.5, 7)]


@pytest.mark.parametrize(
    ("arrays", "fault"),
    [
        ({}, "points is missing"),
        ({"points": np.zeros(3, POINT)}, "wrong shape"),
        ({"points": np.zeros((2, 1), POINT)}, "wrong shape"),
        ({"points": np.zeros(2, [("x", "f8"), ("node", "u4")])}, "no field slot"),
        ({"points": np.zeros(2, [("x", "i8"), ("slot", "u4")])}, "points.x has the type int64"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(arrays, fault):
    with pytest.raises(InputError, match=f"this saved space is damaged: .*{fault}"):
        reader(**arrays).array("points", POINT, (2,))


def test_recorded_shapes_show_an_array_that_was_cut_short():
    meta = {"shapes": shapes_of({"times": np.zeros(4)})}
    with pytest.raises(InputError, match="wrong shape"):
        StateReader(State(meta, {"times": np.zeros(2)})).array("times", float)


def test_each_format_goes_through_the_migrations_after_it():
    def step(name):
        return lambda state: State(state.meta | {"steps": state.meta["steps"] + name}, {})

    chain = StateFormat("space", (step("a"), step("b")))
    for version, steps in ((1, "ab"), (2, "b"), (3, "")):
        upgraded = chain.upgrade(State({"kind": "space", "format": version, "steps": ""}, {}))
        assert upgraded.meta == chain.header() | {"steps": steps}
    for version, fault in ((4, "upgrade"), (0, "damaged"), ("1", "damaged"), (1, "format 1")):
        with pytest.raises(InputError, match=fault):
            chain.upgrade(State({"kind": "space", "format": version}, {}))


def test_an_option_keeps_its_stored_value_and_a_new_one_takes_its_default():
    class Later(BaseModel):
        window: int = 10
        added: int = 3

    state, fixed = State({"kind": "graph", "options": {"window": 5}}, {}), frozenset({"added"})
    assert restored_options(Later, fixed, state, {}) == {"window": 5, "added": 3}
    assert restored_options(Later, fixed, state, {"window": 7}) == {"window": 7, "added": 3}
    with pytest.raises(InputError, match="saved with added 3, and cannot go on with 4"):
        restored_options(Later, fixed, state, {"added": 4})


@pytest.mark.parametrize(
    ("names", "key", "values"),
    [
        ([1, 2], "ids.numbers", [1, 1]),
        ([1, 2], "ids.free", [0, 0]),
        ([1, 2], "ids.free", [2]),
        (["a", "b"], "ids.text", b"aa"),
        (["a", "b"], "ids.text", b"a\xff"),
        (["a", "b"], "ids.ends", [1]),
        (["a", "b"], "ids.ends", [2, 2]),
        (["a", "b"], "ids.free", [1]),
    ],
)
def test_ids_that_contradict_themselves_are_refused(names, key, values):
    ids = Ids()
    ids.admit(names)
    arrays = ids.arrays()
    with pytest.raises(InputError, match="damaged"):
        Ids.from_arrays(arrays | {key: np.array(list(values), arrays[key].dtype)})
