"""Reading walks out of a checkpoint that is many chunks long."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from tidewalk.graph.evolving import EvolvingGraph
from tidewalk.graph.stored import postings_by_node
from tidewalk.runtime.network import NotRunning
from tidewalk.storage.journal import Place
from tidewalk.storage.redis.checkpoints import CHUNK_BYTES, Checkpoints
from tidewalk.web.questions import Subject
from tidewalk.web.walks import Sampling, walks

NAMES = [f"{number}/{'é' * (number % 90)}" for number in range(8000)]


@pytest.fixture(scope="module")
def graph():
    graph = EvolvingGraph(walks_per_node=3, walk_length=7, dimensions=2, directed=True)
    ends = np.random.default_rng(0).integers(len(NAMES), size=(20_000, 2))
    graph.add_nodes(NAMES)
    graph.add_edges([(NAMES[a], NAMES[b]) for a, b in ends])
    return graph


def save(graph, checkpoints):
    state = graph.state()
    assert min(state.arrays[name].nbytes for name in ("walks", "ids.text")) > 2 * CHUNK_BYTES
    checkpoints.save(state, Place(*[0] * len(Place._fields)), postings_by_node(state))
    return checkpoints.manifests()[0]


def read(site, name, node):
    return asyncio.run(walks(Subject(SimpleNamespace(redis=site.redis), name), Sampling(node=node)))


def test_walks_from_redis_are_the_engine_s_also_across_chunks_and_dead_ends(site, graph):
    name = site.graph()
    save(graph, Checkpoints(site.redis, name))
    straddling = CHUNK_BYTES // (4 * 7) // 3
    for node in [NAMES[straddling], *NAMES[::100]]:
        assert read(site, name, node)["walks"] == graph.walks_through(node)


@pytest.mark.parametrize("evicted", ["arrays", "postings"])
def test_an_evicted_checkpoint_gives_way_to_the_older_one_and_then_to_a_refusal(
    site, graph, evicted
):
    name = site.graph()
    checkpoints = Checkpoints(site.redis, name)
    older, newer = save(graph, checkpoints), save(graph, checkpoints)
    site.redis.delete(checkpoints.hash_key(newer["generation"], evicted))
    assert read(site, name, NAMES[5])["checkpoint_at"] == older["saved"]
    site.redis.delete(checkpoints.hash_key(older["generation"], evicted))
    with pytest.raises(NotRunning, match="no checkpoint"):
        read(site, name, NAMES[5])
