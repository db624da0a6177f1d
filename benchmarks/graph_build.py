"""A first build beside the fastest peers, and what large graphs take. One thread, CPU seconds.

python benchmarks/graph_build.py [peers] [large] [memory] [five_million] [--record]
"""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from graph_peers import cleora, cleora_input, prone
from graph_speed import cost_of_changes, duration, met, times
from graph_tasks import TITLES, Dataset, build, by_node, classification, load, power_law_edges
from harness import record, run, seconds
from tidewalk import EvolvingGraph
from tidewalk.graph.evolving import warm_up
from tidewalk.graph.options import GraphOptions

SEEDS = {"blogcatalog": 2, "ppi": 3, "cora": 5, "wikipedia_pos": 2}
SCORED_NODES = 20_000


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


def resident(field):
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", status)[1])


def at_scale(nodes, edges_per_node):
    """Build a graph and change it. Up to 200,000 nodes, that fills its history of movement."""
    warm_up(GraphOptions())
    edges, graph = power_law_edges(nodes, edges_per_node), EvolvingGraph()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident("VmRSS")
    loading, building = seconds(lambda: graph.add_edges(edges)), seconds(graph.refresh)
    built = resident("VmHWM") - before
    change = cost_of_changes(graph, edges, 1, 300, graph.refresh).sum(axis=1).mean()
    batch = cost_of_changes(graph, edges, 10_000, 4, graph.refresh).sum(axis=1).mean()
    peak, allowed = resident("VmHWM") - before, 3000 * graph.node_count + 50 * graph.edge_count
    return {
        "nodes": f"{graph.node_count:,}",
        "edges": f"{graph.edge_count:,}",
        "`add_edges`": duration(loading),
        "first `refresh`": duration(building),
        "one change": duration(change),
        "10,000 changes": duration(batch),
        "peak of the build": f"{built / 1e9:.2f} GB",
        "peak": f"{peak / 1e9:.2f} GB (≤ {allowed / 1e9:.2f}, {met(peak <= allowed)})",
    }


def in_own_processes(*sizes):
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        return list(pool.map(at_scale, *zip(*sizes, strict=True)))


def memory():
    record("graph-memory", in_own_processes((200_000, 10), (50_000, 100), (1_000_000, 10)))


def five_million():
    record("graph-five-million", in_own_processes((5_000_000, 5)))


if __name__ == "__main__":
    warm_up(GraphOptions())
    run(peers, large, memory, five_million)
