"""Finds the pings that stand between a network and its limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tidewalk.space import geodesy
from tidewalk.space.compiled import Array
from tidewalk.space.health import Health

_CROWD_RADII = 2  # how far from its middle a crowd is taken to reach


class Relief(Health):
    """The part of `ProximityNetwork` with which the service gets past a halt."""

    def in_crowd(self, point: Sequence[float], first: Array, second: Array) -> Array:
        """Which of these positions belong to the crowd at the `point` of a CrowdError."""
        # A first batch can be a crowd, and then the network has no coordinates yet.
        geographic = point[2] != geodesy.PLANE_HEIGHT
        offsets = geodesy.to_points(first, second, geographic) - np.array(point)[:, None]
        inside: Array = np.linalg.norm(offsets, axis=0) <= _CROWD_RADII * self.options.radius
        return inside

    def rule_out_crowd(self, point: Sequence[float]) -> dict[str, Array]:
        """Make a crowd's pings fail that are not yet final, and return them as columns."""
        self._present = None
        return self._as_columns(self._tracks.rule_out(lambda *at: self.in_crowd(point, *at)))

    def unsettled_pings(self) -> dict[str, Array]:
        """Those that `discard_unsettled` would drop, as columns."""
        return self._as_columns(self._tracks.waiting())

    def beyond_max_objects(self, ids: Any) -> Array:
        """Which of these pings, if pushed in this order, are of objects that would not fit."""
        beyond: Array = self._ids.find(ids) < 0
        new = np.asarray(ids, object)[beyond].tolist()
        fitting = set(list(dict.fromkeys(new))[: max(self.options.max_objects - len(self._ids), 0)])
        beyond[beyond] = [each not in fitting for each in new]
        return beyond

    @property
    def room_for_pings(self) -> int:
        """How many the next push may have."""
        room = max(self.options.max_buffered_pings - self._tracks.waiting_count, 0)
        return 0 if self.held_back_by_silence else room

    @property
    def held_back_by_silence(self) -> bool:
        """Whether too many final pings are kept for late or silent objects."""
        return self._contacts.overfull

    @property
    def usual_time(self) -> float:
        """The clock, or before it has started, the middle of the devices' times."""
        return self._tracks.latest_sent

    def drop_early_flood(self) -> dict[str, Array]:
        """If pings whose time has not come take over half the room, drop and return them."""
        return self._as_columns(self._tracks.drop_early(self.options.max_buffered_pings // 2))

    def thin_triangles(self) -> None:
        """List only the triangles that fit `max_triangles`, until all do again."""
        self._sweep.thin_triangles()

    def _as_columns(self, pings: Array) -> dict[str, Array]:
        first, second = ("lat", "lon") if self._geographic else ("x", "y")
        names = self._ids.names(pings["slot"])
        return {"id": names, "time": pings["time"], first: pings["first"], second: pings["second"]}
