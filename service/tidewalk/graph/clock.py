"""Tells a graph's time from the times of its events, some of which may be wrong.

A time within reach of the clock moves it at once. One further ahead is in doubt until most of the
latest events are that far ahead too, or until the clock comes within reach of it.
"""

import math

import numpy as np

from tidewalk.core.jit import helper_kernel, kernel
from tidewalk.core.restoring import StateReader
from tidewalk.graph.arrays import Floats, Records

WITNESSES = 5  # the latest times, of which most must agree before the clock jumps
_STATE = np.dtype(
    [
        ("time", np.float64),  # -inf until the clock starts
        ("start", np.float64),
        ("step", np.float64),  # how far the latest event moved it
        ("seen", np.int64),
    ]
)


class EventClock:
    """Never goes back. `reach` is the seconds by which one event may always move it."""

    def __init__(self, reach: float) -> None:
        self._reach = reach
        self._state = np.array([(-math.inf, -math.inf, 0, 0)], _STATE)
        self.latest_times = np.full(WITNESSES, -math.inf)

    @property
    def time(self) -> float:
        time: float = self._state.item()[0]
        return time

    @property
    def start(self) -> float:
        """The first time that the clock showed."""
        start: float = self._state.item()[1]
        return start

    def observe(self, times: Floats, doubted: Floats, reached: float, ceiling: float) -> None:
        """Move by the times of new events, and at least to `reached`. NaN stands for no time.

        `doubted` has earlier times that are still in doubt. No jump passes `ceiling`.
        """
        _observe(self._state, self.latest_times, times, self._reach, ceiling)
        if reached > self.time:
            self._move_to(reached)
        # Times that came out of order may form a chain, each within reach of the one before.
        ahead = np.concatenate([times, doubted]) if len(doubted) else times
        if self.time > -math.inf and len(ahead := ahead[ahead > self.time]):
            chain = np.sort(np.append(ahead, self.time))
            reach = _reach_now(self._state, self._reach)
            self._move_to(chain[np.argmax(np.diff(chain, append=math.inf) > reach)])

    def _move_to(self, time: float) -> None:
        if self.time == -math.inf:
            self._state["start"] = time
        self._state["time"] = time

    def arrays(self) -> dict[str, Records]:
        return {"clock": self._state.copy(), "clock.latest": self.latest_times.copy()}

    def restore(self, stored: StateReader) -> None:
        self._state = stored.array("clock", _STATE, (1,))
        self.latest_times = stored.array("clock.latest", np.float64, (WITNESSES,))
        time, start, step, seen = self._state.item()
        in_range = start <= time < math.inf and 0 <= step < math.inf and seen >= 0
        stored.check(in_range and (start > -math.inf or time == start), "clock is out of range")
        stored.check(self.latest_times < math.inf, "clock.latest is out of range")


@kernel
def _reach_now(state: Records, reach: float) -> float:
    """Where events are far apart, one more step like the last is no surprise."""
    widened: float = max(reach, 2 * state[0]["step"])
    return widened


@kernel
def _observe(state: Records, latest: Floats, times: Floats, reach: float, ceiling: float) -> None:
    clock = state[0]
    for time in times:
        if math.isnan(time):
            continue
        latest[clock["seen"] % WITNESSES] = time
        clock["seen"] += 1
        before = clock["time"]
        if before == -math.inf:
            if clock["seen"] > 2 or abs(latest[0] - latest[1]) <= reach:
                clock["time"] = clock["start"] = _median(latest[: clock["seen"]])
            continue
        if time > before + _reach_now(state, reach):
            agreed = _median(latest[: clock["seen"]])
            agreed_by_several = clock["seen"] > 2 and (agreed <= ceiling or before > ceiling)
            time = agreed if agreed_by_several else before
        clock["time"] = max(before, time)
        clock["step"] = clock["time"] - before


@helper_kernel
def _median(times: Floats) -> float:
    """Return the latest time that more than half of these have reached."""
    median = -math.inf
    for candidate in times:
        reached = 0
        for time in times:
            reached += time >= candidate
        if 2 * reached > len(times):
            median = max(median, candidate)
    return median
