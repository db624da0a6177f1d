"""Shares each picture among all who look at a network, to save CPU time."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from pydantic import Field

from tidewalk.runtime.status import Status
from tidewalk.web.questions import Answer, Parameters, Subject, in_thread, to_json

MAX_SHOWN = 10_000
MAX_SHARE = 0.03  # of one core
LEADERS = 100

Picture = dict[str, Any]


class Drawing(Parameters):
    total: int = Field(0, ge=0, description="Set by the worker that asks all shards: their nodes.")

    def share_of(self, subject: Subject) -> float:
        """A shard's part of a picture of them all, in nodes and in CPU time."""
        if not self.total:
            return 1
        return min(max(nodes_in(subject.network.status), 1) / self.total, 1)


def nodes_in(status: Status) -> int:
    return int(status.engine.get("objects") or status.engine.get("nodes") or 0)


class Meter:
    """Adds up the CPU time of work in several threads."""

    seconds = 0.0

    def run(self, work: Callable[..., Answer], *arguments: Any) -> Answer:
        started = time.thread_time()
        result = work(*arguments)
        self.seconds += time.thread_time() - started
        return result


Draw = Callable[[Meter], Awaitable[Picture]]
Pause = Callable[[Picture, float], float]  # how long a picture is kept, given its CPU seconds


async def shared_picture(
    subject: Subject, view: str, share: float, draw: Draw, pause: Pause
) -> bytes:
    """Return this view's picture as JSON, with the `seconds` until there is a new one."""
    view = view if share == 1 else f"part of {view}"

    async def latest() -> bytes:
        pictures = subject.pictures
        if view not in pictures or time.monotonic() >= pictures[view][1]:
            pictures[view] = await _made(subject, share, draw, pause)
        return _timed(*pictures[view])

    return await _in_turn(subject.drawing[view], latest)


async def own_picture(subject: Subject, share: float, draw: Draw, pause: Pause) -> bytes:
    """The same for a picture that only one viewer wants. They share one pace."""

    async def next_one() -> bytes:
        await asyncio.sleep(subject.rests_until - time.monotonic())
        body, subject.rests_until = await _made(subject, share, draw, pause)
        return _timed(body, subject.rests_until)

    return await _in_turn(subject.drawing["own"], next_one)


async def _in_turn(lock: asyncio.Lock, work: Callable[[], Coroutine[Any, Any, bytes]]) -> bytes:
    """A thread cannot be cancelled, so work that has begun keeps its turn if the viewer leaves."""
    await lock.acquire()
    working = asyncio.create_task(work())
    working.add_done_callback(lambda _: lock.release())
    return await asyncio.shield(working)


async def _made(subject: Subject, share: float, draw: Draw, pause: Pause) -> tuple[bytes, float]:
    meter = Meter()
    drawn = await draw(meter)
    body = await in_thread(meter.run, to_json, drawn)
    cost = meter.seconds / max(share, 1 / subject.shard.count)
    return body, time.monotonic() + pause(drawn, cost)


def _timed(body: bytes, until: float) -> bytes:
    return b'{"seconds":%.3f,"picture":%b}' % (max(until - time.monotonic(), 0), body)
