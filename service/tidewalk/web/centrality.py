"""Answers centrality queries from a copy of the network, so that its stream need not wait."""

import asyncio
import sys
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tidewalk.core.centrality import Measure
from tidewalk.core.ids import Ids
from tidewalk.core.shards import Shard
from tidewalk.core.state import State, pack, unpack
from tidewalk.errors import LimitError
from tidewalk.web import measuring
from tidewalk.web.questions import Node, Scores, Top, in_thread, scores

MAX_SIZE = 2_000_000  # nodes and edges together
_PIECE = 20_000  # ids looked up in one hold of the GIL


class Measuring(Top):
    measure: Measure
    node: Node | None = Field(None, description="Return this node's value alone.")


class Centrality(Scores):
    node_count: int
    edge_count: int


class Copy(NamedTuple):
    """A network's nodes, and the two ends of each edge, by their ids."""

    nodes: NDArray[Any]
    sources: NDArray[Any]
    targets: NDArray[Any]
    directed: bool


def check_size(size: float) -> None:
    """Refuse a network with so many nodes and edges that a copy would hold up its stream."""
    if size > MAX_SIZE:
        raise LimitError(
            f"centrality is limited to {MAX_SIZE:,} nodes and edges, and this network has {size:,}"
        )


def no_such_node(node: str | None) -> KeyError:
    return KeyError(f"there is no node {node!r} in the network that is measured")


async def centrality_of(copy: Copy, asked: Measuring, shard: Shard) -> Centrality:
    """A shard that lacks the node still gives its size, which scales the others' values."""
    wanted = None if asked.node is None else np.flatnonzero(copy.nodes == asked.node)
    values = np.zeros(0)
    if len(copy.nodes if wanted is None else wanted):
        task = await in_thread(_task, copy, asked.measure)
        # To count degrees takes less time than to start a process.
        result = await (
            in_thread(measuring.measure, task) if asked.measure == "degree" else _measure(task)
        )
        if "refusal" in result.meta:
            raise LimitError(result.meta["refusal"])
        values = result.arrays["values"]
    elif wanted is not None and not shard.is_part:
        raise no_such_node(asked.node)
    if wanted is None:
        wanted = (await in_thread(lambda: np.argsort(-values, kind="stable")))[: asked.count]
    return {
        "nodes": scores(zip(copy.nodes[wanted].tolist(), values[wanted].tolist(), strict=True)),
        "node_count": len(copy.nodes),
        "edge_count": len(copy.sources),
    }


def _task(copy: Copy, measure: str) -> State:
    ids = Ids()

    def numbered(names: NDArray[Any]) -> NDArray[Any]:
        pieces = np.array_split(names, len(names) // _PIECE + 1)
        return np.concatenate([ids.admit(piece.tolist()) for piece in pieces])

    numbered(copy.nodes)
    meta = {"measure": measure, "node_count": len(copy.nodes), "directed": copy.directed}
    ends = {"sources": numbered(copy.sources), "targets": numbered(copy.targets)}
    return State(meta, ends)


async def _measure(task: State) -> State:
    pipe = asyncio.subprocess.PIPE
    # With -P, no module in the worker's folder can stand in for a library.
    command = (sys.executable, "-P", "-m", measuring.__name__)
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    try:
        output, _ = await process.communicate(await in_thread(pack, task))
    finally:
        with suppress(ProcessLookupError):
            process.kill()  # the asker may have hung up
    if process.returncode:
        raise LimitError(f"the measuring process ended with status {process.returncode}")
    return unpack(output)
