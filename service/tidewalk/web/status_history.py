"""Keeps the last minutes of every network's status, so that a page's charts start filled."""

import asyncio
from collections import deque

from aiohttp import web

from tidewalk.runtime.worker import Worker
from tidewalk.web.questions import to_json

_KEPT_SECONDS, _EVERY_SECONDS = 300, 2
_CHARTED = {"name", "reported_at", "owner", "recoveries", "events", "lag", "published", "engine"}


class StatusHistory:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        count = len(worker.settings.networks) * _KEPT_SECONDS // _EVERY_SECONDS
        self._samples: deque[bytes] = deque(maxlen=count)

    async def record(self) -> None:
        """Note the networks that run, wholly or in part, until cancelled."""
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            for status in await self._worker.statuses():
                if "running" in (status.phase, *(shard.phase for shard in status.shards)):
                    self._samples.append(to_json(status.model_dump(include=_CHARTED)))

    async def handle(self, _: web.Request) -> web.Response:
        return web.json_response(body=b"[%b]" % b",".join(self._samples))
