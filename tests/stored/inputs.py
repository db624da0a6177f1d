"""The input of the mid-stream samples. Each sample keeps its own copy, so this may change."""

import numpy as np
from pyproj import Proj

from tests.graph.oracle import random_events

START, SECONDS = 1_700_000_000, 48
SPACE = {"radius": 25, "max_gap": 6}
# Over a few hundred metres, distances in this plane and on the Earth differ by under a micrometre.
TO_PLANE = Proj(proj="aeqd", lat_0=40.7, lon_0=-74, ellps="WGS84")


def pings(seed, count=8, side=70):
    """Pings of objects that wander about, in time order. Now and then one is silent for a while."""
    random, found = np.random.default_rng(seed), []
    for number in range(count):
        second, place = random.uniform(0, 2), random.uniform(0, side, 2)
        while second < SECONDS:
            x, y = place.round(2).tolist()
            found.append({"id": f"o{number}", "time": START + round(second, 2), "x": x, "y": y})
            second += random.choice([1, 2, 3, 9], p=[0.55, 0.3, 0.1, 0.05])
            place = np.abs(side - np.abs(side - place - random.normal(0, 7, 2)))
    return sorted(found, key=lambda ping: ping["time"])


def by_arrival(events, delays):
    """The events in lists of two seconds each, where each comes so long after its own time."""
    batches = [[] for _ in range(SECONDS // 2)]
    arrivals = [event["time"] - START + delay for event, delay in zip(events, delays, strict=True)]
    for arrival, event in sorted(zip(arrivals, events, strict=True), key=lambda pair: pair[0]):
        batches[min(int(arrival // 2), len(batches) - 1)].append(event)
    return batches


def ping_batches(seed, disorder=0):
    events = pings(seed)
    delays = np.random.default_rng(seed).uniform(0, disorder, len(events))
    return by_arrival(events, delays)


def with_watermarks_and_late_pings(batches):
    """Add a device whose pings come 14 seconds late, and a watermark now and then.

    The device stands among the others, so a release that accepts one of its pings by mistake
    finds contacts that the oracle does not have.
    """
    for index in (8, 9, 10, 12, 13, 14):
        batches[index].append({"id": "late", "time": START + 2 * index - 14, "x": 35, "y": 35})
    for index in (2, 10, 15):
        batches[index].append({"watermark": START + 2 * index - 1})
    return batches


def edge_batches(seed):
    """Changes of every kind among 24 nodes, with one bad message in each batch."""
    random = np.random.default_rng(seed)
    sizes = [60, *[6] * (SECONDS // 2 - 1)]
    return [[*map(_message, random_events(random, size, 24)), {"bad": 1}] for size in sizes]


def _message(event):
    named = {key: f"n{event[key]}" for key in ("source", "target", "node") if key in event}
    return {key: value for key, value in (event | named).items() if value is not None}


def coordinates(events, geographic):
    """The position arguments of `push`."""
    x, y = ([event[axis] for event in events] for axis in "xy")
    if not geographic:
        return {"x": x, "y": y}
    lon, lat = TO_PLANE(x, y, inverse=True)
    return {"lat": lat, "lon": lon}
