import numpy as np
import pytest

from . import oracle
from .drive import assert_close, assert_sweep_is_right, run, sorted_tables, wanderers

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
