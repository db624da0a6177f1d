"""Foresees which pings a space would reject as late, once it has read all that it has been sent.

Its journal has the watermark so far. What it has yet to read is judged from samples of its input.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tidewalk.agents.space.events import AXES, FLUSH, WATERMARK, Events
from tidewalk.core.shards import Shard
from tidewalk.events.decode import Decoder
from tidewalk.events.inputs import SPACE_EVENTS
from tidewalk.input_rules.times import is_future
from tidewalk.runtime.bookmark import read_bookmark
from tidewalk.settings.networks import SpaceSettings
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.reader import Position, edge_position
from tidewalk.storage.kafka.sample import brief_consumer, read_stretches

_LAST_MESSAGES = 10_000
_PROBES, _PROBE_MESSAGES = 4, 2000
_PATIENCE_SECONDS = 30
_TIME = pl.col("time")


class Horizon(NamedTuple):
    """A ping is late if it is older than `watermark`, or than its device's time in `devices`."""

    watermark: float
    devices: pl.DataFrame  # `id` and `final`

    def is_behind_most(self, seconds: float) -> bool:
        """Whether a ping of this time would be late for most devices."""
        ahead = int((self.devices["final"] > seconds).sum())
        return seconds < self.watermark or 2 * ahead > len(self.devices)


def late_among(
    horizons: list[Horizon],
    batches: Iterable[pl.DataFrame],
    shards_of: Callable[[pl.DataFrame], pl.Series],
) -> pl.DataFrame:
    """For each `id` with late pings: their number `pings`, `first` and `last` time, and a `shard`.

    There is a horizon for each shard, and the batches come in time order.
    """
    numbered = (each.devices.with_columns(shard=index) for index, each in enumerate(horizons))
    devices, watermarks = pl.concat(numbered), pl.Series([each.watermark for each in horizons])
    safe_from = float(np.append(devices["final"], watermarks).max())
    counts = []
    for batch in batches:
        early = batch.filter(safe_from > _TIME)
        shards = shards_of(early).cast(pl.Int32)
        known = early.select(
            pl.col("id").cast(pl.String), "time", shard=shards, watermark=watermarks[shards]
        ).join(devices, ["id", "shard"], "left")
        late = known.filter(pl.max_horizontal("final", "watermark") > _TIME).group_by("id")
        counts.append(
            late.agg(pl.min("shard"), pings=pl.len(), first=_TIME.min(), last=_TIME.max())
        )
        if len(early) < len(batch):
            break
    by_id = pl.concat(counts).group_by("id")
    return by_id.agg(pl.min("shard"), pl.sum("pings"), pl.min("first"), pl.max("last"))


async def read_horizon(kafka: Kafka, shard: Shard) -> Horizon:
    """Look at a shard's journal and input. No worker need run."""
    settings, space = kafka.settings, kafka.settings.spaces[shard.network]
    async with asyncio.timeout(_PATIENCE_SECONDS):
        bookmark = await read_bookmark(kafka, shard.name)
        stretches: list[list[Any]] = [[]]
        unread = False
        metadata = await kafka.describe(topic := settings.input_topic(shard.network))
        if metadata and shard.partitions(metadata.partitions):
            async with brief_consumer(kafka) as consumer:
                oldest = await edge_position(kafka, consumer, topic, shard=shard)
                ends = (await edge_position(kafka, consumer, topic, True, shard)).offsets
            starts, positions = (_offsets(each, oldest) for each in bookmark[:2])
            unread = any(position < end for position, end in zip(positions, ends, strict=False))
            stretches = await read_stretches(
                kafka, topic, shard, _stretches(starts, positions, ends)
            )
    samples = [_events(records, settings) for records in stretches]
    pings = [each.filter(pl.col("kind").is_in(list(AXES))) for each in samples]
    watermark = -math.inf if bookmark.watermark is None else bookmark.watermark
    if unread:
        declared = _declared(pl.concat(samples), space)
        watermark = max(watermark, declared, _behind_clock(pings, space, watermark > -math.inf))
    return Horizon(watermark, _final_times(pl.concat(pings), space))


def _offsets(position: Position | None, oldest: Position) -> list[int]:
    """A position's offsets, within the topic as it is now."""
    known = position.offsets if position and position.topic_id == oldest.topic_id else []
    return [max(least, *known[index : index + 1], 0) for index, least in enumerate(oldest.offsets)]


def _stretches(starts: list[int], positions: list[int], ends: list[int]) -> list[list[range]]:
    """A few stretches across what is unread, and then the last messages."""
    last_count, probe_count = (
        count // len(ends) + 1 for count in (_LAST_MESSAGES, _PROBE_MESSAGES)
    )
    lasts = [range(max(low, end - last_count), end) for low, end in zip(starts, ends, strict=False)]
    probes = [
        [
            range(
                at := low + (last.start - low) * probe // _PROBES, min(at + probe_count, last.start)
            )
            for low, last in zip(positions, lasts, strict=True)
        ]
        for probe in range(_PROBES)
    ]
    return [*(each for each in probes if any(each)), lasts]


def _events(records: list[Any], settings: Settings) -> pl.DataFrame:
    decoder = Decoder(SPACE_EVENTS, {}, settings.max_message_bytes)
    events = Events.of(decoder.decode([record.value for record in records]))
    written = np.array([record.timestamp / 1000 for record in records])[events.message]
    columns = {"kind": events.kind, "time": events.time, "written": written}
    frame = pl.DataFrame(columns).with_columns(id=pl.Series(events.text.tolist(), dtype=pl.String))
    return frame.filter(_TIME.is_not_nan(), ~is_future(_TIME, time.time()))


def _declared(events: pl.DataFrame, space: SpaceSettings) -> float:
    """The highest watermark that will hold. One that came early may wait for max_delay more."""
    due = (pl.col("written") >= _TIME) | (time.time() - space.allowed_delay >= _TIME)
    marks = events.filter(pl.col("kind").is_in([WATERMARK, FLUSH]), due)
    times = marks["time"].to_numpy()
    # Under hold motion, a flush uses up its own instant.
    used_up = (marks["kind"] == FLUSH).to_numpy() & (space.motion == "hold")
    return float(np.where(used_up, np.nextafter(times, np.inf), times).max(initial=-math.inf))


def _behind_clock(samples: list[pl.DataFrame], space: SpaceSettings, started: bool) -> float:
    """The time max_delay before that which most devices have reached in any of the samples."""
    times = pl.concat(samples)["time"].to_numpy()
    if not len(times) or space.lateness == math.inf:
        return -math.inf
    if not started and np.ptp(times) <= space.max_gap + max(space.max_gap, space.most_lateness):
        return -math.inf  # the clock is still counting the devices
    reached = pl.min_horizontal(_TIME.max(), pl.max("written"))
    latest = [pings.group_by("id").agg(reached)["time"] for pings in samples if len(pings)]
    clock = max(float(np.quantile(each.to_numpy(), 0.5, method="lower")) for each in latest)
    return clock - space.allowed_delay


def _final_times(pings: pl.DataFrame, space: SpaceSettings) -> pl.DataFrame:
    """How far each device's track goes. A ping that follows a gap does not take it further."""
    following_on = _TIME.diff().over("id").is_between(0, space.max_gap, closed="right")
    tracks = pings.sort("time").filter(following_on).group_by("id")
    return tracks.agg(final=_TIME.max() - (space.lateness or 0))
