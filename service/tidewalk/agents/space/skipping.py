"""What a space turns away after `tidewalk skip`, and the record of the pings that it drops."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from tidewalk.agents.space.events import AXES, Events
from tidewalk.events.decoded import Fault
from tidewalk.events.outputs import Rejected
from tidewalk.storage.kafka.reader import Batch, Position

_MOST_PING_BYTES = 4000  # with a long id, escaped twice


class Refusal:
    """Rejects the pings that would halt the space again, until `max_gap` passes without one.

    It is not stored, since the journal has only the pings that went on.
    """

    def __init__(
        self,
        refuses: Callable[[Events], NDArray[np.bool_]],
        reason: str,
        halted_at: Position,
        max_gap: float,
    ) -> None:
        self._refuses, self._reason, self._halted_at = refuses, reason, halted_at
        self._max_gap, self.latest = max_gap, -math.inf  # the time of the last that it refused
        self.lapsed = False

    def sift(self, events: Events, batch: Batch, faults: list[Fault]) -> Events:
        """Return the events that go on, and add a fault for each of the others."""
        if not len(pings := np.flatnonzero(events.kind <= max(AXES))):
            return events
        refused = pings[self._refuses(events.take(pings))]
        faults += events.faults(refused, [self._reason] * len(refused))
        # Medians, since some clocks are wrong.
        if len(refused):
            self.latest = float(np.median(events.time[refused]))
        elif self._halted_at.is_reached_by(batch.position.offsets):
            self.lapsed = bool(np.median(events.time[pings]) > self.latest + self._max_gap)
        return events.take(np.delete(np.arange(len(events.kind)), refused))


def dropped_pings(
    pings: dict[str, NDArray[Any]], reason: str, topic: str, max_bytes: int
) -> Iterator[Rejected]:
    """Pings that had been accepted, as arrays that can be sent again. They have no offsets."""
    count = max(max_bytes // _MOST_PING_BYTES, 1)
    for first in range(0, len(pings["id"]), count):
        columns = (column[first : first + count].tolist() for column in pings.values())
        events = [dict(zip(pings, row, strict=True)) for row in zip(*columns, strict=True)]
        original = orjson.dumps(events).decode()
        yield Rejected(reason=reason, topic=topic, partition=-1, offset=-1, original=original)
