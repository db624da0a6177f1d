"""Answers the queries about a graph. Vectors and ranks are those that were last published."""

from collections.abc import Callable
from typing import Literal

from pydantic import Field

from tidewalk.agents.graph.processor import GraphProcessor
from tidewalk.agents.graph.published import Published
from tidewalk.events.outputs import Embedding
from tidewalk.graph.evolving import EvolvingGraph
from tidewalk.runtime.network import NotRunning
from tidewalk.web.centrality import Centrality, Copy, Measuring, centrality_of, check_size
from tidewalk.web.questions import (
    AboutNode,
    Answer,
    Scores,
    Subject,
    Top,
    TopForNode,
    in_thread,
    scores,
)


class Leading(Top):
    measure: Literal["pagerank", "degree"] = "pagerank"


class Suggesting(TopForNode):
    kind: str | None = Field(None, description="Only nodes of this kind, such as `item`.")


class Moving(Top):
    within: str | None = Field(
        None, description="Seconds, or text such as `15m`. The default is `movement_history`."
    )


class Neighbours(Scores):
    total: int


async def vector(subject: Subject, asked: AboutNode) -> Embedding:
    """A node's vector, as on the topic `embeddings`."""
    return await _look_up(subject, asked.node, lambda known: known.embedding(asked.node))


async def similar(subject: Subject, asked: Suggesting) -> Scores:
    """The most similar nodes that have edges, by the cosine of their vectors."""
    found = await _look_up(
        subject, asked.node, lambda known: known.similar(asked.node, asked.count, asked.kind)
    )
    return {"nodes": scores(found)}


async def likely_links(subject: Subject, asked: Suggesting) -> Scores:
    """The nodes to which this one is most likely to gain an edge.

    With `link_vectors` it answers from the topic `embeddings`, as a consumer of that would.
    """
    node, count, kind = asked.node, asked.count, asked.kind
    if published(subject).options.link_vectors:
        linked = dict(await subject.ask(lambda graph: graph.neighbours(node)))
        found = await _look_up(
            subject, node, lambda known: known.likely_links(node, count, kind, linked)
        )
    else:
        found = await subject.ask(lambda graph: graph.likely_links(node, count, kind=kind))
    return {"nodes": scores(found)}


async def neighbours(subject: Subject, asked: TopForNode) -> Neighbours:
    """The nodes that this one has an edge to, by weight."""
    linked = await subject.ask(lambda graph: graph.neighbours(asked.node))
    return {"nodes": scores(linked[: asked.count]), "total": len(linked)}


async def moved_most(subject: Subject, asked: Moving) -> Scores:
    """The nodes whose vectors have turned furthest lately, by cosine distance."""
    found = await subject.ask(lambda graph: graph.moved_most(asked.count, within=asked.within))
    return {"nodes": scores(found)}


async def leaders(subject: Subject, asked: Leading) -> Scores:
    """The nodes with the highest PageRank or degree, as on the topic `centrality`."""
    return {
        "nodes": scores(await in_thread(published(subject).leaders, asked.measure, asked.count))
    }


async def centrality(subject: Subject, asked: Measuring) -> Centrality:
    """Degree, betweenness, closeness or eigenvector centrality, scaled as networkx scales it.

    Weights play no part. It is computed afresh, one request at a time, and may take minutes.
    """
    async with subject.measuring:
        return await centrality_of(await subject.ask(_copy), asked, subject.shard)


def _copy(graph: EvolvingGraph) -> Copy:
    check_size(graph.node_count + graph.edge_count)
    return Copy(graph.nodes(), *graph.edges()[:2], graph.options.directed)


def published(subject: Subject) -> Published:
    processor = subject.network.processor
    assert isinstance(processor, GraphProcessor)
    return processor.published


async def _look_up(subject: Subject, node: str, question: Callable[[Published], Answer]) -> Answer:
    try:
        return await in_thread(question, published(subject))
    except KeyError:
        # The engine says why there is no vector, or else the step in hand has just made one.
        await subject.ask(lambda graph: graph.vector(node))
    try:
        return await in_thread(question, published(subject))
    except KeyError:
        raise NotRunning(f"{subject.name} is about to publish its vectors again") from None
