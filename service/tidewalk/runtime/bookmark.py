"""Finds out from the end of a journal how far its network has come, without recovering it."""

from typing import NamedTuple

from tidewalk.runtime.migrations import reset_position
from tidewalk.settings.worker import topic_name
from tidewalk.storage.journal import FORMAT, Entry, JournalReader
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.reader import Position, edge_position
from tidewalk.storage.kafka.sample import brief_consumer

_FIRST_LOOK = 4  # offsets before the journal's end


class Bookmark(NamedTuple):
    """Where a network stands in its input. A position of None is that of the oldest message."""

    start: Position | None = None  # where it began to read, or will
    position: Position | None = None
    watermark: float | None = None  # older events are late


async def read_bookmark(kafka: Kafka, name: str) -> Bookmark:
    """Return the bookmark as of the last committed step, whether or not a worker runs."""
    if not await kafka.describe(topic := topic_name(name, "journal")):
        return Bookmark()
    async with brief_consumer(kafka) as consumer:
        end = (await edge_position(kafka, consumer, topic, end=True)).offsets[0]
        reader = JournalReader(consumer, name, end)
        oldest, start, look = await reader.start(), end, _FIRST_LOOK
        while start > oldest:
            start, look = max(end - look, oldest), 2 * look
            if entries := [entry async for entry in reader.entries(start)]:
                return _bookmark_in(entries[-1])
    return Bookmark()


def _bookmark_in(entry: Entry) -> Bookmark:
    if entry.kind == "reset":
        start = reset_position(entry)
        return Bookmark(start, start)
    if entry.format < FORMAT:
        return Bookmark()
    meta = entry.body.meta["service"] if entry.kind == "base" else entry.body.meta
    start = Position.from_json(meta["start"]) if meta.get("start") else None
    return Bookmark(start, Position.from_json(meta["position"]), meta.get("watermark"))
