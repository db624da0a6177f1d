"""The graph agent: edge events come in, and embeddings and centrality go out."""

from collections.abc import AsyncIterable, Iterator

from tidewalk.agents.graph.processor import GraphProcessor
from tidewalk.agents.graph.published import Published
from tidewalk.core.pieces import pieces
from tidewalk.events.encode import Messages, embedding_messages, rank_messages, tombstones
from tidewalk.graph.updates import Updates
from tidewalk.runtime.processor import Result
from tidewalk.runtime.step import Step
from tidewalk.settings.worker import COMPACTED
from tidewalk.storage.kafka.reader import Batch

_PIECE_NUMBERS = 1_000_000
_PIECE_NODES = 100_000


async def graph_agent(steps: AsyncIterable[Step[GraphProcessor]]) -> None:
    """Apply each batch of edges to its graph, and commit the results."""
    async for step in steps:
        async with step.running():
            await step.process(update_graph)
            await step.commit()
            await step.checkpoint_if_due()


def update_graph(graph: GraphProcessor, batch: Batch) -> Result | None:
    """Change the edges, and let the walks and vectors follow if a refresh is due."""
    # 1. The edges change at once, and those that are too old expire.
    edges = graph.decode(batch)
    entry = graph.apply_edges(edges, batch)
    graph.require_memory_to_refresh()

    # 2. The walks that the changes cut are drawn again, and the vectors are trained on them.
    if refreshing := graph.refresh_due(batch.lag):
        graph.repair_walks()
        graph.refresh_vectors()

    # 3. The vectors and ranks that moved are published after the entry and the rejects.
    updates = graph.take_updates() if refreshing or not graph.in_backlog(batch.lag) else None
    if not (batch.records or entry.arrays or refreshing or updates):
        return None
    entry.meta["version"] = graph.engine.version
    messages = _messages(updates, graph.published) if updates else ()
    return Result(entry, len(edges), edges.faults, afterwards=messages)


def _messages(updates: Updates, published: Published) -> Iterator[Messages]:
    """Encode the updates piece by piece, since a first build's vectors are gigabytes of JSON."""
    deleted = [str(node).encode() for node in updates.deleted]
    for suffix in COMPACTED:
        for piece in pieces(len(deleted), _PIECE_NODES):
            yield tombstones(suffix, deleted[piece])
    width = sum(table.shape[1] for table in published.tables)
    for piece in pieces(len(updates.nodes), _PIECE_NUMBERS // width):
        nodes = list(map(str, updates.nodes[piece]))
        columns = updates.moved[piece], *published.rows(nodes)
        yield embedding_messages(nodes, published.model, published.version, *columns)
    for piece in pieces(len(updates.ranked), _PIECE_NODES):
        ranked = list(map(str, updates.ranked[piece]))
        yield rank_messages(ranked, updates.degree[piece], updates.pagerank[piece])
