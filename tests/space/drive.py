"""Ways to feed a network, and to read what it returns."""

import math
from itertools import pairwise

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.space.tables import TABLES, Results

from . import oracle


def rows(table):
    return list(zip(*(column.tolist() for column in table.values()), strict=True))


def sorted_tables(results):
    return {name: sorted(rows(results[name])) for name in TABLES}


def push(network, pings, axes=("x", "y"), **more):
    """Push tuples of (id, time, first coordinate, second coordinate)."""
    ids, times, *place = zip(*pings, strict=True) if pings else [()] * 4
    return network.push(list(ids), times, **dict(zip(axes, place, strict=True)), **more)


def run(pings, cuts=(), axes=("x", "y"), **options):
    """Everything that a new network returns for pings that are pushed in parts, then finished."""
    network = ProximityNetwork(**options)
    parts = [pings[first:last] for first, last in pairwise([0, *cuts, len(pings)])]
    return Results.joined([*(push(network, part, axes) for part in parts), network.finish()])


def assert_close(found, expected, tolerance=1e-7):
    assert len(found) == len(expected)
    for row, wanted in zip(found, expected, strict=True):
        assert row == pytest.approx(tuple(wanted), abs=tolerance)


def assert_sweep_is_right(results, nodes=()):
    """The five tables of the sweep follow from the `contacts` table."""
    found = sorted_tables(results)
    expected = oracle.tables(found.pop("contacts"), nodes)
    assert_close(found.pop("nodes"), expected.pop("nodes"))
    assert found == expected


def wanderers(seed, count=12, seconds=40, side=60, lattice=False):
    """Pings in time order, with gaps, spikes, duplicates and conflicts.

    On the lattice, many changes fall on one instant, and many distances are exactly 5 or 10.
    """
    random, pings = np.random.default_rng(seed), []
    for name in range(count):
        time, point = random.uniform(0, 5), random.uniform(0, side, 2)
        while time < seconds:
            seen = point + 5000 * (random.random() < 0.03)
            ping = (
                (math.floor(time), *(seen // 5 * 5).tolist()) if lattice else (time, *seen.tolist())
            )
            pings += [(name, *ping)] * random.choice([1, 2], p=[0.95, 0.05])
            if random.random() < 0.05:
                pings.append((name, ping[0], ping[1] + 5, ping[2] - 5))
            time += random.choice([1, 2, 4, 9], p=[0.5, 0.3, 0.15, 0.05])
            point = np.clip(point + random.normal(0, 5, 2) * (random.random() < 0.7), 0, side)
    return sorted(pings, key=lambda ping: ping[1])
