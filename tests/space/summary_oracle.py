"""Encounters and pairs at their plainest, in exact fractions, from a list of contacts."""

from collections import defaultdict
from fractions import Fraction
from itertools import pairwise

from .oracle import merged


def overlap(intervals, since, until):
    return sum(max(min(end, until) - max(start, since), 0) for start, end in intervals)


def _exact(number):
    """A time to the microsecond. Whole numbers are many times as quick as fractions."""
    return int(number) if number == int(number) else round(Fraction(number), 6)


def by_pair(contacts):
    pairs = defaultdict(list)
    for a, b, start, end in sorted(contacts):
        pairs[a, b].append((start, end))
    return pairs


def _spells_at_or_above(intervals, least, window):
    """The closed intervals in which the seconds of contact in the window are `least` or more."""
    corners = sorted({time + shift for each in intervals for time in each for shift in (0, window)})
    sums = [overlap(intervals, time - window, time) for time in corners]
    for (since, before), (until, after) in pairwise(zip(corners, sums, strict=True)):
        # Between two corners the sum is a straight line, with a slope of 1, 0 or -1.
        if max(before, after) >= least:
            yield since + max(least - before, 0), until - max(least - after, 0)


def encounters(contacts, min_duration, within=None):
    """Sorted rows of a, b, start, confirmed, end, seconds."""
    rows, least = [], _exact(min_duration)
    for pair, intervals in by_pair(contacts).items():
        intervals = [(_exact(start), _exact(end)) for start, end in intervals]
        if within is None:
            lasting = [(start, end) for start, end in intervals if end - start >= least]
            rows += [(*pair, start, start + least, end, end - start) for start, end in lasting]
            continue
        for confirmed, end in merged(_spells_at_or_above(intervals, least, _exact(within))):
            start = min(since for since, until in intervals if until > confirmed - within)
            rows.append((*pair, start, confirmed, end, overlap(intervals, start, end)))
    return sorted((*row[:2], *map(float, row[2:])) for row in rows)


def pairs(contacts, borders, presence=None):
    """Sorted rows of the table. `presence` has each object's intervals, if they are known."""
    rows = []
    for (a, b), intervals in by_pair(contacts).items():
        both = presence and [
            (max(one[0], other[0]), min(one[1], other[1]))
            for one in merged(presence[a])
            for other in merged(presence[b])
        ]
        for since, until in pairwise(borders):
            if inside := [each for each in intervals if each[0] < until and since < each[1]]:
                present = [overlap(both, since, until)] if presence else []
                seconds = float(overlap(inside, since, until))
                rows.append((since, a, b, len(inside), seconds, *present))
    return sorted(rows)
