"""The clock, which moves with the data and which no single device can drag.

It stands at the latest time that a quorum of devices has reached. When too few devices are left
for a quorum, it moves on by the time that passes for the leading one.
"""

import math
from typing import NamedTuple

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader
from tidewalk.input_rules.times import MAX_AHEAD
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import MAX_TIME, layout

_MAX_QUORUM = 16
_OBJECTS_PER_VOTE = 100
_DISTRUST = 10  # a lone device that was out of step with the rest waits this many times as long

LEADER = layout(time="f8", slot="i8")

# `reached` is where the clock would be with no ceiling. Since a quorum last moved it, to `agreed`,
# `alone` seconds have passed for the leader.
TIMES = layout(time="f8", watermark="f8", reached="f8", agreed="f8", alone="f8")


class Restraint(NamedTuple):
    """Holds the clock back while pings may be arriving out of order, as over several partitions."""

    ceiling: float  # the clock does not pass it
    max_lone: float  # a lone device vouches for no more seconds than this in one call


class _Rules(NamedTuple):
    max_gap: float
    lateness: float
    ceiling: float
    max_lone: float
    together: bool


class Clock:
    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._times = np.array([(-math.inf, -math.inf, -math.inf, -math.inf, 0.0)], TIMES)
        self._leaders = np.array([(-math.inf, -1)] * _MAX_QUORUM, LEADER)  # latest first

    @property
    def watermark(self) -> float:
        """Pings before this time are final, and any more that come are late."""
        return float(self._times["watermark"][0])

    @property
    def time(self) -> float:
        return max(float(self._times["time"][0]), self.watermark)

    @property
    def reached(self) -> float:
        return float(self._times["reached"][0])

    @property
    def latest(self) -> float:
        """The time of the latest accepted ping."""
        return float(self._leaders["time"][0])

    def forget(self, slots: Array) -> None:
        self._leaders["slot"][np.isin(self._leaders["slot"], slots)] = -1

    def advance(self, watermark: float) -> None:
        self._times["watermark"] = max(watermark, self.watermark)

    def state(self) -> dict[str, Array]:
        return {"tracks.clock": self._times.copy(), "tracks.leaders": self._leaders.copy()}

    def restore(self, stored: StateReader, slot_count: int) -> None:
        self._times = stored.array("tracks.clock", TIMES, (1,))
        self._leaders = stored.array("tracks.leaders", LEADER, (_MAX_QUORUM,))
        stored.check_range(self._leaders["slot"], -1, slot_count - 1, "a leader's slot")
        stored.check_range(self._leaders["time"], -math.inf, MAX_TIME, "a leader's time")
        for name in ("time", "reached", "agreed"):
            stored.check_range(self._times[name], -math.inf, self.latest, f"the clock's {name}")
        stored.check_range(self._times["alone"], 0, MAX_TIME, "the leader's time alone")
        possible = self.watermark <= MAX_TIME or self.watermark == math.inf
        stored.check(possible, "the watermark is out of range")

    def tick(self, pings: Array, present: int, restraint: Restraint, together: bool) -> Array:
        """Move on with these pings, and tell which of them were late.

        They came one after another, or else `together`, and are then given in time order.
        """
        quorum = min(max(present // _OBJECTS_PER_VOTE, 2), _MAX_QUORUM)
        self._leaders[quorum:] = (-math.inf, -1)
        options, late = self._options, np.empty(len(pings), bool)
        rules = _Rules(options.max_gap, options.allowed_lateness, *restraint, together)
        _tick(self._times, self._leaders[:quorum], rules, pings, late)
        return late


@kernel
def _tick(all_times: Array, leaders: Array, rules: _Rules, pings: Array, late: Array) -> None:
    times, quorum_heard, lone = all_times[0], False, rules.max_lone
    for row in range(len(pings)):
        time = pings[row]["time"]
        late[row] = time < times["watermark"]
        lead, agreed = leaders[0]["time"], leaders[-1]["time"]
        if late[row] or time <= agreed:
            continue
        _rank(leaders, pings[row]["slot"], time)
        if leaders[-1]["time"] > agreed:
            times["reached"] = times["agreed"] = max(times["reached"], leaders[-1]["time"])
            times["alone"], quorum_heard = 0.0, True
        elif lead == -np.inf:
            times["agreed"] = time
        elif time > lead and not (rules.together and quorum_heard):
            # A longer step may be a jump of the device's clock, which says nothing of the others'.
            step = min(time - lead, rules.max_gap, lone)
            lone -= step
            _follow_leader(times, rules, time, step)
        _move(times, rules)
    _move(times, rules)


@inner_kernel
def _rank(leaders: Array, slot: int, time: float) -> None:
    place = 0
    while place < len(leaders) - 1 and leaders[place]["slot"] != slot:
        place += 1
    if time <= leaders[place]["time"]:
        return
    while place > 0 and leaders[place - 1]["time"] < time:
        leaders[place] = leaders[place - 1]
        place -= 1
    leaders[place]["time"], leaders[place]["slot"] = time, slot


@inner_kernel
def _follow_leader(times: Record, rules: _Rules, time: float, step: float) -> None:
    times["alone"] += step
    patience = rules.max_gap + max(rules.max_gap, rules.lateness)
    estimate = min(times["agreed"] + times["alone"], time)
    if time - estimate > rules.lateness:
        patience *= _DISTRUST
        estimate = max(estimate - rules.max_gap, time - MAX_AHEAD)
    if times["alone"] > patience:
        times["reached"] = max(times["reached"], estimate)


@inner_kernel
def _move(times: Record, rules: _Rules) -> None:
    times["time"] = max(times["time"], min(times["reached"], rules.ceiling))
    times["watermark"] = max(times["watermark"], times["time"] - rules.lateness)
