"""The walks through a node, from the inverted index of a graph's checkpoint in Redis."""

import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from tidewalk.graph.stored_walks import StoredWalks
from tidewalk.runtime.network import NotRunning
from tidewalk.storage.redis.checkpoints import Checkpoints, Reader
from tidewalk.storage.redis.format_1 import Format1Reader
from tidewalk.storage.redis.layout import Unreadable
from tidewalk.web.questions import AboutNode, Subject, in_thread


class Sampling(AboutNode):
    count: int = Field(10, ge=1, le=100, description="The most walks to return.")


class Walks(TypedDict):
    walks: Annotated[list[list[str]], Field(description="Spread over all that visit the node.")]
    total: Annotated[int, Field(description="How many walks visit it.")]
    checkpoint_at: Annotated[float, Field(description="When the checkpoint was saved.")]
    age_seconds: float


async def walks(subject: Subject, asked: Sampling) -> Walks:
    """Random walks that visit a node, as of the last checkpoint.

    They come straight from Redis, so they are there even while no worker runs the graph.
    """
    return await in_thread(_read, subject.worker.redis, subject.name, asked)


def _read(client: Any, name: str, asked: Sampling) -> Walks:
    checkpoints = Checkpoints(client, name)
    for manifest in checkpoints.manifests():
        with suppress(Unreadable):
            return checkpoints.read(manifest, partial(_answer, asked, manifest["saved"]))
    raise NotRunning(f"{name} has no checkpoint in Redis yet")


def _answer(asked: Sampling, saved: float, checkpoint: Reader) -> Walks:
    stored, age = StoredWalks(checkpoint), max(time.time() - saved, 0)
    # Format 1 kept the index beside the arrays, and not among them.
    index = checkpoint if isinstance(checkpoint, Format1Reader) else stored
    if (postings := index.postings(asked.node)) is None:
        raise KeyError(f"there is no node {asked.node!r} in the checkpoint of {age:.0f} s ago")
    sample, total = stored.sample(postings, asked.count)
    return Walks(walks=sample, total=total, checkpoint_at=saved, age_seconds=age)
