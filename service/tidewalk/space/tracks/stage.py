"""The tracks stage, which holds pings until they are final and turns them into segments."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tidewalk.core.restoring import StateReader
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import MAX_TIME, copied, where, whole_instants
from tidewalk.space.rules.matching import FAILS
from tidewalk.space.tracks.bridging import EARLIER, EVERYONE, NOBODY
from tidewalk.space.tracks.clock import Clock, Delivery
from tidewalk.space.tracks.early import EarlyPings
from tidewalk.space.tracks.motion import Motion
from tidewalk.space.tracks.pings import PING, Area, rule_out
from tidewalk.space.tracks.reorder import ReorderBuffer
from tidewalk.space.tracks.votes import EARLY, PROTECTED, Ticks
from tidewalk.space.tracks.watermarks import PendingWatermarks

# Final pings go through in steps of this many, or one for each object if that is more.
_STEP = 16_384


class Step(NamedTuple):
    """New segments, valid until the next step, and the frontier that they lead to."""

    segments: Array
    frontier: float
    left: Array | None  # by slot, when each object left that has no segment to say so, or inf


class Tracks:
    """The clock, the pings that are not yet final, and each object's latest final ping."""

    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._clock = Clock(options)
        self._watermarks = PendingWatermarks(options.allowed_delay)
        self._buffer = ReorderBuffer(options)
        self._early = EarlyPings()
        self._motion = Motion(options)
        self._slot_count = 0
        self.frontier = -math.inf  # every object's whereabouts are known before this time

    def make_room(self, slot_count: int) -> None:
        if slot_count > self._slot_count:
            self._slot_count = slot_count
            for part in (self._clock, self._buffer, self._motion):
                part.make_room(slot_count)

    def wait(self, seconds: float) -> None:
        """Count real time in which the input was read to its end."""
        self._buffer.wait(seconds)

    def accept(self, pings: Array, delivery: Delivery) -> Ticks:
        """Take the pings that are not late, and return the verdict on each."""
        ticks = self._clock.tick(pings, delivery)
        latest = self._buffer.add(pings, ticks, delivery.order == "sequence", delivery.in_doubt)
        if EARLY in ticks.verdicts.tobytes():
            self._early.hold(where(pings, ticks.verdicts == EARLY))
        if self._early.count:
            self._admit_early(max(latest, self._clock.arrived(delivery.written)))
        self._buffer.seal(self._clock.stream_time, delivery.open_since)
        self._watermarks.note_pings(pings["time"])
        return ticks

    def _admit_early(self, until: float) -> None:
        if self._early.count and len(pings := self._early.take_until(until)):
            verdicts = np.full(len(pings), PROTECTED, np.uint8)
            stamps = np.full(len(pings), self._clock.stream_time)
            self._buffer.add(pings, Ticks(verdicts, stamps), in_sequence=False, in_doubt=False)

    def declare(self, watermark: float, flush: bool) -> None:
        """Note that no older ping will come. It takes effect in `steps`, once its time has come."""
        self._watermarks.add(watermark, flush)

    def steps(self, now: float, geographic: bool) -> Iterator[Step]:
        """Work through the pings that are final at the wall time `now`, as this is iterated."""
        for time, _, flush in self._watermarks.take_due(now):
            if flush and time >= self.watermark:
                yield from self._flush(time, math.nextafter(time, math.inf), geographic, EARLIER)
            self._clock.advance(time)
        yield from self._steps(self.watermark, geographic)

    def finish(self, geographic: bool) -> Iterator[Step]:
        self._clock.advance(math.inf)
        return self._steps(math.inf, geographic)

    def discard_unsettled(self, geographic: bool) -> Iterator[Step]:
        """Drop the pings that wait, and let every object leave by the latest final ping."""
        heard = self.last_heard(self.seen_slots())
        cutoff = heard[heard <= self._clock.present()].max(initial=self.watermark)
        self._buffer.discard(self.last_heard(np.arange(self._slot_count)))
        self._early = EarlyPings()
        self._clock.drop_votes()
        if self.present_count:
            # A hold that ends at the watermark is not empty, so it need not last an instant longer.
            carried = self._options.motion == "hold" and heard.max() < cutoff
            after = math.nextafter(cutoff, math.inf)
            yield from self._flush(after, cutoff if carried else after, geographic, EVERYONE)
            yield from self._steps(self.watermark, geographic)

    def rule_out(self, area: Area) -> Array:
        """Make the pings in an area fail that are not yet final, and return them."""
        early, self._early = self._early.everything(), EarlyPings()
        failed = copied(self._buffer.rule_out(area), rule_out(early, area))
        self._early.hold(early)
        return failed

    def drop_early(self, over: int) -> Array:
        """Drop the pings whose time has not come, if there are over so many, and return them."""
        return self._early.take_before(math.inf if self._early.count > over else -math.inf)

    def _flush(
        self, watermark: float, until: float, geographic: bool, flush: int
    ) -> Iterator[Step]:
        """Make final all that is before `until`, and let the objects leave that `flush` names."""
        yield from self._steps(until, geographic, flush)
        # Holds end at `until` itself, and the sweep takes that instant only once it is past.
        hold = self._options.motion == "hold"
        self._clock.advance(math.nextafter(until, math.inf) if hold else watermark)
        self.frontier = min(self.frontier, self.watermark)

    def _steps(self, watermark: float, geographic: bool, flush: int = NOBODY) -> Iterator[Step]:
        self._admit_early(watermark)
        final = self._buffer.take_final(max(self._clock.protected_from, watermark), watermark)
        parts = list(whole_instants(final, max(_STEP, self.present_count)))
        for pings, following in pairwise(parts):
            yield self._step(pings, min(float(following["time"][0]), watermark), geographic, NOBODY)
        if parts or flush or watermark > self.frontier:
            yield self._step(
                parts[-1] if parts else np.empty(0, PING), watermark, geographic, flush
            )

    def _step(self, pings: Array, watermark: float, geographic: bool, flush: int) -> Step:
        segments, gone = self._motion.extend(pings, watermark, geographic, flush)
        self.frontier, left = self._motion.frontier(watermark), None
        if len(gone):
            left = np.full(self._slot_count, np.inf)
            left[gone] = self.last_heard(gone)
        return Step(segments, self.frontier, left)

    @property
    def finished(self) -> bool:
        return self.frontier == math.inf

    @property
    def watermark(self) -> float:
        """Pings before this time are final, and any more that come are late."""
        return self._clock.watermark

    @property
    def clock(self) -> float:
        """The time that most devices have reached, or -inf until that is known."""
        return self.known_until if self.finished else self._clock.time

    @property
    def stream_time(self) -> float:
        return self._clock.stream_time

    @property
    def latest_sent(self) -> float:
        """The clock, or before it has started, the middle of the devices' times."""
        return self._clock.median

    @property
    def known_until(self) -> float:
        """The frontier, or once the stream is finished, the time when the last object left."""
        if not self.finished:
            return self.frontier
        return float(self.covered(self.seen_slots()).max(initial=-math.inf))

    @property
    def lateness(self) -> float:
        return self._buffer.lateness

    def next_due(self) -> tuple[float, float]:
        """The seconds of waiting that make a ping final, and the next wall time that matters."""
        early = self._clock.wall_time_for(self._early.first_time)
        return self._buffer.seconds_until_due(), min(self._watermarks.next_due, early)

    @property
    def present_count(self) -> int:
        """The objects whose tracks a ping may still continue."""
        return self._motion.total("present")

    @property
    def waiting_count(self) -> int:
        return self._buffer.count + self._early.count

    @property
    def departures(self) -> int:
        """How often an object has gone from present to absent."""
        return self._motion.total("departures")

    def present(self) -> tuple[float, Array]:
        """The latest time, and the objects that were heard within max_gap of it and passed."""
        time = self.known_until if self.finished else self._clock.present()
        heard = self.latest_pings()["time"]
        slots = np.flatnonzero(heard > -math.inf)
        slots = slots[np.abs(time - heard[slots]) <= self._options.max_gap]
        gone = self._motion.has_left(slots) & (heard[slots] <= self.last_heard(slots))
        return time, slots[~gone & (self.latest_labels(slots) != FAILS)]

    def last_present(self) -> tuple[float, Array]:
        """As `present`, but at the latest ping, and with the objects that have left since."""
        heard = self.latest_pings()["time"]
        time = float(heard[heard <= self.present()[0]].max(initial=-math.inf))
        slots = np.flatnonzero(heard > -math.inf)
        slots = slots[np.abs(time - heard[slots]) <= self._options.max_gap]
        return time, slots[self.latest_labels(slots) != FAILS]

    def carried_forward(self, slots: Array, time: float, geographic: bool) -> Array:
        """Where these objects would be if they went on as before, as points of shape (3, n)."""
        latest, options = self.latest_pings().take(slots), self._options
        points = geodesy.to_points(latest["first"], latest["second"], geographic)
        if options.motion == "hold":
            return points
        before = geodesy.to_points(latest["previous_first"], latest["previous_second"], geographic)
        step, seconds = points - before, latest["time"] - latest["previous_time"]
        bridged = (seconds > 0) & (seconds <= options.max_gap)
        bridged &= latest["label"] == latest["previous_label"]
        seconds[~bridged] = 1.0
        bridged &= np.linalg.norm(step, axis=0) <= options.max_speed * seconds
        # An object that is overdue may have done anything, so it is carried no further.
        moved: Array = points + step * (bridged * ((time - latest["time"]) / seconds).clip(0, 1))
        return moved

    def stats(self) -> dict[str, float]:
        return {
            "duplicates": self._motion.total("duplicates") + self._buffer.repeats,
            "too_fast": self._motion.total("too_fast"),
            "bridged_share": self._motion.gaps.bridged_share(self._motion.total("bridged")),
        }

    def usual_gap_if_too_long(self) -> float | None:
        """The 90th percentile of the gaps between pings, if max_gap bridges too few of them."""
        return self._motion.gaps.usual_if_too_long(self._motion.total("bridged"))

    def gap_counts(self) -> tuple[int, Array]:
        """How many gaps were bridged, and the counts of the others by their length."""
        return self._motion.total("bridged"), self._motion.gaps.tallies.by_length.copy()

    def unbridged(self) -> tuple[Array, Array]:
        """The objects whose every gap was too long, with their `gaps.OBJECT_GAPS`."""
        slots = self._motion.unbridged_slots()
        return slots, self._motion.gaps.of(slots)

    def first_heard(self, slots: Array) -> Array:
        """The time of each object's first final ping."""
        return self._motion.gaps.of(slots)["since"]

    def seen_slots(self) -> Array:
        """The objects that have had a final ping."""
        return self._motion.seen_slots()

    def slots_in_use(self) -> Array:
        """The objects that have a ping waiting, or a vote on the clock. One may come twice."""
        return np.concatenate([self.waiting()["slot"], self._clock.slots_in_use()])

    def check_labels(self, stored: StateReader, label_count: int) -> None:
        """Refuse a restored state in which a ping has a label that there is not."""
        devices = self.latest_pings()
        own = (devices["label"], devices["previous_label"], self.waiting()["label"])
        labels = np.concatenate([*own, self._motion.labels()])
        stored.check((labels < label_count) | (labels == FAILS), "a ping's label is out of range")

    def latest_pings(self) -> Array:
        """Each device's latest two, by slot."""
        return self._buffer.latest(self._slot_count)

    def latest_labels(self, slots: Array) -> Array:
        labels: Array = self.latest_pings()["label"][slots]
        return labels

    def waiting(self) -> Array:
        """A copy of the pings that are not yet final."""
        return copied(self._buffer.everything(), self._early.everything())

    def idle_among(self, slots: Array) -> Array:
        """Those of these objects that are not in use, and left before the frontier."""
        idle = slots[self._motion.gone_before(slots, self.frontier)]
        return idle[~np.isin(idle, self.slots_in_use())] if len(idle) else idle

    def last_heard(self, slots: Array) -> Array:
        """The time of each object's latest final ping, or -inf if it has had none."""
        return self._motion.last_heard(slots)

    def covered(self, slots: Array) -> Array:
        """The last instant at which each object's place is known, or -inf if there is none."""
        return self._motion.covered(slots)

    def under_way(self) -> tuple[Array, Array]:
        """The objects whose latest segment leads to their latest ping, and those points (3, n)."""
        return self._motion.under_way()

    def forget(self, slots: Array) -> None:
        """Clear the slots of idle objects, so that others can have them."""
        for part in (self._clock, self._buffer, self._motion):
            part.forget(slots)

    def state(self, slot_count: int) -> dict[str, Array]:
        return {
            "tracks.frontier": np.array([self.frontier]),
            **self._clock.state(slot_count),
            **self._watermarks.state(),
            **self._early.state(),
            **self._buffer.state(slot_count),
            **self._motion.state(slot_count),
        }

    def restore(
        self, stored: StateReader, slot_count: int, geographic: bool, accepted: int
    ) -> None:
        """Take up a stored state. `accepted` is the count of all the pings that went into it."""
        self._slot_count = slot_count
        self._clock.restore(stored, slot_count)
        self._watermarks.restore(stored)
        self._buffer.restore(stored, slot_count, geographic, self.watermark)
        self._early.restore(stored, slot_count, geographic, self.watermark)
        self._motion.restore(stored, slot_count, geographic, self.watermark)
        self.frontier = stored.scalar("tracks.frontier", float)
        agrees = self.frontier == self._motion.frontier(self.watermark)
        stored.check(agrees and (self.finished or self.watermark <= MAX_TIME), "wrong frontier")
        final = len(self.seen_slots()) + self._motion.repeat_count() + self._buffer.repeats
        counted = max(final, self.departures, self._motion.total("too_fast")) + self.waiting_count
        stored.check(counted <= accepted, "the tracks have more pings than were accepted")
