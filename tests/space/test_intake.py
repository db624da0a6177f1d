import math
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tidewalk import ProximityNetwork
from tidewalk.errors import InputError
from tidewalk.space.encounters.tables import encounter_columns
from tidewalk.space.tables import COLUMNS, Results

from .drive import push, rows, run, wanderers

START = 1_700_000_000.25
INSTANTS = [datetime.fromtimestamp(START + second, UTC) for second in (0, 0, 9, 9)]
NAIVE = [instant.replace(tzinfo=None) for instant in INSTANTS]
TIMES = {
    "datetimes": INSTANTS,
    "naive datetimes": NAIVE,
    "numpy": np.array(NAIVE, "datetime64[ms]"),
    "pandas": pd.Series(NAIVE),
    "pandas with a zone": pd.Series(INSTANTS).dt.tz_convert("Asia/Tokyo"),
    "a pandas index": pd.DatetimeIndex(INSTANTS),
    "polars": pl.Series(NAIVE).dt.cast_time_unit("ns"),
    "polars with a zone": pl.Series(INSTANTS).dt.convert_time_zone("Asia/Tokyo"),
}


def network(**options):
    return ProximityNetwork(radius=10, max_gap=30, **options)


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_datetimes_of_any_kind_are_the_same_instants(times):
    space = network()
    results = space.push([1, 2, 1, 2], times, x=[0] * 4, y=[0] * 4)
    results += space.advance(datetime(2024, 1, 1))
    assert rows(results.contacts) == [(1, 2, START, START + 9)]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_goes_in_by_usual_or_given_names_and_its_blanks_are_rejected(frame):
    columns = {
        "id": [7, 8, 7, 8, None, 7, 7],
        "time": [*NAIVE, NAIVE[0], None, NAIVE[0]],
        "lat": [50.0] * 6 + [None],
        "lon": [1.0] * 7,
    }
    for names in ({}, {"id": "MMSI", "time": "When", "lat": "Y", "lon": "X"}):
        space, given = network(), frame({names.get(k, k): values for k, values in columns.items()})
        options = {axis: names.get(axis) for axis in ("id", "lat", "lon")}
        results = space.push(given, names.get("time"), **options) + space.finish()
        assert rows(results.contacts) == [(7, 8, START, START + 9)]
        assert [reason[:12] for reason in results.rejected["reason"]] == [
            "the id is bl",
            "the time is ",
            "the position",
        ]


@pytest.mark.parametrize(
    ("ping", "cause"),
    [
        (("a", 0, 91, 181), "out of range"),
        (("a", 0, 0, 0), "latitude 0, longitude 0"),
        (("a", 0, None, 5), "position is blank"),
        (("a", 0, math.inf, 5), "out of range"),
        (("a", math.nan, 5, 5), "time is blank"),
        (("a", -math.inf, 5, 5), "time is out of range"),
        (("a", START * 10, 5, 5), "future"),
        (("", 0, 5, 5), "id is blank"),
        ((1.5, 0, 5, 5), "neither a string nor an integer"),
    ],
)
def test_an_impossible_ping_is_rejected_with_its_cause_and_the_rest_go_on(ping, cause):
    space = network()
    ((row, reason),) = rows(push(space, [("b", 0, 5, 5), ping], ("lat", "lon")).rejected)
    assert row == 1 and cause in reason
    assert space.finish().nodes["node"].tolist() == ["b"]


def test_pings_of_the_other_kind_of_coordinates_are_rejected():
    space = network()
    push(space, [("a", 0, 91, 181)], ("lat", "lon"))
    assert space.coordinates is None
    push(space, [("a", 0, 5, 5)])
    assert "planar" in push(space, [("a", 1, 5, 5)], ("lat", "lon")).rejected["reason"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"ids": [1], "times": [0]}, "either x and y, or lat and lon"),
        ({"ids": [1], "times": [0], "x": [0], "lat": [0]}, "either x and y"),
        ({"ids": [1, 2], "times": [0], "x": [0, 0], "y": [0, 0]}, "one value for each"),
        ({"ids": [1], "times": ["noon"], "x": [0], "y": [0]}, "epoch seconds, or datetimes"),
        ({"ids": "bus", "times": 0, "x": 0, "y": 0}, "must be a column"),
        ({"ids": pl.DataFrame({"name": [1]})}, "no column 'id' for id; it has name"),
    ],
)
def test_a_wrong_column_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        network().push(**arguments)


def test_a_wrong_option_is_refused_by_name():
    with pytest.raises(InputError, match=r"radius: .*; max_gap: Field required"):
        ProximityNetwork(radius=-1)


def test_of_two_pings_at_one_time_the_smaller_coordinates_count():
    pings = [(1, 0, 0, 0), (2, 0, 99, 0), (2, 0, 5, 1), (2, 0, 5, 99)]
    for order in (pings, pings[::-1]):
        assert rows(run(order, radius=10, max_gap=3, motion="hold").contacts) == [(1, 2, 0, 3)]


def test_a_spike_is_a_gap_and_meets_nobody_on_its_way():
    parked = [(name, t, x, 0) for t in range(5) for name, x in (("near", 5), ("far", 2500))]
    spiking = [("car", t, 5000 * (t == 2), 0) for t in range(5)]
    contacts = rows(run(parked + spiking, radius=10, max_gap=3).contacts)
    assert contacts == [("car", "near", 0, 1), ("car", "near", 3, 4)]


def test_a_max_gap_below_the_ping_interval_gets_advice_that_works():
    pings = [(name, t, 0, 0) for t in range(0, 3600, 180) for name in "ab"]
    space = network()
    assert (push(space, pings) + space.finish()).contacts.rows == 0
    assert space.stats()["bridged_share"] == 0
    advised = float(space.advice().split()[-1])
    assert 480 < advised < 600
    space = ProximityNetwork(radius=10, max_gap=advised)
    assert (push(space, pings) + space.finish()).contacts.rows == 1
    assert space.advice() is None


@pytest.mark.parametrize("name", list(Results.__annotations__))
@pytest.mark.parametrize("pings", [[], [(f"n{n}", *rest) for n, *rest in wanderers(0, side=20)]])
def test_every_table_turns_into_a_frame_with_its_declared_columns(name, pings):
    table = run(pings, radius=10, max_gap=4, triangles=True, events=True)[name]
    declared = (COLUMNS | encounter_columns())[name]
    for frame in (table.to_polars(), table.to_pandas()):
        assert list(frame.columns) == [column.name for column in declared]
        assert len(frame) == table.rows
    assert table.to_polars().null_count().row(0) == tuple(table.to_pandas().isna().sum())


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([pd.Timestamp("2020-01-01"), pd.NaT], "blank"),
        (pd.Series(["2020-01-01", "9999-12-31"], dtype="datetime64[us, UTC]"), "future"),
    ],
)
def test_a_placeholder_among_datetimes_is_rejected(times, cause):
    results = ProximityNetwork(radius=1, max_gap=1).push([1, 2], times, x=[0, 0], y=[0, 0])
    [(row, reason)] = rows(results.rejected)
    assert row == 1 and cause in reason


def test_results_from_before_and_after_the_first_string_id_join_as_strings():
    space = ProximityNetwork(radius=1, max_gap=5, motion="hold", events=True)
    results = push(space, [(1, 0, 0, 0), (2, 0, 0, 0)]) + space.advance(9)
    results += push(space, [("a", 10, 0, 0), (2, 10, 0, 0)]) + space.finish()
    members = results.component_events.to_polars()["members"].to_list()
    assert members == [["1", "2"], ["1", "2"], ["2", "a"], ["2", "a"]]
