"""What the graph benchmarks share: the data, the retraining baseline, and the two tasks."""

import sys
from typing import NamedTuple

import numpy as np
import polars as pl
from gensim.models import Word2Vec
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from harness import data_folder
from tidewalk import EvolvingGraph

TITLES = {"blogcatalog": "BlogCatalog", "ppi": "PPI", "cora": "Cora"}

threadpool_limits(1)


class Dataset(NamedTuple):
    edges: np.ndarray  # [edges, 2], in random order
    labels: np.ndarray  # [nodes, labels] of bool


def graph_folder(name):
    if not data_folder():
        print("skipped: TIDEWALK_DATA does not name the folder of public data sets")
        sys.exit()
    return data_folder() / "graphs" / name


def load(name):
    folder = graph_folder(name)
    edges = pl.read_csv(folder / "edges.csv", columns=["source", "target"]).to_numpy()
    edges = np.unique(np.sort(edges[edges[:, 0] != edges[:, 1]]), axis=0)
    nodes, classes = pl.read_csv(folder / "labels.csv").to_numpy().T
    labels = np.zeros((max(edges.max(), nodes.max()) + 1, classes.max() + 1), bool)
    labels[nodes, classes] = True
    return Dataset(np.random.default_rng(0).permutation(edges), labels)


def power_law_edges(nodes, per_node=10):
    """Chung and Lu's model with exponent 2.5, and so many distinct edges a node."""
    generator, count = np.random.default_rng(0), per_node * nodes
    ends = np.sort((generator.random((count + count // 5, 2)) ** 3 * nodes).astype(np.int64))
    keys = np.sort((ends @ [nodes, 1])[ends[:, 0] != ends[:, 1]])
    keys = keys[np.diff(keys, prepend=-1) > 0]  # many times sooner than np.unique
    edges = np.column_stack(np.divmod(generator.permutation(keys)[:count], nodes))
    return generator.permutation(nodes)[edges]


def build(edges, **options):
    graph = EvolvingGraph(**options)
    graph.add_edges(edges)
    graph.refresh()
    return graph


def fresh_walks(edges, seed=0):
    """Ten walks of 80 from each node, by tidewalk's own walker, in random order.

    The ids are strings: gensim takes integer words for indices, and then draws the wrong negatives.
    """
    graph = EvolvingGraph(walks_per_node=10, walk_length=80, seed=seed)
    graph.add_edges(edges.astype(str))
    walks = graph.walks()
    return [walks[walk] for walk in np.random.default_rng(seed).permutation(len(walks))]


def word2vec(walks, seed=0, **options):
    settings = {"vector_size": 128, "window": 5, "epochs": 1, "sg": 1, "min_count": 0, "workers": 1}
    return Word2Vec(walks, seed=seed, **settings, **options).wv


def retrain(edges, seed=0):
    """The baseline: fresh walks and gensim. Returns ids and their vectors."""
    keyed = word2vec(fresh_walks(edges, seed), seed)
    return np.array(keyed.index_to_key, int), keyed.vectors


def by_node(table, dataset):
    """Vectors with a row for each node, and zeros for those that have none."""
    ids, vectors = table
    rows = np.zeros((len(dataset.labels), vectors.shape[1]))
    rows[ids] = vectors
    return rows


def logistic():
    return LogisticRegression(solver="newton-cholesky", tol=1e-3)


def fit_classifier(vectors, labels):
    """One logistic regression a label. Returns the function from vectors to label scores."""
    weights, offsets = (
        np.zeros((labels.shape[1], vectors.shape[1])),
        np.full(labels.shape[1], -99.0),
    )
    for label in np.flatnonzero(labels.any(axis=0)):
        fitted = logistic().fit(vectors, labels[:, label])
        weights[label], offsets[label] = fitted.coef_[0], fitted.intercept_[0]
    return lambda others: others @ weights.T + offsets


def micro_f1(scores, labels):
    """In points, by DeepWalk's protocol: a node with k labels gets the k that score highest."""
    ranks = (-scores).argsort(axis=1).argsort(axis=1)
    return 100 * ((ranks < labels.sum(axis=1, keepdims=True)) & labels).sum() / labels.sum()


def halves(nodes, seed):
    return np.array_split(np.random.default_rng(seed).permutation(nodes), 2)


def classification(vectors, dataset, splits=3):
    """Micro-F1 on half of the nodes after fitting on the others, averaged over random splits."""
    nodes, scores = np.flatnonzero(vectors.any(axis=1)), []
    for seed in range(splits):
        fit, test = halves(nodes, seed)
        classifier = fit_classifier(vectors[fit], dataset.labels[fit])
        scores.append(micro_f1(classifier(vectors[test]), dataset.labels[test]))
    return np.mean(scores)


def link_prediction(vectors, dataset, seen, hidden):
    """AUC in points on hidden edges, by node2vec's protocol: a regression on Hadamard products."""
    generator, known = np.random.default_rng(0), vectors.any(axis=1)
    keys = np.array([len(known), 1])

    def examples(edges):
        edges = edges[known[edges].all(axis=1)][:20_000]
        others = np.sort(generator.choice(np.flatnonzero(known), (20_000, 2)))
        others = others[
            ~np.isin(others @ keys, dataset.edges @ keys) & (others[:, 0] != others[:, 1])
        ]
        pairs = np.concatenate([edges, others])
        return vectors[pairs[:, 0]] * vectors[pairs[:, 1]], np.arange(len(pairs)) < len(edges)

    fitted = logistic().fit(*examples(seen))
    features, truth = examples(hidden)
    return 100 * roc_auc_score(truth, fitted.decision_function(features))
