"""How often `likely_links` foresees a new edge, beside other rankings. Needs no quiet machine.

python benchmarks/graph_links.py [streams] [ratings] [static] [--record]
"""

import numpy as np
import polars as pl
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from graph_tasks import graph_folder
from harness import record, run
from tidewalk.files.read.edges import Edges, as_changes
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.reader import Reader
from tidewalk.graph.evaluation import OURS, SIMPLE_RANKERS, evaluate
from tidewalk.graph.options import GraphOptions

SEEDS = 3
# Factors, regularisation and confidence: the library's defaults, and the best of a search.
ALS_SETTINGS = [(100, 0.01, 1), (64, 10, 1), (128, 10, 1), (128, 30, 1)]


def cosine(past):
    names, vectors = past.graph.vector_table()
    rows = np.zeros((past.ids.slot_count, vectors.shape[1]), np.float32)
    rows[past.ids.find(names)] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return lambda node: rows @ rows[node]


def recent_new_edges(past):
    """Count each pair's first event only, with a weight that halves every nodes ÷ 8 of those."""
    firsts = np.sort(np.unique(np.sort(past.events), axis=0, return_index=True)[1])
    weights = np.exp2(-np.arange(len(firsts))[::-1] / (past.graph.node_count / 8))
    counts = np.bincount(past.events[firsts].ravel(), weights.repeat(2), past.ids.slot_count)
    return lambda _: counts


def als(factors, regularization, alpha):
    def ranker(past):
        users, items = np.flatnonzero(~past.is_target), np.flatnonzero(past.is_target)
        model = AlternatingLeastSquares(
            factors, regularization, alpha, random_state=past.graph.options.seed, num_threads=1
        )
        *ends, weights = past.graph.edges()
        matrix = csr_matrix((weights, tuple(map(past.ids.find, ends))), past.adjacency.shape)
        model.fit((matrix + matrix.T)[users][:, items], show_progress=False)
        rows = np.zeros((past.ids.slot_count, factors), np.float32)
        rows[users], rows[items] = model.user_factors, model.item_factors
        return lambda node: rows @ rows[node]

    return ranker


def hit_rates(path, split, rankers, fields="", seeds=SEEDS, **options):
    """Return the queries, and each ranking's mean percentage of hits over the seeds."""
    reader = Reader(ReadOptions(fields=(fields,)), say=lambda _: None)
    changes = as_changes(pl.concat(Edges([path], reader, options=GraphOptions(**options))))
    results = [
        evaluate(changes, GraphOptions(seed=seed, **options), split, rankers=rankers)
        for seed in range(seeds)
    ]
    queries = sum(result.queries for result in results)
    rates = {name: 100 * sum(r.hits[name] for r in results) / queries for name in results[0].hits}
    return queries // seeds, rates


def table(columns, ratios):
    """Make a row for each ranking and ratio, and a column for each run."""
    first = next(iter(columns.values()))[1]
    rows = {"queries": [f"{queries:,}" for queries, _ in columns.values()]}
    for name in first:
        label = f"**`{name}`**" if name == OURS else name
        rows[label] = [f"{rates[name]:.1f}" for _, rates in columns.values()]
    for label, names in ratios.items():
        rows[label] = [
            f"{rates[OURS] / max(rates[name] for name in names):.2f}×"
            for _, rates in columns.values()
        ]
    return [{"": label, **dict(zip(columns, row, strict=True))} for label, row in rows.items()]


def streams():
    rankers = SIMPLE_RANKERS | {"recent new edges": recent_new_edges, "cosine": cosine}
    columns = {
        name: hit_rates(graph_folder(name) / "edges.csv", "time", rankers, fields)
        for name, fields in (("collegemsg", ""), ("bitcoin_otc", "weight="), ("as733", ""))
    }
    ratios = {"against the best of the next three": SIMPLE_RANKERS, "against all": rankers}
    record("graph-links-streams", table(columns, ratios))


def ratings():
    tuned = {"ALS {}, {}, {}".format(*each): als(*each) for each in ALS_SETTINGS}
    path, rankers = graph_folder("movielens") / "ratings.csv", SIMPLE_RANKERS | tuned
    columns = {
        title: hit_rates(path, "source", rankers | {"cosine": cosine}, fields, kinds="user,movie")
        for title, fields in (("no weights", ""), ("ratings as weights", "weight=rating"))
    }
    record("graph-links-ratings", table(columns, {"against the best ALS": tuned}))


def static():
    rankers = SIMPLE_RANKERS | {"cosine": cosine}
    columns = {
        name: hit_rates(graph_folder(name) / "edges.csv", "random", rankers, "weight=", seeds=1)
        for name in ("blogcatalog", "wikipedia_pos", "ppi", "cora")
    }
    record("graph-links-static", table(columns, {"against the best of the others": rankers}))


if __name__ == "__main__":
    run(streams, ratings, static)
