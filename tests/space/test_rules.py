import json
from datetime import date
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyproj
import pytest

from tidewalk import ProximityNetwork
from tidewalk.errors import InputError
from tidewalk.space.tables import Results

from . import rules_oracle as oracle
from .drive import assert_close, assert_sweep_is_right, rows, wanderers

each_motion = pytest.mark.parametrize("motion", ["linear", "hold"])
ZONES = {"exclude": (10, 22), "include": (5, 28)}


def square(low, high):
    return [[low, low], [high, low], [high, high], [low, high], [low, low]]


def polygon_file(folder, *rings):
    geometry = {"type": "Polygon", "coordinates": rings}
    feature = {"type": "Feature", "properties": {}, "geometry": geometry}
    path = folder / "zone.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    return path


def with_attributes(pings, seed):
    """Attributes that last for some pings, and change in the middle of contacts."""
    random, latest, labelled = np.random.default_rng(seed), {}, []
    choices = {"team": ["x", "x", "x", 7, "7", None], "role": list("abcd"), "sog": [0, 1.5, "1", 3]}
    for ping in pings:
        own = dict(latest.get(ping[0], {}))
        for name, values in choices.items():
            if name not in own or random.random() < 0.12:
                own[name] = values[random.integers(len(values))]
        latest[ping[0]] = own
        labelled.append((*ping, own))
    return labelled


def push(network, pings):
    ids, times, x, y, attributes = zip(*pings, strict=True) if pings else [()] * 5
    columns = {name: [each[name] for each in attributes] for name in network.options.attributes}
    return network.push(list(ids), times, x=x, y=y, attributes=columns)


def label_of(rules):
    def label(ping):
        _, _, x, y, attributes = ping
        inside = {
            name: low <= x <= high and low <= y <= high for name, (low, high) in ZONES.items()
        }
        values = [
            attributes[name] for name in (*rules.get("same", ()), *rules.get("different", ()))
        ]
        fails = None in values or ("where" in rules and float(attributes["sog"]) >= 2)
        fails |= ("exclude" in rules and inside["exclude"]) or (
            "include" in rules and not inside["include"]
        )
        return None if fails else ("passes", *map(str, values))

    return label


def may_meet(rules):
    cut = 1 + len(rules.get("same", ()))
    return lambda a, b: a[:cut] == b[:cut] and all(map(str.__ne__, a[cut:], b[cut:]))


RULES = {
    "none": {},
    "same": {"same": ["team"]},
    "different": {"different": ["role"]},
    "where": {"where": "sog < 2"},
    "include": {"include": True},
    "all": {"same": ["team"], "different": ["role"], "where": "sog < 2", "exclude": True},
}


def with_zones(rules, folder):
    return {
        key: polygon_file(folder, square(*ZONES[key])) if value is True else value
        for key, value in rules.items()
    }


@each_motion
@pytest.mark.parametrize("lattice", [False, True], ids=["anywhere", "lattice"])
@pytest.mark.parametrize("name", RULES)
def test_contacts_and_their_details_equal_the_oracle(name, lattice, motion, tmp_path):
    rules, seed = RULES[name], len(name)
    pings = with_attributes(wanderers(seed, count=16, seconds=60, side=30, lattice=lattice), seed)
    network = ProximityNetwork(
        radius=10,
        max_gap=4,
        motion=motion,
        triangles=True,
        details=True,
        **with_zones(rules, tmp_path),
    )
    results = push(network, pings) + network.finish()
    tracks = dict(oracle.labelled_spans(pings, 4, motion, label_of(rules)))
    expected = sorted(oracle.contacts(tracks, 10, may_meet(rules)))
    assert len(expected) > 10
    found = sorted(rows(results.contacts), key=lambda row: row[:3])
    assert_close([(*row[:4], row[8]) for row in found], [row[:5] for row in expected])
    for (a, b, start, end, *_, least, time, cause), wanted in zip(found, expected, strict=True):
        assert start <= time <= end and cause in wanted[5]
        assert oracle.distance_at(tracks, a, b, time) <= least + 1e-6
    assert {row[-1] for row in found} == {"distance", "silence", *(["rule"] if rules else [])}
    results.contacts = {name: results.contacts[name] for name in ("a", "b", "start", "end")}
    assert_sweep_is_right(results, {ping[0] for ping in pings})


@each_motion
@pytest.mark.parametrize("seed", range(4))
def test_no_bit_depends_on_disorder_batches_or_restores(seed, motion, tmp_path):
    options = with_zones(RULES["all"], tmp_path) | {"radius": 15, "max_gap": 4, "motion": motion}
    options |= {"details": True, "lateness": 5}
    pings = with_attributes(wanderers(seed, count=40, lattice=seed % 2), seed)
    whole = ProximityNetwork(**options)
    expected = (push(whole, pings) + whole.finish()).contacts.to_polars().sort("a", "b", "start")

    random, network, calls = (
        np.random.default_rng(seed),
        ProximityNetwork(**options, events=True),
        [],
    )
    options["exclude"].unlink()  # a stored state needs no file
    shuffled = sorted(pings, key=lambda ping: ping[1] + random.uniform(0, 5))
    for first, last in pairwise([0, *np.sort(random.integers(0, len(pings), 40)), len(pings)]):
        calls.append(push(network, shuffled[first:last]))
        network = ProximityNetwork.from_state(network.state())
    results = Results.joined([*calls, network.finish()])
    found = results.contacts.to_polars().sort("a", "b", "start")
    # On the lattice, two objects may leave at one instant for different causes.
    compared = [name for name in found.columns if name != "ended_by" or not seed % 2]
    assert len(found) > 50 and found[compared].equals(expected[compared])
    ends = results.contact_events.to_polars().filter(op="end").sort("a", "b", "start")
    details = ["min_distance", "closest_time", "ended_by"]
    assert ends[details].equals(found[details])


def side_by_side(values, **options):
    """The contacts of two objects that stand together, with one value of `v` for each ping."""
    network, count = ProximityNetwork(radius=10, max_gap=5, **options), len(values)
    ids, times = np.arange(count) % 2, np.arange(count) // 2
    pushed = network.push(ids, times, x=ids, y=ids, attributes={"v": values})
    return [row[2:] for row in rows((pushed + network.finish()).contacts)], network


def test_a_failing_ping_is_never_bridged():
    contacts, network = side_by_side([0, 0, 0, 0, 9, 0, 0, 0, 0, 0], where="v < 2")
    assert contacts == [(0, 1), (3, 4)] and network.stats()["ruled_out"] == 1


def test_a_held_contact_goes_on_through_new_labels_that_allow_it():
    assert side_by_side([*"aabbcdee"], same="v", motion="hold")[0] == [(0, 2), (3, 8)]


@pytest.mark.parametrize(
    "values",
    [
        [7, "7", 7.0, np.int8(7)],
        np.full(4, 7.0),
        pl.Series([Decimal("7.00")] * 4),
        pd.Series([7] * 4, dtype="Int64"),
        pd.Series(["7"] * 4, dtype="category"),
        pl.Series(["7"] * 4, dtype=pl.Categorical),
        np.array(["7"] * 4),
    ],
    ids=lambda values: type(values).__name__,
)
@pytest.mark.parametrize("rule", [{"same": "v"}, {"where": "v = '7'"}, {"where": "v IN (6, 7)"}])
def test_a_value_means_the_same_in_any_type(values, rule):
    assert side_by_side(values, **rule)[0] == [(0, 1)]


@pytest.mark.parametrize("blank", [None, "", " ", float("nan")])
@pytest.mark.parametrize("rule", [{"same": "v"}, {"different": "v"}, {"where": "v <> 'a'"}])
def test_a_blank_meets_nobody_and_is_told(blank, rule):
    contacts, network = side_by_side([blank] * 4, **rule)
    assert contacts == [] and network.advice() == "no ping has had a value for 'v'; check that name"


@pytest.mark.parametrize(
    ("where", "attributes", "passes"),
    [
        ("a < b", {"a": "9", "b": "10"}, True),
        ("a <> b", {"a": "x", "b": "y"}, True),
        ("a < b AND c LIKE 'bu%'", {"a": "9", "b": "10", "c": "bus"}, True),
        ("a", {"a": "TRUE"}, True),
        ("a AND NOT b", {"a": True, "b": "false"}, True),
        ("a = true", {"a": False}, False),
        ("a IS NULL", {"a": ""}, True),
        ("a IS NULL", {"a": "bus"}, False),
        ("a = '007'", {"a": "007"}, True),
        ("a < 2", {"a": " 1.5 "}, True),
        ("a > 2", {"a": "NaN"}, False),
        ("upper(a) = 'BUS' AND abs(b) < 2", {"a": "bus", "b": "-1"}, True),
        ("CAST(a AS INT) > 1", {"a": "1e30"}, False),
        ("a >= '2020-01-02'", {"a": date(2020, 1, 2)}, True),
        ("CASE WHEN a < 1 THEN 1 ELSE 0 END = 1 AND b = 1", {"a": 0, "b": True}, True),
        ("a IS NULL AND b IS NULL", {"a": pd.NA, "b": pd.NaT}, True),
        ("trip.route = 'a.b' AND \"x y\" > 0.5", {"trip.route": "a.b", "x y": 1}, True),
        ("a = ANY(['x', 'y'])", {"a": "y"}, True),
        ("id <> 5 AND x < 1", {}, True),
    ],
)
def test_the_condition_decides_what_is_a_number(where, attributes, passes):
    network = ProximityNetwork(radius=1, max_gap=1, where=where)
    network.push([1], [0], x=[0], y=[0], attributes={k: [v] for k, v in attributes.items()})
    assert network.stats()["ruled_out"] == (not passes)


@pytest.mark.parametrize("column", [np.array, pd.Series, pl.Series])
def test_single_precision_keeps_its_digits(column):
    values = column(np.full(4, 0.1, np.float32))
    assert side_by_side(values, where="v <= 0.1")[0] == [(0, 1)]


def test_a_list_is_no_value():
    with pytest.raises(InputError, match="'v' holds lists or objects"):
        side_by_side(pl.Series([[1]] * 4), same="v")


def test_a_rule_sees_a_frame_s_time_in_seconds():
    network = ProximityNetwork(radius=1, max_gap=1, where="time > 86400")
    days = [date(1970, 1, 2), date(1970, 1, 3)]
    network.push(pl.DataFrame({"id": [1, 2], "time": days, "x": 0, "y": 0}))
    assert network.stats()["ruled_out"] == 1


def test_values_that_are_no_numbers_are_told():
    _, network = side_by_side(["1", "1,5", "1", ""], where="v < 2")
    assert network.advice() == "1 values of 'v' are not numbers, so `where` took them as blank"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "sog <"}, "where: 'sog <' is no condition"),
        ({"where": "nothing(sog) < 2"}, "is no condition"),
        ({"where": "sog < 2 AND sog <> 'x'"}, "both with text and with numbers"),
        ({"where": "sog > avg(sog)"}, "depends on other pings"),
        ({"where": "type ~ '('"}, "regex"),
        ({"where": "sog + 1"}, "is not true or false"),
        ({"where": "'type' = 'AtoN'"}, "names no attribute"),
        ({"where": " OR ".join(["a=1"] * 1400)}, "too many terms"),
        ({"same": "a,b", "different": ["b"]}, "'b' is in same too"),
        ({"where": "0 < sog < 2"}, "chains two comparisons"),
        ({"where": "sog < 2 moored"}, "stray word"),
        ({"where": "time > '2020-06-30'"}, "epoch seconds"),
        ({"where": "time > TIMESTAMP '2020-06-30 00:10:00'"}, "epoch seconds"),
        ({"where": "CAST(a AS DATE) > DATE '2020-01-01'"}, "ISO 8601"),
        ({"same": "*"}, "is a pattern"),
        ({"same": "a,"}, "same.1"),
        ({"include": "nowhere.geojson"}, "include: cannot read nowhere.geojson"),
    ],
)
def test_a_wrong_rule_is_one_line(options, cause):
    with pytest.raises(InputError, match=cause) as raised:
        ProximityNetwork(radius=1, max_gap=1, **options)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<kml/>", "as GeoJSON"),
        ('{"type": "Nothing"}', "as GeoJSON"),
        ('{"type": "Point", "coordinates": [0, 0]}', "holds a Point"),
        ('{"type": "FeatureCollection", "features": []}', "holds no polygon"),
        ('{"type": "Polygon", "coordinates": [[[0,0],[1,1],[1,0],[0,1],[0,0]]]}', "Self-inters"),
        ('{"type": "Polygon", "coordinates": [[[0,0],[1,1],[1,0]]]}', "closed"),
    ],
)
def test_a_bad_polygon_file_is_one_line(content, cause, tmp_path):
    (tmp_path / "zone.json").write_text(content)
    with pytest.raises(InputError, match=f"^exclude: .*zone.json.*{cause}[^\n]*$"):
        ProximityNetwork(radius=1, max_gap=1, exclude=tmp_path / "zone.json")


def test_only_the_geometries_of_features_matter(tmp_path):
    plain, untidy = polygon_file(tmp_path, square(0, 1)), tmp_path / "untidy.geojson"
    zone = json.loads(plain.read_text())
    zone["features"][0]["properties"] = {"depth": float("nan")}
    zone["features"].append({"type": "Feature", "properties": {}, "geometry": None})
    untidy.write_text(json.dumps(zone))
    one, other = (ProximityNetwork(radius=1, max_gap=1, include=each) for each in (plain, untidy))
    assert one.options == other.options


def test_a_zone_has_longitude_first_and_may_have_holes(tmp_path):
    ring, hole = (
        [[lon, lat + 40] for lon, lat in corners] for corners in (square(10, 22), square(15, 17))
    )
    zone = polygon_file(tmp_path, ring, hole)
    zone.write_text(zone.read_text(), encoding="utf-16")
    network = ProximityNetwork(radius=1, max_gap=1, include=zone)
    network.push(
        ["in", "edge", "hole", "swapped"], [0] * 4, lat=[51, 50, 56, 11], lon=[11, 10, 16, 51]
    )
    assert sorted(network.snapshot().objects["node"]) == ["edge", "in"]


def test_a_frame_gives_its_attributes_and_the_present_follows_the_rules():
    frame = pl.DataFrame({"id": [*"abcd"], "time": 0, "x": 0, "y": 0})
    frame = frame.with_columns(trip=pl.struct(route=pl.Series([1, 1, 2, None])))
    network = ProximityNetwork(radius=1, max_gap=9, same="trip.route")
    with pytest.raises(InputError, match=r"need the attribute 'trip\.route'"):
        network.push(frame.drop("trip"))
    network.push(frame)
    snapshot = network.snapshot()
    assert rows(snapshot.contacts) == [("a", "b")] and snapshot.object_count == 3


def test_a_saved_space_takes_a_new_condition_but_not_new_labels():
    network = ProximityNetwork(radius=10, max_gap=5, lateness=0)
    network.push([1, 2, 1, 2], [0, 0, 1, 1], x=[0] * 4, y=[0] * 4)
    with pytest.raises(InputError, match="saved with same"):
        ProximityNetwork.from_state(network.state(), same="v")
    network = ProximityNetwork.from_state(network.state(), where="v = 1")
    pushed = network.push([1, 2], [2, 2], x=[0, 0], y=[0, 0], attributes={"v": [1, 2]})
    assert rows((pushed + network.finish()).contacts) == [(1, 2, 0, 1)]


@each_motion
def test_values_that_churn_for_ever_do_not_fill_memory(motion):
    network = ProximityNetwork(
        radius=1, max_gap=1, max_delay=1, same="trip", motion=motion, details=True
    )
    ids, sizes, calls = np.arange(400), [], []
    for second in range(200):
        trips = {"trip": [f"{second // 2}-{number // 2}" for number in ids]}
        calls.append(
            network.push(ids, ids * 0 + second, x=ids // 4 * 5, y=ids * 0, attributes=trips)
        )
        if second % 10 == 0:
            sizes.append(len((state := network.state()).arrays["rules.last_seen"]))
            network = ProximityNetwork.from_state(state) if second % 70 == 0 else network
    contacts = Results.joined([*calls, network.finish()]).contacts
    assert max(sizes) < 5000  # of 20,000 trips
    assert contacts.rows == (200 if motion == "hold" else 20_000)
    assert (contacts["b"] - contacts["a"] == 1).all() and (contacts["a"] % 2 == 0).all()


def test_the_closest_approach_of_ships_is_right_to_a_centimetre():
    earth, random = pyproj.Geod(ellps="WGS84"), np.random.default_rng(0)
    for miss in (0.5, 5, 50, 450):
        # One lies still, and the other passes on a leg of 5 km, which dips half a metre as a chord.
        lon, lat, heading = -74.0, random.uniform(-70, 70), random.uniform(0, 360)
        *abeam, back = earth.fwd(lon, lat, heading, miss)
        origin, target = (
            earth.fwd(*abeam, back + turn, length)[:2] for turn, length in ((90, 2000), (-90, 3000))
        )
        network = ProximityNetwork(radius=500, max_gap=600, details=True)
        places = {"lon": [lon, origin[0], lon, target[0]], "lat": [lat, origin[1], lat, target[1]]}
        contacts = (
            network.push([1, 2, 1, 2], [0, 0, 500, 500], **places) + network.finish()
        ).contacts
        assert contacts["min_distance"] == pytest.approx([miss], abs=0.01)
        assert contacts["closest_time"] == pytest.approx([200], abs=0.01)
