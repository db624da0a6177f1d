"""Shares each picture among all who look at a network, to save CPU time."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import Field

from tidewalk.runtime.status import Status
from tidewalk.web.questions import Answer, Parameters, Subject, in_thread, to_json

MAX_SHOWN = 10_000
MAX_SHARE = 0.03  # of one core
LEADERS = 10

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


async def shared_picture(
    subject: Subject,
    view: str,
    share: float,
    draw: Callable[[Meter], Awaitable[Picture]],
    pause: Callable[[Picture, float], float],
) -> bytes:
    """Return this view's picture as JSON, with the `seconds` until there is a new one.

    `pause` says for how long a picture is kept, given the CPU seconds that it cost.
    """
    view = view if share == 1 else f"part of {view}"
    async with subject.drawing:
        body, until = subject.pictures.get(view, (b"", 0.0))
        if time.monotonic() >= until:
            meter = Meter()
            drawn = await draw(meter)
            body = await in_thread(meter.run, to_json, drawn)
            until = time.monotonic() + pause(
                drawn, meter.seconds / max(share, 1 / subject.shard.count)
            )
            subject.pictures[view] = body, until
    return b'{"seconds":%.3f,"picture":%b}' % (max(until - time.monotonic(), 0), body)
