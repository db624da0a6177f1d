"""The commands, from the command line to the files they leave."""

import contextlib
import csv
import io
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from gensim.models import KeyedVectors

from tidewalk import ProximityNetwork
from tidewalk.files import progress
from tidewalk.files.read import external_sort, text
from tidewalk.space.tables import TABLES

# b passes a between 40 and 60 s. Later, c passes b's resting place.
PASSING = "id,time,x,y\n" + "".join(
    f"a,{t},1000,0\nb,{t},{min(950 + t, 1100)},0\nc,{t},1100,{300 - t}\n" for t in range(0, 401, 50)
)
RING = "source,target\n" + "".join(f"{n},{(n + 1) % 12}\n" for n in range(12))
CASES = Path(__file__).parent / "cases"
SMALL = ("--dimensions", 8, "--walks-per-node", 4)


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def files_here():
    return sorted(str(path) for path in Path().rglob("*"))


def test_contacts_writes_the_tables_and_prints_the_default_gap(run, save):
    said = run("contacts", save(PASSING + "a,late,1,1\n"), "--radius", 10, "--out", "out")
    assert "max gap: 150 s" in said
    assert "27 pings gave 2 contacts of 40 s" in said
    assert "1 row rejected" in said
    assert rows("out/contacts.csv") == [["a", "b", "40.0", "60.0"], ["b", "c", "290.0", "310.0"]]
    assert rows("out/rejected.csv") == [["data.csv", "29", "time is not a time", "late"]]
    assert {path.stem for path in Path("out").iterdir()} == {*TABLES, "rejected"} - {"triangles"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("motion", ["linear", "hold"])
def test_a_shuffled_file_in_many_batches_equals_one_push(run, monkeypatch, suffix, motion):
    for name, count in {"RUN_ROWS": 200, "PAGE_ROWS": 32, "BATCH_ROWS": 64}.items():
        monkeypatch.setattr(external_sort, name, count)
    random = np.random.default_rng(1)
    columns = {"id": np.tile(np.arange(20), 60), "time": np.repeat(np.arange(60.0) * 10, 20)}
    pings = pl.DataFrame(
        columns | dict(zip("xy", random.uniform(500, 700, (2, 1200)), strict=True))
    )
    pings.sample(fraction=1, shuffle=True, seed=1).write_csv("pings.csv")
    flags = ("--radius", 40, "--max-gap", 30, "--motion", motion, "--triangles", "--format", suffix)
    run("contacts", "pings.csv", *flags, "--out", "out")

    space = ProximityNetwork(radius=40, max_gap=30, motion=motion, triangles=True)
    expected = space.push(pings) + space.finish()
    for name, table in expected.items():
        written = getattr(pl, f"read_{suffix}")(f"out/{name}.{suffix}")
        assert table.rows > 10
        assert np.allclose(sorted(written.rows()), sorted(table.to_polars().rows()), rtol=1e-12)


def test_a_text_id_far_down_makes_all_ids_text_in_parquet(run, save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 100)
    for name in ("RUN_ROWS", "PAGE_ROWS", "BATCH_ROWS"):
        monkeypatch.setattr(external_sort, name, 8)
    numbered = "".join(f"1,2,{2 * t},{2 * t + 1}\n" for t in range(50))
    run("sweep", save(f"{numbered}1,bus,200,201\n"), "--format", "parquet", "--out", "out")
    assert pl.read_parquet("out/contacts.parquet")["b"].to_list() == ["2"] * 50 + ["bus"]


def test_a_gap_that_bridges_nothing_is_warned_about(run, save):
    pings = "id,time,x,y\n" + "".join(f"{n},{60 * t},500,0\n" for t in range(99) for n in range(9))
    said = run("contacts", save(pings), "--radius", 10, "--max-gap", 5, "--out", "out")
    assert "warning: " in said
    assert "891 pings of devices" in said
    assert "--max-gap 5 bridges only 0%" in said
    assert Path("out/contacts.csv").read_text() == "a,b,start,end\n"


def test_the_default_gap_fits_slow_ships_among_fast_ferries(run):
    said = run("contacts", CASES / "mixed-rates.csv", "--radius", 500, "--out", "out")
    assert "max gap: 540 s, three times the usual gap of 219000011" in said
    assert "1 contact of 10,799 s" in said
    assert "warning" not in said


@pytest.mark.parametrize(
    ("times", "gap"),
    [
        ([0, WEEK := 604_800], 30),
        ([0, 5, WEEK, WEEK + 5], 30),
        ([0, 900, 1000, 5000, 5400], 30),
        ([0, 3600, 7200, 10_800], 10_800),
        ([0, 600, 1200, 1800, 2400, WEEK], 1800),
        (np.cumsum([60, 100, 140] * 4), 300),
    ],
)
def test_only_a_steady_rhythm_raises_the_default_gap(run, save, times, gap):
    pings = "".join(f"{n},{t},{n}000,0\n" for n in (1, 2) for t in range(0, 3000, 10))
    pings += "".join(f"rare,{t},500,0\n" for t in times)
    said = run("contacts", save(f"id,time,x,y\n{pings}"), "--radius", 5, "--out", "out")
    assert f"max gap: {gap} s" in said


def test_a_slow_minority_is_named_with_the_flag_that_keeps_it(run):
    command = ("contacts", CASES / "mixed-rates.csv", "--radius", 500, "--out", "out")
    said = run(*command, "--max-gap", 30)
    assert "warning: 122 pings of devices 219000010, 219000011 can meet nobody" in said
    remedy = said.partition("to keep such pings, use ")[2].splitlines()[0]
    assert "1 contact of 10,799 s" in run(*command, *remedy.split())


def test_a_device_years_from_the_others_is_named(run):
    said = run("contacts", CASES / "rollover.csv", "--radius", 50, "--out", "out")
    assert "warning: 4 pings of device 3 are dated 19.6 years from all the others'" in said


def test_repeated_pings_and_leaps_are_counted_in_the_summary(run, save):
    said = run("contacts", save(PASSING + "a,0,1000,1\na,401,9e6,0\n"), "--radius", 9, "--out", "o")
    assert "repeating an id and time: 1" in said
    assert "taken as gaps: 1" in said


def test_geojson_has_a_point_where_each_contact_starts(run, save):
    pings = "id,time,lat,lon\n" + "".join(
        f"{name},2024-06-03T12:0{minute}:00,55.5,12.25\n"
        for name in ("a", "=b")
        for minute in (0, 1)
    )
    run("contacts", save(pings), "--radius", 10, "--geojson", "--out", "out")
    (feature,) = json.loads(Path("out/contacts.geojson").read_text())["features"]
    assert feature["geometry"] == {"type": "Point", "coordinates": [12.25, 55.5]}
    assert feature["properties"] == {
        "a": "=b",
        "b": "a",
        "start": "2024-06-03T12:00:00.000Z",
        "end": "2024-06-03T12:01:00.000Z",
        "seconds": 60,
    }


def test_a_run_that_fails_midway_leaves_earlier_results_as_they_were(run, save):
    run("contacts", save(PASSING), "--radius", 10, "--out", "out")
    before = files_here(), Path("out/contacts.csv").read_bytes()
    for out in ("out", "new/out"):
        limit = ("--set", "max_contacts=1")
        said = run("contacts", "data.csv", "--radius", 900, *limit, "--out", out, fails=True)
        assert "max_contacts" in said
    assert (files_here(), Path("out/contacts.csv").read_bytes()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("contacts contacts.csv --radius 10 --out .", "is an input too"),
        ("contacts data.csv --radius nan --out out", "radius"),
        ("contacts data.csv --radius 10 --max-gap 0 --out out", "'--max-gap': 0.0 is not"),
        ("contacts data.csv --radius 10 --set speed=1 --out out", "max_speed"),
        ("contacts data.csv --radius 10 --geojson --out out", "latitude and longitude"),
        ("contacts data.csv --radius 10 --time-zone Mars --out out", "no time zone"),
        ("contacts data.csv --radius 10 --time-format yyyy --out out", "give a pattern"),
        ("contacts data.csv --radius 10 --time-format %Q --out out", "data.csv"),
        ("contacts data.csv --radius 10 --encoding klingon --out out", "unknown encoding"),
        ("contacts data.csv --radius 10 --out data.csv/out", "cannot write"),
        ("contacts data.csv --report contacts.csv --radius 10 --out out", "end in .html"),
        ("sweep contacts.csv --slot 0 --out out", "not a positive number"),
        ("trace contacts.csv --from 9", "'9' is in none of the contacts"),
        ("trace contacts.csv --from 1 --since soon", "'soon' is not a time"),
        ("embed contacts.csv --out v.csv", "word2vec text"),
        ("embed contacts.csv --out v.txt --dimensions 0", "dimensions"),
    ],
)
def test_a_wrong_option_is_named_and_writes_nothing(run, save, arguments, message):
    save(PASSING)
    save("a,b,start,end\n1,2,0,5\n", "contacts.csv")
    assert message in run(*arguments.split(), fails=True)
    assert files_here() == ["contacts.csv", "data.csv"]


def test_ids_stay_text_in_a_spreadsheet_and_survive_sweep_and_trace(run):
    ids = ["=1+1", "@x", "+45 70", "-x", "'=y", "# 5", "-7", "007", "'t Hoen", 'a,"b"', "#1", "Ærø"]
    pings = [(name, time, 500.0, 0.0) for name in ids for time in (0, 10)]
    pl.DataFrame(pings, ["id", "time", "x", "y"], orient="row").write_parquet("pings.parquet")
    run("contacts", "pings.parquet", "--radius", 5, "--out", "first")
    assert {row[0] for row in rows("first/nodes.csv")} == {*(f"'{id}" for id in ids[:6]), *ids[6:]}

    run("sweep", "first/contacts.csv", "--out", "second")
    assert sorted(rows("second/nodes.csv")) == sorted(rows("first/nodes.csv"))
    run("trace", "second/contacts.csv", "--from", "=1+1", "--out", "reached.parquet")
    assert set(pl.read_parquet("reached.parquet")["node"]) == set(ids[1:])


def test_rejected_values_stay_text_in_a_spreadsheet(run, save):
    run("contacts", save(PASSING + "a,1,=2*3,1\n"), "--radius", 10, "--out", "out")
    assert rows("out/rejected.csv")[0][3] == "'=2*3"


def test_sweep_merges_slots_and_lists_triangles(run, save):
    slots = save("20 1 2\n40 1 2\n40 2 3\n40 3 1\n80 1 2\n", "badges.dat")
    assert "4 contacts of 100 s" in run("sweep", slots, "--slot", 20, "--triangles", "--out", "out")
    assert rows("out/triangles.csv") == [["1", "2", "3", "20.0", "40.0"]]


def test_trace_follows_contacts_only_forwards_in_time(run, save):
    contacts = save("a,b,start,end\n1,2,10,20\n2,3,0,5\n2,4,30,40\n1,5,0,8\n")
    said = run("trace", contacts, "--from", 1, "--since", 9, "--out", "reached.csv")
    assert "2 could have been reached from 1" in said
    assert rows("reached.csv") == [["2", "10.0", "1", "1", "10.0"], ["4", "30.0", "2", "2", "0.0"]]
    assert "this covers the contacts from 9.0 to 40.0" in said
    assert "3 could have been reached" in run("trace", contacts, "--from", 1)
    said = run("trace", contacts, "--from", 3, "--since", "1970-01-02")
    assert "0 could have been reached" in said and "covers no time at all" in said


def test_trace_shows_a_direct_contact_of_one_who_was_first_reached_through_another(run):
    def traced(*flags):
        case = Path(__file__).with_name("cases") / "trace.csv"
        run("trace", case, "--from", "case", *flags, "--out", "reached.csv")
        return {node: rest for node, _, *rest in rows("reached.csv")}

    assert traced()["z"] == ["x", "2", "7200.0"]
    for flags in (("--max-hops", 1), ("--delay", "1m")):
        assert traced(*flags) == {"x": ["case", "1", "1.0"], "z": ["case", "1", "7200.0"]}
    assert traced("--min-exposure", "15m") == {"z": ["case", "1", "7200.0"]}


def test_control_characters_in_a_file_do_not_reach_the_terminal(run, save):
    said = run("trace", save("a,b,start,end\n1,\x1b[2J,0,5\n"), "--from", 1)
    assert "\\x1b[2J" in said


def test_the_three_vector_formats_hold_the_same_vectors(run, save):
    for name in ("v.txt", "v.bin", "v.parquet"):
        assert "gave 12 vectors" in run("embed", save(RING), *SMALL, "--out", name)
    plain = KeyedVectors.load_word2vec_format("v.txt")
    binary = KeyedVectors.load_word2vec_format("v.bin", binary=True)
    table = pl.read_parquet("v.parquet")
    assert plain.index_to_key == binary.index_to_key == list(map(str, table["node"]))
    assert plain.vectors.shape == (12, 8)
    assert np.array_equal(plain.vectors, binary.vectors)
    assert np.array_equal(plain.vectors, table["vector"].to_numpy())
    assert files_here() == ["data.csv", "v.bin", "v.parquet", "v.txt"]


def test_changes_add_and_delete_vectors(run, save):
    changes = save("op,source,target\ndelete_node,0,\nadd,1,Ada Lund\nadd,,2\n", "changes.csv")
    said = run("embed", save(RING), "--changes", changes, *SMALL, "--out", "out/v.txt")
    keys = KeyedVectors.load_word2vec_format("out/v.txt").index_to_key
    assert set(keys) == {*map(str, range(1, 12)), "Ada_Lund"}
    assert "spaces in ids are written as _" in said
    assert rows("out/rejected.csv") == [["changes.csv", "4", "source is blank", ""]]


def test_ids_that_word2vec_would_confuse_are_refused(run, save):
    said = run("embed", save("from,to\nan x,an_x\n"), *SMALL, "--out", "v.txt", fails=True)
    assert ".parquet" in said


def test_replay_sends_pings_in_order_and_closes_them(run, save, sent):
    pings = save("id,time,lat,lon\n7,20,5,6\n7,10,5,6\n7,9999999999,5,6\n")
    assert "sent 2 events to tidewalk.fleet.pings" in run("replay", pings, "--to", "fleet")
    assert sent == [
        *({"id": 7, "time": t, "lat": 5, "lon": 6} for t in (10, 20)),
        {"watermark": 20, "flush": True},
    ]
    assert rows("rejected.csv")[0][2] == "time is in the future"


def test_replay_follows_a_graphs_default_op_and_sends_the_times_that_it_uses(run, save, sent):
    save('[graphs.pay]\ndefault_op = "increment"\nexpire_after = "1d"\n', "tidewalk.toml")
    run("replay", save("source,target,time\n1,2,1700000000\n"), "--to", "pay")
    assert sent == [{"op": "increment", "source": 1, "target": 2, "time": 1700000000}]


@pytest.mark.parametrize(
    "setting", ['follows = "json"', 'format = "debezium"', 'fields = { source = "from" }']
)
def test_replay_names_the_setting_under_which_its_rows_would_be_rejected(run, save, sent, setting):
    save(f"[spaces.json]\nradius = 5\nmax_gap = 30\n[graphs.pay]\n{setting}\n", "tidewalk.toml")
    said = run("replay", save("source,target\n1,2\n"), "--to", "pay", fails=True)
    assert f"pay sets `{setting.split()[0]}`" in said
    assert not sent


def test_replay_tells_of_devices_that_can_meet_nobody(run, sent):
    said = run("replay", CASES / "rollover.csv", "--to", "fleet")
    assert "warning: 4 pings of device 3 are dated 19.6 years from all the others'" in said
    said = run("replay", CASES / "mixed-rates.csv", "--to", "fleet")
    assert "warning: 122 pings of devices 219000010, 219000011 can meet nobody" in said
    assert "use max_gap 550" in said


def test_replay_sends_changes_as_the_topic_spells_them(run, save, sent):
    run("replay", save("src,dst,w,op\n1,2,3,\n1,2,,-\n2,,,delete_node\n"), "--to", "social")
    assert sent == [
        {"op": "add", "source": 1, "target": 2, "weight": 3},
        {"op": "delete", "source": 1, "target": 2},
        {"op": "delete_node", "node": 2},
    ]


def test_replay_sends_nothing_of_a_file_that_cannot_be_right(run, save, sent):
    good, swapped = save("id,t,lat,lon\n1,0,5,6\n"), save("id,t,lat,lon\n1,0,120,6\n", "b.csv")
    assert "swapped" in run("replay", good, swapped, "--to", "fleet", fails=True)
    assert not sent


@pytest.mark.parametrize("terminal", [False, True])
def test_long_work_shows_progress(monkeypatch, terminal):
    shown = threading.Event()

    class Screen(io.StringIO):
        def isatty(self):
            return terminal

        def write(self, text):
            if "reading [a].csv" in text and "25%" in text:
                shown.set()

    monkeypatch.setattr(sys, "stderr", Screen())
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.01)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("reading [a].csv") as report:
        report(0.25)
        assert shown.wait(10)


def test_a_command_runs_in_a_terminal(save):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    line = [Path(sys.executable).with_name("tidewalk"), "trace", save("1 2 0 5\n"), "--from", "1"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(line, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), os.fdopen(screen, "rb", buffering=0) as output:
            while more := output.read(4096):
                shown += more
    assert process.returncode == 0
    assert b"reading data.csv" in shown
    assert b"1 could have been reached" in shown


def test_the_command_modules_import_nothing_heavy():
    modules = ", ".join(
        f"tidewalk.cli.{name}"
        for name in ("embed", "evaluate", "contacts", "sweep", "trace", "replay")
    )
    code = f"import sys, {modules}; print({{'polars', 'numpy', 'pydantic'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_list_of_commands_cuts_no_summary_short(run):
    assert "..." not in run("--help").partition("Commands:")[2]
