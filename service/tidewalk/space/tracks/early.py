"""Holds the pings whose time has not come, so that a wrong clock can still be set right.

If they went on at once, their device would be final far into the future, and all that it sent after
the correction would be late.
"""

import numpy as np

from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array
from tidewalk.space.records import TimeQueue
from tidewalk.space.sorting import in_time_order, is_sorted
from tidewalk.space.tracks.pings import PING, stored_pings


class EarlyPings(TimeQueue):
    def __init__(self) -> None:
        super().__init__(PING)

    def hold(self, pings: Array) -> None:
        self.add(in_time_order(pings))

    def take_until(self, time: float) -> Array:
        return self.take_before(np.nextafter(time, np.inf))

    def state(self) -> dict[str, Array]:
        return {"tracks.early": self.everything()}

    def restore(
        self, stored: StateReader, slot_count: int, geographic: bool, watermark: float
    ) -> None:
        pings = stored_pings(stored, "tracks.early", slot_count, geographic, watermark)
        stored.check(is_sorted(pings["time"]), "the early pings are out of order")
        self.add(pings)
