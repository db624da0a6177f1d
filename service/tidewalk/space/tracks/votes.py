"""The records of the clock, on which `voting` works."""

import math
from typing import NamedTuple

from tidewalk.space.compiled import Array
from tidewalk.space.records import layout

# A device's vote is its latest `time`, which came at the stream time `heard`. It has gone on for
# `alone` seconds while the stream stood still. `lead` is how far its clock is known to be fast.
# `voting` is 0 once the vote has lapsed, 1 after a single ping, and 2 after more.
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
    backed="f8",  # the median if those who have left since the peak still counted, as far behind
    advanced="f8",  # stream time that the median has added while the front stood still
    horizon="f8",  # a ping after this is EARLY
    written="f8",  # when the latest pings were
    frozen_until="f8",  # after an outage, the watermark stands until pings are written at this time
    counted_at="f8",  # the stream time of the last census
    peak_at="f8",
    peak="i8",  # the most voters of late, as of the stream time `peak_at`
    voters="i8",
    counted="i8",  # voters at the last census
    pings="i8",  # since the last census
    crossed="i8",  # devices that have passed the median since the last census
    carried="i8",  # those of them that did so with no gap
    front_moved="i8",
)
TIME_FIELDS = (
    "time",
    "watermark",
    "front",
    "median",
    "backed",
    "horizon",
    "written",
    "frozen_until",
)

# What the clock makes of a ping.
IN_TIME = 0
PROTECTED = 1  # within a `lateness` that the user set of the front, and so never late
EARLY = 2  # its time has not come, by the wall clock or by most devices
BEHIND = 3  # older than the watermark


class Ticks(NamedTuple):
    """Columns with a value for each ping."""

    verdicts: Array
    stamps: Array  # the stream time on its arrival; if it is BEHIND, its seconds behind the clock


class Rules(NamedTuple):
    max_gap: float
    max_delay: float
    warm_up: float  # the stream time before which too few devices may have been heard
    protection: float  # the `lateness` that is set, or -1
    margin: float  # by which a ping may be ahead of the median, and not EARLY
    written: float
    together: bool
    merged: bool
    floor: float  # the earliest ping that the merge holds back, which the clock does not pass
    dry: bool  # one of the merged partitions has run out of messages


class Electorate(NamedTuple):
    votes: Array  # by slot
    voters: Array  # slots; `voters` of the reading counts them
    leaders: Array  # latest first
    scratch: Array
