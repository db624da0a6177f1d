"""Contacts in real files by comparing every two spans that overlap in time, with no engine."""

from collections import defaultdict
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import polars as pl
from pyproj import Transformer

TO_SPACE = Transformer.from_crs("EPSG:4326", "EPSG:4978")


def spans(pings, max_gap):
    """(start, end, id, label, origin, target), by start. A ping with no label fails the rules."""
    axes = ["lat", "lon"] if "lat" in pings.columns else ["x", "y"]
    pings = pings.sort("id", "time", *axes).unique(
        ["id", "time"], keep="first", maintain_order=True
    )
    first, second = (pings[axis].to_numpy() for axis in axes)
    points = (first, second, 0 * first)
    points = np.column_stack(TO_SPACE.transform(*points) if "lat" in axes else points)
    listed = zip(pings["id"], pings["label"], pings["time"], points, strict=True)
    found = [
        (one[2], other[2], *one[:2], one[3], other[3])
        for one, other in pairwise(listed)
        if one[:2] == other[:2] and one[1] is not None and other[2] - one[2] <= max_gap
    ]
    return sorted(found, key=lambda span: span[0])


def _pieces(spans, radius):
    """For each two spans of one label: the pair, the label, and their time within the radius."""
    start, end, name, label, origin, target = map(np.array, zip(*spans, strict=True))
    speed = (target - origin) / (end - start)[:, None]
    for one in range(len(spans)):
        others = np.arange(one + 1, start.searchsorted(end[one]))
        others = others[label[others] == label[one]]
        since, until = start[others], np.minimum(end[others], end[one])
        gap = origin[others] - origin[one] - speed[one] * (since - start[one])[:, None]
        drift = speed[others] - speed[one]
        # Two that keep their distance are given a drift too small to matter.
        rate = np.maximum((drift * drift).sum(1), 1e-30)
        nearest = -(gap * drift).sum(1) / rate
        slack = radius**2 - ((gap + drift * nearest[:, None]) ** 2).sum(1)
        reach = np.sqrt(slack.clip(0) / rate)
        first, last = (
            np.maximum(since + nearest - reach, since),
            np.minimum(since + nearest + reach, until),
        )
        for n in np.flatnonzero(first < last):
            when = np.clip(nearest[n], first[n] - since[n], last[n] - since[n])
            place = origin[one] + speed[one] * (first[n] - start[one])
            place += (gap[n] + drift[n] * (first[n] - since[n])) / 2
            closest = np.linalg.norm(gap[n] + drift[n] * when)
            pair = sorted([name[one].item(), name[others[n]].item()])
            yield (*pair, label[one].item()), (first[n], last[n], closest, place.tolist())


def contacts(spans, radius):
    """Sorted contacts, each with the `place` of its start in space, and its `closest` metres."""
    by_pair, found = defaultdict(list), []
    for key, piece in _pieces(spans, radius):
        by_pair[key].append(piece)
    for (a, b, label), pieces in by_pair.items():
        last = None
        for start, end, closest, place in sorted(pieces):
            if last is None or start > last.end:
                last = SimpleNamespace(
                    a=a, b=b, label=label, start=start, place=place, closest=closest
                )
                found.append(last)
            last.end, last.closest = end, min(last.closest, closest)
    return sorted(found, key=lambda contact: (contact.a, contact.b, contact.start))


def epoch(column, pattern):
    return pl.col(column).str.to_datetime(pattern).dt.epoch("s")
