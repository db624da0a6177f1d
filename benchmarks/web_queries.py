"""Every query, and the commands that act on a network, at three sizes.

uv run --group benchmarks python benchmarks/web_queries.py [PART ...] [--record]
"""

import itertools
import time
from collections import defaultdict

import numpy as np
import polars as pl

import fleets
import service_rig as rig
from harness import record, run, seconds
from tests.web.client import get

SIZES = (100, 10_000, 100_000)
SPACE_SECONDS, EDGES_A_NODE, REPEATS = 40, 10, 5
SPACE_QUERIES = (
    "node?node={}",
    "leaders",
    "leaders?measure=contact_seconds",
    "contacts?node={}",
    "encounters",
    "reachable?node={}",
    "centrality?measure=degree",
    "picture",
)
GRAPH_QUERIES = (
    "vector?node={}",
    "similar?node={}",
    "likely-links?node={}",
    "neighbours?node={}",
    "leaders",
    "moved-most",
    "walks?node={}",
    "centrality?measure=eigenvector",
    "picture",
)


def wall(work):
    return seconds(work, time.perf_counter)


def query_times(worker, kind, name, queries):
    def ask(query, node):
        answer = get(worker.url, f"/api/{kind}s/{name}/{query.format(node)}")
        assert answer.status == 200, answer.text

    times = {}
    for query in queries:
        # An answer that is kept for later askers counts with the time that it first took.
        each = [wall(lambda q=query, n=node: ask(q, n)) for node in range(REPEATS)]
        times[f"`{query.removesuffix('?node={}')}`"] = (
            each[0] if query == "picture" else np.median(each)
        )
    return times


def table(figure, noun, by_size):
    rows = defaultdict(dict)
    for size, times in by_size.items():
        for what, taken in times.items():
            rows[what][f"{size:,} {noun}"] = f"{1000 * taken:,.{int(taken < 0.01)}f}"
    record(figure, [{"ms": what} | row for what, row in rows.items()])


def through(site, name, kind, frame, queries, suffix, *flags):
    frame.write_parquet(site.folder / "input.parquet")
    worker = site.start()
    site.wait_status(name, phase="running")
    sent = wall(lambda: site.run("replay", "input.parquet", "--to", name, *flags))
    site.wait_status(name, messages=len(frame), busy=False)
    site.wait(lambda: (site.status(name)["checkpoint_at"] or 0) > site.status(name)["stepped_at"])
    return query_times(worker, kind, name, queries) | {
        "`tidewalk replay`": sent,
        f"`tidewalk tail {suffix}`": wall(lambda: site.run("tail", name, suffix, "--no-follow")),
        "`tidewalk status`": wall(lambda: site.run("status")),
        "`tidewalk reset`": wall(lambda: site.run("reset", name, "--from-now", "--yes")),
    }


def spaces():
    by_size = {}
    for size in SIZES:
        with rig.default_site(*SERVERS) as site:
            name = site.space(max_gap=3, max_delay=10, min_duration=5)
            batches = itertools.islice(fleets.cars(size), SPACE_SECONDS)
            frame = pl.concat(rig.ping_frame(batch, fleets.EPOCH) for batch in batches)
            asked = SPACE_QUERIES, "centrality", "--no-watermark"
            by_size[size] = through(site, name, "space", frame, *asked)
    table("web-space-queries", "cars", by_size)


def graphs():
    by_size = {}
    for size in SIZES:
        with rig.default_site(*SERVERS) as site:
            ends = np.random.default_rng(0).integers(size, size=(EDGES_A_NODE * size, 2))
            frame = pl.DataFrame(ends, ["source", "target"], orient="row")
            name = rig.default_graph(site)
            by_size[size] = through(site, name, "graph", frame, GRAPH_QUERIES, "embeddings")
    table("web-graph-queries", "nodes", by_size)


if __name__ == "__main__":
    with rig.servers() as SERVERS:
        run(spaces, graphs)
