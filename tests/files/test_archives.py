"""With workers, `contacts` says and writes what it does alone, however the files are laid out."""

import json
import math
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from tidewalk.files.archive import slicing
from tidewalk.files.read import text
from tidewalk.files.read.external_sort import Page
from tidewalk.files.report.samples import PingSample

from .archives import LAYOUTS, RULES, START, SUMMARIES, cuts, flags, fleet, fleets, save_as

pytestmark = pytest.mark.usefixtures("inline_workers")


@pytest.fixture
def agreed(outcome):
    """Gives the outcome of a command, once it has been the same with workers."""

    def agreed(*arguments, fails=False):
        alone = outcome(*arguments, fails=fails)
        together = outcome(*arguments, "--workers", 2, fails=fails)
        assert together.keys() == alone.keys()
        for name, content in alone.items():
            assert together[name] == content, name
        return alone

    return agreed


@pytest.mark.parametrize("layout", LAYOUTS)
def test_files_give_the_same_wherever_they_are_cut(
    agreed, layout, long_run, monkeypatch, inline_workers
):
    turn = LAYOUTS.index(layout)  # the first example is the simplest, so let that differ

    @seed(turn)
    @settings(max_examples=30 if long_run else 2, suppress_health_check=list(HealthCheck))
    @given(
        fleets(),
        cuts(),
        st.sampled_from([{"motion": "linear"}, {"motion": "hold", "format": "parquet"}]),
        st.sampled_from([{}, {"max_gap": 2}, {"max_gap": 6}]),
        st.sampled_from(RULES[turn:] + RULES[:turn]),
        st.sampled_from(SUMMARIES[-turn:] + SUMMARIES[:-turn]),
        st.integers(0, 99),
    )
    def check(pings, times, motion, gap, rules, summaries, untidiness):
        monkeypatch.setattr(slicing.Pages, "cuts", lambda *_: times)
        chosen = flags(**motion, **gap, **rules, **summaries)
        found = agreed(save_as(layout, pings, untidiness), *chosen, "--report")
        assert found["rejected.csv"].count("\n") > 1

    check()
    assert inline_workers.tasks["read_share"] > 2 * 2


def test_zones_and_the_other_formats_are_the_same(agreed, inline_workers):
    corners = [[179, 60], [179.9996, 60], [179.9996, 61], [179, 61], [179, 60]]
    Path("zone.json").write_text(json.dumps({"type": "Polygon", "coordinates": [corners]}))
    chosen = flags(
        max_gap=6, exclude="zone.json", min_duration=3, every=60, geojson=True, graphml=True
    )
    found = agreed(save_as("one unsorted file", fleet(1, geographic=True)), *chosen)
    assert "pings that the rules left out" in found["said"]
    assert len(found["encounters.geojson"]) > 5 < len(found["pairs.graphml"])
    assert min(inline_workers.tasks[name] for name in ("merge_slice", "join_slice")) > 1


def test_ids_are_text_if_those_of_any_file_are_and_far_times_are_told_of(agreed, save):
    folder = save_as("daily", fleet(2))
    save("id,time,x,y\nbuoy,1000000000,500,500\nbuoy,1000000002,500,500\n", "in/old.csv")
    found = agreed(folder, "--format", "parquet")
    assert found["nodes.parquet"][0]["node"] == pl.String
    assert "2 pings of device buoy are dated 22.2 years" in found["said"]


def test_many_files_are_named_after_their_objects_and_described_once(agreed, save):
    for (name,), rows in fleet(3, count=12).group_by("id"):
        save(rows.drop("id").write_csv(), f"in/{name}.csv")
    said = agreed("in", "--id-from-name")["said"]
    assert (said.count("id = the file's name"), "read 12 files" in said) == (1, True)


def dated(*dates):
    rows = (
        f"{name},{date} 10:00:0{n},500,50{n}\n" for date in dates for n in range(9) for name in "ab"
    )
    return "id,time,x,y\n" + "".join(rows)


def test_a_later_file_or_block_settles_the_order_of_day_and_month(agreed, save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1000)
    save(dated("01/02/2024"), "in/1.csv")
    assert "day or the month first" in agreed("in", fails=True)["said"]
    save(dated("02/13/2024"), "in/2.csv")
    save(dated(*(f"{day:02}/03/2024" for day in range(1, 15))), "in/3.csv")
    said = agreed("in")["said"].splitlines()
    assert [line.split("; ")[-1] for line in said[:3]] == ["month first"] * 2 + ["day first"]


def test_a_file_s_first_block_settles_the_spelling_of_all_its_parts(agreed, save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1000)
    rows = (f'{n % 2},{n // 2},"{"1,5" if n < 9 else "1,234"}",{500 + n}\n' for n in range(600))
    found = agreed(save("id,time,x,y\n" + "".join(rows)), "--details")
    assert "decimal commas" in found["said"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,time,lat,lon\n1,5,60,10\n", "unlike the files before it"),
        ("id,time,x,y\n" + "1,5,5,5\n" * 500 + "1,5,far,5\n" * 600, "600 of 1,100 rows"),
        ("who,what\n1,2\n", "found no column"),
        (b"id,time,x,y\n" + b"1,5,500,500\n" * 900 + b"\xff,5,500,500\n", "not text in utf-8"),
    ],
    ids=range(4),
)
def test_a_file_that_cannot_be_used_stops_all_with_the_same_error(outcome, save, content, words):
    save_as("daily", fleet(4))
    save(content, "in/last.csv")
    alone, together = (outcome("in", *more, fails=True) for more in ([], ["--workers", 2]))
    assert alone["said"].splitlines()[-1] == together["said"].splitlines()[-1]
    assert words in together["said"]


def test_files_without_pings_are_refused(agreed, save):
    assert "no pings" in agreed(save("id,time,x,y\n"), fails=True)["said"]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["--workers", 2, "--scheduler", "tcp://127.0.0.1:1"], "give either"),
        (["--scratch", "tmp"], "is for --workers and --scheduler"),
        (["--workers", 0], "--workers"),
        (["--scheduler", ""], "it is empty"),
        (["--workers", 2, "--set", "lateness=5"], "lateness is for streams"),
        (["--workers", 2, "--set", "max_objects=3"], "raise max_objects"),
    ],
)
def test_options_that_cannot_be_met_are_refused(outcome, more, words):
    assert words in outcome(save_as("daily", fleet(5)), *more, fails=True)["said"]


def test_slices_are_even_and_few_enough_for_their_overlap(monkeypatch):
    monkeypatch.undo()
    second = [Page((float(time), 0), time + 1.0, 10_000, None) for time in range(10_000)]
    pages = slicing.Pages([second])
    assert pages.depth() == 1
    assert pages.cuts(2, 1) == pytest.approx(range(400, 10_000, 400), abs=1)
    assert [len(pages.slices(threads, 100)) for threads in (2, 10, 1000)] == [2, 10, 33]
    assert pages.slices(2, 1e6) == [(-math.inf, math.inf)]


def test_the_report_s_sample_does_not_depend_on_order_or_parts():
    numbers = pl.int_range(200_000, eager=True) * 1.0
    pings = pl.DataFrame({"time": START + numbers, "x": numbers % 700, "y": numbers % 900})
    whole, merged = PingSample(), PingSample()
    for batch in pings.iter_slices(30_000):
        whole.add_pings(batch)
    for batch in pings.reverse().iter_slices(70_000):
        (part := PingSample()).add_pings(batch)
        merged.merge(part)
    assert (whole.points == merged.points).all()
    assert (len(whole.points), merged.share) == (60_000, 0.3)
    assert merged.period() == (START, START + 199_999)
