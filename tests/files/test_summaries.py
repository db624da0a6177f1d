"""The commands' rules, encounters and pairs, in each output."""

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
