"""Remembers which shard a key or a node came to first, since no shard sees another's input."""

import math
from collections.abc import Mapping
from typing import Any, Literal, get_args

from redis import RedisError

from tidewalk.core.clock import Clock
from tidewalk.storage.redis.client import key

Kind = Literal["keys", "nodes"]

_RETRY_SECONDS = 300  # a call to a Redis that hangs holds up the step


class Claims:
    """One network's claims. Calls block. While Redis fails, nothing seems to be claimed."""

    def __init__(self, client: Any, network: str, clock: Clock) -> None:
        self._client, self._network, self._clock = client, network, clock
        self._retry_at = -math.inf

    def holders(
        self, kind: Kind, claims: Mapping[Any, bytes], how: Literal["look", "claim", "take"]
    ) -> dict[Any, bytes]:
        """Return the holder of each name that has one, after claiming it if free, or taking it."""
        if not claims or self._clock.monotonic() < self._retry_at:
            return {}
        pipeline, table = self._client.pipeline(transaction=False), key(self._network, kind)
        for name, holder in claims.items() if how != "look" else ():
            (pipeline.hset if how == "take" else pipeline.hsetnx)(table, name, holder)
        try:
            *_, holders = pipeline.hmget(table, list(claims)).execute()
        except RedisError:
            self._retry_at = self._clock.monotonic() + _RETRY_SECONDS
            return {}
        return {name: holder for name, holder in zip(claims, holders, strict=True) if holder}

    def clear(self) -> None:
        self._client.unlink(*(key(self._network, kind) for kind in get_args(Kind)))
