"""Decides how far a space's clock may go while its pings arrive over several partitions."""

import math
import statistics
from collections import deque
from collections.abc import Iterable

QUIET_SECONDS = 3.0  # well above any producer's linger
RECENT_PINGS = 64
_WITNESSES = 9
MAX_READ_AHEAD = 500_000


class _Partition:
    def __init__(self) -> None:
        self.devices: dict[str, float] = {}  # those heard last, with their times
        self.pings = 0
        self.progress = -math.inf
        self.watermark = -math.inf
        self.last_read = -math.inf
        self.ahead: deque[tuple[float, int]] = deque()  # (progress, pings) past the ceiling


class PartitionProgress:
    """Partitions are read in any order, so the one furthest behind sets the clock's ceiling.

    A partition that has been read to its end also vouches for what all the others had reached
    QUIET_SECONDS earlier: anything older that a producer had for it would have arrived by then.
    The same delay holds for a watermark. All `now`s are monotonic seconds.
    """

    def __init__(self) -> None:
        self._partitions: list[_Partition] = []
        self._seen: deque[tuple[float, float, float]] = deque()  # (now, reached, watermark)
        self._settled = (-math.inf, -math.inf)
        self._last_read = -math.inf
        self.waiting: set[int] = set()  # partitions too far ahead to read on

    def _partition(self, index: int) -> _Partition:
        self._partitions += [_Partition() for _ in range(index + 1 - len(self._partitions))]
        return self._partitions[index]

    def read(self, index: int, count: int, last: Iterable[tuple[str, float]], now: float) -> None:
        """`count` pings were read from a partition, ending with these (id, time)."""
        partition = self._partition(index)
        for device, time in last:
            partition.devices.pop(device, None)
            partition.devices[device] = time
        partition.devices = dict(list(partition.devices.items())[-_WITNESSES:])
        partition.pings += count
        # The middle device speaks for the partition, so one with a wrong clock does not.
        if len(partition.devices) > 1 or partition.pings >= RECENT_PINGS:
            partition.progress = statistics.median_low(partition.devices.values())
        partition.ahead.append((partition.progress, count))
        partition.last_read = self._last_read = now

    def read_watermark(self, index: int, watermark: float) -> None:
        partition = self._partition(index)
        partition.watermark = max(partition.watermark, watermark)

    def note(self, reached: float, watermark: float, now: float) -> None:
        """By now the pings had reached this time, and this was the highest watermark."""
        if not self._seen or self._seen[-1][1:] != (reached, watermark):
            self._seen.append((now, reached, watermark))

    def max_lone(self, now: float) -> float:
        """How far a lone device may move the clock with the batch about to be read.

        A device also seems alone while its partition is read ahead of the others. So it counts
        only at about the pace of real time.
        """
        return 2 * (now - self._last_read)

    def limits(self, caught_up: list[float]) -> tuple[float, float]:
        """The clock's ceiling, and the watermark that holds on every partition."""
        partitions = [self._partition(index) for index in range(len(caught_up))]
        while self._seen and self._seen[0][0] <= min(caught_up) - QUIET_SECONDS:
            self._settled = self._seen.popleft()[1:]
        each = [self._limits(*pair) for pair in zip(partitions, caught_up, strict=True)]
        ceiling, watermark = (min(column) for column in zip(*each, strict=True))
        self.waiting = set()
        for index, partition in enumerate(partitions):
            while partition.ahead and min(partition.ahead[0][0], partition.progress) <= ceiling:
                partition.ahead.popleft()
            if sum(count for _, count in partition.ahead) > MAX_READ_AHEAD / len(partitions):
                self.waiting.add(index)
        return ceiling, watermark

    def _limits(self, partition: _Partition, caught_up: float) -> tuple[float, float]:
        horizon = caught_up - QUIET_SECONDS
        earlier = (seen[1:] for seen in reversed(self._seen) if seen[0] <= horizon)
        reached, watermark = next(earlier, self._settled)
        if self._last_read < horizon:
            reached = math.inf
        elif partition.last_read < horizon:
            reached += QUIET_SECONDS  # so a quiet partition does not delay a live stream
        watermark = max(watermark, partition.watermark)
        return max(reached, partition.progress, watermark), watermark
