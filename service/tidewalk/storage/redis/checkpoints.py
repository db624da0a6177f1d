"""A network's state in Redis. Every call blocks, and may raise RedisError."""

import json
import logging
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.state import State
from tidewalk.errors import Halt
from tidewalk.storage.journal import Place
from tidewalk.storage.redis.client import key

FORMAT = 1
CHUNK_BYTES = 256 * 1024
_COMMAND_BYTES = 4 * 2**20
_ABANDONED_SECONDS = 3600
_HASHES = ("arrays", "postings")

log = logging.getLogger(__name__)

Manifest = dict[str, Any]


class Checkpoints:
    """Two generations. A new one replaces the older, and counts once the head names it."""

    def __init__(self, client: Any, name: str) -> None:
        self._client = client
        self._name = name
        self._head_key = key(name, "checkpoints")

    def manifests(self) -> list[Manifest]:
        """Newest first."""
        kept: list[Manifest] = self._head(self._client)["kept"]
        return kept

    def _head(self, client: Any) -> dict[str, Any]:
        try:
            head: dict[str, Any] = json.loads(client.get(self._head_key) or "")
        except ValueError:
            return {"kept": []}  # none, or damaged
        if head["format"] > FORMAT:
            raise Halt(f"the checkpoint has format {head['format']}; upgrade tidewalk here")
        return head

    def hash_key(self, generation: str, which: str) -> str:
        return key(self._name, generation, which)

    def _keys(self, generations: Iterable[str]) -> list[str]:
        return [self.hash_key(each, which) for each in generations for which in _HASHES]

    def _change_head(self, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Compare and set, deleting the generations that the head no longer names."""

        def attempt(pipeline: Any) -> None:
            old = self._head(pipeline)
            new: dict[str, Any] = {"format": FORMAT} | change(old)
            pipeline.multi()
            if dropped := _generations(old) - _generations(new):
                pipeline.unlink(*self._keys(dropped))
            for kept in self._keys(manifest["generation"] for manifest in new["kept"]):
                pipeline.persist(kept)
            pipeline.set(self._head_key, json.dumps(new))

        self._client.transaction(attempt, self._head_key)

    def save(self, state: State, place: Place, postings: Iterable[tuple[str, bytes]] = ()) -> bool:
        """False if another owner's checkpoint came between."""
        generation = uuid.uuid4().hex[:12]
        self._change_head(lambda head: {"kept": head["kept"][:1], "writing": generation})
        try:
            self._write(self.hash_key(generation, "arrays"), _chunks(state.arrays))
            nodes = self._write(self.hash_key(generation, "postings"), postings)
            manifest = {
                "generation": generation,
                "saved": time.time(),
                "place": list(place),
                "meta": state.meta,
                "arrays": {name: _layout(array) for name, array in state.arrays.items()},
                "postings": nodes,
            }
            self._change_head(lambda head: _switched(head, manifest))
        finally:
            # A full Redis takes no write but this one, and needs it most.
            if not (kept := generation in (each["generation"] for each in self.manifests())):
                self._client.unlink(*self._keys([generation]))
        return kept

    def _write(self, hash_key: str, fields: Iterable[tuple[str, Any]]) -> int:
        count = 0
        for mapping in _commands(fields):
            pipeline = self._client.pipeline(transaction=False)
            # The expiry clears up after a writer that dies once another has taken over.
            pipeline.hset(hash_key, mapping=mapping).expire(hash_key, _ABANDONED_SECONDS).execute()
            count += len(mapping)
        return count

    def load(self, manifest: Manifest) -> State | None:
        """None if part of it was evicted or damaged."""
        arrays = {name: self.load_array(manifest, name) for name in manifest["arrays"]}
        whole = {name: array for name, array in arrays.items() if array is not None}
        if len(whole) < len(arrays):
            log.warning("%s: a checkpoint in Redis is incomplete, so it is not used", self._name)
            return None
        return State(manifest["meta"], whole)

    def load_array(self, manifest: Manifest, name: str) -> NDArray[Any] | None:
        layout = manifest["arrays"][name]
        array = np.empty(layout["shape"], _dtype(layout["dtype"]))
        target = _bytes(array)
        hash_key = self.hash_key(manifest["generation"], "arrays")
        for start in range(0, len(target), _COMMAND_BYTES):
            stop = min(start + _COMMAND_BYTES, len(target))
            fields = [f"{name}/{at // CHUNK_BYTES}" for at in range(start, stop, CHUNK_BYTES)]
            found = b"".join(chunk or b"" for chunk in self._client.hmget(hash_key, fields))
            if len(found) != stop - start:
                return None
            target[start:stop] = found
        return array if zlib.crc32(target) == layout["crc32"] else None

    def clear(self) -> None:
        generations = _generations(self._head(self._client))
        self._client.unlink(self._head_key, *self._keys(generations))


def _generations(head: dict[str, Any]) -> set[str]:
    writing = [head["writing"]] if "writing" in head else []
    return {*writing, *(manifest["generation"] for manifest in head["kept"])}


def _switched(head: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    """A former owner's late checkpoint must not replace its successor's."""
    if head.get("writing") != manifest["generation"]:
        return head
    offset = Place(*manifest["place"]).offset
    if any(Place(*kept["place"]).offset > offset for kept in head["kept"]):
        return {"kept": head["kept"]}
    return {"kept": [manifest, *head["kept"]]}


def _bytes(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _layout(array: NDArray[Any]) -> dict[str, Any]:
    dtype = np.lib.format.dtype_to_descr(array.dtype)
    return {"dtype": dtype, "shape": array.shape, "crc32": zlib.crc32(_bytes(array))}


def _dtype(description: Any) -> np.dtype[Any]:
    return np.lib.format.descr_to_dtype(description)


def _chunks(arrays: dict[str, NDArray[Any]]) -> Iterator[tuple[str, memoryview]]:
    for name, array in arrays.items():
        content = _bytes(array)
        for index, start in enumerate(range(0, len(content), CHUNK_BYTES)):
            yield f"{name}/{index}", content[start : start + CHUNK_BYTES]


def _commands(fields: Iterable[tuple[str, Any]]) -> Iterator[dict[str, Any]]:
    mapping, size = {}, 0
    for field, value in fields:
        mapping[field] = value
        size += len(value)
        if size >= _COMMAND_BYTES:
            yield mapping
            mapping, size = {}, 0
    if mapping:
        yield mapping
