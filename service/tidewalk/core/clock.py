"""The source of real time, as a value that a test can replace."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple


class Clock(NamedTuple):
    """Tells the time in seconds, and waits. Any thread may read it."""

    monotonic: Callable[[], float]
    wall: Callable[[], float]  # since the epoch
    sleep: Callable[[float], Awaitable[None]]


SYSTEM_CLOCK = Clock(time.monotonic, time.time, asyncio.sleep)
