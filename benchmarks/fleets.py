"""Simulated fleets, each an endless stream of one second's pings at a time.

Objects go straight at their own speed and turn back at the sides of a square, whose size gives
each a mean of four others within RADIUS. A batch is a dict of `ProximityNetwork.push`'s arguments.
"""

import itertools
import math
from collections import defaultdict

import numpy as np

RADIUS = 50.0
MEAN_DEGREE = 4
EPOCH = 1_700_000_000.0
CAR_SPEEDS = (5, 15)
WALKING_SPEEDS = (0.5, 1.5)


def side_for(count):
    return math.sqrt(count * math.pi * RADIUS**2 / MEAN_DEGREE)


def fleet(speeds, *, sides=None, origins=0.0, periods=1, synchronised=True, seed=0):
    """Objects with these speeds. Each keeps to a square of its side at its origin (x, y)."""
    random, count = np.random.default_rng(seed), len(speeds)
    sides = side_for(count) if sides is None else sides
    starts = random.random((2, count)) * sides
    headings = random.uniform(0, 2 * math.pi, count)
    velocities = speeds * np.array([np.cos(headings), np.sin(headings)])
    phases = np.zeros(count) if synchronised else random.random(count)
    turns = random.integers(0, periods, count)
    by_phase = np.argsort(phases, kind="stable")
    for second in itertools.count():
        times = second + phases
        x, y = origins + sides - np.abs((starts + velocities * times) % (2 * sides) - sides)
        due = by_phase[(second % periods == turns)[by_phase]]
        yield {"ids": due, "times": EPOCH + times[due], "x": x[due], "y": y[due]}


def _speeds(count, bounds=CAR_SPEEDS):
    return np.random.default_rng(count).uniform(*bounds, count)


def cars(count=10_000, seed=0):
    """5 to 15 m/s, all pinging on the second."""
    return fleet(_speeds(count), seed=seed)


def walkers(count=10_000):
    return fleet(_speeds(count, WALKING_SPEEDS))


def unsynchronised(count=10_000):
    return fleet(_speeds(count), synchronised=False)


def geographic(count=10_000):
    """The cars, in Toronto."""
    for batch in cars(count):
        lat = 43.65 + batch.pop("y") / 111_100
        lon = -79.4 + batch.pop("x") / 80_600
        yield batch | {"lat": lat, "lon": lon}


def string_ids(count=10_000):
    """The cars, with a list of new strings in each batch, as a JSON parser would give."""
    for batch in cars(count):
        yield batch | {"ids": [f"car-{number}" for number in batch["ids"].tolist()]}


def hot_spots(count=10_000):
    """A fifth of the cars keep to ten squares, where they are ten times as dense as usual."""
    spots, side = np.arange(count) % 50, side_for(count)
    crowded, small = spots < 10, side_for(count / 50 / 10)
    corners = np.random.default_rng(1).uniform(0, side - small, (2, 50))
    sides, origins = np.where(crowded, small, side), corners[:, spots] * crowded
    return fleet(_speeds(count), sides=sides, origins=origins)


def mixed_rates(count=10_000):
    """Cars that ping every 1, 5, 15 or 30 seconds, a quarter each, at any moment."""
    return fleet(_speeds(count), periods=np.resize([1, 5, 15, 30], count), synchronised=False)


def with_aircraft(count=10_000):
    """One in five hundred flies at 250 m/s, and pings every ten seconds."""
    flying = np.arange(count) % 500 == 0
    return fleet(np.where(flying, 250, _speeds(count)), periods=np.where(flying, 10, 1))


def with_turnover(count=10_000, stay=60):
    """Cars that each come under a new id after `stay` seconds, and never return under the old."""
    for second, batch in enumerate(cars(count)):
        yield batch | {"ids": batch["ids"] + (second + batch["ids"]) // stay * count}


def _held_back(batches, arrival):
    """The same pings, each in the batch of the second `arrival(ids, second)`."""
    waiting = defaultdict(list)
    for second, batch in enumerate(batches):
        due = arrival(batch["ids"], second)
        for later in np.unique(due).tolist():
            waiting[later].append({name: column[due == later] for name, column in batch.items()})
        parts = waiting.pop(second)
        yield {name: np.concatenate([part[name] for part in parts]) for name in batch}


def with_late_third(count=10_000):
    """A third of the cars' pings arrive 15 s late."""
    return _held_back(unsynchronised(count), lambda ids, second: second + 15 * (ids % 3 == 0))


def with_uploads(count=10_000):
    """One car in a hundred sends its pings only every 20 s, each at its own second."""
    return _held_back(
        unsynchronised(count),
        lambda ids, second: second + (ids % 100 == 0) * ((ids // 100 - second) % 20),
    )
