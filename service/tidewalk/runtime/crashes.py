"""Counts the owners that a network has killed, so that it does not kill them for ever.

An attempt is noted in Redis as it begins, and struck out once the network has got past what was
waiting for it. So the attempts that remain are those whose workers died.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from redis import RedisError

from tidewalk.storage.redis.client import key

_MEMORY_SECONDS = 3600


class Attempts:
    """A worker's record of attempts. Without Redis, every attempt seems to be the first."""

    def __init__(self, client: Any) -> None:
        self._client = client
        # Networks that died together go one at a time, so that the guilty one is found.
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def trying(self, name: str, stage: str) -> AsyncIterator[int]:
        """Count a death in the block against this stage. Yields how many there were in a row."""
        counter = key(name, "attempts", stage)
        deaths = int(await self._call("get", counter) or 0)
        # Any worker's death counts once against all that it ran, so one is no sign of guilt.
        async with self._turn if deaths > 1 else asyncio.Lock():
            try:
                await self._call("set", counter, deaths + 1, ex=_MEMORY_SECONDS)
                yield deaths
            finally:
                await self._call("delete", counter)

    @asynccontextmanager
    async def running(self, name: str) -> AsyncIterator[None]:
        """Count a death in the block as the first on the batch that a successor begins with."""
        counter = key(name, "attempts", "batch")
        try:
            await self._call("set", counter, 1)
            yield
        finally:
            await self._call("delete", counter)

    async def _call(self, command: str, *arguments: Any, **options: Any) -> Any:
        with suppress(RedisError):
            return await asyncio.to_thread(getattr(self._client, command), *arguments, **options)
