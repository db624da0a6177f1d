"""Reads the checkpoints of format 1, in which each generation had two hashes of its own."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.storage.redis.client import key
from tidewalk.storage.redis.layout import Unreadable
from tidewalk.storage.redis.reader import CheckpointReader

HASHES = ("arrays", "postings")
_CHUNK_BYTES = 256 * 1024


class Format1Reader(CheckpointReader):
    """Field `ARRAY/N` of one hash is an array's Nth chunk. The other has each node's postings."""

    def __init__(self, client: Any, network: str, manifest: dict[str, Any]) -> None:
        self._client, self._manifest = client, manifest
        self._arrays, self._postings = (
            key(network, manifest["generation"], each) for each in HASHES
        )
        layouts = {
            name: (each["dtype"], each["shape"]) for name, each in manifest["arrays"].items()
        }
        super().__init__(layouts, _CHUNK_BYTES)

    def load(self, name: str) -> NDArray[Any]:
        content = np.empty(self._byte_count(name), np.uint8)
        for chunk, start in enumerate(range(0, len(content), _CHUNK_BYTES)):
            content.data[start : start + _CHUNK_BYTES] = self._fetch_chunk(name, chunk)
        if zlib.crc32(content.data) != self._manifest["arrays"][name]["crc32"]:
            raise Unreadable
        return self._as_array(name, content)

    def postings(self, node: str) -> NDArray[np.int32] | None:
        """Return a node's posting list, or None if there is no such node."""
        if (packed := self._client.hget(self._postings, node)) is not None:
            return np.frombuffer(packed, "<i4")
        if self._client.hlen(self._postings) != self._manifest["postings"]:
            raise Unreadable
        return None

    def _fetch_chunk(self, name: str, chunk: int) -> bytes:
        content: bytes = self._client.hget(self._arrays, f"{name}/{chunk}") or b""
        if len(content) != min(self._byte_count(name) - chunk * _CHUNK_BYTES, _CHUNK_BYTES):
            raise Unreadable
        return content
