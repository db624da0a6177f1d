"""Tracing equals an oracle that tries every chain, a second at a time."""

import math
from collections import defaultdict
from itertools import product

import numpy as np
import polars as pl
import pytest

from tidewalk import ProximityNetwork
from tidewalk.errors import InputError
from tidewalk.space.tracing import TraceOptions, Tracer, reachable

from .drive import rows

LIMITS = [
    {"min_exposure": exposure, "delay": delay, "max_hops": hops}
    for exposure, delay, hops in product([0, 3, 9], [0, 7], [None, 1, 2, 3])
]


def contact_list(seed, nodes=24, count=260):
    """Whole times, so that many contacts touch, overlap and share an instant."""
    random = np.random.default_rng(seed)
    a, start = random.integers(nodes, size=count), random.integers(100, size=count)
    b, end = (a + random.integers(1, 5, count)) % nodes, start + random.integers(1, 9, count)
    return pl.DataFrame({"a": a, "b": b, "start": start, "end": end}).sort("start")


def seconds_together(contacts, since):
    together = defaultdict(set)
    for a, b, start, end in contacts.rows():
        together[a, b] = together[b, a] = together[a, b] | set(range(max(start, since), end))
    return together


def arrivals_by_hops(together, source, since, min_exposure, delay, max_hops):
    """For each number of hops, when each node is first reached by a chain of just so many."""
    levels = [{source: since - delay}]
    for _ in range(max_hops or 30):
        reached = {}
        for (one, other), seconds in together.items():
            passes_from = levels[-1].get(one, math.inf) + delay
            spent = sorted(second for second in seconds if second >= passes_from)
            if other != source and len(spent) >= max(min_exposure, 1):
                time = spent[min_exposure - 1] + 1 if min_exposure else spent[0]
                reached[other] = min(reached.get(other, math.inf), time)
        levels.append(reached)
    return levels


@pytest.mark.parametrize("seed", range(3))
def test_every_mix_of_limits_equals_the_oracle_whole_and_in_batches(seed):
    contacts, since = contact_list(seed), 10 * seed
    together, reached = seconds_together(contacts, since), set()
    for limits in LIMITS:
        levels = arrivals_by_hops(together, 0, since, **limits)
        expected = {
            node: min(level.get(node, math.inf) for level in levels)
            for node in set().union(*levels[1:])
        }
        found = reachable(contacts.reverse(), 0, since, **limits)
        assert {node: time for node, time, *_ in rows(found)} == expected
        for node, time, via, hops, direct_seconds in rows(found):
            assert levels[hops][node] == time and via in levels[hops - 1]
            assert direct_seconds == len(together.get((0, node), ()))
        for size in (7, 90):
            tracer = Tracer(0, since, TraceOptions(**limits))
            for batch in contacts.iter_slices(size):
                tracer.push(batch)
            assert tracer.finish().to_polars().equals(found.to_polars())
        reached.add(found.rows)
    assert len(reached) > 4


def test_a_later_arrival_with_fewer_hops_goes_further():
    listed = [("s", "x", 0, 1), ("x", "y", 2, 3), ("s", "y", 4, 5), ("y", "z", 6, 7)]
    contacts = pl.DataFrame(listed, ["a", "b", "start", "end"], orient="row")
    assert reachable(contacts, "s", max_hops=2).to_polars().rows() == [
        ("x", 0, "s", 1, 1),
        ("y", 2, "x", 2, 1),
        ("z", 6, "y", 2, 0),
    ]


def test_an_exposure_that_is_just_enough_survives_rounding():
    contacts = {"a": [1, 1], "b": [2, 2], "start": [0, 1.1], "end": [0.7, 1.2]}
    assert reachable(contacts, 1, min_exposure="800ms")["time"].tolist() == [1.2]
    assert reachable(contacts, 1, min_exposure="801ms").rows == 0


@pytest.mark.parametrize(
    "wrong", [{"delay": -1}, {"max_hops": 0}, {"min_exposure": "1M"}, {"x": 1}]
)
def test_a_wrong_limit_is_named(wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))}: "):
        reachable(contact_list(0), 0, **wrong)


def stay_together(space, nodes, since, until):
    times = np.repeat(np.arange(since, until + 1), len(nodes))
    space.push(np.resize(nodes, len(times)), times, x=0 * times, y=0 * times)
    space.advance(until + 0.5)


def test_an_answer_says_which_times_it_covers():
    space = ProximityNetwork(radius=10, max_gap=4, history=100)
    stay_together(space, [1, 2], 1000, 1003)
    stay_together(space, [1, 3], 1020, 1030)
    found = space.reachable(1, 0, min_exposure=5)
    assert (rows(found), found.window[:2]) == ([(3, 1025, 1, 1, 10)], (1000, 1030.5))
    assert not found.window.truncated
    listed = space.recent_contacts(1).to_polars().rows()
    assert listed == [(3, 1020, None, 10), (2, 1000, 1003, 3)]
    assert space.recent_contacts(1, 1025).to_polars().rows() == listed[:1]

    stay_together(space, [1], 90_000, 90_010)
    for found in (space.reachable(1), space.recent_contacts(1)):
        assert (found.rows, found.window[:2], found.window.truncated) == (0, (1030, 90_010.5), True)
        assert "from 1030 to 90010; earlier contacts are no longer kept" in repr(found)
    assert not space.reachable(1, 2000).window.truncated
    assert reachable(contact_list(0), 0, 50).window[:2] == (50, contact_list(0)["end"].max())
