"""Reading walks out of a checkpoint that is many chunks long."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from tidewalk.graph.evolving import EvolvingGraph
from tidewalk.runtime.network import NotRunning
from tidewalk.storage.journal import Place
from tidewalk.storage.redis.checkpoints import Checkpoints
from tidewalk.storage.redis.pages import CHUNK_BYTES
from tidewalk.web.questions import Subject
from tidewalk.web.walks import Sampling, walks

NAMES = [f"{number}/{'é' * (number % 90)}" for number in range(8000)]


@pytest.fixture
def graph():
    graph = EvolvingGraph(walks_per_node=3, walk_length=7, dimensions=2, directed=True)
    ends = np.random.default_rng(0).integers(len(NAMES), size=(20_000, 2))
    graph.add_nodes(NAMES)
    graph.add_edges([(NAMES[a], NAMES[b]) for a, b in ends])
    return graph


def save(graph, checkpoints):
    checkpoints.save(graph.state(with_index=True), Place())
    return checkpoints.manifests()[0]


def read(site, name, node, client=None):
    subject = Subject(SimpleNamespace(redis=client or site.redis), name)
    return asyncio.run(walks(subject, Sampling(node=node)))


def test_walks_from_redis_are_the_engine_s_also_across_chunks_patches_and_dead_ends(site, graph):
    name = site.graph()
    checkpoints = Checkpoints(site.redis, name)
    straddling = CHUNK_BYTES // (4 * 7) // 3
    for change in range(3):
        graph.add_edges([(NAMES[straddling], NAMES[change]), (NAMES[100], f"new{change}")])
        graph.delete_nodes([NAMES[change + 10]])
        save(graph, checkpoints)
        for node in [NAMES[straddling], f"new{change}", *NAMES[::100]]:
            assert read(site, name, node)["walks"] == graph.walks_through(node)
        with pytest.raises(KeyError, match="no node"):
            read(site, name, NAMES[change + 10])


@pytest.mark.parametrize("count", [0, 1, 300])
def test_every_node_with_an_integer_id_is_found_and_no_other(site, count):
    name, graph = site.graph(), EvolvingGraph(walks_per_node=1, walk_length=2)
    graph.add_nodes(range(count))
    save(graph, Checkpoints(site.redis, name))
    for node in map(str, range(count)):
        assert read(site, name, node)["walks"] == [[node]]
    for node in ("007", "x", str(count)):
        with pytest.raises(KeyError, match="no node"):
            read(site, name, node)


def test_only_a_small_part_of_the_checkpoint_is_fetched(site):
    name, graph, fetched = site.graph(), EvolvingGraph(dimensions=2, walks_per_node=80), []
    graph.add_edges(np.random.default_rng(0).integers(5000, size=(20_000, 2)))
    stored = save(graph, Checkpoints(site.redis, name))["meta"]["shapes"]

    def hmget(key, fields):
        values = site.redis.hmget(key, fields)
        fetched.extend(values)
        return values

    answer = read(site, name, "5", SimpleNamespace(get=site.redis.get, hmget=hmget))
    assert answer["walks"] == [list(map(str, walk)) for walk in graph.walks_through(5)]
    assert sum(map(len, fetched)) < 20 * CHUNK_BYTES < 4 * np.prod(stored["walks"]) / 10


def test_a_spoiled_checkpoint_gives_way_to_the_older_one_and_then_to_a_refusal(site, graph):
    name = site.graph()
    checkpoints = Checkpoints(site.redis, name)
    older, newer = save(graph, checkpoints), save(graph, checkpoints)
    chunks = f"tidewalk:{name}:{newer['hash']}:chunks"
    site.redis.hset(chunks, f"catalog/{newer['version']}", b"damaged")
    assert read(site, name, NAMES[5])["checkpoint_at"] == older["saved"]
    site.redis.delete(chunks)
    with pytest.raises(NotRunning, match="no checkpoint"):
        read(site, name, NAMES[5])
