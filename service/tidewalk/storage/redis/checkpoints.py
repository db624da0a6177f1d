"""Keeps a network's two newest checkpoints in Redis, and writes only what has changed."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from redis.exceptions import ResponseError

from tidewalk.core.state import State
from tidewalk.storage.journal import Place
from tidewalk.storage.redis.client import key
from tidewalk.storage.redis.delta import Delta
from tidewalk.storage.redis.format_1 import Format1Reader
from tidewalk.storage.redis.head import FORMAT, Content, Head, Manifest, Overtaken, hashes_in
from tidewalk.storage.redis.layout import StoredArray, Unreadable, catalog_field
from tidewalk.storage.redis.reader import Damaged, PagedReader
from tidewalk.storage.redis.writer import HashWriter, in_parts

_DAMAGE_NOTE_SECONDS = 24 * 3600

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")
Reader = PagedReader | Format1Reader


class _Known(NamedTuple):
    """A checkpoint that this store has written or loaded, and that the next can build on."""

    manifest: Manifest
    arrays: dict[str, StoredArray]
    obsolete: list[str] | None  # the fields that only the checkpoint before it needs, if known

    def field_count(self) -> int:
        return 1 + sum(array.field_count for array in self.arrays.values())

    def fields(self) -> set[str]:
        of_arrays = (field for name, array in self.arrays.items() for field in array.fields(name))
        return {catalog_field(self.manifest["version"]), *of_arrays}


class Checkpoints:
    """One network's checkpoints. Every call blocks, and may raise RedisError.

    `save` writes only what differs from the checkpoint that this object last saved or loaded, so
    keep one object from a recovery on. It serves one thread at a time.
    """

    def __init__(self, client: Any, name: str) -> None:
        self._client, self._name = client, name
        self._head = Head(client, name)
        self._known: _Known | None = None

    def manifests(self) -> list[Manifest]:
        """Return the manifests of the checkpoints that count, newest first."""
        kept: list[Manifest] = self._head.read()["kept"]
        return kept

    def clear(self) -> None:
        self._head.delete()

    def read(self, manifest: Manifest, question: Callable[[Reader], Answer]) -> Answer:
        """Answer a question from a checkpoint. Raises Unreadable if a needed part is lost."""
        if "format" not in manifest:
            return question(Format1Reader(self._client, self._name, manifest))
        hash_key = self._key(manifest["hash"], "chunks")
        try:
            return question(PagedReader(self._client, hash_key, manifest["version"]))
        except Damaged:
            # Later checkpoints would share the damaged field. This has the next written whole.
            with suppress(ResponseError):
                self._client.set(self._key(manifest["hash"], "damaged"), 1, ex=_DAMAGE_NOTE_SECONDS)
            raise

    def load(self, manifest: Manifest) -> State | None:
        """Return a checkpoint's state, or None if part of it was evicted or damaged."""

        def load_arrays(reader: Reader) -> dict[str, Any]:
            if isinstance(reader, Format1Reader):
                return {name: reader.load(name) for name in reader.shapes}
            arrays, stored = {}, {}
            for name in reader.shapes:
                arrays[name], stored[name] = reader.load(name)
            self._known = _Known(manifest, stored, None)
            return arrays

        try:
            return State(manifest["meta"], self.read(manifest, load_arrays))
        except Unreadable:
            log.warning("%s: a checkpoint in Redis is incomplete, so it is not used", self._name)
            return None

    def save(self, state: State, place: Place) -> bool:
        """Add a checkpoint in place of the older of the two. Returns whether it was kept.

        It is not kept if another owner's came between, or if Redis lost part of it meanwhile.
        A read-only array is taken to be unchanged if it is the same object as in the last save.
        """
        # 1. Become the only writer, and give up the older checkpoint.
        generation = uuid.uuid4().hex[:12]
        head = self._head.change(lambda head: _claimed(head, generation, place))
        if head.get("writing") != generation:
            return False
        try:
            # 2. Build on the newest checkpoint if it is known and whole. Otherwise begin a hash.
            last = self._checkpoint_to_build_on(head)
            hash_name = last.manifest["hash"] if last else generation
            manifest = {
                "format": FORMAT,
                "generation": generation,
                "hash": hash_name,
                "version": head["version"],
                "place": list(place),
                "meta": state.meta,
            }
            self._known = self._write(state, manifest, last)
        except Overtaken:
            return False
        return True

    def _write(self, state: State, manifest: Manifest, last: _Known | None) -> _Known:
        writer = self._writer(manifest["generation"], manifest["hash"])
        try:
            # 3. Add fields, and change none that the newest checkpoint has.
            delta = Delta(manifest["version"], writer.put)
            arrays = delta.write(state.arrays, last.arrays if last else {})
            writer.flush()
            expected = len(writer.fields) + (last.field_count() if last else 0)
            if self._client.hlen(writer.hash_key) != expected:
                raise Overtaken
            # 4. Make it count.
            manifest["saved"] = time.time()
            self._head.change(lambda head: _committed(head, manifest))
        except Exception:
            self._take_back(manifest, writer)
            raise
        catalog = [catalog_field(last.manifest["version"])] if last else []
        return _Known(manifest, arrays, delta.obsolete + catalog)

    def _checkpoint_to_build_on(self, head: Content) -> _Known | None:
        if not (known := self._known):
            return None
        hash_name = known.manifest["hash"]
        if hash_name not in hashes_in(head):  # the head was lost, and nobody else knows this hash
            self._client.unlink(*self._head.keys_of([hash_name]))
        is_newest = [each["generation"] for each in head["kept"]] == [known.manifest["generation"]]
        if not is_newest or self._client.exists(self._key(hash_name, "damaged")):
            return None
        return known if self._prune(known, self._writer(head["writing"], hash_name)) else None

    def _prune(self, known: _Known, writer: HashWriter) -> bool:
        """Delete every field but this checkpoint's. Returns whether all of its own are there."""
        if known.obsolete is not None:
            writer.delete(known.obsolete)
            if self._client.hlen(writer.hash_key) == known.field_count():
                return True
        # Only a list of the fields shows what an earlier owner, or a failed attempt, has left.
        found = {field.decode(errors="replace") for field in self._client.hkeys(writer.hash_key)}
        needed = known.fields()
        writer.delete(list(found - needed))
        return needed <= found and self._client.hlen(writer.hash_key) == len(needed)

    def _take_back(self, manifest: Manifest, writer: HashWriter) -> None:
        """Delete what a failed save wrote, outside a transaction, as a full Redis refuses those."""
        head, generation = self._head.read(), manifest["generation"]
        if manifest["hash"] != generation:
            if head.get("writing") == generation:
                for part in in_parts(writer.fields):
                    self._client.hdel(writer.hash_key, *part)
        elif generation not in hashes_in({"kept": head["kept"]}):
            self._client.unlink(writer.hash_key)

    def _writer(self, generation: str, hash_name: str) -> HashWriter:
        hash_key = self._key(hash_name, "chunks")
        return HashWriter(self._head, generation, hash_key, is_new=hash_name == generation)

    def _key(self, hash_name: str, suffix: str) -> str:
        return key(self._name, hash_name, suffix)


def _claimed(head: Content, generation: str, place: Place) -> Content:
    """Name a generation as the one being written, unless a successor's checkpoint is further on."""
    if any(Place(*kept["place"]).offset > place.offset for kept in head["kept"]):
        return head
    return {"kept": head["kept"][:1], "writing": generation, "version": head.get("version", 0) + 1}


def _committed(head: Content, manifest: Manifest) -> Content:
    if head.get("writing") != manifest["generation"]:
        raise Overtaken
    return {"kept": [manifest, *head["kept"]], "version": head["version"]}
