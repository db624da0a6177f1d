"""Encounters and pairs of pings: against the oracle, in any batches, and across restores."""

import math
from itertools import pairwise

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.core.state import State
from tidewalk.errors import InputError
from tidewalk.space.tables import Results

from . import oracle, summary_oracle, test_rules
from .drive import assert_close, push, rows, run, wanderers
from .test_malformed import changed_columns

MOTIONS = ["linear", "hold"]
RULES = {"same": ["team"], "different": ["role"]}
KEY = ["a", "b", "confirmed"]
CLOSEST = "min_distance closest_time"


def streamed(pings, seed, push=push, **options):
    """Each call's results, for pings in random batches, with the network restored now and then."""
    random = np.random.default_rng(seed)
    network = ProximityNetwork(events=True, **options)
    twin, calls = ProximityNetwork.from_state(network.state()), []
    for first, last in pairwise([0, *sorted(random.integers(0, len(pings), 15)), len(pings)]):
        if random.random() < 0.3:
            network = ProximityNetwork.from_state(network.state())
        calls.append(push(network, pings[first:last]))
        assert summaries(calls[-1]) == summaries(push(twin, pings[first:last]))
    return [*calls, network.finish()]


def summaries(results):
    return [repr(rows(results[name])) for name in ("pairs", "encounters", "encounter_events")]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("motion", MOTIONS)
def test_pairs_are_the_oracles_in_any_batches(motion, seed):
    pings = wanderers(seed, count=8, seconds=80, side=40, lattice=seed % 2)
    options = {"radius": 12, "max_gap": 4, "motion": motion, "every": 5 + 3 * seed}
    whole = run(pings, **options)
    presence = {
        name: [span[:2] for span in spans] for name, spans in oracle.spans(pings, 4, motion, 350)
    }
    borders = range(0, 120, options["every"])
    expected = summary_oracle.pairs(rows(whole.contacts), borders, presence)
    assert_close(rows(whole.pairs), expected)

    calls = streamed(pings, seed, lateness=1, max_delay=2, **options)
    assert sum(call.pairs.rows > 0 for call in calls) > 2
    assert rows(Results.joined(calls).pairs) == rows(whole.pairs)


def test_a_window_comes_out_once_it_is_settled_though_its_contact_goes_on():
    space = ProximityNetwork(radius=1, max_gap=30, lateness=math.inf, every="1m")
    push(space, [(name, time, 0, 0) for time in range(10, 131, 20) for name in "ba"])
    assert space.advance(70).pairs.rows == 0
    assert rows(space.advance(71).pairs) == [(0, "a", "b", 1, 50, 50)]
    assert rows(space.finish().pairs) == [(60, "a", "b", 1, 60, 60), (120, "a", "b", 1, 10, 10)]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("motion", MOTIONS)
def test_encounters_are_the_oracles_in_any_batches(motion, seed):
    least, within = [(2, None), (0, None), (3, 8), (5, 30)][seed // 2]
    pings = wanderers(seed, count=12, seconds=80, side=25, lattice=seed % 2)
    pings = test_rules.with_attributes(pings, seed)
    options = {"radius": 12, "max_gap": 4, "motion": motion, "same": "team", "different": "role"}
    options |= {"min_duration": least, "within": within, "details": True, "every": 20}
    space = ProximityNetwork(**options)
    whole = test_rules.push(space, pings) + space.finish()
    contacts, found = whole.contacts.to_polars(), whole.encounters.to_polars()
    expected = summary_oracle.encounters(contacts[:, :4].rows(), least, within)
    assert len(expected) > 5
    assert_close(sorted(found[:, :6].rows()), expected, 1e-5)

    tracks = test_rules.oracle.labelled_spans(pings, 4, motion, test_rules.label_of(RULES))
    tracks = {name: list(spans.values()) for name, (spans, _) in tracks}
    for row in found.to_dicts():
        own = contacts.filter(a=row["a"], b=row["b"]).sort("start").to_dicts()
        own = [each for each in own if row["start"] <= each["start"] and each["end"] <= row["end"]]
        closest = min(own, key=lambda each: each["min_distance"])
        for source, names in ((own[0], "start x y"), (own[-1], "ended_by"), (closest, CLOSEST)):
            assert all(row[name] == source[name] for name in names.split())
        for end in "ab":
            label = next(label for span, label in tracks[row[end]] if row["start"] < span[1])
            assert label[1:] == (row["team"], row[f"role_{end}"])

    live = Results.joined(
        streamed(pings, seed, test_rules.push, lateness=1, max_delay=2, **options)
    )
    assert live.encounters.to_polars().sort(KEY).equals(found.sort(KEY))
    assert rows(live.pairs) == rows(whole.pairs)
    assert whole.pairs["seconds"].sum() == pytest.approx(
        (contacts["end"] - contacts["start"]).sum()
    )
    events = live.encounter_events.to_polars().sort(KEY, maintain_order=True)
    assert events["op"].to_list() == ["start", "end"] * len(found)
    assert events[1::2].drop("op").equals(found.sort(KEY))
    unknown = ["end", "seconds", "min_distance", "closest_time", "ended_by"]
    assert events[::2].drop("op", *unknown).equals(found.sort(KEY).drop(unknown))
    assert events[::2][unknown].null_count().row(0) == (len(found),) * len(unknown)


@pytest.mark.parametrize("motion", MOTIONS)
def test_a_start_comes_as_soon_as_both_have_reported_past_it(motion):
    space = ProximityNetwork(events=True, radius=5, max_gap=60, motion=motion, min_duration="1m")

    def report(name, time):
        return (push(space, [(name, time, 0, 0)]) + space.wait(5)).encounter_events

    for name, time in [("a", 0), ("b", 10), ("a", 50), ("b", 60), ("a", 80), ("b", 69)]:
        assert report(name, time).rows == space.encounters().rows == 0
    assert [row[:5] for row in rows(report("b", 70))] == [("start", "a", "b", 10, 70)]
    assert report("b", 90).rows == 0
    assert space.encounters().to_polars()[:, :6].rows() == [("a", "b", 10, 70, None, None)]


@pytest.mark.parametrize("motion", MOTIONS)
def test_an_encounter_within_a_window_outlasts_a_discard(motion):
    options = {"motion": motion, "min_duration": 10, "within": 100, "every": 1000}
    space = ProximityNetwork(events=True, radius=5, max_gap=5, max_departed=0, history=0, **options)
    calls = [push(space, [(name, time, 0, 0) for time in range(20) for name in "ab"])]
    calls.append(space.discard_unsettled())
    space = ProximityNetwork.from_state(space.state())
    calls.append(push(space, [("c", time, 0, 0) for time in range(30, 400)]))
    results = Results.joined(calls)
    ((*_, end),) = rows(results.contacts)
    assert_close(
        [row[:6] for row in rows(results.encounters)], [("a", "b", 0, 10, end + 90, end)], 1e-6
    )
    assert_close(rows(space.finish().pairs), [(0, "a", "b", 1, end, end)])


def test_what_encounters_mention_is_kept_and_all_else_is_forgotten():
    options = {"same": "trip.id", "min_duration": 2, "within": 600, "every": 100}
    space = ProximityNetwork(radius=5, max_gap=1, max_departed=0, history=0, **options)
    calls, sizes = [], []
    for first in range(0, 6000, 50):
        pings = [
            (f"{name}{trip}", trip + second, 10 * trip, 0, {"trip.id": f"0{trip}"})
            for trip in range(first, first + 50)
            for name in "ab"
            for second in range(3)
        ]
        calls.append(test_rules.push(space, pings) + space.advance(first))
        sizes.append(space.stats()["known_objects"])
    results = Results.joined([*calls, space.finish()])
    expected = [(f"a{trip}", f"b{trip}", trip, f"0{trip}") for trip in range(6000)]
    columns = ["a", "b", "start", "trip.id"]
    assert results.encounters.to_polars()[columns].rows() == expected
    assert space.encounters(10**6).to_polars()[columns].rows() == expected[:-1001:-1]
    assert {row[1:3] for row in rows(results.pairs)} == {row[:2] for row in expected}
    assert max(sizes) < 4000


def test_an_attribute_does_not_take_the_name_of_another_column():
    space = ProximityNetwork(radius=1, max_gap=1, min_duration=0, same="end,k_a", different="k")
    names = list(space.finish().encounters)
    assert names[-4:] == ["attribute_end", "k_a", "attribute_k_a", "k_b"]


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 0, 2**31 - 1])
def test_a_damaged_save_is_refused_or_can_be_finished(value):
    options = {
        "radius": 12,
        "max_gap": 4,
        "max_delay": 2,
        "min_duration": 2,
        "within": 6,
        "every": 25,
    }
    space = ProximityNetwork(**options)
    push(space, wanderers(1, side=30))
    space.advance(35)
    save, refused = space.state(), 0
    own = {key: array for key, array in save.arrays.items() if key.startswith(("enc", "pairs"))}
    assert all(map(len, own.values()))

    def damage(column):
        column[0] = np.array(value).astype(column.dtype)

    with np.errstate(invalid="ignore"):
        damaged = list(changed_columns(State({}, own), damage))
    for _, arrays in damaged:
        try:
            space = ProximityNetwork.from_state(State(save.meta, save.arrays | arrays))
        except InputError:
            refused += 1
        else:
            assert space.finish().encounters.to_polars().height
    assert refused
