"""The graph engine's timing targets, in CPU seconds on one thread unless a row says otherwise.

python benchmarks/graph_speed.py [PART ...] [--record]
"""

import itertools
import tempfile
import time
from functools import partial

import numpy as np
import polars as pl

from graph_tasks import TITLES, build, fresh_walks, load, power_law_edges, retrain, word2vec
from harness import record, run, seconds
from payments import TIME_AND_KINDS, payment_stream, time_row
from tidewalk import EvolvingGraph
from tidewalk.graph.changes import Changes, Op
from tidewalk.graph.evolving import warm_up
from tidewalk.graph.options import GraphOptions

# With the few walks of the defaults, a repair takes little more than the calls around it.
MANY_WALKS = {"walks_per_node": 40, "walk_length": 20}


def duration(time):
    scale, unit = next((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (0, "µs")) if time >= s)
    return f"{time / (scale or 1e-6):.3g} {unit}"


def times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"


def row(measure, ours, theirs, target=None):
    verdict = "" if target is None else f"≥ {target:,}×, {met(theirs / ours >= target)}"
    cells = (measure, duration(ours), duration(theirs), times(theirs / ours), verdict)
    return dict(zip(("measure", "tidewalk", "baseline", "ratio", "target"), cells, strict=True))


def met(condition):
    return "met" if condition else "missed"


def cost_of_changes(graph, edges, size, rounds, then):
    """Delete random batches of edges and add them again, calling `then` after each change.

    Returns mean seconds as [[deleting, `then`], [adding, `then`]].
    """
    generator, spent = np.random.default_rng(size), np.zeros((2, 2))
    for _ in range(rounds):
        batch = edges[generator.choice(len(edges), size, replace=False)]
        for costs, change in zip(spent, (graph.delete_edges, graph.add_edges), strict=True):
            start = time.process_time()
            change(batch)
            changed = time.process_time()
            then()
            costs += changed - start, time.process_time() - changed
    return spent / rounds


def against_retraining():
    rows = []
    for name in ("cora", "blogcatalog"):
        edges = load(name).edges
        retraining = seconds(lambda edges=edges: retrain(edges))
        ours = seconds(lambda edges=edges: build(edges))
        rows.append(row(f"first build, {TITLES[name]}", ours, retraining, 6))
    graph = build(edges)
    for label, size, rounds, target in (
        ("one edge", 1, 1000, 20_000),
        ("0.1% of the edges", len(edges) // 1000, 20, 300),
    ):
        costs = cost_of_changes(graph, edges, size, rounds, graph.refresh).sum(axis=1)
        for verb, cost in zip(("deleted", "added"), costs, strict=True):
            rows.append(row(f"{label} {verb}, until vectors are fresh", cost, retraining, target))
    record("graph-against-retraining", rows)


def training():
    edges, rows = load("blogcatalog").edges, []
    walks = fresh_walks(edges)
    theirs = sum(map(len, walks)) / seconds(lambda: word2vec(walks, sample=0))

    def tokens_per_second(**options):
        graph = walked(edges, training=40, **options)
        spent = seconds(graph.refresh, time.perf_counter)
        return graph.stats()["tokens_trained"] / spent

    ours = tokens_per_second(walk_length=80)
    one, two = (max(tokens_per_second(threads=threads) for _ in range(3)) for threads in (1, 2))
    for label, rate, comparison in (
        ("gensim, walks of 80", theirs, ""),
        ("tidewalk, walks of 80", ours, f"{times(ours / theirs)} gensim"),
        ("tidewalk, walks of 10", one, ""),
        (
            "the same on two threads",
            two,
            f"{times(two / one)} one (≥ 1.6×, {met(two / one >= 1.6)})",
        ),
    ):
        rows.append({"trainer": label, "tokens/s": f"{rate:,.0f}", "ratio": comparison})
    record("graph-training", rows)


def walked(edges, **options):
    graph = EvolvingGraph(**options)
    graph.add_edges(edges)
    graph.repair()
    return graph


def drawing_anew(graph):
    """The engine's own fastest way to draw and index all walks, into memory that it has already."""
    corpus, adjacency = graph._corpus, graph._topology.graph
    return min(seconds(lambda: corpus.redraw(adjacency, corpus.slot_count)) for _ in range(5))


def repair():
    edges = load("blogcatalog").edges
    graph = walked(edges, **MANY_WALKS)
    anew, rows = drawing_anew(graph), []
    costs = cost_of_changes(graph, edges, 1, 3000, graph.repair)
    for label, (change, repairing) in zip(("deletion", "addition"), costs, strict=True):
        rows.append(row(f"repair after one {label}", repairing, anew, 1000))
        rows.append(row("the same with the call that makes the change", change + repairing, anew))
    graph = walked(edges, walks_per_node=10, walk_length=80)
    for size, wharf in ((10, 2.3), (1000, 7.6)):
        cost = cost_of_changes(graph, edges, size, 10, graph.repair)[1].sum()
        rows.append(row(f"{size:,} new edges at 10 × 80, against Wharf", cost, wharf))
    graph = walked(edges, p=0.5, q=2, **MANY_WALKS)
    cost = cost_of_changes(graph, edges, 1, 100, graph.repair)[:, 1].mean()
    rows.append(row("repair after one change, p = 0.5 and q = 2", cost, drawing_anew(graph)))
    record("graph-repair", rows)


def batches():
    edges, rows = load("blogcatalog").edges, []
    graph = walked(edges, **MANY_WALKS)
    for share in (0.0001, 0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.5):
        size = int(share * len(edges))
        repairs = [cost_of_changes(graph, edges, size, 1, graph.repair)[:, 1] for _ in range(5)]
        deleting, adding = np.min(repairs, axis=0) / drawing_anew(graph)
        rows.append(
            {
                "edges in the batch": f"{share:.2%}",
                "deleted": times(deleting),
                "added": times(adding),
                "at most 1.2×": met(max(deleting, adding) <= 1.2),
            }
        )
    record("graph-batches", rows)


def service_calls():
    edges = power_law_edges(100_000)
    names = np.array([f"user:{node}" for node in range(100_000)], object)[edges]
    graph = build(names)
    graph.take_updates()

    def events_per_second(size, rounds):
        batches = [
            Changes(np.full(size, op, np.uint8), *rows.T.tolist(), np.full(size, np.nan))
            for rows in np.split(names[: size * rounds], rounds)
            for op in (Op.DELETE, Op.ADD)
        ]
        spent = seconds(lambda: [graph.apply_changes(batch) for batch in batches])
        return f"{2 * size * rounds / spent:,.0f} events/s"

    rows = {
        f"`apply_changes`, {size:,} a call": events_per_second(size, rounds)
        for size, rounds in ((1, 5000), (100, 1000), (20_000, 10))
    }
    graph.refresh()
    nodes = itertools.cycle(names[:, 0])
    queries = {
        "`similar`": graph.similar,
        "`likely_links`": graph.likely_links,
        "`likely_links` with a `kind` that all have": partial(graph.likely_links, kind="user"),
    }
    for title, query in queries.items():
        worst = max(seconds(lambda query=query: query(next(nodes))) for _ in range(100))
        rows[f"{title}, slowest of 100"] = f"{duration(worst)} (≤ 20 ms, {met(worst <= 0.02)})"
    rows['`centrality("pagerank")`'] = duration(seconds(lambda: graph.centrality("pagerank")))
    record(
        "graph-service-calls", [{"call": call, "figure": figure} for call, figure in rows.items()]
    )


def calls_of_the_api(edges, path):
    """Yield each call's title and its seconds, at the best of three where it can be repeated."""
    graph, pairs = EvolvingGraph(), edges.tolist()
    frame = pl.DataFrame(edges, ["source", "target"]).cast(pl.String)
    yield "`add_edges`, an array of integers", seconds(lambda: graph.add_edges(edges))
    yield "`add_edges`, a frame of strings", seconds(lambda: EvolvingGraph().add_edges(frame))
    yield "`add_edges`, a list of pairs", seconds(lambda: EvolvingGraph().add_edges(pairs))
    yield "first `refresh`", seconds(graph.refresh)
    yield "first `take_updates`", seconds(graph.take_updates)
    for title, size, rounds in (("one change", 1, 200), ("1,000 changes", 1000, 3)):
        costs = cost_of_changes(graph, edges, size, rounds, graph.refresh)
        yield f"{title} and `refresh`", costs.sum(axis=1).mean()
    node = pairs[0][0]
    for title, call in {
        "`similar`": lambda: graph.similar(node),
        "`likely_links`": lambda: graph.likely_links(node),
        "`moved_most`": graph.moved_most,
        '`centrality("pagerank")`': lambda: graph.centrality("pagerank"),
        '`centrality("degree")`': lambda: graph.centrality("degree"),
        "`vectors`": lambda: graph.vectors,
        "`save`": lambda: graph.save(path),
        "`load`": lambda: EvolvingGraph.load(path),
    }.items():
        yield title, min(seconds(call) for _ in range(3))


def api():
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for nodes in (1000, 100_000):
            for call, spent in calls_of_the_api(power_law_edges(nodes, 30), f"{folder}/graph.npz"):
                rows.setdefault(call, {"call": call})[f"{nodes:,} nodes"] = duration(spent)
    record("graph-api", list(rows.values()))


def with_time():
    payments = payment_stream()

    def loaded(options, id_type, size):
        """Return a graph that has taken the payments, and the seconds that this took."""
        graph = EvolvingGraph(**options)
        ids = np.array if id_type is int else lambda column: column.cast(str).to_list()
        batches = [
            Changes(
                np.full(len(rows), Op.INCREMENT, np.uint8),
                *(ids(rows[end]) for end in ("source", "target")),
                *(rows[column].to_numpy() for column in ("weight", "time")),
            )
            for rows in payments.iter_slices(size)
        ]
        return graph, seconds(lambda: [graph.apply_changes(batch) for batch in batches])

    rows = []
    for name, id_type, size in (
        ("integer", int, 20_000),
        ("string", str, 1000),
        ("string", str, 20_000),
    ):
        both = [loaded(options, id_type, size) for options in ({}, TIME_AND_KINDS)]
        rates = (len(payments) / spent for _, spent in both)
        rows.append(time_row(f"`apply_changes`, {name} ids, {size:,} a call", *rates))
    rates = (len(payments) / (spent + seconds(graph.refresh)) for graph, spent in both)
    record("graph-with-time", [*rows, time_row("the same, until vectors are fresh", *rates)])


if __name__ == "__main__":
    warm_up(GraphOptions(p=2))
    warm_up(GraphOptions())
    warm_up(GraphOptions(expire_after=1))
    run(against_retraining, training, repair, batches, service_calls, api, with_time)
