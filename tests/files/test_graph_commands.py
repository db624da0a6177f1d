import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tidewalk import EvolvingGraph
from tidewalk.files import snapshots
from tidewalk.files.read import external_sort

SMALL = ("--dimensions", 8, "--walks-per-node", 4, "--walk-length", 6)
DAY, START = 86_400, 19_700 * 86_400


def messages(count=600):
    """Ten messages a day, among people who come and go."""
    generator, row = np.random.default_rng(1), np.arange(count)
    source, target = generator.integers(30, size=(2, count)) + row // 8
    return pl.DataFrame({"source": source, "target": target, "time": START + row * DAY // 10})


def embed(run, rows, *flags):
    rows.write_csv("edges.csv")
    said = run("embed", "edges.csv", *SMALL, "--out", "v.parquet", *flags)
    return pl.read_parquet("v.parquet"), said


def nodes_of(rows):
    rows = rows.filter(pl.col("source") != pl.col("target"))
    return {*rows["source"], *rows["target"]}


def test_snapshots_follow_the_months_of_a_time_zone(run):
    _, said = embed(run, messages(300), "--every", "1mo", "--time-zone", "Asia/Tokyo")
    assert "2 snapshots, as of 2023-12-31T15:00:00.000Z to 2024-01-31T15:00:00.000Z" in said


@pytest.mark.parametrize("window", [None, 7])
def test_each_snapshot_has_the_nodes_of_its_time_and_nothing_later(run, monkeypatch, window):
    rows = messages().filter(~pl.col("time").is_between(START + 19 * DAY, START + 31 * DAY))
    flags = ("--every", "10d", *(("--expire-after", f"{window}d") if window else ()))
    monkeypatch.setattr(snapshots, "_BATCH_ROWS", 50)
    early, _ = embed(run, rows.filter(pl.col("time") < START + 40 * DAY), *flags)
    monkeypatch.setattr(external_sort, "BATCH_ROWS", 35)
    table, said = embed(run, rows.sample(fraction=1, shuffle=True, seed=0), *flags)
    assert table.columns == ["as_of", "node", "vector", "model"]
    assert f"model is {table['model'].unique().item()}" in said
    assert "6 snapshots, as of 2023-12-19T00:00:00.000Z to" in said
    for as_of in range(START + 10 * DAY, START + 61 * DAY, 10 * DAY):
        known = pl.col("time").is_between(as_of - (window or 999) * DAY, as_of, closed="none")
        assert {*table.filter(as_of=as_of)["node"]} == nodes_of(rows.filter(known))
    same_period = table.filter(pl.col("as_of") <= START + 40 * DAY)
    assert same_period.drop("model").equals(early.drop("model"))


def test_the_flags_give_the_vectors_of_the_same_options_in_python(run):
    rows = messages().rename({"source": "User", "target": "item_id"})
    options = {"kinds": "user,item", "half_life": "2d", "default_op": "increment"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    table, said = embed(run, rows, *flags, "--report")
    graph = EvolvingGraph(**options, dimensions=8, walks_per_node=4, walk_length=6)
    graph.increment_edges(rows[:, :2], times=rows["time"])
    graph.refresh()
    nodes, vectors = graph.vector_table()
    assert table["node"].to_list() == nodes.tolist()
    assert np.array_equal(table["vector"].to_numpy(), vectors)
    assert f"model {table['model'].unique().item()}" in Path("report.html").read_text()
    assert f"same edge: {len(rows) - graph.edge_count}\n" in said
    assert "to itself" not in said


def test_one_wrong_time_expires_nothing_and_is_told(run):
    rows = messages()
    wrong = pl.DataFrame({"source": [900], "target": [901], "time": [START + 9000 * DAY]})
    table, said = embed(run, pl.concat([wrong, rows]), "--expire-after", "7d")
    window = rows.filter(pl.col("time") > pl.max("time") - 7 * DAY)
    assert {*table["node"]} == nodes_of(window) | {900, 901}
    assert "far after all others, which count as of then: 1\n" in said
    said = run("embed", "edges.csv", "--every", "1d", "--out", "w.parquet", fails=True)
    assert "no row has a time from 2024-02-07T00:00:00.000Z to 2048-07-30" in said


@pytest.mark.parametrize(
    ("content", "flags", "repeats"),
    [
        ("source,target\n1,2\n2,1\n1,2\n3,3\n", "", 2),
        ("source,target\n1,2\n2,1\n1,2\n3,3\n", "--directed", 1),
        ("op,source,target\nadd,1,2\ndelete,1,2\nadd,1,2\n", "", 0),
        ("source,target,time\n" + "".join(f"1,{t % 3 + 2},{t}\n" for t in range(9)), "", 6),
        (
            "source,target,time\n" + "".join(f"1,{t % 3 + 2},{t}\n" for t in range(9)),
            "--expire-after 2.5",
            0,
        ),
    ],
)
def test_embed_counts_the_rows_that_it_merged(run, save, content, flags, repeats):
    said = run("embed", save(content), *SMALL, "--out", "v.txt", *flags.split())
    line = f"same edge: {repeats}; to add them up, give --default-op increment"
    assert line in said if repeats else "merged" not in said


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_embed_names_the_numbers_that_it_did_not_take_as_the_weight(run, suffix):
    columns = {"txId": [7, 8], "source": [1, 2], "target": [2, 3], "memo": ["a", "1"]}
    rows = pl.DataFrame(columns | {"amount paid": [2.5, 10], "time": [5, 6]})
    {"csv": rows.write_csv, "jsonl": rows.write_ndjson, "parquet": rows.write_parquet}[suffix](
        name := f"payments.{suffix}"
    )
    command = ("embed", name, *SMALL, "--out", "v.txt")
    assert "weight: amount paid; to use them, add --fields 'weight=amount paid'" in run(*command)
    for flags in (["--fields=weight=amount paid"], ["--fields=weight="], ["--weights=ignore"]):
        assert "not taken" not in run(*command, *flags)


@pytest.mark.parametrize(
    ("header", "flags", "warns"),
    [
        ("actorId,movieId", "", True),
        ("userId,movieId", "", False),
        ("userId,movieId", "--kinds user,movie", False),
        ("user1,user2", "", False),
        ("src,dst", "", False),
    ],
)
def test_embed_warns_of_ends_that_may_be_of_two_kinds(run, save, header, flags, warns):
    said = run("embed", save(f"{header}\n1,2\n2,3\n"), *SMALL, "--out", "v.txt", *flags.split())
    assert ("if they are different things, give --kinds actor,movie" in said) == warns


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("source,target\n1,2\n", "embed --out v.parquet --every 1d", "has no times"),
        ("source,target\n1,2\n", "evaluate --half-life 1d", "has no times"),
        ("source,target\n1,2\n", "evaluate --half-life soon", "text such as 15m"),
        ("source,target\n1,2\n", "embed --out v.parquet --every 1M", "1w, 1mo or 1y"),
        ("source,target,time\n1,2,3\n", "embed --out v.txt --every 1d", "only Parquet"),
        ("source,target,time\n1,1,3\n", "embed --out v.parquet --every 1d", "no vectors"),
        ("source,target,time\n", "embed --out v.parquet --every 1d", "no vectors"),
        ("source,target,time_ms\n1,2,3\n", "evaluate --fields time=3 --half-life 1", "-format ms"),
        ("source,target\n1,2\n", "embed --out v.txt --kinds user", "kinds"),
        ("actorId,movieId,rating\n1,2,5\n", "embed --out v.txt", "--kinds"),
        ("source,target\n1,2\n3,4\n", "evaluate", "nothing to foresee"),
        ("op,from,to\nlike,1,2\ndel,1,2\n", "embed --out v.txt", "1 rejected: op is none of"),
        ("source,target\n", "evaluate", "no edges"),
        (
            "source,target,time\n1,2,9\n1,2,11\n",
            "embed --out v.parquet --every 10 --expire-after 2 --report",
            "leave out --report",
        ),
        ("op,source,target\nadd,1,2\ndelete,1,2\n", "evaluate --split source", "only add"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(run, save, content, arguments, message):
    command, *flags = arguments.split()
    assert message in run(command, save(content), *flags, fails=True)
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def plain_hit_rates(parts, **options):
    """The protocol with sets. Returns the queries, and the hits of likely links and popularity."""
    graph = EvolvingGraph(dimensions=8, walks_per_node=4, walk_length=6, **options)
    one_way = bool(options)

    def arcs(part, both_ways):
        kinds = ("user:", "item:") if "kinds" in options else None
        pairs = [(f"{kinds[0]}{a}", f"{kinds[1]}{b}") if kinds else (a, b) for a, b in part]
        pairs = [(a, b) for a, b in pairs if a != b]
        return pairs + [(b, a) for a, b in pairs if both_ways]

    out, near, counts = defaultdict(set), defaultdict(set), np.zeros(4, int)
    for part, future in pairwise(parts):
        graph.add_edges(part)
        graph.refresh()
        for by_node, both_ways in ((out, not one_way), (near, True)):
            for a, b in arcs(part, both_ways):
                by_node[a].add(b)
        wanted = defaultdict(set)
        for a, b in arcs(future, not one_way):
            if a in near and b in near and b not in out[a]:
                wanted[a].add(b)
        for node, links in wanted.items():
            others = {other for other in near if str(other)[:4] != "user"} - out[node] - {node}
            degrees = sorted((len(near[other]) for other in others), reverse=True)
            best = max(len(near[other]) for other in links)
            ours = bool(links & {*dict(graph.likely_links(node))})
            counts += [1, ours, best > degrees[10], best >= degrees[9]]  # ties may go either way
    return counts.tolist()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--directed", {"directed": True}),
        ("--kinds user,item --split source", {"kinds": "user,item"}),
    ],
)
def test_evaluate_equals_its_protocol_worked_out_plainly(run, flags, options):
    (rows := messages()).write_csv("edges.csv")
    pairs = rows.select("source", "target")
    if "source" in flags:
        is_early = (pl.int_range(pl.len()) < (0.8 * pl.len()).round()).over("source")
        parts = [pairs.filter(is_early).rows(), pairs.filter(~is_early).rows()]
    else:
        parts = [pairs[:420].rows(), *(part.rows() for part in pairs[420:].iter_slices(18))]
    queries, ours, at_least, at_most = plain_hit_rates(parts, **options)
    said = run("evaluate", "edges.csv", *SMALL, *flags.split())
    hits = {
        name: round(float(rate) * queries / 100)
        for name, rate in re.findall(r"^  (\D+?) +([\d.]+)%", said, re.M)
    }
    assert f"of {queries} queries" in said
    assert hits["likely_links"] == ours > 0
    assert at_least <= hits["popularity"] <= at_most
    assert hits["recent popularity"] > hits["popularity"] or "source" in flags
    assert hits["common neighbours"] > 0


def test_likely_links_beat_the_simple_rankings_on_real_messages(run, data_folder):
    said = run("evaluate", data_folder / "graphs/collegemsg/edges.csv")
    assert float(re.search(r"is ([\d.]+)× the best", said)[1]) >= 1.3
