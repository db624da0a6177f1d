"""How good the graph engine's vectors are beside retraining. Needs no quiet machine.

python benchmarks/graph_quality.py [first_build] [communities] [stream] [heavy_churn] [--record]
"""

import sys

import numpy as np

from graph_tasks import (
    TITLES,
    Dataset,
    build,
    by_node,
    classification,
    fit_classifier,
    halves,
    link_prediction,
    load,
    micro_f1,
    retrain,
)
from harness import DOCS, record, run
from tidewalk import EvolvingGraph

STEPS = 100  # to grow the graph, and again for each turnover of its edges
TURNOVERS = 10
# Scores on the small graphs vary by a point from seed to seed, so those are run more often.
SEEDS = {"blogcatalog": 1, "ppi": 2, "cora": 4}


def beside(ours, theirs, allowed):
    verdict = "met" if ours >= theirs - allowed else "missed"
    return f"{ours:.1f} against {theirs:.1f} ({ours - theirs:+.1f}, {verdict})"


def first_build():
    rows = []
    for name, title in TITLES.items():
        dataset, scores = load(name), []
        for seed in range(SEEDS[name]):
            tables = (
                build(dataset.edges, seed=seed).vector_table(),
                replayed(dataset.edges, seed).vector_table(),
                retrain(dataset.edges, seed),
            )
            scores.append([classification(by_node(table, dataset), dataset) for table in tables])
        at_once, in_batches, theirs = np.mean(scores, axis=0)
        rows.append(
            {
                "graph": title,
                "micro-F1, built at once": beside(at_once, theirs, 1),
                "micro-F1, replayed in batches": beside(in_batches, theirs, 1),
            }
        )
    record("graph-first-build-quality", rows)


def replayed(edges, seed):
    """As the service does it: 2,000 edges a batch, 100,000 a second, refreshing when it is due."""
    graph, tick = EvolvingGraph(seed=seed), 0
    while 2000 * tick < len(edges) or graph.stats()["pending_changes"]:
        graph.add_edges(edges[2000 * tick : 2000 * (tick + 1)])
        if graph.refresh_due(0.02 * tick):
            graph.refresh()
        tick += 1
    return graph


def communities():
    rows = []
    for name, title in TITLES.items():
        scores = [change_communities(load(name), seed) for seed in range(SEEDS[name])]
        ours, theirs = np.mean(scores, axis=0)
        rows.append({"graph": title, "micro-F1 of the nodes that moved": beside(ours, theirs, 3)})
    record("graph-communities", rows)


def change_communities(before, seed):
    """A tenth of the nodes each take the edges and labels of another, in 50 refreshes."""
    generator, nodes = np.random.default_rng(seed), np.unique(before.edges)
    movers = generator.choice(nodes, len(nodes) // 10, replace=False)
    successor = np.arange(len(before.labels))
    successor[movers] = np.roll(movers, 1)
    after = Dataset(np.sort(successor[before.edges]), before.labels[np.argsort(successor)])
    old, new = (dataset.edges @ [len(successor), 1] for dataset in (before, after))
    going, coming = before.edges[~np.isin(old, new)], after.edges[~np.isin(new, old)]

    graph = build(before.edges, seed=seed)
    for gone, come in zip(np.array_split(going, 50), np.array_split(coming, 50), strict=True):
        graph.delete_edges(gone)
        graph.add_edges(come)
        graph.refresh()

    others, scores = np.setdiff1d(nodes, movers), []
    for table in (graph.vector_table(), retrain(after.edges, seed)):
        vectors = by_node(table, after)
        classifier = fit_classifier(vectors[others], after.labels[others])
        scores.append(micro_f1(classifier(vectors[movers]), after.labels[movers]))
    return scores


def stream():
    rows, comparability, curves = [], [], {}
    for name, title in TITLES.items():
        curves[title] = ours, theirs, old_classifier, norms = follow_stream(load(name), SEEDS[name])
        for moment, time in (("streamed from empty", 1), ("after the churn", 1 + TURNOVERS)):
            f1, auc = (beside(ours[time][task], theirs[1][task], 1.5) for task in (0, 1))
            rows.append({"graph": title, "when": moment, "micro-F1": f1, "link AUC": auc})
        comparability.append(
            {
                "graph": title,
                "its micro-F1 after and before": beside(*old_classifier[::-1], 3),
                "longest vector after and before": "{:.1f} against {:.1f}".format(*norms[::-1]),
            }
        )
    record("graph-stream", rows)
    record("graph-comparability", comparability)
    if "--record" in sys.argv:
        plot(curves)


def follow_stream(dataset, seeds):
    """Grow nine tenths of a graph, then churn it. Time counts in multiples of its edges."""
    hidden, edges = np.split(dataset.edges, [len(dataset.edges) // 10])

    def scores(table, seen):
        vectors = by_node(table, dataset)
        return classification(vectors, dataset), link_prediction(vectors, dataset, seen, hidden)

    graph, ours, theirs = EvolvingGraph(), {}, {}
    for step, batch in enumerate(np.array_split(edges, STEPS), 1):
        graph.add_edges(batch)
        graph.refresh()
        seen = edges[: graph.edge_count]
        if step in (STEPS // 4, STEPS // 2, STEPS):
            ours[step / STEPS] = scores(graph.vector_table(), seen)
            runs = seeds if step == STEPS else 1  # the others are only for the chart
            retrained = [scores(retrain(seen, seed), seen) for seed in range(runs)]
            theirs[step / STEPS] = np.mean(retrained, axis=0)

    before = by_node(graph.vector_table(), dataset)
    for turnover in range(TURNOVERS):
        turn_over(graph, edges, turnover)
        if turnover % 2:
            ours[2 + turnover] = scores(graph.vector_table(), edges)
    after = by_node(graph.vector_table(), dataset)

    fit, test = halves(np.unique(edges), seed=0)
    classifier = fit_classifier(before[fit], dataset.labels[fit])
    old_classifier = [micro_f1(classifier(v[test]), dataset.labels[test]) for v in (before, after)]
    return ours, theirs, old_classifier, [np.linalg.norm(v, axis=1).max() for v in (before, after)]


def turn_over(graph, edges, seed):
    """Delete every edge, a hundredth at a time, and add it again one refresh later."""
    missing = edges[:0]
    for batch in [
        *np.array_split(np.random.default_rng(seed).permutation(edges), STEPS),
        edges[:0],
    ]:
        graph.delete_edges(batch)
        graph.add_edges(missing)
        graph.refresh()
        missing = batch


def heavy_churn():
    """Thirty refreshes of a built graph, as under 10,000 and 100,000 changes a second."""
    rows = []
    for name, title in TITLES.items():
        dataset, row = load(name), {"graph": title}
        fit, test = halves(np.unique(dataset.edges), seed=0)
        for share in (0.03, 0.3):
            graph, generator = build(dataset.edges), np.random.default_rng(0)
            tables, missing = [graph.vector_table()], dataset.edges[:0]
            for going in [*[share / 2] * 29, 0]:
                graph.add_edges(missing)
                missing = dataset.edges[generator.random(len(dataset.edges)) < going]
                graph.delete_edges(missing)
                graph.refresh()
            before, after = (by_node(table, dataset) for table in (*tables, graph.vector_table()))
            classifier = fit_classifier(before[fit], dataset.labels[fit])
            scores = (micro_f1(classifier(v[test]), dataset.labels[test]) for v in (after, before))
            row[f"{share:.0%} of the edges in each"] = beside(*scores, 3)
        rows.append(row)
    record("graph-heavy-churn", rows)


def plot(curves):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, len(curves), figsize=(10, 5), sharex=True, layout="constrained")
    for column, (title, (ours, theirs, *_)) in zip(axes.T, curves.items(), strict=True):
        theirs = theirs | {max(ours): theirs[1]}  # churn ends with the graph it began with
        column[0].set_title(title)
        column[1].set_xlabel("edges added, in multiples of the graph")
        for task, axis in enumerate(column):
            for label, curve, style in (("retraining", theirs, "C7--"), ("tidewalk", ours, "C0o-")):
                axis.plot(list(curve), [pair[task] for pair in curve.values()], style, label=label)
            axis.axvspan(1, max(ours), color="C0", alpha=0.07, label="churn")
            axis.set_xscale("log")
            axis.set_xticks([0.25, 0.5, 1, 3, 11], ["¼", "½", "1", "3", "11"])
            axis.minorticks_off()
            axis.spines[["top", "right"]].set_visible(False)
    axes[0, 0].set_ylabel("node classification, micro-F1")
    axes[1, 0].set_ylabel("link prediction, AUC")
    axes[0, 0].legend(frameon=False)
    figure.savefig(DOCS / "images" / "graph-stream.png", dpi=130)


if __name__ == "__main__":
    run(first_build, communities, stream, heavy_churn)
