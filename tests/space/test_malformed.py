"""Every array and every entry of `meta` of a rich save is damaged in turn, in each format."""

import math

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.core.state import State, load_state
from tidewalk.errors import InputError

from . import rich_saves
from .drive import push, rows, sorted_tables
from .test_state import everything


@pytest.fixture(
    scope="module", params=[(m, f) for m in rich_saves.MOTIONS for f in (1, 2)], ids=str
)
def save(request):
    motion, version = request.param
    if version == 1:
        return load_state(rich_saves.FOLDER / f"{motion}-1.npz")
    return rich_saves.network(motion).state()


def future(space):
    """All that a network says from here to the end of its stream."""
    seconds = range(rich_saves.SAVED_AT, rich_saves.SAVED_AT + 12)
    said = [space.stats(), rows(space.snapshot().objects), rows(space.take_centrality())]
    said += [rows(space.reachable(node)) for node in space.leaders(count=2)["node"].tolist()]
    results = push(space, rich_saves.pings(space.options.motion, seconds)) + space.finish()
    return repr(said), everything(results)


def opened(save, arrays=None, meta=None):
    """The network of a changed save, or None if it is refused."""
    try:
        return ProximityNetwork.from_state(State(meta or save.meta, arrays or save.arrays))
    except InputError:
        return None


def changed_columns(save, change):
    """Each array or field by name, and the save's arrays with `change` applied to that one."""
    for key, array in save.arrays.items():
        for field in array.dtype.names or [None] if array.size else []:
            copy = array.copy()
            change(copy[field] if field else copy)
            yield f"{key}.{field}" if field else key, save.arrays | {key: copy}


def test_an_undamaged_save_goes_on_as_the_network_that_never_stopped(save):
    motion = save.meta["options"]["motion"]
    if save.meta["format"] == 2:
        assert future(opened(save)) == future(rich_saves.network(motion))
        return
    # Format 1 had made final just what lay before its watermark.
    steady = ProximityNetwork(**save.meta["options"] | {"lateness": math.inf})
    push(steady, rich_saves.pings(motion, range(rich_saves.SAVED_AT)))
    steady.advance(rich_saves.SAVED_AT - 2)
    rest = rich_saves.pings(motion, range(rich_saves.SAVED_AT, 2 * rich_saves.SAVED_AT))
    one, other = (
        sorted_tables(push(each, rest) + each.finish()) for each in (opened(save), steady)
    )
    assert one | {"nodes": []} == other | {"nodes": []}


RESHAPINGS = {
    "halved": lambda array: array[: len(array) // 2],
    "emptied": lambda array: array[:0],
    "doubled": lambda array: np.concatenate([array, array]),
    "with another axis": lambda array: array[None],
    "with no axis": lambda array: np.array(array.ravel()[0]),
    "as bytes": lambda array: np.frombuffer(array.tobytes(), np.int8),
    "as text": lambda array: np.full(array.shape, "7"),
}


# Format 1 does not say how long these are, so a shorter one is another valid save.
ANY_LENGTH = {"waiting", "history", "turnover.published"}


def assert_refused(save, arrays, name):
    """Format 1 also holds spare room and scratch, where damage may pass if it changes nothing."""
    if space := opened(save, arrays):
        assert save.meta["format"] == 1, name
        assert future(space) == future(opened(save)), name


@pytest.mark.parametrize("way", RESHAPINGS)
def test_an_array_of_another_shape_or_type_is_refused(save, way):
    for key, array in save.arrays.items():
        if not array.size:
            continue
        arrays = save.arrays | {key: RESHAPINGS[way](array)}
        if key in ANY_LENGTH and way in ("halved", "emptied"):
            assert future(opened(save, arrays))
        else:
            assert_refused(save, arrays, key)


def test_a_missing_array_is_refused(save):
    for key in save.arrays:
        assert not opened(save, {k: array for k, array in save.arrays.items() if k != key}), key


@pytest.mark.parametrize(("integer", "real"), [(2**62 + 2**31 - 1, 1e300), (-7, math.nan)])
def test_a_wild_value_in_any_field_is_refused(save, integer, real):
    def change(column):
        wild = {"f": real, "b": not column.ravel()[0]}.get(column.dtype.kind, integer)
        column[:] = np.array(wild).astype(column.dtype)

    for name, arrays in changed_columns(save, change):
        assert_refused(save, arrays, name)


@pytest.mark.parametrize("shift", [0, 1, -9])
def test_a_plausible_wrong_value_is_refused_or_keeps_the_kernels_in_bounds(save, shift):
    random = np.random.default_rng(abs(shift))

    def change(column):
        one, other = random.integers(len(column), size=2)
        step = np.array([shift]).astype(column.dtype)
        column[one] = (column[[one if shift else other]] + step)[0]

    spaces = [opened(save, arrays) for _, arrays in changed_columns(save, change)]
    assert None in spaces
    for space in filter(None, spaces):
        future(space)  # the tests compile kernels with bounds checks, which would raise
        assert space.stats()["objects"] == 0


def test_a_missing_or_mistyped_entry_of_meta_is_refused(save):
    for key, value in save.meta.items():
        if key != "shapes":
            assert not opened(save, meta={k: v for k, v in save.meta.items() if k != key}), key
        wrongs = [None, -1, "seven", [[1]], {"pings": "many"}]
        if isinstance(value, dict):
            wrongs += [value | {name: "seven"} for name in value]
        for wrong in wrongs:
            assert not opened(save, meta=save.meta | {key: wrong}), (key, wrong)


def test_meta_that_does_not_fit_the_arrays_is_refused(save):
    options = save.meta["options"]
    other_motion = {"linear": "hold", "hold": "linear"}[options["motion"]]
    for wrong in (
        {"coordinates": "geographic"},
        {"options": options | {"motion": other_motion}},
        {"counts": save.meta["counts"] | {"pings": 5}},
        {"format": 3 - save.meta["format"]},
    ):
        assert not opened(save, meta=save.meta | wrong), wrong
