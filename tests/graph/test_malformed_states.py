"""Every array and every entry of `meta` is spoiled in turn, and each time the state is refused."""

from pathlib import Path

import numpy as np
import pytest

from tests.graph.oracle import random_events
from tidewalk import EvolvingGraph
from tidewalk.core.state import State, load_state, save_state
from tidewalk.errors import InputError
from tidewalk.graph.stored import without_walks

MISSING = object()


def busy_graph(text_ids, **options):
    """A graph with deleted nodes and edges, isolated nodes, dead ends and untrained walks."""
    graph = EvolvingGraph(walks_per_node=4, walk_length=6, dimensions=10, **options)
    graph.add_nodes(["first" if text_ids else 1000])
    graph.apply(random_events(np.random.default_rng(6), 300, 40))
    graph.refresh()
    graph.add_edges([(1, 100)])
    graph.delete_nodes(graph.edges()[0][:9:2])
    return graph


def timed_graph():
    """Its last event has a time that is in doubt."""
    graph = busy_graph(True, expire_after=100, half_life=10)
    graph.add_edges([(1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (6, 7)], times=[1, 2, 3, 4, 5, 500])
    return graph


STATES = {
    "timed save": lambda: timed_graph().state(),
    "save": lambda: busy_graph(False).state(),
    "directed save": lambda: busy_graph(True, directed=True, q=2).state(),
    "checkpoint": lambda: busy_graph(True).state(with_index=True),
    "base": lambda: without_walks(busy_graph(True).state(with_index=True)),
    "format 1": lambda: load_state(Path(__file__).parent.parent / "stored/format-1/graph.npz"),
}


@pytest.fixture(params=STATES)
def state(request):
    state = STATES[request.param]()
    EvolvingGraph.from_state(state)
    return state


def is_refused(state):
    try:
        EvolvingGraph.from_state(state)
    except InputError:
        return True
    return False


def replaced(entries, key, value):
    return {name: each for name, each in (entries | {key: value}).items() if each is not MISSING}


def with_one(array, value):
    changed = array.copy()
    changed.flat[array.size // 2] = value
    return changed


def spoiled_forms(key, array):
    yield "missing", MISSING
    yield "with another axis", array[None]
    yield "without an axis", np.zeros((), array.dtype)
    if array.dtype.names:
        yield "without fields", np.zeros(array.shape)
        for field in array.dtype.names:
            for value in {"f": [np.inf], "i": [-2], "u": [200], "b": []}[array[field].dtype.kind]:
                spoiled = array.copy()
                spoiled[field] = value
                yield f"with {value} as {field}", spoiled
        return
    yield "as text", array.astype(str)
    yield "as another type", array.astype(np.int16 if array.dtype.kind == "f" else np.float32)
    if not array.size:
        return
    yield "halved", array[: len(array) // 2]
    yield "doubled", np.concatenate([array, array])
    if array.dtype.kind == "f":
        yield from ((f"with {value}", with_one(array, value)) for value in (np.nan, np.inf))
    if array.dtype.kind in "iu" and key != "ids.numbers":  # any integer is a valid id
        limits = np.iinfo(array.dtype)
        for value in {limits.max, limits.min, *([-2, 5000] if limits.min else [])} - {0}:
            yield f"with {value}", with_one(array, value)


def test_a_state_with_any_array_spoiled_is_refused(state):
    accepted = [
        f"{key} {how}"
        for key, array in state.arrays.items()
        for how, spoiled in spoiled_forms(key, array)
        if not is_refused(State(state.meta, replaced(state.arrays, key, spoiled)))
    ]
    assert accepted == []


def test_a_state_with_any_entry_of_its_meta_spoiled_is_refused(state):
    accepted = [
        (key, value)
        for key in state.meta
        for value in (MISSING, None, -1, "", [[]], {"a": 1}, float("nan"), True, 2**70)
        if not is_refused(State(replaced(state.meta, key, value), state.arrays))
    ]
    assert accepted == []


@pytest.mark.parametrize("key", ["walks_per_node", "walk_length", "dimensions"])
def test_options_that_do_not_fit_the_arrays_are_refused(key):
    meta, arrays = STATES["save"]()
    assert is_refused(State(meta | {"options": meta["options"] | {key: 3}}, arrays))


def test_arrays_whose_values_are_in_range_but_in_the_wrong_places_are_refused():
    meta, arrays = STATES["checkpoint"]()
    # Any order of these describes some valid graph.
    free_form = {
        "edges.weight",
        "untrained",
        "novelty",
        "vectors",
        "contexts",
        "ids.text",
        "ids.free",
    }
    free_form |= {key for key in arrays if key.startswith("activity.")}
    generator = np.random.default_rng(0)
    accepted = [
        key
        for key, array in arrays.items()
        for shuffled in [generator.permutation(array.ravel()).reshape(array.shape)]
        if key not in free_form and not is_refused(State(meta, arrays | {key: shuffled}))
    ]
    assert accepted == []


@pytest.mark.parametrize(
    ("walk", "fault"),
    [
        ([1, 2, 1, 2], "starts elsewhere"),
        ([0, 1, -1, -1], "does not fit its nodes"),
        ([0, 1, -1, 1], "does not fit its nodes"),
        ([0, 2, 1, 0], "not an edge"),
    ],
)
def test_a_walk_that_the_graph_cannot_have_is_refused(walk, fault, tmp_path):
    graph = EvolvingGraph(walks_per_node=1, walk_length=4)
    graph.add_edges([(0, 1), (1, 2)])
    state = graph.state()
    state.arrays["walks"][0] = walk
    save_state(state, tmp_path / "graph.npz")
    with pytest.raises(InputError, match=f"damaged: a walk.*{fault}"):
        EvolvingGraph.load(tmp_path / "graph.npz")
