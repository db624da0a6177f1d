"""The clock, which stands at the time that most devices have reached.

Two measures come from the pings. *Stream time* counts the seconds by which the stream has moved
on, whatever the devices' offsets; it says how long a ping has waited, and how long a device has
been silent. The *clock* is the median of the latest times of the devices that still vote. It is
found by a census, about once for each round of pings.
"""

import math
from typing import NamedTuple

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import MAX_TIME, copied, layout

# A device's vote is its latest `time`, which came at the stream time `heard`. It has gone on for
# `alone` seconds while the stream stood still. `lead` is how far its clock is known to be fast.
VOTE = layout(time="f8", heard="f8", alone="f8", lead="f8", voting="i8")
NO_VOTE = (-math.inf, 0.0, 0.0, 0.0, 0)

# The devices with the latest times. The time that a quorum of them has reached is the *front*.
LEADER = layout(time="f8", slot="i8")
NO_LEADER = (-math.inf, -1)
MAX_QUORUM = 16

READING = layout(
    time="f8",
    watermark="f8",
    stream="f8",
    began="f8",  # the stream time at which the devices began to be counted
    front="f8",  # the furthest that two or more devices have been
    median="f8",  # of the last census, which the clock follows unless that would be too early
    advanced="f8",  # stream time that the median has added while the front stood still
    peak_at="f8",
    peak="i8",  # the most voters of late, as of the stream time `peak_at`
    voters="i8",
    counted="i8",  # voters at the last census
    pings="i8",  # since the last census
    crossed="i8",  # devices that have passed the median since the last census
    front_moved="i8",
)
FIRST_READING = (-math.inf, -math.inf, 0, 0, -math.inf, -math.inf, 0, 0, 0, 0, 0, 0, 0, 0)

# What the clock makes of a ping.
IN_TIME = 0
PROTECTED = 1  # within a `lateness` that the user set of the front, and so never late
BEHIND = 2  # older than the watermark

_DEVICES_PER_LEADER = 50
# A first ping says little about the time that has passed, so it counts for this share of max_gap.
# In a large fleet it counts for more, or a stream of nothing but new ids would fill the memory.
_NEWCOMER_SHARE, _LARGE_FLEET, _LARGE_FLEET_SHARE = 1 / 64, 1000, 1 / 8
_TIMES = ("time", "watermark", "front", "median")
_PEAK_SECONDS = 86_400.0


class Ticks(NamedTuple):
    """Columns with a value for each ping."""

    verdicts: Array
    stamps: Array  # the stream time on its arrival; if it is BEHIND, its seconds behind the clock


class _Rules(NamedTuple):
    max_gap: float
    max_delay: float
    warm_up: float  # the stream time before which too few devices may have been heard
    protection: float  # the `lateness` that is set, or -1
    written: float
    together: bool


class _Electorate(NamedTuple):
    votes: Array  # by slot
    voters: Array  # slots; `voters` of the reading counts them
    leaders: Array  # latest first
    scratch: Array


class Clock:
    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._reading = np.array([FIRST_READING], READING)
        leaders = np.array([NO_LEADER] * MAX_QUORUM, LEADER)
        self._all = _Electorate(np.zeros(0, VOTE), np.zeros(0, np.int64), leaders, np.zeros(0))

    @property
    def watermark(self) -> float:
        """Pings before this time are final, and any more that come are late."""
        return float(self._reading["watermark"][0])

    @property
    def time(self) -> float:
        return max(float(self._reading["time"][0]), self.watermark)

    @property
    def median(self) -> float:
        return max(float(self._reading["median"][0]), self.time)

    @property
    def stream_time(self) -> float:
        return float(self._reading["stream"][0])

    @property
    def protected_from(self) -> float:
        """Pings from this time on are kept waiting for the sake of a `lateness` that is set."""
        if self._options.lateness is None:
            return math.inf
        return max(float(self._reading["front"][0]) - self._options.lateness, self.watermark)

    def present(self) -> float:
        """The latest time of a device whose clock agrees with most of the others'."""
        votes = self._all.votes.take(self._voters())
        if not len(votes):
            return self.time
        times = votes["time"]
        implied = np.quantile(times + (self.stream_time - votes["heard"]), 0.5, method="lower")
        agreeing = times[times <= implied + max(2.0, self._options.max_gap / 10)]
        return max(float(agreeing.max()), self.time)

    def advance(self, watermark: float) -> None:
        self._reading["watermark"] = max(watermark, self.watermark)
        if -math.inf < self._reading["median"][0] < watermark - self._options.max_gap:
            self.drop_votes()  # most of these devices have left

    def make_room(self, slot_count: int) -> None:
        if slot_count > len(self._all.votes):
            votes = grown(self._all.votes, slot_count, NO_VOTE)
            voters = grown(self._all.voters, len(votes))
            self._all = _Electorate(votes, voters, self._all.leaders, np.empty(len(voters)))

    def tick(self, pings: Array, written: float, together: bool) -> Ticks:
        """Move on with pings in their order of arrival, to no later than the time `written`.

        If they came `together`, the clock moves only after the last of them.
        """
        options = self._options
        rules = _Rules(
            max_gap=options.max_gap,
            max_delay=options.allowed_delay,
            warm_up=options.max_gap + max(options.max_gap, options.most_lateness),
            protection=-1.0 if options.lateness is None else options.lateness,
            written=written,
            together=together,
        )
        ticks = Ticks(np.empty(len(pings), np.uint8), np.empty(len(pings)))
        _tick(self._reading, self._all, rules, pings, ticks)
        return ticks

    def slots_in_use(self) -> Array:
        return self._voters()

    def forget(self, slots: Array) -> None:
        self._all.votes[slots] = NO_VOTE

    def drop_votes(self) -> None:
        """Count the devices afresh. Till that is done, the clock stays where it is."""
        time, watermark, stream, _, front, *_ = self._reading.item()
        self._reading[0] = (time, watermark, stream, stream, front, *FIRST_READING[5:])
        self._all.votes[:], self._all.leaders[:] = NO_VOTE, NO_LEADER

    def _voters(self) -> Array:
        return self._all.voters[: self._reading["voters"][0]]

    def state(self, slot_count: int) -> dict[str, Array]:
        return {
            "tracks.clock.reading": copied(self._reading),
            "tracks.clock.votes": copied(self._all.votes[:slot_count]),
            "tracks.clock.leaders": copied(self._all.leaders),
        }

    def restore(self, stored: StateReader, slot_count: int) -> None:
        self._reading = reading = stored.array("tracks.clock.reading", READING, (1,))
        votes = stored.array("tracks.clock.votes", VOTE, (slot_count,))
        leaders = stored.array("tracks.clock.leaders", LEADER, (MAX_QUORUM,))
        for records in (reading, votes, leaders):
            for field in records.dtype.names or ():
                least = -math.inf if field in _TIMES else -1 if field == "slot" else 0
                most = math.inf if field == "watermark" else MAX_TIME
                stored.check_range(records[field], least, most, f"the clock's {field}")
        stored.check_range(votes["voting"], 0, 1, "a vote")
        voters = np.flatnonzero(votes["voting"])
        stored.check(votes["time"][voters] > -math.inf, "a vote has no time")
        stored.check(len(voters) == reading["voters"], "the clock has lost some of its votes")
        stored.check(np.isin(leaders["slot"], [-1, *voters]), "the clock's leaders do not vote")
        self._all = _Electorate(votes, np.resize(voters, len(votes)), leaders, np.empty(len(votes)))


@kernel
def _tick(readings: Array, all_: _Electorate, rules: _Rules, pings: Array, ticks: Ticks) -> None:
    reading = readings[0]
    began = reading["stream"]
    for row in range(len(pings)):
        time = pings[row]["time"]
        protected = rules.protection >= 0 and time >= reading["front"] - rules.protection
        behind = time < reading["watermark"]
        ticks.verdicts[row] = BEHIND if behind else PROTECTED if protected else IN_TIME
        lag = reading["time"] - time
        _vote(reading, all_, rules, pings[row]["slot"], time)
        reading["pings"] += 1
        due = reading["pings"] >= reading["counted"] or 2 * reading["crossed"] > reading["voters"]
        if row == len(pings) - 1 if rules.together else due:
            _census(reading, all_, rules, began if rules.together else reading["stream"])
        ticks.stamps[row] = lag if behind else reading["stream"]


@inner_kernel
def _vote(reading: Record, all_: _Electorate, rules: _Rules, slot: int, time: float) -> None:
    """Note a device's time, and let the stream move on if the device shows that it has."""
    vote = all_.votes[slot]
    step = time - vote["time"]
    if -rules.max_delay <= step <= 0:
        return
    if step < 0:  # its clock has been set back
        vote["lead"] = step = 0.0
    share = _LARGE_FLEET_SHARE if reading["voters"] > _LARGE_FLEET else _NEWCOMER_SHARE
    step = rules.max_gap * share if step == np.inf else min(step, rules.max_gap)
    reading["crossed"] += (vote["time"] <= reading["median"]) & (reading["median"] < time)
    if not vote["voting"]:
        vote["voting"], all_.voters[reading["voters"]] = 1, slot
        reading["voters"] += 1
    _follow_front(reading, all_.leaders, slot, min(time, rules.written), step)
    vote["alone"] = vote["alone"] + step if vote["heard"] == reading["stream"] else 0.0
    # An upload is no longer than this, so a device that goes on for longer is the last one left.
    if vote["alone"] > rules.max_delay + rules.max_gap:
        reading["stream"] += vote["alone"]
        vote["alone"] = reading["counted"] = 0
    vote["time"], vote["heard"] = time, reading["stream"]


@inner_kernel
def _follow_front(reading: Record, leaders: Array, slot: int, time: float, step: float) -> None:
    voters = reading["voters"]
    last = min(max(voters // _DEVICES_PER_LEADER, 2), MAX_QUORUM, voters) - 1
    front = leaders[last]["time"]
    if time <= front:
        return
    place = 0
    while place < last and leaders[place]["slot"] != slot:
        place += 1
    if time <= leaders[place]["time"]:
        return
    while place > 0 and leaders[place - 1]["time"] < time:
        leaders[place] = leaders[place - 1]
        place -= 1
    leaders[place]["time"], leaders[place]["slot"] = time, slot
    if leaders[last]["time"] > front:
        # A fast device makes the front jump, but no more time has passed than its own step.
        reading["stream"] += max(min(leaders[last]["time"] - front, step) - reading["advanced"], 0)
        reading["advanced"], reading["front_moved"] = 0.0, 1
        if last:
            reading["front"] = max(reading["front"], leaders[last]["time"])


@inner_kernel
def _census(reading: Record, all_: _Electorate, rules: _Rules, stream: float) -> None:
    """Drop the votes that have lapsed by the time `stream`, and move on to the others' median."""
    _drop_lapsed(reading, all_, rules, stream)
    count = reading["counted"] = reading["voters"]
    reading["pings"] = reading["crossed"] = 0
    if not count:
        return
    if count >= reading["peak"] or stream - reading["peak_at"] > _PEAK_SECONDS:
        reading["peak"], reading["peak_at"] = count, stream
    # Once most have left, the fast clocks may be a majority of the rest.
    remnant = 2 * count <= reading["peak"]
    for place in range(count):
        vote = all_.votes[all_.voters[place]]
        all_.scratch[place] = vote["time"] - vote["lead"] * remnant
    median = _lower_median(all_.scratch[:count])
    if median != reading["median"] and not remnant:
        for slot in all_.voters[:count]:
            lead = all_.votes[slot]["time"] - median
            all_.votes[slot]["lead"] = lead if lead > rules.max_delay else 0.0
    if not reading["front_moved"] and -np.inf < reading["median"] < min(median, rules.written):
        passed = min(median - reading["median"], rules.max_gap)
        reading["stream"] += passed
        reading["advanced"] += passed
    reading["median"], reading["front_moved"] = median, 0
    if reading["stream"] - reading["began"] > rules.warm_up:
        reading["time"] = max(reading["time"], min(median, rules.written))
        if rules.protection < np.inf:
            reading["watermark"] = max(reading["watermark"], reading["time"] - rules.max_delay)


@inner_kernel
def _drop_lapsed(reading: Record, all_: _Electorate, rules: _Rules, stream: float) -> None:
    """A silent device holds the clock where it last was, for as long as it may still upload."""
    kept = 0
    for slot in all_.voters[: reading["voters"]]:
        vote = all_.votes[slot]
        at_the_clock = abs(vote["time"] - reading["median"]) <= rules.max_gap
        vote["voting"] = stream - vote["heard"] <= rules.max_gap + rules.max_delay * at_the_clock
        all_.voters[kept] = slot
        kept += vote["voting"]
    reading["voters"] = kept
    quorum, place = min(max(kept // _DEVICES_PER_LEADER, 2), MAX_QUORUM), 0
    for rank in range(MAX_QUORUM):
        time, slot = all_.leaders[rank]["time"], all_.leaders[rank]["slot"]
        all_.leaders[rank]["time"], all_.leaders[rank]["slot"] = NO_LEADER
        if slot >= 0 and place < quorum:
            vote = all_.votes[slot]
            if vote["voting"] and vote["time"] >= time:
                all_.leaders[place]["time"], all_.leaders[place]["slot"] = time, slot
                place += 1


@inner_kernel
def _lower_median(values: Array) -> float:
    """Hoare's selection, which reorders the values."""
    middle, low, high = (len(values) - 1) // 2, 0, len(values) - 1
    while low < high:
        pivot, left, right = values[low + (high - low) * 5 // 13], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = (left if right < middle else low), (right if middle < left else high)
    return float(values[middle])
