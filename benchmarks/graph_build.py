"""A first build beside the fastest peers, and what large graphs take. One thread, CPU seconds.

python benchmarks/graph_build.py [peers] [large] [memory] [worker] [five_million] [--record]
"""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import service_rig as rig
from graph_peers import cleora, cleora_input, prone
from graph_speed import cost_of_changes, duration, met, times
from graph_tasks import TITLES, Dataset, build, by_node, classification, load, power_law_edges
from harness import record, run, seconds
from tidewalk import EvolvingGraph
from tidewalk.graph.evolving import warm_up
from tidewalk.graph.options import GraphOptions

SEEDS = {"blogcatalog": 2, "ppi": 3, "cora": 5, "wikipedia_pos": 2}
SCORED_NODES = 20_000
NODE_BYTES, EDGE_BYTES, COPY_BYTES = 3000, 50, 500  # the last is what the service may add to a node


def compare(title, dataset, seeds, rounds):
    """Time the three in turn, at the best of all runs, and score each seed's vectors."""
    edges, lines = dataset.edges, cleora_input(dataset.edges)
    methods = {
        "tidewalk": lambda seed: build(edges, seed=seed).vector_table(),
        "ProNE": lambda seed: prone(edges, seed),
        "Cleora": lambda seed: cleora(lines, seed),
    }
    spent, scores = ({name: [] for name in methods} for _ in range(2))
    for seed in range(seeds):
        for name, method in methods.items():
            tables = []
            for _ in range(rounds):
                spent[name].append(seconds(lambda: tables.append(method(seed))))  # noqa: B023
            scores[name].append(scores_by_length(tables[0], dataset))
    ours, *theirs = (min(each) for each in spent.values())
    # tidewalk's vectors count as they come, and a peer's at the length that suits it best.
    f1 = {name: np.mean(each, axis=0) for name, each in scores.items()}
    f1 = {name: each[0] if name == "tidewalk" else each.max() for name, each in f1.items()}
    ratio, lead = min(theirs) / ours, f1["tidewalk"] - max(f1["ProNE"], f1["Cleora"])
    return {
        "graph": title,
        **{name: f"{duration(min(spent[name]))}, {f1[name]:.1f}" for name in methods},
        "against the faster (≥ 2×)": f"{times(ratio)}, {met(ratio >= 2)}",
        "against the better (≥ −0.5)": f"{lead:+.1f}, {met(lead >= -0.5)}",
    }


def scores_by_length(table, dataset):
    """Micro-F1 of vectors as they come and at mean lengths 2 and 4, which regularisation feels."""
    vectors = by_node(table, dataset)
    vectors[SCORED_NODES:] = 0
    unit = vectors / np.linalg.norm(table[1], axis=1).mean()
    return [classification(each, dataset) for each in (vectors, 2 * unit, 4 * unit)]


def peers():
    rows = [compare(TITLES.get(name, name), load(name), seeds, 2) for name, seeds in SEEDS.items()]
    record("graph-peers", rows)


def planted_communities(nodes, count=20, inside=0.35):
    """Power-law edges, of which a share is moved to lie within the community of its source."""
    generator, edges = np.random.default_rng(1), power_law_edges(nodes)
    moved = generator.random(len(edges)) < inside
    edges[moved, 1] += edges[moved, 0] % count - edges[moved, 1] % count
    edges = np.unique(np.sort(edges[edges[:, 0] != edges[:, 1]]), axis=0)
    labels = np.arange(nodes)[:, None] % count == np.arange(count)
    return Dataset(generator.permutation(edges), labels)


def large():
    record("graph-peers-large", [compare("200,000 nodes", planted_communities(200_000), 1, 1)])


class Peak:
    """How far a process's resident memory rises from now on."""

    def __init__(self, process="self"):
        self._folder = Path("/proc", str(process))
        (self._folder / "clear_refs").write_text("5")  # forgets the peak so far
        self._before = self._resident("VmRSS")

    def _resident(self, field):
        status = (self._folder / "status").read_text()
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", status)[1])

    def __call__(self):
        return self._resident("VmHWM") - self._before


def within(peak, allowed):
    return f"{peak / 1e9:.2f} GB (≤ {allowed / 1e9:.2f}, {met(peak <= allowed)})"


def at_scale(nodes, edges_per_node, calls=1):
    """Build a graph and change it. Up to 200,000 nodes, that fills its history of movement."""
    warm_up(GraphOptions())
    edges, graph = power_law_edges(nodes, edges_per_node), EvolvingGraph()
    peak = Peak()
    loading = seconds(lambda: list(map(graph.add_edges, np.array_split(edges, calls))))
    building, built = seconds(graph.refresh), peak()
    change = cost_of_changes(graph, edges, 1, 300, graph.refresh).sum(axis=1).mean()
    batch = cost_of_changes(graph, edges, 10_000, 2, graph.refresh).sum(axis=1).mean()
    return {
        "nodes": f"{graph.node_count:,}",
        "edges": f"{graph.edge_count:,}" + (f", in {calls} calls" if calls > 1 else ""),
        "`add_edges`": duration(loading),
        "first `refresh`": duration(building),
        "one change": duration(change),
        "10,000 changes": duration(batch),
        "peak of the build": f"{built / 1e9:.2f} GB",
        "peak": within(peak(), NODE_BYTES * graph.node_count + EDGE_BYTES * graph.edge_count),
    }


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def memory():
    sizes = (200_000, 10), (500_000, 5), (50_000, 100), (50_000, 100, 100)
    record("graph-memory", [in_own_process(at_scale, *size) for size in sizes])


def five_million():
    record("graph-five-million", [in_own_process(at_scale, 5_000_000, 5)])


def rounds_of_events(nodes):
    """A graph with string ids, four rounds that change 3% of it, and a quarter of it again."""
    edges = pl.DataFrame(power_law_edges(nodes), ["source", "target"]).cast(pl.String)
    some = edges.head(3 * len(edges) // 100)
    churn = [some.with_columns(op=pl.lit("delete")), some]
    return [edges, *churn, *churn, edges.head(len(edges) // 4)]


def engine_alone(nodes):
    warm_up(GraphOptions())
    graph, rounds = EvolvingGraph(), rounds_of_events(nodes)
    peak = Peak()
    for events in rounds:
        for batch in events.iter_slices(20_000):
            graph.apply(batch)
        graph.refresh()
    return peak()


def in_a_worker(site, nodes):
    """Return the peak after the first round and after all, and the graph's size."""
    first, *others = rounds_of_events(nodes)
    name, peaks = rig.default_graph(site), []
    process = site.start().process
    site.wait_status(name, phase="running", busy=False)
    peak = Peak(process.pid)
    for rounds in ([first], others):
        for events in rounds:
            _, _, (status,) = rig.drain(site, [], {name: rig.lines(events)}, {name: len(events)})
        site.wait(lambda at=status["stepped_at"]: (site.status(name)["checkpoint_at"] or 0) > at)
        peaks.append(peak())
    status = site.status(name)
    assert status["journal_bytes"] > 1024 * nodes, "no base was written"
    return *peaks, status["engine"]["nodes"], status["engine"]["edges"]


def worker():
    rows, smaller = [], None
    for size in (100_000, 400_000):
        with rig.servers() as servers, rig.default_site(*servers) as site:
            # An edge takes about 26 bytes there, so the base comes after the first build.
            site.configure(journal_bytes=300 * size)
            built, peak, nodes, edges = in_a_worker(site, size)
        alone = in_own_process(engine_alone, size)
        # Part of what a worker takes is the same for any graph, so the sizes are compared too.
        further = ""
        if smaller:
            more = (peak - alone - smaller[0]) / (nodes - smaller[1])
            further = f"{more:,.0f} B (≤ {COPY_BYTES}, {met(more <= COPY_BYTES)})"
        smaller = peak - alone, nodes
        rows.append(
            {
                "nodes": f"{nodes:,.0f}",
                "edges": f"{edges:,.0f}",
                "engine alone": f"{alone / 1e9:.2f} GB",
                "worker, after the build": f"{built / 1e9:.2f} GB",
                "worker": within(peak, (NODE_BYTES + COPY_BYTES) * nodes + EDGE_BYTES * edges),
                "more for each further node": further,
            }
        )
    record("graph-worker-memory", rows)


if __name__ == "__main__":
    warm_up(GraphOptions())
    run(peers, large, memory, worker, five_million)
