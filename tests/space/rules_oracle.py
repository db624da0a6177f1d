"""Rules and details at their plainest: every pair of spans, each with its attributes."""

import math
from collections import defaultdict
from itertools import combinations, pairwise

from .oracle import _at, _may_meet, _within, merged


def labelled_spans(pings, max_gap, motion, label_of):
    """Each object's spans with their labels, and why it leaves at the times that it does.

    A ping is (id, time, x, y, attributes), and `label_of` gives None for one that fails.
    """
    tracks = defaultdict(dict)
    for ping in pings:
        name, time, point, label = *ping[:2], list(ping[2:4]), label_of(ping)
        rival = tracks[name].get(time, (point, label))
        tracks[name][time] = min((point, label), rival, key=lambda each: each[0])
        if rival[0] == point and rival[1] != label:
            tracks[name][time] = point, None
    for name, track in tracks.items():
        spans, exits = {}, {}
        for start, end in pairwise([*sorted(track), math.inf]):
            (point, label), (to, next_label) = track[start], track.get(end, (None, None))
            bridged = end <= start + max_gap if motion == "hold" else end - start <= max_gap
            if motion == "hold":
                span, leaves = (start, min(end, start + max_gap), point, point), not next_label
            else:
                span, leaves = (start, end, point, to), label != next_label
            fast = bridged and motion == "linear" and math.dist(point, to) > 350 * (end - start)
            if label and (motion == "hold" or (bridged and not leaves and not fast)):
                spans[start] = span, label
            if leaves or fast or not bridged:
                time = span[1] if motion == "hold" else start
                exits[time] = "rule" if bridged and leaves else "silence"
        yield name, (spans, exits)


def _closest(one, other):
    """The least distance between two spans, and its first instant."""
    start, end = max(one[0], other[0]), min(one[1], other[1])
    before, after = (
        [p - q for p, q in zip(_at(one, time), _at(other, time), strict=True)]
        for time in (start, end)
    )
    drift = [q - p for p, q in zip(before, after, strict=True)]
    closing, squared = (
        -sum(map(math.prod, zip(before, drift, strict=True))),
        sum(d * d for d in drift),
    )
    share = min(max(closing / squared, 0), 1) if squared else 0
    gap = [p + share * d for p, d in zip(before, drift, strict=True)]
    return math.hypot(*gap), start + float(share) * (end - start)


def distance_at(tracks, a, b, time):
    """The least distance at this instant, at which a held object may be in two places."""
    points = [
        [_at(span, time) for span, _ in tracks[name][0].values() if span[0] <= time <= span[1]]
        for name in (a, b)
    ]
    return min(math.dist(p, q) for p in points[0] for q in points[1])


def contacts(tracks, radius, may_meet):
    """Rows of a, b, start, end, the least distance, and the causes that may have ended it."""
    for a, b in combinations(sorted(tracks), 2):
        (one, exits), (other, other_exits), found, forbidden = tracks[a], tracks[b], [], set()
        for p, q in _may_meet(
            *([span for span, _ in each.values()] for each in (one, other)), radius
        ):
            if interval := _within(p, q, radius):
                if may_meet(one[p[0]][1], other[q[0]][1]):
                    found.append((interval, _closest(p, q)[0]))
                else:
                    forbidden.add(interval[0])
        for start, end in merged(interval for interval, _ in found):
            least = min(distance for interval, distance in found if start <= interval[0] < end)
            causes = {each[end] for each in (exits, other_exits) if end in each}
            yield a, b, start, end, least, causes or {"rule" if end in forbidden else "distance"}
