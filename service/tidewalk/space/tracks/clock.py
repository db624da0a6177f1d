"""The clock, which stands at the time that most devices have reached."""

import math
from typing import Literal, NamedTuple

import numpy as np

from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import MAX_TIME, copied
from tidewalk.space.tracks.votes import (
    LEADER,
    MAX_QUORUM,
    NO_LEADER,
    NO_VOTE,
    READING,
    TIME_FIELDS,
    VOTE,
    Electorate,
    Rules,
    Ticks,
)
from tidewalk.space.tracks.voting import SKEW, count_votes

Order = Literal["sequence", "merged", "together"]
"""How the pings of one call arrived: one after another; merged from partitions, so that a
device's own may have changed places; or all at once."""


class Delivery(NamedTuple):
    """How pings reached a network. The service knows more of that than `push` can."""

    now: float  # the wall clock
    written: float  # the latest time at which any of them was sent, which the clock does not pass
    waited: float  # real seconds since the last call, if the input was read to its end
    order: Order
    in_doubt: bool = False  # a merge may have put a device's own pings out of order
    open_since: float = (
        math.inf
    )  # a stream time; earlier pings may yet follow those that came since
    floor: float = math.inf  # the time of the earliest ping that a merge holds back
    dry: bool = False  # one of the merged partitions has run out of messages


def _first_reading() -> Array:
    reading = np.zeros(1, READING)
    for field in TIME_FIELDS:
        reading[field] = -math.inf
    return reading


class Clock:
    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._margin = options.allowed_delay + 2 * options.max_gap
        self._settings = (
            options.max_gap,
            options.allowed_delay,
            options.max_gap + max(options.max_gap, options.most_lateness),
            -1.0 if options.lateness is None else options.lateness,
            self._margin,
        )
        self._reading = _first_reading()
        leaders = np.array([NO_LEADER] * MAX_QUORUM, LEADER)
        self._all = Electorate(np.zeros(0, VOTE), np.zeros(0, np.int64), leaders, np.zeros(0))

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
    def _live(self) -> bool:
        median, written = self._reading[["median", "written"]].item()
        return bool(written + SKEW < median + self._margin)

    def arrived(self, now: float) -> float:
        """The time that has certainly come: the median's, or in a live stream the wall clock's."""
        return max(float(self._reading["median"][0]), now + SKEW if self._live else -math.inf)

    def wall_time_for(self, time: float) -> float:
        """When this time will have arrived with no further input, or else inf."""
        return time - SKEW if self._live else math.inf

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
        options, written = self._options, self._reading["written"][0]
        live = written - options.allowed_delay - options.max_gap <= implied <= written + SKEW
        agreeing = times[
            times <= (written + SKEW if live else implied + max(2.0, options.max_gap / 10))
        ]
        return max(float(agreeing.max()), self.time)

    def advance(self, watermark: float) -> None:
        self._reading["watermark"] = max(watermark, self.watermark)
        if -math.inf < self._reading["median"][0] < watermark - self._options.max_gap:
            self.drop_votes()  # most of these devices have left

    def make_room(self, slot_count: int) -> None:
        if slot_count > len(self._all.votes):
            votes = grown(self._all.votes, slot_count, NO_VOTE)
            voters = grown(self._all.voters, len(votes))
            self._all = Electorate(votes, voters, self._all.leaders, np.empty(len(voters)))

    def tick(self, pings: Array, delivery: Delivery) -> Ticks:
        """Move on with pings in their order of arrival, to no later than they were written.

        If they came together or merged, the clock moves only after the last of them.
        """
        order = delivery.order
        how = order == "together", order == "merged", delivery.floor, delivery.dry
        rules = Rules(*self._settings, delivery.written, *how)
        ticks = Ticks(np.empty(len(pings), np.uint8), np.empty(len(pings)))
        count_votes(self._reading, self._all, rules, pings, ticks)
        return ticks

    def slots_in_use(self) -> Array:
        return self._voters()

    def forget(self, slots: Array) -> None:
        self._all.votes[slots] = NO_VOTE

    def drop_votes(self) -> None:
        """Count the devices afresh. Till that is done, the clock stays where it is."""
        former, self._reading = self._reading, _first_reading()
        for field in ("time", "watermark", "stream", "front"):
            self._reading[field] = former[field]
        self._reading["began"] = former["stream"]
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
                least = -math.inf if field in TIME_FIELDS else -1 if field == "slot" else 0
                endless = field in ("watermark", "horizon") and records[field][0] == math.inf
                most = math.inf if endless else MAX_TIME
                stored.check_range(records[field], least, most, f"the clock's {field}")
        stored.check_range(votes["voting"], 0, 2, "a vote")
        voters = np.flatnonzero(votes["voting"])
        stored.check(votes["time"][voters] > -math.inf, "a vote has no time")
        stored.check(len(voters) == reading["voters"], "the clock has lost some of its votes")
        stored.check(np.isin(leaders["slot"], [-1, *voters]), "the clock's leaders do not vote")
        self._all = Electorate(votes, np.resize(voters, len(votes)), leaders, np.empty(len(votes)))
