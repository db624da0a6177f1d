from datetime import UTC, datetime
from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from tidewalk import ProximityNetwork
from tidewalk.space.tables import Results

from . import oracle
from .drive import assert_close, assert_sweep_is_right, push, rows, run, sorted_tables, wanderers

OPTIONS = {"radius": 10, "max_gap": 4, "triangles": True}
each_motion = pytest.mark.parametrize("motion", ["linear", "hold"])
each_layout = pytest.mark.parametrize("lattice", [False, True], ids=["anywhere", "lattice"])


@each_motion
@each_layout
@pytest.mark.parametrize("seed", range(6))
def test_every_table_equals_the_oracle(seed, lattice, motion):
    pings = wanderers(seed, side=20 + 8 * seed, lattice=lattice)
    results = run(pings, motion=motion, **OPTIONS)
    expected = oracle.contacts(pings, 10, 4, motion)
    assert len(expected) > 10
    assert_close(sorted_tables(results)["contacts"], expected)
    assert_sweep_is_right(results, {ping[0] for ping in pings})


@each_motion
@each_layout
@pytest.mark.parametrize("events", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_shuffling_within_lateness_and_any_batching_change_no_bit(seed, events, lattice, motion):
    pings = wanderers(seed, count=40, side=80, lattice=lattice)
    expected = sorted_tables(run(pings, motion=motion, **OPTIONS))
    random = np.random.default_rng(seed)
    shuffled = sorted(pings, key=lambda ping: ping[1] + random.uniform(0, 5))
    cuts = np.sort(random.integers(0, len(pings), [3, 30, 300, 1000][seed]))
    results = run(shuffled, cuts, motion=motion, lateness=5, events=events, **OPTIONS)
    assert results.rejected.rows == 0
    assert sorted_tables(results) == expected


@each_motion
def test_integer_ids_and_their_texts_give_the_same_components(motion):
    pings = wanderers(1, count=30, lattice=True)
    as_numbers = run(pings, motion=motion, **OPTIONS)
    as_texts = run([(str(name), *rest) for name, *rest in pings], motion=motion, **OPTIONS)
    expected = sorted((str(node), *rest) for node, *rest in rows(as_numbers.memberships))
    assert sorted(rows(as_texts.memberships)) == expected


def test_a_contact_between_two_pings_is_found_with_its_exact_instants():
    pings = [(1, 0, -100, 0), (2, 0, 100, 6), (1, 10, 100, 0), (2, 10, -100, 6)]
    assert_close(rows(run(pings, radius=10, max_gap=10).contacts), [(1, 2, 4.8, 5.2)])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ([10, 10, 10], [(1, 2, 0, 2)]),
        ([20, 10, 20], []),
        ([5, 10, 5], [(1, 2, 0, 2)]),
        ([5, 10, 20], [(1, 2, 0, 1)]),
        ([20, 10, 10], [(1, 2, 1, 2)]),
        ([20, 20, 10], []),
    ],
)
def test_at_exactly_the_radius_intervals_are_maximal_and_never_empty(path, expected):
    pings = [ping for t, x in enumerate(path) for ping in [(1, t, 0, 0), (2, t, x, 0)]]
    assert rows(run(pings, radius=10, max_gap=1).contacts) == expected


def test_a_pass_at_exactly_the_radius_is_no_contact():
    for x in np.random.default_rng(0).uniform(20, 90, (40, 2)).tolist():
        pings = [(1, 0, -x[0], 10), (2, 0.7, 0, 0), (1, 3.3, x[1], 10), (2, 4, 0, 0)]
        assert run(pings, **OPTIONS).contacts.rows == 0


def test_a_few_aircraft_and_slow_reporters_among_cars_equal_the_oracle():
    random, pings = np.random.default_rng(5), []
    for name, (speed, period) in enumerate([(2, 1)] * 8 + [(300, 1), (300, 20), (9, 55), (0, 55)]):
        for step, time in enumerate(np.arange(random.random(), 112, period).tolist()):
            x = speed * period * (step % 2 - 0.5) + random.uniform(0, 10)
            pings.append((name, time, x, random.uniform(0, 25)))
    pings.sort(key=lambda ping: ping[1])
    results = run(pings, range(0, len(pings), 9), radius=10, max_gap=60, lateness=0)
    assert_close(sorted(rows(results.contacts)), oracle.contacts(pings, 10, 60))


@each_motion
@pytest.mark.parametrize(("count", "seconds"), [(1500, 40), (60_000, 3)])
def test_a_large_fleet_agrees_with_a_kd_tree_at_any_instant(count, seconds, motion):
    random, side = np.random.default_rng(count), np.sqrt(count) * 45
    path = random.uniform(0, side, (count, 2)) + random.normal(0, 8, (seconds, count, 2)).cumsum(0)
    network = ProximityNetwork(radius=50, max_gap=2, motion=motion, lateness=0)
    calls = [
        network.push(np.arange(count), np.full(count, time), x=points[:, 0], y=points[:, 1])
        for time, points in enumerate(path)
    ]
    results = Results.joined([*calls, network.finish()])
    for time in random.uniform(0, seconds - 1, 2):
        before, after = path[int(time)], path[int(time) + 1]
        points = before + (after - before) * (time % 1) * (motion == "linear")
        pairs = cKDTree(points).query_pairs(50, output_type="ndarray")
        contacts, components = (_at(results[name], time) for name in ("contacts", "components"))
        assert set(zip(contacts["a"], contacts["b"], strict=True)) == set(map(tuple, pairs))
        graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
        sizes = np.bincount(connected_components(graph, directed=False)[1])
        assert sorted(components["size"]) == sorted(sizes[sizes > 1])


def _at(table, time):
    holds = (table["start"] <= time) & (time < table["end"])
    return {name: column[holds] for name, column in table.items()}


def test_planar_contacts_agree_with_pymeos():
    pymeos = pytest.importorskip("pymeos")
    pymeos.pymeos_initialize()
    random, pings, trips = np.random.default_rng(3), [], []
    for name in range(8):
        times = 1_700_000_000 + np.cumsum(random.integers(1, 20, 30))
        track = list(zip(times.tolist(), *random.uniform(0, 150, (2, 30)).tolist(), strict=True))
        pings += [(name, *ping) for ping in track]
        instants = (f"Point({x} {y})@{datetime.fromtimestamp(t, UTC)}" for t, x, y in track)
        trips.append(pymeos.TGeomPointSeq(f"[{', '.join(instants)}]"))
    expected = [
        (a, b, span.lower().timestamp(), span.upper().timestamp())
        for a, b in combinations(range(8), 2)
        for span in trips[a].within_distance(trips[b], 30).when_true().spans()
    ]
    assert len(expected) > 100
    assert_close(sorted(rows(run(pings, radius=30, max_gap=20).contacts)), expected, 1e-5)


@pytest.mark.parametrize("watermark", [0, 1])
def test_a_contact_of_one_rounding_error_is_not_empty_however_the_stream_is_cut(watermark):
    last = 0.1 + 0.2  # the float after 0.3
    pings = [(1, 0.3, 20, 0), (2, 0.3, 0, 0), (1, last, 5, 0), (2, last, 0, 0)]
    network = ProximityNetwork(max_speed=np.inf, **OPTIONS)
    results = push(network, pings) + network.advance(watermark) + network.finish()
    assert rows(results.contacts) == [(1, 2, last, np.nextafter(last, 1))]
    assert_sweep_is_right(results)


def test_a_hold_too_short_to_move_the_time_is_not_empty_and_ends():
    pings = [(name, 1.7e9, 0, 0) for name in "ab"]
    contacts = run(pings, radius=1, max_gap=1e-9, motion="hold").contacts
    assert rows(contacts) == [("a", "b", 1.7e9, np.nextafter(1.7e9, np.inf))]
