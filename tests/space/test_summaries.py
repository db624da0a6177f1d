"""Encounters and pairs of pings: against the oracle, in any batches, and across restores."""

import math
from itertools import pairwise

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.space.tables import Results

from . import oracle, summary_oracle
from .drive import assert_close, push, rows, run, wanderers

MOTIONS = ["linear", "hold"]


def streamed(pings, seed, **options):
    """Each call's results, for pings in random batches, with the network restored now and then."""
    random = np.random.default_rng(seed)
    network = ProximityNetwork(events=True, **options)
    twin, calls = ProximityNetwork.from_state(network.state()), []
    for first, last in pairwise([0, *sorted(random.integers(0, len(pings), 15)), len(pings)]):
        if random.random() < 0.3:
            network = ProximityNetwork.from_state(network.state())
        calls.append(push(network, pings[first:last]))
        assert summaries(calls[-1]) == summaries(push(twin, pings[first:last]))
    return [*calls, network.finish()]


def summaries(results):
    return [repr(rows(results[name])) for name in ("pairs", "encounters", "encounter_events")]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("motion", MOTIONS)
def test_pairs_are_the_oracles_in_any_batches(motion, seed):
    pings = wanderers(seed, count=8, seconds=80, side=40, lattice=seed % 2)
    options = {"radius": 12, "max_gap": 4, "motion": motion, "every": 5 + 3 * seed}
    whole = run(pings, **options)
    presence = {
        name: [span[:2] for span in spans] for name, spans in oracle.spans(pings, 4, motion, 350)
    }
    borders = range(0, 120, options["every"])
    expected = summary_oracle.pairs(rows(whole.contacts), borders, presence)
    assert_close(rows(whole.pairs), expected)

    calls = streamed(pings, seed, lateness=1, max_delay=2, **options)
    assert sum(call.pairs.rows > 0 for call in calls) > 2
    assert rows(Results.joined(calls).pairs) == rows(whole.pairs)


def test_a_window_comes_out_once_it_is_settled_though_its_contact_goes_on():
    space = ProximityNetwork(radius=1, max_gap=30, lateness=math.inf, every="1m")
    push(space, [(name, time, 0, 0) for time in range(10, 131, 20) for name in "ba"])
    assert space.advance(70).pairs.rows == 0
    assert rows(space.advance(71).pairs) == [(0, "a", "b", 1, 50, 50)]
    assert rows(space.finish().pairs) == [(60, "a", "b", 1, 60, 60), (120, "a", "b", 1, 10, 10)]
