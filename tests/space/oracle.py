"""The space semantics at their plainest: every pair of spans, and a new graph for each instant."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import combinations, pairwise

import networkx as nx
import numpy as np


def spans(pings, max_gap, motion, max_speed):
    """Each object's (start, end, origin, target), from (id, time, x, y) in any order."""
    tracks = defaultdict(dict)
    for name, time, *point in pings:
        tracks[name][time] = min(point, tracks[name].get(time, point))
    for name, track in tracks.items():
        times, found = sorted(track), []
        for start, end in pairwise([*times, math.inf]):
            if motion == "hold":
                found.append((start, min(end, start + max_gap), track[start], track[start]))
            elif end - start <= max_gap:
                speed = math.dist(track[start], track[end]) / (end - start)
                if speed <= max_speed:
                    found.append((start, end, track[start], track[end]))
        yield name, found


def _at(span, time):
    start, end, origin, target = span
    share = (Fraction(time) - Fraction(start)) / (Fraction(end) - Fraction(start))
    return [
        Fraction(p) + (Fraction(q) - Fraction(p)) * share
        for p, q in zip(origin, target, strict=True)
    ]


def _within(one, other, radius):
    """The interval in which two spans are in contact. Only the square root is not exact."""
    start, end = max(one[0], other[0]), min(one[1], other[1])
    if start >= end:
        return None
    before, after = (
        [p - q for p, q in zip(_at(one, time), _at(other, time), strict=True)]
        for time in (start, end)
    )
    drift = [q - p for p, q in zip(before, after, strict=True)]
    a, b = sum(d * d for d in drift), sum(p * d for p, d in zip(before, drift, strict=True))
    c = sum(p * p for p in before) - Fraction(radius) ** 2
    if a == 0:
        return (start, end) if c <= 0 else None
    if b * b - a * c <= 0:
        return None
    root = math.sqrt(b * b - a * c)
    first = start if c <= 0 else start + (end - start) * (-b - root) / a
    last = end if a + 2 * b + c <= 0 else start + (end - start) * (-b + root) / a
    first, last = max(first, start), min(last, end)
    return (first, last) if last - first > 1e-12 else None


def merged(intervals):
    result = []
    for start, end in sorted(intervals):
        if result and start <= result[-1][1]:
            result[-1][1] = max(result[-1][1], end)
        else:
            result.append([start, end])
    return result


def _may_meet(spans, others, radius):
    """Exact fractions are slow, so leave out the pairs that no time or no box has in common."""
    if not (spans and others):
        return []
    one, other = (np.array([(s, e, *p, *q) for s, e, p, q in each]) for each in (spans, others))
    one, other = one[:, None], other[None]
    wanted = (one[..., 0] < other[..., 1]) & (other[..., 0] < one[..., 1])
    for axis in (slice(2, None, 2), slice(3, None, 2)):
        wanted &= one[..., axis].min(-1) <= other[..., axis].max(-1) + 2 * radius
        wanted &= other[..., axis].min(-1) <= one[..., axis].max(-1) + 2 * radius
    return [(spans[i], others[j]) for i, j in np.argwhere(wanted)]


def contacts(pings, radius, max_gap, motion="linear", max_speed=350):
    tracks = dict(spans(pings, max_gap, motion, max_speed))
    return [
        (a, b, start, end)
        for a, b in combinations(sorted(tracks), 2)
        for start, end in merged(
            filter(None, (_within(*two, radius) for two in _may_meet(tracks[a], tracks[b], radius)))
        )
    ]


def graph_at(contacts, time):
    return nx.Graph((a, b) for a, b, start, end in contacts if start <= time < end)


def _named(pieces, former, last_id):
    """Give ids to an instant's components, by the rule in docs/space.md."""
    claims = defaultdict(list)
    for number, members in former.items():
        if heirs := [piece for piece in pieces if piece & members]:
            heir = min(heirs, key=lambda piece: (-len(piece & members), min(piece & members)))
            claims[heir].append((-len(heir & members), number))
    named = {min(claim)[1]: piece for piece, claim in claims.items()}
    return named | dict(enumerate(sorted(set(pieces) - set(claims), key=min), last_id + 1))


def tables(contacts, nodes=()):
    """The other five tables, as sorted rows."""
    facts = {
        name: defaultdict(list) for name in ("degrees", "triangles", "components", "memberships")
    }
    counts = Counter(node for contact in contacts for node in contact[:2])
    totals = {node: [counts[node], 0, 0, 0] for node in {*nodes, *counts}}
    named, last_id = {}, 0
    for span in pairwise(sorted({time for contact in contacts for time in contact[2:]})):
        graph, seconds = graph_at(contacts, span[0]), span[1] - span[0]
        named = _named(list(map(frozenset, nx.connected_components(graph))), named, last_id)
        last_id = max([last_id, *named])
        for node, degree in graph.degree:
            facts["degrees"][node, degree].append(span)
            totals[node][1] += degree * seconds
        for corners in nx.all_triangles(graph):
            facts["triangles"][tuple(sorted(corners))].append(span)
            for node in corners:
                totals[node][2] += seconds
        for number, members in named.items():
            facts["components"][number, members].append(span)
            for node in members:
                facts["memberships"][node, number].append(span)
                totals[node][3] += (len(members) - 1) * seconds

    def rows(name):
        return [(key, span) for key, spans in facts[name].items() for span in merged(spans)]

    return {
        "degrees": sorted((node, *span, degree) for (node, degree), span in rows("degrees")),
        "triangles": sorted((*key, *span) for key, span in rows("triangles")),
        "components": sorted((key[0], *span, len(key[1])) for key, span in rows("components")),
        "memberships": sorted((*key, *span) for key, span in rows("memberships")),
        "nodes": sorted((node, *values) for node, values in totals.items()),
    }
