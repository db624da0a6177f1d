"""The tracks stage, which holds pings until they are final and turns them into segments."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tidewalk.core.restoring import StateReader
from tidewalk.input_rules.positions import axis_limits
from tidewalk.space.compiled import Array
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import TimeQueue, in_time_order, is_sorted, where, whole_instants
from tidewalk.space.tracks.clock import Clock, Restraint
from tidewalk.space.tracks.motion import PING, Motion

# Final pings go through in steps of this many, or one for each object if that is more.
# Under hold motion every ping signals all its neighbours, so the steps are shorter.
_STEP = 16_384
_HOLD_STEP = 2048


class Step(NamedTuple):
    """New segments, valid until the next step, and the frontier that they lead to."""

    segments: Array
    frontier: float


class Tracks:
    """The clock, the pings that wait for it, and each object's latest final ping."""

    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._clock = Clock(options)
        self._waiting = TimeQueue(PING)
        self._motion = Motion(options)
        self.frontier = -math.inf  # every object's whereabouts are known before this time

    def make_room(self, slot_count: int) -> None:
        self._motion.make_room(slot_count)

    def accept(self, pings: Array, restraint: Restraint, together: bool) -> Array:
        """Take pings from the watermark on. Returns a mask of those that earlier rows made late.

        Pings that arrive `together` count in time order, so that none of them is late.
        """
        pings = in_time_order(pings) if together else pings
        late = self._clock.tick(pings, self.present_count, restraint, together)
        pings = where(pings, ~late) if late.any() else pings
        self._waiting.add(pings if together else in_time_order(pings))
        return late

    def advance(self, watermark: float) -> None:
        """Declare that no ping older than this time will come."""
        self._clock.advance(watermark)

    def steps(self, geographic: bool) -> Iterator[Step]:
        """Work through the pings that the watermark has made final, as this is iterated."""
        watermark = self.watermark
        size = _HOLD_STEP if self._options.motion == "hold" else max(_STEP, self.present_count)
        parts = list(whole_instants(self._waiting.take_before(watermark), size))
        for pings, following in pairwise(parts):
            yield self._step(pings, float(following["time"][0]), geographic)
        if parts or watermark > self.frontier:
            yield self._step(parts[-1] if parts else np.empty(0, PING), watermark, geographic)

    def discard_unsettled(self, geographic: bool) -> list[Step]:
        """Drop the pings that wait, and let every object leave by the watermark."""
        self._waiting, cutoff = TimeQueue(PING), self.watermark
        if not self.present_count:
            return []
        self.advance(math.nextafter(cutoff, math.inf))
        exits = self._motion.extend(np.empty(0, PING), math.inf, geographic, cutoff)
        self.frontier = self.watermark
        return [Step(exits, self.frontier)]

    def _step(self, pings: Array, watermark: float, geographic: bool) -> Step:
        segments = self._motion.extend(pings, watermark, geographic, math.inf)
        self.frontier = self._motion.frontier(watermark)
        return Step(segments, self.frontier)

    @property
    def finished(self) -> bool:
        return self.frontier == math.inf

    @property
    def watermark(self) -> float:
        """Pings before this time are final, and any more that come are late."""
        return self._clock.watermark

    @property
    def clock(self) -> float:
        """The time that the data has reached, or -inf before there is any."""
        return self.known_until if self.finished else self._clock.time

    @property
    def reached(self) -> float:
        """Where the clock would be if no ceiling held it back."""
        return self._clock.reached

    @property
    def known_until(self) -> float:
        """The frontier, or once the stream is finished, the time when the last object left."""
        if not self.finished:
            return self.frontier
        return self._clock.latest + (self._options.max_gap if self._options.motion == "hold" else 0)

    @property
    def present_count(self) -> int:
        return self._motion.total("present")

    @property
    def waiting_count(self) -> int:
        return self._waiting.count

    @property
    def departures(self) -> int:
        """How often an object has gone from present to absent."""
        return self._motion.total("departures")

    def stats(self) -> dict[str, float]:
        return {
            "duplicates": self._motion.total("duplicates"),
            "too_fast": self._motion.total("too_fast"),
            "bridged_share": self._motion.bridged_share(),
        }

    def advice(self) -> str | None:
        """A warning, with the value to use, if `max_gap` is too short for the pings' rhythm."""
        return self._motion.advice()

    def seen_slots(self) -> Array:
        """The objects that have had a final ping."""
        return self._motion.seen_slots()

    def waiting_slots(self) -> Array:
        """The object of each ping that is not yet final."""
        return self._waiting.everything()["slot"]

    def idle_among(self, slots: Array) -> Array:
        """Those of these objects that have no ping waiting, and no final one past the frontier."""
        idle = slots[self._motion.gone_before(slots, self.frontier)]
        return idle[~np.isin(idle, self.waiting_slots())] if len(idle) else idle

    def last_heard(self, slots: Array) -> Array:
        """The time of each object's latest final ping, or -inf if it has had none."""
        return self._motion.last_heard(slots)

    def under_way(self) -> tuple[Array, Array]:
        """The objects whose latest segment has no exit yet, and their points, of shape (3, n)."""
        return self._motion.under_way()

    def forget(self, slots: Array) -> None:
        """Clear the slots of idle objects, so that others can have them."""
        self._motion.forget(slots)
        self._clock.forget(slots)

    def state(self, slot_count: int) -> dict[str, Array]:
        return {
            "tracks.frontier": np.array([self.frontier]),
            "tracks.waiting": self._waiting.everything(),
            **self._clock.state(),
            **self._motion.state(slot_count),
        }

    def restore(
        self, stored: StateReader, slot_count: int, geographic: bool, accepted: int
    ) -> None:
        """Take up a stored state. `accepted` is the count of all the pings that went into it."""
        self._clock.restore(stored, slot_count)
        self._motion.restore(stored, slot_count, geographic)
        latest, heard = self._clock.latest, self.last_heard(self.seen_slots())
        stored.check(heard < self.watermark, "a final ping is not behind the watermark")
        stored.check(heard <= latest, "a final ping is later than the latest")
        self.frontier = stored.scalar("tracks.frontier", float)
        agrees = self.frontier == self._motion.frontier(self.watermark)
        stored.check(agrees and self.finished == (self.watermark == math.inf), "wrong frontier")

        pings = stored.array("tracks.waiting", PING)
        stored.check_range(pings["slot"], 0, slot_count - 1, "the slot of a waiting ping")
        stored.check_range(pings["time"], self.watermark, latest, "the time of a waiting ping")
        stored.check(np.isfinite(pings["time"]), "a waiting ping has no time")
        stored.check(is_sorted(pings["time"]), "the waiting pings are out of order")
        for axis, limit in zip(("first", "second"), axis_limits(geographic), strict=True):
            stored.check_range(pings[axis], -limit, limit, "the position of a waiting ping")
        self._waiting.add(pings)
        final = len(heard) + self._motion.repeat_count()
        counted = max(final, self.departures, self._motion.total("too_fast")) + len(pings)
        stored.check(counted <= accepted, "the tracks have more pings than were accepted")
