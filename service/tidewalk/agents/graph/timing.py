"""Gives a topic's edge events their times, and tells a graph how far it may expire its edges."""

import math
import statistics

import numpy as np

from tidewalk.events.decoded import Decoded
from tidewalk.graph.arrays import Floats
from tidewalk.graph.clock import WITNESSES
from tidewalk.storage.kafka.reader import Batch

_LIVE_SECONDS = 60  # a stream whose events are no older than this is at the present


def event_times(own_times: Floats, decoded: Decoded, batch: Batch, now: float) -> Floats:
    """Replace each time that is missing, or in the future, by the time of its Kafka record."""
    rows = np.flatnonzero(~(own_times <= now))
    if not len(rows):
        return own_times
    written = batch.records.timestamp[decoded.message[rows]] / 1000
    times = own_times.copy()
    times[rows] = np.where((written >= 0) & (written <= now), written, now)
    return times


class InputProgress:
    """Follows how far in event time each partition has been read.

    A partition with a backlog may still bring events that keep an edge alive, so expiry waits for
    the slowest. Those that are over a window ahead of it are paused, lest their edges pile up.
    """

    def __init__(self, expire_after: float | None) -> None:
        self._window = expire_after or math.inf
        self._reached: dict[int, float] = {}
        self._was_live = False
        self.paused: list[int] = []

    def unread_from(self, times: Floats, decoded: Decoded, batch: Batch) -> float:
        """Take in a batch, and return the time from which events are known to be unread."""
        offsets = batch.position.offsets
        behind = [index for index, end in enumerate(batch.ends) if offsets[index] < end.offset]
        self.paused = []
        if len(offsets) == 1 or not behind or self._window == math.inf:
            return math.inf
        partitions = batch.records.partition[decoded.message]
        for partition in np.flatnonzero(np.bincount(partitions)).tolist():
            latest = times[partitions == partition][-WITNESSES:]
            self._reached[partition] = statistics.median_low(latest.tolist())
        slowest = min(self._reached.get(partition, -math.inf) for partition in behind)
        # An empty batch pauses none: the slowest may be waiting for a producer's transaction.
        if batch.records and slowest > -math.inf:
            self.paused = [
                each for each, at in self._reached.items() if at > slowest + self._window
            ]
        return slowest

    def sure_time(self, times: Floats, now: float) -> float:
        """Return the latest time if the stream is at the present, where none can be far ahead."""
        if not len(times):
            return -math.inf
        was_live, self._was_live = self._was_live, bool(times.min() > now - _LIVE_SECONDS)
        return float(times.max()) if was_live and self._was_live else -math.inf
