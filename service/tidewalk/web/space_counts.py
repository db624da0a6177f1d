"""Counts a space's objects, contacts, triangles and components at earlier instants."""

import math
import time
from contextlib import suppress
from typing import Annotated

import numpy as np

from tidewalk.errors import LimitError
from tidewalk.web.pictures import Drawing, Meter, Picture, shared_picture
from tidewalk.web.questions import Subject, in_thread
from tidewalk.web.space_past import Kept, Past
from tidewalk.web.space_picture import counts_of
from tidewalk.web.space_questions import AtInstant

_MOST_INSTANTS = 80
_MOST_OBJECTS = 200_000  # of all instants together
_MOST_SECONDS = 2.0  # of CPU time, after which the older instants are left out
_LEAST_PAUSE = 1.0
_SHARE = 0.01  # of one core; between two answers the page adds the counts of its pictures


class Counting(AtInstant, Drawing):
    pass


async def counts(subject: Subject, asked: Counting) -> Annotated[bytes, Picture]:
    """What the dashboard charts. Its form may change with any release."""
    share = asked.share_of(subject)

    async def draw(meter: Meter) -> Picture:
        kept = await subject.ask(lambda _: Kept.of(subject, asked.settled))
        return await in_thread(meter.run, _count, kept, asked.settled, share)

    view = "settled counts" if asked.settled else "counts"
    return await shared_picture(subject, view, share, draw, _pause)


def _pause(drawn: Picture, cost: float) -> float:
    return max(cost / _SHARE, _LEAST_PAUSE)


def _count(kept: Kept, settled: bool, share: float) -> Picture:
    """The instants are multiples of a power of two, so that all shards have some in common."""
    if not kept.since < kept.until:
        return kept.extent | {"step": 0, "instants": []}
    past = Past(kept, kept.since, kept.until, settled)
    wanted = min(max(_MOST_OBJECTS * share / max(past.object_count, 1), 4), _MOST_INSTANTS)
    step = 2.0 ** math.ceil(math.log2((kept.until - kept.since) / wanted))
    instants: list[Picture] = []
    deadline = time.thread_time() + _MOST_SECONDS
    for at in step * np.arange(math.floor(kept.until / step), math.ceil(kept.since / step) - 1, -1):
        with suppress(LimitError):  # too crowded to work out
            instants.insert(0, {"time": float(at)} | counts_of(past.at(float(at)).snapshot(0)))
        if time.thread_time() > deadline:
            kept = kept._replace(since=float(at), lacks_earlier=True)
            break
    return kept.extent | {"step": step, "max_gap": kept.options.max_gap, "instants": instants}
