"""Replays steps that a journal has in format 1, by the rules under which they were first taken.

Such a step lists pings, but not which were late or how far they made the stream final. That decided
what was published, so the clock of that format works it out again. The engine meanwhile runs with
`lateness` inf, and so makes final only what this clock tells it to.
"""

import math
from typing import Any

import numpy as np

from tidewalk.agents.space.calls import Advance, Push, calls_of
from tidewalk.core.ids import Ids
from tidewalk.core.state import State
from tidewalk.input_rules.times import Seconds
from tidewalk.space.intake import read_pings
from tidewalk.space.network import ProximityNetwork

_NO_LEADER: tuple[float, str | None] = (-math.inf, None)


class Format1Clock:
    """It stood at the latest time that a quorum of devices had reached."""

    def __init__(self, state: State | None = None) -> None:
        self._time = self._watermark = self._reached = self._agreed = -math.inf
        self._alone = 0.0
        self._leaders = [_NO_LEADER] * 16
        if state:
            hands = state.arrays["clock.hands"].item()
            self._time, self._watermark, self._reached, self._agreed, self._alone = hands
            names = Ids.from_arrays(state.arrays).texts
            self._leaders = [
                (time, names(np.array([slot]))[0] if slot >= 0 else None)
                for time, slot in state.arrays["clock.leaders"].tolist()
            ]

    def replay(self, entry: State, engine: ProximityNetwork, lateness: float | None) -> None:
        self._max_gap = engine.options.max_gap
        self._lateness = max(5.0, self._max_gap / 3) if lateness is None else lateness
        self._ceiling = entry.meta["ceiling"]
        for call in calls_of(entry):
            figures = engine.stats()
            self._watermark = max(self._watermark, figures.get("watermark", -math.inf))
            if isinstance(call, Push):
                quorum = min(max(int(figures["open_tracks"]) // 100, 2), 16)
                rows = self._tick(call, self._valid_rows(call, engine), quorum, entry.meta)
                position = {axis: values[rows] for axis, values in call.position.items()}
                ids = [call.ids[row] for row in rows]
                Push(ids, call.times[rows], position, call.delivery).make(engine)
            watermark = call.watermark if isinstance(call, Advance) else self._watermark
            Advance(watermark, math.inf).make(engine)

    def _valid_rows(self, push: Push, engine: ProximityNetwork) -> list[int]:
        given: dict[str, Any] = dict.fromkeys(("x", "y", "lat", "lon"))
        given |= {"id": push.ids, "time": Seconds(push.times), **push.position}
        row_filter, _, geographic = read_pings(given, push.delivery.now)
        if engine.coordinates not in (None, "geographic" if geographic else "planar"):
            return []
        rows: list[int] = np.flatnonzero(row_filter.kept).tolist()
        return rows

    def _tick(self, push: Push, rows: list[int], quorum: int, meta: dict[str, Any]) -> list[int]:
        """Move on with these rows, and return those that were not late."""
        leaders, accepted, lone = self._leaders[:quorum], [], meta["max_lone"]
        for row, time in zip(rows, push.times[rows].tolist(), strict=True):
            if time < self._watermark:
                continue
            accepted.append(row)
            lead, agreed = leaders[0][0], leaders[-1][0]
            if time <= agreed:
                continue
            _rank(leaders, push.ids[row], time)
            if leaders[-1][0] > agreed:
                self._reached = self._agreed = max(self._reached, leaders[-1][0])
                self._alone = 0.0
            elif lead == -math.inf:
                self._agreed = time
            elif time > lead:
                step = min(time - lead, self._max_gap, lone)
                lone -= step
                self._follow_leader(time, step)
            self._move()
        self._move()
        self._leaders = leaders + [_NO_LEADER] * (16 - quorum)
        return accepted

    def _follow_leader(self, time: float, step: float) -> None:
        self._alone += step
        patience = self._max_gap + max(self._max_gap, self._lateness)
        estimate = min(self._agreed + self._alone, time)
        if time - estimate > self._lateness:
            patience *= 10
            estimate = max(estimate - self._max_gap, time - 3600)
        if self._alone > patience:
            self._reached = max(self._reached, estimate)

    def _move(self) -> None:
        self._time = max(self._time, min(self._reached, self._ceiling))
        self._watermark = max(self._watermark, self._time - self._lateness)


def _rank(leaders: list[tuple[float, str | None]], device: str, time: float) -> None:
    place = next((at for at, (_, name) in enumerate(leaders) if name == device), len(leaders) - 1)
    if time > leaders[place][0]:
        leaders[place] = time, device
        leaders.sort(key=lambda leader: -leader[0])
