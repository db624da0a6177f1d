"""Plays a user's file to the demo's worker."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

import polars as pl

from tidewalk.files.words import counted
from tidewalk.runtime.status import Status
from tidewalk.runtime.worker import Worker
from tidewalk.settings.networks import NetworkSettings
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.send import in_thread, send_frames

# The broker drops all but a topic's last 5 MB, so no more than this may be unread.
_MAX_UNREAD_BYTES = 3_000_000
_PIECE_BYTES = 1_000_000
_FIELD_BYTES = 24  # for a field's name, and a number as text


class Recording(NamedTuple):
    """A network, and the events of its file, which come as they fall due."""

    name: str
    network: NetworkSettings
    events: int
    frames: Iterator[pl.DataFrame]

    @property
    def settings(self) -> dict[str, Any]:
        return {f"{self.network.KIND}s": {self.name: self.network}}


async def play(
    kafka: Kafka, worker: Worker, recording: Recording, say: Callable[[str], None]
) -> None:
    async def until(condition: Callable[[Status], bool]) -> None:
        while not ((network := worker.networks.get(recording.name)) and condition(network.status)):
            await asyncio.sleep(0.02)

    async def as_they_are_read() -> AsyncIterator[pl.DataFrame]:
        unread: deque[tuple[int, float]] = deque()  # the offset after each piece, and its bytes
        sent = 0
        async for frame in in_thread(recording.frames):
            fields = sum(column.count() for column in frame)
            row_bytes = (frame.estimated_size() + _FIELD_BYTES * fields) / len(frame)
            for piece in frame.iter_slices(max(int(_PIECE_BYTES / row_bytes), 1)):
                sent += len(piece)
                unread.append((sent, row_bytes * len(piece)))
                while len(unread) > 1 and sum(size for _, size in unread) > _MAX_UNREAD_BYTES:
                    await until(lambda status: status.offsets[0] >= unread[0][0])
                    unread.popleft()
                yield piece

    await until(lambda status: status.phase == "running")
    sent = await send_frames(kafka, recording.name, as_they_are_read())
    await until(lambda status: status.offsets[0] >= sent and not status.busy)
    say(f"Played all {counted(recording.events, 'event')}. The dashboard stays until Ctrl-C.")
