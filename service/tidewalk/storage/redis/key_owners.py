"""Remembers which shard each key of a network's input came to, since no shard can see that."""

import math
from typing import Any

from redis import RedisError

from tidewalk.core.clock import Clock
from tidewalk.core.shards import Shard
from tidewalk.storage.redis.client import key

# A wrong partitioner moves most keys, so a task's first ones are enough to show it.
_MAX_CLAIMS, _MAX_KEY_BYTES = 10_000, 1000
_RETRY_SECONDS = 60


class KeyOwners:
    """For one task. Its calls block. While Redis fails, claims wait and the task goes on."""

    def __init__(self, client: Any, shard: Shard, clock: Clock) -> None:
        self._client, self._shard, self._clock = client, shard, clock
        self._hash = key(shard.network, "keys")
        self._waiting: list[bytes] = []
        self._room, self._retry_at = _MAX_CLAIMS, -math.inf

    def claim(self, keys: list[bytes], force: bool) -> tuple[bytes, int] | None:
        """Return a key that belongs to another shard, and that shard's number."""
        keys = [each for each in keys if len(each) <= _MAX_KEY_BYTES][: self._room]
        self._waiting, self._room = self._waiting + keys, self._room - len(keys)
        if not self._waiting or self._clock.monotonic() < self._retry_at:
            return None
        pipeline, index = self._client.pipeline(transaction=False), self._shard.index
        for each in self._waiting:
            (pipeline.hset if force else pipeline.hsetnx)(self._hash, each, index)
        try:
            *_, owners = pipeline.hmget(self._hash, self._waiting).execute()
        except RedisError:
            self._retry_at = self._clock.monotonic() + _RETRY_SECONDS
            return None
        claims, self._waiting = zip(self._waiting, owners, strict=True), []
        return next(((each, int(at)) for each, at in claims if at and int(at) != index), None)

    def clear(self) -> None:
        self._client.unlink(self._hash)
