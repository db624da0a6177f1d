"""Comparing what a disturbed run published with what an undisturbed one does."""

from collections import Counter
from operator import itemgetter

import networkx as nx
import numpy as np
import pytest

from tests.faults.load import CLOCK_TICKS
from tidewalk import EvolvingGraph
from tidewalk.storage.redis.checkpoints import Checkpoints


def wait_until_done(site, name):
    """A load's last message on each partition is bad, so it shows on `rejected`."""
    partitions = len(site.partitions(site.input_topic(name)))
    site.wait_status(name, lag=0, busy=False)  # which is far cheaper to ask than the topics
    site.wait(lambda: [each[-1] for each in rejects(site, name)].count('"the end"') >= partitions)
    if name in site.settings["spaces"]:
        site.wait(
            lambda: not any(row["degree"] for row in site.latest(name, "centrality").values())
        )
    site.wait_status(name, phase="running", busy=False, lag=0)


def stop_workers(site):
    running = [worker for worker in site.workers if worker.process.poll() is None]
    for worker in running:
        worker.process.terminate()
    for worker in running:
        assert worker.process.wait(60) == 0, worker.log


def stored_graph(site, name):
    checkpoints = Checkpoints(site.redis, name)
    return EvolvingGraph.from_state(checkpoints.load(checkpoints.manifests()[0]))


def published(site, name, suffix):
    return Counter((record.key(), record.value()) for record in site.records(name, suffix))


def rejects(site, name):
    fields = itemgetter("partition", "offset", "reason", "original")
    return sorted(map(fields, site.read(name, "rejected")))


def settled_rejects(site, name, load):
    """The slow device is late from the moment that the clock starts, and the fast one always."""
    found = rejects(site, name)
    assert len(set(found)) == len(found), "repeated on rejected"
    if name in (*site.settings["graphs"], *load.graphs):
        return found
    assert sum('"fast"' in original for *_, original in found) == load.ticks
    late = [each for each in found if each[2].startswith("late")]
    assert all('"slow"' in original for *_, original in late)
    if load.has_slow_device:
        assert load.ticks - CLOCK_TICKS <= len(late) < load.ticks, (len(late), load.ticks)
    return found


def totals(site, name):
    """Each object's last word on `centrality`, but for when it was said."""
    return {
        (node, field): value
        for node, row in site.latest(name, "centrality").items()
        for field, value in (row | {f"now.{key}": row["now"][key] for key in row["now"]}).items()
        if field not in ("node", "time", "now", "now.time", "shard")
    }


def assert_topics_equal_graph(site, name, plain):
    graph = stored_graph(site, name)
    rows = zip(*(column.tolist() for column in graph.edges()), strict=True)
    assert {(min(a, b), max(a, b)): weight for a, b, weight in rows} == plain.edges

    embeddings = site.latest(name, "embeddings")
    assert embeddings.keys() == plain.linked
    assert {each["model"] for each in embeddings.values()} == {graph.model}
    for node, message in embeddings.items():
        distance = np.linalg.norm(graph.vector(node) - message["vector"])
        assert distance <= 1.001 * graph.options.min_move * np.linalg.norm(message["vector"])
    versions = [each["version"] for each in site.read(name, "embeddings") if each]
    assert versions == sorted(versions)

    centrality = site.latest(name, "centrality")
    degrees = {node: len(own) for node, own in plain.neighbours.items()}
    assert {node: row["degree"] for node, row in centrality.items()} == degrees
    weighted = nx.empty_graph(degrees)
    weighted.add_weighted_edges_from((*pair, weight) for pair, weight in plain.edges.items())
    ranks = {node: row["pagerank"] for node, row in centrality.items()}
    assert ranks == pytest.approx(nx.pagerank(weighted, tol=1e-10, max_iter=1000), rel=0.015)


def assert_nothing_lost_or_repeated(load):
    """Let the workers finish, then run the same input again with nothing going wrong."""
    site, graphs, spaces = load.site, load.graphs, load.spaces
    for name in (*graphs, *spaces):
        wait_until_done(site, name)
    stop_workers(site)
    for name in graphs:
        assert_topics_equal_graph(site, name, load.plain)

    options = site.settings["spaces"][spaces[0]]
    site.configure(graphs={}, spaces={}, kafka_group=f"calm-{spaces[0]}", transaction_seconds=300)
    calm_graph = site.graph("calm-graph", input_topic=f"tidewalk.{graphs[0]}.edges")
    calm_space = site.space("calm-space", input_topic=f"tidewalk.{spaces[0]}.pings", **options)
    site.start()
    for calm, names in ((calm_graph, graphs), (calm_space, spaces)):
        wait_until_done(site, calm)
        expected = settled_rejects(site, calm, load)
        assert len(expected) > load.ticks
        for name in names:
            assert settled_rejects(site, name, load) == expected
    for suffix in ("contacts", "components", "triangles"):
        expected = published(site, calm_space, suffix)
        assert len(expected) > load.ticks
        for name in spaces:
            found = published(site, name, suffix)
            assert not expected - found, f"lost on {suffix}"
            assert not found - expected, f"repeated on {suffix}"
    for name in spaces:
        assert totals(site, name) == pytest.approx(totals(site, calm_space))
