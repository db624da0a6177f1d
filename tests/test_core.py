import random

import networkx as nx
import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.core import lists as pooled
from tidewalk.core.centrality import centrality
from tidewalk.core.state import State, load_state, pack_in_place, save_state, unpack
from tidewalk.errors import InputError, LimitError


def test_pooled_lists_hold_what_python_lists_hold():
    rng = random.Random(0)
    lists = pooled.with_owners(pooled.empty_lists(np.int32), 20)
    plain = [set() for _ in range(20)]
    for item in range(5000):
        owner = rng.randrange(20)
        if plain[owner] and rng.random() < 0.4:
            index = rng.randrange(*pooled.bounds(lists, owner))
            plain[owner].remove(lists.items[index])
            pooled.remove_at(lists, owner, index)
            continue
        if not pooled.reserve(lists, owner, 1):
            lists = pooled.repacked(lists, 1)
            assert pooled.reserve(lists, owner, 1)
        lists.items[pooled.extend(lists, owner)] = item
        plain[owner].add(item)
    for owner, items in enumerate(plain):
        assert sorted(lists.items[slice(*pooled.bounds(lists, owner))]) == sorted(items)


def test_a_saved_state_loads_whole_and_a_cut_one_is_refused(tmp_path):
    path = tmp_path / "state"
    save_state(State({"kind": "graph", "format": 2}, {"a.b": np.arange(3)}), path)
    state = load_state(path)
    assert state.arrays["a.b"].tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="upgrade tidewalk"):
        state.require("graph", 1)
    with pytest.raises(InputError, match="not a space"):
        state.require("space", 2)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        load_state(path)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("measure", ["degree", "betweenness", "closeness", "eigenvector"])
def test_centrality_equals_networkx(measure, directed):
    graph = nx.gnm_random_graph(40, 120, seed=1, directed=directed)
    graph.add_node(40)
    sources, targets = np.array(graph.edges).T
    expected = getattr(nx, f"{measure}_centrality")(graph)
    found = centrality(measure, 41, sources, targets, directed)
    assert found == pytest.approx([expected[node] for node in range(41)], abs=1e-4)


def test_betweenness_of_a_huge_network_is_refused():
    nodes = np.arange(100_000)
    with pytest.raises(LimitError, match="nodes × edges"):
        centrality("betweenness", 100_001, nodes, nodes + 1, False)


@pytest.mark.parametrize(
    ("given", "seconds"),
    [(90, 90), ("90", 90), ("15m", 900), ("1.5 h", 5400), ("1h30m", 5400), ("30d", 2_592_000)],
)
def test_a_duration_is_seconds_or_text(given, seconds):
    assert ProximityNetwork(radius=1, max_gap=given, lateness=given).options.max_gap == seconds


@pytest.mark.parametrize("given", ["1M", "15 moons", "m", "-5m", "", "nan", "0s"])
def test_a_wrong_duration_is_refused_by_name(given):
    with pytest.raises(InputError, match=r"^max_gap: "):
        ProximityNetwork(radius=1, max_gap=given)


def test_a_state_packed_in_place_unpacks_whole_and_its_large_arrays_are_not_copied():
    large = np.arange(600_000, dtype=np.float32).reshape(-1, 6)
    arrays = {"large": large, "strided": large[:, :4], "empty": large[:0], "one": np.array(7)}
    arrays["records"] = np.ones(3, np.dtype([("slot", "i1"), ("place", "f8", (3,))], align=True))
    buffers = pack_in_place(State({"kind": "test"}, arrays))
    assert any(np.shares_memory(np.frombuffer(each, np.uint8), large) for each in buffers)
    unpacked = unpack(b"".join(buffers))
    assert (unpacked.meta, unpacked.arrays.keys()) == ({"kind": "test"}, arrays.keys())
    for name, array in arrays.items():
        np.testing.assert_array_equal(unpacked.arrays[name], array, strict=True)
