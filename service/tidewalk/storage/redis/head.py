"""The head is the one key that says which of a network's checkpoints count, and who may write.

It is JSON. `kept` has the manifests of up to two generations, newest first. `writing` names the
generation that is being written, and `version` counts the attempts to write one.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any

from tidewalk.errors import Halt
from tidewalk.storage.redis import format_1
from tidewalk.storage.redis.client import key

FORMAT = 2
_KEYS = ("chunks", "damaged", *format_1.HASHES)

Manifest = dict[str, Any]
Content = dict[str, Any]


class Overtaken(Exception):
    """Another writer has begun a checkpoint, or the head was lost, so this one must stop."""


class Head:
    """Reads the head, and changes it by compare-and-set."""

    def __init__(self, client: Any, network: str) -> None:
        self._client, self._network = client, network
        self._key = key(network, "checkpoints")

    def read(self) -> Content:
        return self._parse(self._client.get(self._key))

    def change(self, change: Callable[[Content], Content]) -> Content:
        """Replace the head, and delete the keys that it no longer names. Returns the new head."""

        def attempt(pipeline: Any) -> Content:
            old = self._parse(pipeline.get(self._key))
            new: Content = change(old) | {"format": FORMAT}
            pipeline.multi()
            if dropped := hashes_in(old) - hashes_in(new):
                pipeline.unlink(*self.keys_of(dropped))
            for manifest in new["kept"]:
                pipeline.persist(key(self._network, hash_of(manifest), "chunks"))
            pipeline.set(self._key, json.dumps(new))
            return new

        changed: Content = self._client.transaction(attempt, self._key, value_from_callable=True)
        return changed

    def run_as_writer(self, generation: str, commands: Callable[[Any], Any]) -> None:
        """Run the commands as one transaction if this generation is still being written.

        Otherwise raise Overtaken. That fences off a former owner that does not know it is one.
        """

        def attempt(pipeline: Any) -> None:
            if self._parse(pipeline.get(self._key)).get("writing") != generation:
                raise Overtaken
            pipeline.multi()
            commands(pipeline)

        self._client.transaction(attempt, self._key)

    def delete(self) -> None:
        """Delete the head and all the keys that it names."""
        self._client.unlink(self._key, *self.keys_of(hashes_in(self.read())))

    def keys_of(self, hashes: Iterable[str]) -> list[str]:
        return [key(self._network, each, suffix) for each in hashes for suffix in _KEYS]

    @staticmethod
    def _parse(text: bytes | None) -> Content:
        try:
            head: Content = json.loads(text or "")
        except ValueError:
            return {"kept": []}  # none, or damaged
        if head["format"] > FORMAT:
            raise Halt(f"the checkpoint has format {head['format']}; upgrade tidewalk here")
        return head


def hash_of(manifest: Manifest) -> str:
    """Return the name of a checkpoint's hash, which is the generation that began that hash."""
    name: str = manifest.get("hash") or manifest["generation"]  # format 1 shared none
    return name


def hashes_in(head: Content) -> set[str]:
    """Return the names of the hashes that are in use, or that the writer may be beginning."""
    return {*map(hash_of, head["kept"]), *([head["writing"]] if "writing" in head else [])}
