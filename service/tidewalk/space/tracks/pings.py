"""A ping as the tracks hold it, and the checks on stored ones."""

from collections.abc import Callable

from tidewalk.core.restoring import StateReader
from tidewalk.input_rules.positions import axis_limits
from tidewalk.space.compiled import Array
from tidewalk.space.records import MAX_TIME, layout, where
from tidewalk.space.rules.matching import FAILS

# `first` and `second` are latitude and longitude, or x and y.
PING = layout(time="f8", first="f8", second="f8", slot="i4", label="u4")

LOOK_AHEAD = 16  # pings, by which kernels fetch what they keep by slot before they need it


Area = Callable[[Array, Array], Array]
"""Says which positions lie in it, given their `first` and `second` coordinates."""


def rule_out(pings: Array, area: Area) -> Array:
    """Make the pings in an area fail, and return a copy of those that had not already."""
    hit = area(pings["first"], pings["second"]) & (pings["label"] != FAILS)
    pings["label"][hit] = FAILS
    return where(pings, hit)


def stored_pings(
    stored: StateReader, key: str, slot_count: int, geographic: bool, watermark: float
) -> Array:
    pings = stored.array(key, PING)
    stored.check_range(pings["slot"], 0, slot_count - 1, "the slot of a waiting ping")
    earliest = max(watermark, -MAX_TIME)
    stored.check_range(pings["time"], earliest, MAX_TIME, "the time of a waiting ping")
    check_positions(stored, pings, "", geographic)
    return pings


def check_positions(stored: StateReader, records: Array, prefix: str, geographic: bool) -> None:
    for axis, limit in zip(("first", "second"), axis_limits(geographic), strict=True):
        stored.check_range(records[prefix + axis], -limit, limit, "the position of a ping")
