"""Passes over the positions that a polled feed lists again until their vehicles report anew."""

from collections import Counter, OrderedDict

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.space.events import Events
from tidewalk.runtime.processor import pack_json, unpack_json

_TIMES_KEPT = 8  # more than one, since a cache may serve an older copy of the feed
_VEHICLES_KEPT = 100_000


class Repeats:
    """The times of each vehicle's last few pings, whether the engine accepted them or not."""

    def __init__(self, passed_over: Counter[str]) -> None:
        self._passed_over = passed_over
        self._times: OrderedDict[str, list[float]] = OrderedDict()  # longest unchanged first

    def remove_from(self, pings: Events) -> Events:
        new = self.note(pings.text.tolist(), pings.time)
        self._passed_over["repeated"] += new.count(False)
        return pings.take(np.flatnonzero(new))

    def note(self, ids: list[str], times: NDArray[np.float64]) -> list[bool]:
        """Remember these pings, and return whether each is new."""
        known, new = self._times, []
        for vehicle, time in zip(ids, times.tolist(), strict=True):
            earlier = known.get(vehicle, [])
            new.append(time not in earlier)
            if new[-1]:
                known[vehicle] = [time, *earlier[: _TIMES_KEPT - 1]]
                known.move_to_end(vehicle)
                if len(known) > _VEHICLES_KEPT:
                    known.popitem(last=False)
        return new

    def state(self) -> NDArray[np.uint8]:
        return pack_json(list(self._times.items()))

    def restore(self, packed: NDArray[np.uint8]) -> None:
        self._times = OrderedDict(unpack_json(packed))
