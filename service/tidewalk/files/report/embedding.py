"""Writes the report on a graph's vectors."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, ward

from tidewalk.errors import InputError
from tidewalk.files.locations import Location
from tidewalk.files.report.page import title_of, write_page
from tidewalk.files.report.places import HEIGHT, WIDTH
from tidewalk.files.report.projection import project

if TYPE_CHECKING:
    from tidewalk.graph.evolving import EvolvingGraph

MAX_DRAWN = 4000
LEADERS = 12
GROUPS = 10


def write_embedding_report(
    path: Path, inputs: list[Location], graph: "EvolvingGraph", facts: list[str], notes: list[str]
) -> None:
    ids, vectors = graph.vector_table()
    if not len(ids):
        raise InputError("every edge has expired by the last snapshot; leave out --report")
    by_node = graph.centrality("pagerank")
    ranks = np.array([by_node[node] for node in ids.tolist()])
    leading = np.argsort(-ranks, kind="stable")[:LEADERS]
    others = np.setdiff1d(np.arange(len(ids)), leading)
    drawn = np.concatenate([leading, np.random.default_rng(0).permutation(others)])[:MAX_DRAWN]
    directions = vectors[drawn] / np.linalg.norm(vectors[drawn], axis=1, keepdims=True)
    groups = fcluster(ward(directions), min(GROUPS, int(np.sqrt(len(drawn) / 2))), "maxclust")
    radii = np.clip(120 / np.sqrt(len(drawn)), 2, 6) + 7 * np.sqrt(ranks[drawn] / ranks.max()) / 2
    names, (x, y) = ids[drawn].tolist(), _framed(project(directions)).T
    write_page(
        path,
        "embedding.html",
        title=title_of(inputs),
        facts=facts,
        notes=notes,
        figures={
            "nodes": f"{graph.node_count:,}",
            "edges": f"{graph.edge_count:,}",
            "vectors": f"{len(ids):,}",
            "dimensions": f"{vectors.shape[1]:,}",
        },
        dots=list(zip(x, y, radii, groups, names, strict=True)),
        sampled=len(drawn) < len(ids),
        leaders=[
            {
                "node": node,
                "pagerank": by_node[node],
                "degree": len(graph.neighbours(node)),
                "similar": [other for other, _ in graph.similar(node, 5)],
            }
            for node in names[: len(leading)]
        ],
    )


def _framed(points: NDArray[np.float64]) -> NDArray[np.float64]:
    low, high = points.min(axis=0), points.max(axis=0)
    size, margin = np.array([WIDTH, HEIGHT]), 30
    framed: NDArray[np.float64] = margin + (points - low) / (high - low + 1e-9) * (
        size - 2 * margin
    )
    return framed
