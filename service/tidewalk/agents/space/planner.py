"""Decides which calls a space's input, and the time that passes, make on its engine."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tidewalk.agents.space.calls import Advance, Call, Push
from tidewalk.agents.space.doubts import Doubts
from tidewalk.agents.space.events import AXES, FAULT, FLUSH, Events
from tidewalk.agents.space.merge import PartitionMerge, read_to_end
from tidewalk.agents.space.repeats import Repeats
from tidewalk.agents.space.skipping import Refusal
from tidewalk.agents.space.watermarks import DeferredWatermarks
from tidewalk.core.clock import Clock
from tidewalk.core.ids import RecurringIds
from tidewalk.events.decoded import Fault
from tidewalk.input_rules.times import MAX_AHEAD
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.tracks.clock import Delivery
from tidewalk.storage.kafka.reader import Batch
from tidewalk.storage.kafka.records import Records

_TIMESTAMPS_SAMPLED = 16


class Plan(NamedTuple):
    """The calls that one step makes on the engine, and what is wrong with its messages."""

    calls: list[tuple[Call, Events | None]]  # a push comes with the events that it is made of
    faults: list[Fault]
    event_count: int
    lag: int = 0  # the messages that are still unread


class Planner:
    """Each fetch goes through `select`, and what that returns goes through `plan`."""

    def __init__(self, clock: Clock, attributes: Sequence[str], repeats: Repeats | None) -> None:
        self._clock, self._attributes, self._repeats = clock, attributes, repeats
        self.merge = PartitionMerge()
        self.deferred = DeferredWatermarks()
        self.refusal: Refusal | None = None
        self._doubts = Doubts()
        self._selected = Events.blank(0)
        self._polled_at, self._waited = clock.monotonic(), 0.0

    @property
    def waiting(self) -> bool:
        """Whether a message or a watermark is still to go to the engine."""
        return bool(len(self.merge.held) or self.deferred)

    def select(self, fetched: Batch, events: Events, engine: ProximityNetwork) -> Batch:
        """Return the messages that go on now, in order of event time."""
        batch, self._selected = self.merge.merge(
            fetched, events, engine.watermark, engine.options.allowed_delay, self._clock
        )
        if len(batch.position.offsets) > 1:
            count, merge = len(self._selected.kind), self.merge
            self._doubts.note(batch, count, engine.stream_time, merge.foremost, merge.floor)
        return batch

    def plan(self, batch: Batch, engine: ProximityNetwork) -> Plan:
        wall, now = self._clock.wall(), self._clock.monotonic()
        caught_up = bool(read_to_end(batch).all())
        self._waited += caught_up * (now - self._polled_at)
        self._polled_at = now

        events, broken = self._selected, self._selected.kind == FAULT
        faults = events.faults(np.flatnonzero(broken), events.text[broken])
        events = events.take(np.flatnonzero(~broken)) if faults else events
        events = self._repeats.remove_from(events) if self._repeats else events
        if self.refusal and not self.refusal.lapsed:
            events = self.refusal.sift(events, batch, faults)
        calls = list(self._calls(batch, events, faults, engine))
        passed = engine.clock - engine.options.allowed_delay
        calls += [(advance, None) for advance in self.deferred.take_due(batch, passed, now)]
        seconds, watermark_at = engine.next_due()
        if caught_up and (seconds <= self._waited or watermark_at <= wall):
            calls.append((Push.of_nothing(wall, self._take_waited()), None))
        return Plan(calls, faults, len(events.kind), batch.lag)

    def _calls(
        self, batch: Batch, events: Events, faults: list[Fault], engine: ProximityNetwork
    ) -> Iterator[tuple[Call, Events | None]]:
        """Yield a push for each run of pings, and the watermarks that need not be put off."""
        wall, partitioned = self._clock.wall(), len(batch.position.offsets) > 1
        changes = (np.diff(events.kind, prepend=-1) != 0) | (events.kind > max(AXES))
        for start, stop in pairwise([*np.flatnonzero(changes).tolist(), len(changes)]):
            run = events.take(slice(start, stop))
            kind, time, last = int(run.kind[0]), float(run.time[0]), int(run.message[-1])
            written = _written(batch.records, last, wall)
            if kind in AXES:
                yield from ((advance, None) for advance in self.deferred.take_early(written))
                delivery = Delivery(wall, written, self._take_waited(), "sequence")
                if partitioned:
                    delivery = self._merged(delivery, events.take(slice(stop, None)), engine)
                position = dict(zip(AXES[kind], (run.first, run.second), strict=True))
                attributes = dict(zip(self._attributes, run.attributes.T.tolist(), strict=True))
                yield (
                    Push(run.text.view(RecurringIds), run.time, position, delivery, attributes),
                    run,
                )
            elif time > wall + MAX_AHEAD + engine.options.max_gap:
                faults += run.faults([0], ["the watermark is over an hour ahead of the wall clock"])
            elif kind == FLUSH or not partitioned:
                yield Advance(time, written, kind == FLUSH), None
            else:
                partition = int(batch.records.partition[last])
                self.deferred.add(time, written, self._clock.monotonic(), partition)

    def _merged(self, delivery: Delivery, following: Events, engine: ProximityNetwork) -> Delivery:
        """Add what the merge knows of the pings that are yet to come, in this step or later."""
        times = following.time[following.kind <= max(AXES)]
        return delivery._replace(
            order="merged",
            in_doubt=self._doubts.recent or bool(len(times)),
            open_since=min(self._doubts.since, engine.stream_time if len(times) else math.inf),
            floor=float(times.min(initial=self.merge.floor)),
            dry=self.merge.dry,
        )

    def _take_waited(self) -> float:
        waited, self._waited = self._waited, 0.0
        return waited


def _written(records: Records, last: int, wall: float) -> float:
    """Return when the messages up to `last` were written. A producer's clock may be wrong too."""
    latest = int(records.timestamp[max(last + 1 - _TIMESTAMPS_SAMPLED, 0) : last + 1].max())
    return min(latest / 1000, wall) if latest > 0 else wall
