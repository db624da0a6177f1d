"""The commands' rules, encounters and pairs, in each output."""

import json
from pathlib import Path

import networkx as nx
import polars as pl
import pytest

from .test_reports import MARKUP, Page


def test_sweep_writes_encounters_and_pairs(run, save):
    contacts = save(f"a,b,start,end\n{MARKUP},=1,0,400\n{MARKUP},=1,3000,3700\n7,8,0,899\n")
    flags = "--min-duration 15m --within 2h --every 1h --out out --report"
    said = run("sweep", contacts, *flags.split())
    assert "1 encounter of 1,100 s in all, between 1 pair" in said
    assert pl.read_csv("out/encounters.csv").rows() == [(MARKUP, "'=1", 0, 3500, 7400, 1100)]
    assert pl.read_csv("out/pairs.csv", schema_overrides={"a": pl.String}).rows() == [
        (0, "7", "8", 1, 899, None),
        (0, MARKUP, "'=1", 2, 1000, None),
        (3600, MARKUP, "'=1", 1, 100, None),
    ]
    page = Page("out/report.html")
    assert "1 encounter, each with 15 min or more within 2 h in contact." in page.texts
    assert "img" not in page.tags


def test_pairs_as_graphml_keep_their_ids_and_their_times(run, save):
    names = ["007", "7", "<a & b>\x01"]
    rows = (
        f"{name},2024-03-{day} 23:{m}:01,0,0"
        for name in names
        for day in (30, 31)
        for m in (10, 20)
    )
    flags = "--radius 1 --max-gap 15m --every 1d --time-zone Europe/Copenhagen --graphml --out out"
    run("contacts", save("\n".join(["id,time,x,y", *rows])), *flags.split(), "--metres")
    graph = nx.read_graphml("out/pairs.graphml")
    assert sorted(graph) == ["007", "7", "<a & b>\\x01"]
    assert not graph.is_directed()
    totals = {"contacts": 1, "seconds": 600, "both_present_seconds": 600, "weight": 600}
    windows = [{"window": 1_711_753_200, **totals}, {"window": 1_711_839_600, **totals}]
    assert list(graph["007"]["7"].values()) == windows


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--within 1h", "within: it needs a min_duration"),
        ("--min-duration soon", "min_duration: 'soon' is not a duration"),
        ("--every 1M", "every: give a second or more"),
        ("--graphml", "needs --every"),
    ],
)
@pytest.mark.parametrize("command", ["sweep", "contacts --radius 1"])
def test_a_wrong_flag_is_one_line_before_any_reading(run, save, command, flags, cause):
    said = run(*command.split(), save("no table"), *flags.split(), "--out", "out", fails=True)
    assert cause in said
    assert said.count("\n") == 1


@pytest.mark.parametrize(
    ("case", "flags", "seconds", "left_out"),
    [
        ("floors.csv", ["--radius", 2, "--same", "floor"], "1,200", False),
        ("buoy.csv", ["--radius", 500, "--where", "\"Type of mobile\" <> 'AtoN'"], "10,800", True),
    ],
)
def test_a_rule_removes_a_contact_that_is_none(run, case, flags, seconds, left_out):
    command = ["contacts", Path(__file__).parent / "cases" / case, "--out", "out"]
    assert f"1 contact of {seconds} s" in run(*command, *flags[:2])
    said = run(*command, *flags)
    assert "0 contacts" in said
    assert ("pings that the rules left out" in said) == left_out


def test_a_rule_sees_a_file_s_time_in_seconds(run, save):
    path = save("id,time,x,y\n1,1970-01-01 00:01,500,0\n1,1970-01-01 00:02,500,0\n")
    said = run("contacts", path, "--radius", 1, "--where", "time > 60", "--out", "out")
    assert "pings that the rules left out: 1\n" in said


def test_every_zone_that_is_given_counts(run, save):
    flags = []
    for x in (500, 600):
        ring = [[x, 0], [x + 1, 0], [x, 1], [x, 0]]
        zone = json.dumps({"type": "Polygon", "coordinates": [ring]})
        flags += ["--exclude", save(zone, f"{x}.geojson")]
    path = save("id,time,x,y\n1,0,500,0\n2,0,600,0\n3,0,700,0\n")
    said = run("contacts", path, "--radius", 1, *flags, "--out", "out")
    assert "pings that the rules left out: 2\n" in said


def test_attribute_values_stay_text_in_every_output(run, save):
    pings = [
        f"{n},{time},5,5,007,{kind},1"
        for time in (0, 90)
        for n, kind in enumerate([MARKUP, "=1+1"])
    ]
    path = save("\n".join(["id,time,lat,lon,trip.route,kind,sog", *pings]))
    flags = "--radius 9 --same trip.route --different kind --where sog<2 --where sog>0"
    flags += " --max-gap 2m --min-duration 1m --details --geojson --report --out out"
    assert "1 encounter of 90 s" in run("contacts", path, *flags.split())
    run("contacts", path, *flags.split(), "--format", "parquet")
    values = {"trip.route": "007", "kind_a": MARKUP, "kind_b": "=1+1"}
    assert pl.read_parquet("out/encounters.parquet")[list(values)].to_dicts() == [values]
    assert Path("out/encounters.csv").read_text().endswith(f",silence,007,{MARKUP},'=1+1\n")
    assert set(values.values()) <= set(Page("out/report.html").texts)
    assert "img" not in Page("out/report.html").tags

    contact, encounter = (
        json.loads(Path(f"out/{name}.geojson").read_text())["features"][0]
        for name in ("contacts", "encounters")
    )
    assert contact["geometry"] == encounter["geometry"] == {"type": "Point", "coordinates": [5, 5]}
    confirmed = {"confirmed": "1970-01-01T00:01:00.000Z"}
    assert encounter["properties"] == contact["properties"] | confirmed | values
    assert pl.read_csv("out/contacts.csv")["min_distance", "ended_by"].rows() == [(0, "silence")]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--where", "sog <"], "where: 'sog <' is no condition"),
        (
            ["--where", "speed < 2"],
            "no column 'speed', which an option names; the columns are id, t,",
        ),
        (["--same", "sog", "--different", "sog"], "nobody could meet"),
        (["--exclude", "nowhere.geojson"], "nowhere.geojson"),
        (["--include", "data.csv"], "include: "),
    ],
)
def test_a_wrong_rule_is_one_line_and_nothing_is_written(run, save, flags, cause):
    path = save("id,t,x,y,sog\n1,0,500,0,1\n")
    said = run("contacts", path, "--radius", 1, *flags, "--out", "out", fails=True)
    assert cause in said
    assert said.count("\n") == 1
    assert not Path("out").exists()
