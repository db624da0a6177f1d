"""Fleets as they really are: with slow links, outages and wrong clocks."""

import functools

import numpy as np

from . import oracle

START = 1_700_000_000
OPTIONS = {"radius": 50, "max_gap": 300}


@functools.cache
def fleet(count=90, minutes=40, interval=60):
    """Pings (id, time, x, y) in time order, of devices that wander and each have a phase."""
    random, rounds, side = np.random.default_rng(count), minutes * 60 // interval, 95 * count**0.5
    steps = random.normal(0, 5 * interval**0.5, (rounds, count, 2))
    places, phases = random.uniform(0, side, (count, 2)) + steps.cumsum(0), random.random(count)
    pings = [
        (f"d{n:03}", START + round(interval * (turn + phases[n]), 2), *places[turn, n].tolist())
        for turn in range(rounds)
        for n in range(count)
    ]
    return sorted(pings, key=lambda ping: ping[1])


def number(ping):
    return int(ping[0][1:])


def arriving(pings, arrival):
    """The pings in the order of `arrival(ping)`, which is when each reaches the space."""
    return sorted(pings, key=arrival)


def with_offsets(pings, offset):
    """The same order, with `offset(device number)` seconds added to each device's times."""
    return [(ping[0], ping[1] + offset(number(ping)), *ping[2:]) for ping in pings]


def upload_time(ping, offline=lambda n: n % 10 == 0):
    """Some phones are offline for 11 minutes, each at another time, and then send all at once."""
    since = START + 300 + 13 * number(ping)
    return since + 660 if offline(number(ping)) and since <= ping[1] < since + 660 else ping[1]


SITUATIONS = {
    "a third 150 s late": lambda: arriving(fleet(), lambda p: p[1] + 150 * (number(p) % 3 == 0)),
    "uploads after 11 minutes": lambda: arriving(fleet(), upload_time),
    "2 of 200 are 3 minutes fast": lambda: with_offsets(fleet(200, 30), lambda n: 180 * (n < 2)),
    "a fifth 45 minutes fast": lambda: with_offsets(fleet(), lambda n: 2700 * (n % 5 == 0)),
    "44 of 90 a day fast": lambda: with_offsets(fleet(), lambda n: 86_400 * (n < 44)),
}


@functools.cache
def situation(name):
    """Its pings in order of arrival, and the oracle's contacts."""
    pings = SITUATIONS[name]()
    return pings, oracle.contacts(pings, **OPTIONS)
