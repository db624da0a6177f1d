"""Wherever a recording is cut, its slices give the rows and the counts of one space."""

import math
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidewalk.errors import TidewalkError
from tidewalk.files.joining import run_through
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.options import SpaceOptions
from tidewalk.space.slices import join
from tidewalk.space.slices.join import Slice, SliceJoin
from tidewalk.space.slices.sweep import SliceSweep
from tidewalk.space.tables import TABLES, Results

from .archives import RULES, START, SUMMARIES, cuts, fleets

COUNTS = ("ruled_out", "duplicates", "too_fast")


def refuse(*rejected):
    raise AssertionError(rejected)


def joined(pings, options, period, batch_rows):
    since, until = period.widened(options.max_gap)
    parts = [
        pings.filter(pl.col("time").is_between(*times, closed="left"))
        for times in pairwise((since, *period, until))
    ]
    legs = []
    space = SliceJoin(options, period, legs.append)
    list(run_through(space, (b for part in parts for b in part.iter_slices(batch_rows)), refuse))
    return space.summary(), legs


def in_slices(pings, options, times, batch_rows):
    sweep, calls = SliceSweep(options, "lat" in pings.columns), []
    for period in map(Slice._make, pairwise([-math.inf, *times, math.inf])):
        calls += sweep.push(*joined(pings, options, period, batch_rows))
    return sweep, [*calls, sweep.finish()]


def outcome(space, calls):
    results = Results.joined(calls)
    tables = {name: results[name].to_polars() for name in (*TABLES, "encounters", "pairs")}
    places = results.places.to_polars().select(pl.all().name.prefix("start_"))
    tables["contacts"] = tables["contacts"].hstack(places)
    rows = {name: table.sort(pl.all()).rows() for name, table in tables.items()}
    stats = space.stats()
    counts = {name: stats.get(name, 0) for name in (*COUNTS, "bridged_share")}
    return rows | counts | {"losses": space.losses(), "advice": space.advice()}


def test_slices_give_what_one_space_gives(long_run, monkeypatch):
    monkeypatch.setattr(join, "LEG_CHANGES", 10)
    found = []

    @settings(max_examples=1500 if long_run else 60)
    @given(
        fleets(),
        cuts(),
        st.sampled_from(["linear", "hold"]),
        st.sampled_from([2, 5, 13.5, 200]),
        st.sampled_from(RULES),
        st.sampled_from(SUMMARIES),
        st.sampled_from([40, 1000]),
    )
    def check(pings, times, motion, max_gap, rules, summaries, batch_rows):
        chosen = {"motion": motion, "max_gap": max_gap, **rules, **summaries}
        options = SpaceOptions(radius=50, lateness=math.inf, history=0, **chosen)
        pings = pings.rename({"route": "@route", "sog": "@sog"})
        space = ProximityNetwork(**options.model_dump())
        expected = outcome(space, list(run_through(space, pings.iter_slices(150), refuse)))
        sliced = outcome(*in_slices(pings, options, times, batch_rows))
        for name, value in expected.items():
            assert sliced[name] == value, name
        spans = [(start, end) for _, _, start, end, *_ in expected["contacts"]]
        found.append(sum(start < cut < end for start, end in spans for cut in times))

    check()
    assert np.count_nonzero(found) > len(found) / 3


def test_slices_that_disagree_about_their_border_are_refused():
    times = [START + second for second in range(20)]
    pings = pl.DataFrame({"id": [1, 2] * 10, "time": times, "x": 0.0, "y": 0.0})
    options = SpaceOptions(radius=50, max_gap=5, lateness=math.inf)
    for before, after in ((pings, pings.filter(id=1)), (pings.filter(id=1), pings)):
        sweep = SliceSweep(options, geographic=False)
        list(sweep.push(*joined(before, options, Slice(-math.inf, START + 10), 100)))
        with pytest.raises(TidewalkError, match="disagree"):
            list(sweep.push(*joined(after, options, Slice(START + 10, math.inf), 100)))
