"""The walks through a node, from the inverted index of a graph's checkpoint in Redis."""

import time
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from typing_extensions import TypedDict

from tidewalk.graph.walks.sampling import sample_walks
from tidewalk.runtime.network import NotRunning
from tidewalk.storage.redis.checkpoints import CHUNK_BYTES, Checkpoints, Manifest
from tidewalk.web.questions import AboutNode, Subject, in_thread


class Sampling(AboutNode):
    count: int = Field(10, ge=1, le=100, description="The most walks to return.")


class Walks(TypedDict):
    walks: Annotated[list[list[str]], Field(description="Spread over all that visit the node.")]
    total: Annotated[int, Field(description="How many walks visit it.")]
    checkpoint_at: Annotated[float, Field(description="When the checkpoint was saved.")]
    age_seconds: float


class _Gone(Exception):
    """Part of a checkpoint was evicted, or replaced while it was being read."""


async def walks(subject: Subject, asked: Sampling) -> Walks:
    """Random walks that visit a node, as of the last checkpoint.

    They come straight from Redis, so they are there even while no worker runs the graph.
    """
    return await in_thread(_read, subject.worker.redis, subject.name, asked)


def _read(client: Any, name: str, asked: Sampling) -> Walks:
    checkpoints = Checkpoints(client, name)
    for manifest in checkpoints.manifests():
        with suppress(_Gone):
            return _Stored(client, checkpoints, manifest).walks(asked.node, asked.count)
    raise NotRunning(f"{name} has no checkpoint in Redis yet")


class _Stored:
    """One checkpoint, of which only the chunks that hold the answer are fetched."""

    def __init__(self, client: Any, checkpoints: Checkpoints, manifest: Manifest) -> None:
        self._client, self._manifest = client, manifest
        self._arrays = checkpoints.hash_key(manifest["generation"], "arrays")
        self._postings = checkpoints.hash_key(manifest["generation"], "postings")
        self._chunks: dict[str, bytes] = {}

    def walks(self, node: str, count: int) -> Walks:
        saved, length = self._manifest["saved"], self._manifest["arrays"]["walks"]["shape"][1]
        age = max(time.time() - saved, 0)
        postings = self._client.hget(self._postings, node)
        if postings is None:
            if self._client.hlen(self._postings) != self._manifest["postings"]:
                raise _Gone
            raise KeyError(f"there is no node {node!r} in the checkpoint of {age:.0f} s ago")
        sample, total = sample_walks(np.frombuffer(postings, "<i4"), length, count)
        chosen = sample.tolist()
        rows = [self._slice("walks", walk * length, (walk + 1) * length) for walk in chosen]
        named = [[self._name(slot) for slot in row.tolist() if slot >= 0] for row in rows]
        return Walks(walks=named, total=total, checkpoint_at=saved, age_seconds=age)

    def _name(self, slot: int) -> str:
        *before, end = self._slice("ids.ends", max(slot - 1, 0), slot + 1).tolist()
        return self._slice("ids.text", before[0] if before else 0, end).tobytes().decode()

    def _slice(self, array: str, start: int, stop: int) -> NDArray[Any]:
        """Items of the flattened array."""
        dtype = np.dtype(self._manifest["arrays"][array]["dtype"])
        first, last = start * dtype.itemsize, stop * dtype.itemsize
        parts = (
            self._chunk(f"{array}/{at // CHUNK_BYTES}")[max(first - at, 0) : last - at]
            for at in range(first - first % CHUNK_BYTES, last, CHUNK_BYTES)
        )
        return np.frombuffer(b"".join(parts), dtype)

    def _chunk(self, field: str) -> bytes:
        if field not in self._chunks:
            if (chunk := self._client.hget(self._arrays, field)) is None:
                raise _Gone
            self._chunks[field] = chunk
        return self._chunks[field]
