"""Shares each picture among all who look at a network, to save CPU time."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from tidewalk.web.questions import Answer, Parameters, Subject, in_thread, to_json

MAX_SHOWN = 10_000
MAX_SHARE = 0.03  # of one core
LEADERS = 10

Picture = dict[str, Any]


def parts_of_picture(subject: Subject, asked: Parameters) -> int:
    """How many shards the picture is made of. They divide its nodes and its CPU time."""
    return subject.shard.count if asked.shard is None else 1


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
    parts: int,
    draw: Callable[[Meter], Awaitable[Picture]],
    pause: Callable[[Picture, float], float],
) -> bytes:
    """Return this view's picture as JSON, with the `seconds` until there is a new one.

    `pause` says for how long a picture is kept, given the CPU seconds that it cost.
    """
    view = f"{view} of {parts}"
    async with subject.drawing:
        body, until = subject.pictures.get(view, (b"", 0.0))
        if time.monotonic() >= until:
            meter = Meter()
            drawn = await draw(meter)
            body = await in_thread(meter.run, to_json, drawn)
            until = time.monotonic() + pause(drawn, parts * meter.seconds)
            subject.pictures[view] = body, until
    return b'{"seconds":%.3f,"picture":%b}' % (max(until - time.monotonic(), 0), body)
