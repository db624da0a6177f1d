"""Earlier instants, worked out from the pings that are kept, against the engine's exact ones."""

import math

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.agents.space.events import Events
from tidewalk.agents.space.recent_pings import Pings, RecentPings
from tidewalk.web.space_past import Kept, Past

NO_ROWS = np.zeros(0, np.int64)


def events(ids, times, first, second, *attributes):
    columns = np.array(attributes, object).reshape(len(attributes), len(ids)).T
    numbers = (np.array(each, float) for each in (times, first, second))
    return Events(None, None, None, np.array(ids, object), *numbers, columns)


def past_of(pushed, options, geographic=False, settled=False):
    recent = RecentPings(10_000)
    recent.add(pushed, NO_ROWS)
    options = ProximityNetwork(**options).options
    kept = Kept(recent.blocks(), 0, 1000, False, options, geographic)
    return Past(kept, 0, 1000, settled)


def pairs(snapshot):
    return set(map(frozenset, zip(snapshot.contacts["a"], snapshot.contacts["b"], strict=True)))


@pytest.mark.parametrize("motion", ["linear", "hold"])
@pytest.mark.parametrize("geographic", [False, True])
def test_a_settled_past_has_the_contacts_of_the_exact_table(motion, geographic):
    random = np.random.default_rng(0)
    ids, times = random.integers(30, size=900).astype(str), np.sort(random.uniform(0, 300, 900))
    first, second = random.uniform(0, 300, (2, 900))
    if geographic:
        first, second = 60 + first / 1e5, (second / 1e5 + 359.9985) % 360 - 180  # across 180°
    options = {"radius": 40, "max_gap": 15, "max_speed": 60, "motion": motion}
    space = ProximityNetwork(**options)
    position = dict(zip(("lat", "lon") if geographic else "xy", (first, second), strict=True))
    exact = (space.push(ids, times, **position) + space.finish()).contacts.to_polars()
    past = past_of(events(ids.tolist(), times, first, second), options, geographic, settled=True)
    assert len(exact) > 100
    for time in np.arange(5.0, 300, 7):
        expected = {frozenset(row[:2]) for row in exact.iter_rows() if row[2] < time < row[3]}
        assert pairs(past.at(time).snapshot()) == expected


def test_rules_and_zones_hold_in_the_past():
    pushed = events(
        ["a", "b", "other route", "fast", "in depot", "silent", "late"],
        [20, 20, 20, 20, 20, 5, 26],
        [0, 1, 2, 3, 10, 4, 5],
        [0] * 7,
        ["7", "7", "9", "7", "7", "7", "7"],
        [1, 1, 1, 30, 1, 1, 1],
    )
    depot = "POLYGON ((9 -1, 11 -1, 11 1, 9 1, 9 -1))"
    rules = {"same": ["route"], "where": "speed < 5", "exclude": depot}
    snapshot = past_of(pushed, {"radius": 50, "max_gap": 10} | rules).at(25).snapshot()
    assert set(snapshot.objects["node"]) == {"a", "b", "other route"}
    assert pairs(snapshot) == {frozenset("ab")}


def test_only_the_latest_accepted_pings_are_kept_and_in_few_blocks():
    recent = RecentPings(5000)
    assert recent.whole_from(0, 0, 60) == math.inf
    for second in range(4000):
        recent.add(events(["a", "wrong", "b"], [second] * 3, [0] * 3, [0] * 3), np.array([1]))
        if second == 100:
            assert recent.whole_from(second, 2, 60) == 0
    kept = Pings.joined(recent.blocks())
    assert len(recent.blocks()) <= 5
    assert 3900 < len(kept.ids) <= 5000
    assert (set(kept.ids), kept.times[-1], recent.lacks_earlier) == ({"a", "b"}, 3999, True)
    assert kept.times[0] + 1 < recent.whole_from(3999, 2, 60) < kept.times[0] + 512


def test_of_a_backlog_or_of_one_large_push_only_the_end_is_kept():
    recent, pushed = RecentPings(100), events(["a"] * 300, range(300), [0] * 300, [0] * 300)
    recent.add(pushed, NO_ROWS, lag=100)
    assert (recent.blocks(), recent.lacks_earlier) == ([], True)
    recent.add(pushed, NO_ROWS, lag=99)
    assert Pings.joined(recent.blocks()).times.tolist() == list(range(200, 300))
