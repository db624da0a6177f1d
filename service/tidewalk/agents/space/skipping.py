"""What a space turns away after `tidewalk skip`, and the record of the pings that it drops."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from tidewalk.agents.space.calls import Advance, Call, Push
from tidewalk.agents.space.events import AXES, Events
from tidewalk.events.decoded import Fault
from tidewalk.events.outputs import Rejected
from tidewalk.space.network import ProximityNetwork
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
        latest: float = -math.inf,
    ) -> None:
        self._refuses, self._reason, self._halted_at = refuses, reason, halted_at
        self._max_gap, self.latest = max_gap, latest  # the time of the last that it refused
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


class Squeeze(NamedTuple):
    """Gets the batch that a space halted at into `max_buffered_pings`, a part at a time."""

    reason: str
    halted_at: Position

    def fit(
        self, calls: list[tuple[Call, Events | None]], faults: list[Fault], engine: ProximityNetwork
    ) -> Iterator[tuple[Call, Events | None]]:
        """Replace a plan's calls with some that fit. Make each before asking for the next."""
        wanted, calls[:] = calls[:], []
        for call, events in wanted:
            for fitting in self._in_parts(call, events, engine, faults):
                calls.append(fitting)
                yield fitting

    def _in_parts(
        self, call: Call, events: Events | None, engine: ProximityNetwork, faults: list[Fault]
    ) -> Iterator[tuple[Call, Events | None]]:
        if not isinstance(call, Push) or events is None:
            yield call, events
            return
        done, count = 0, len(call.times)
        while done < count:
            if not engine.room_for_pings:
                yield from ((each, None) for each in _watermarks(engine, call.part(done, count)))
            if not (room := engine.room_for_pings):
                faults += events.faults(np.arange(done, count), [self.reason] * (count - done))
                return
            yield call.part(done, done + room), events.take(slice(done, done + room))
            done += room


def _watermarks(engine: ProximityNetwork, coming: Push) -> Iterator[Advance]:
    """Stop waiting for late devices and, if that is not enough, for silent ones."""
    written = coming.delivery.written
    if (time := min(engine.usual_time, written, coming.delivery.floor)) > -math.inf:
        # The pings of that very instant go too, unless more of them are coming.
        time = math.nextafter(time, min(max(coming.times.min(), time), written))
        yield Advance(time, written)
        if engine.held_back_by_silence:
            yield Advance(max(time, engine.watermark), written, flush=True)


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
