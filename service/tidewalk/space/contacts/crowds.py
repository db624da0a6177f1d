"""Finds the place at which too many objects are together, and does so before they fill memory."""

import numpy as np

from tidewalk.errors import LimitError
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array
from tidewalk.space.records import where
from tidewalk.space.rules.matching import FAILS
from tidewalk.space.tracks.segments import HELD, corners


class TooManyContacts(LimitError):
    """Raised where the limit shows. The contacts stage turns it into a CrowdError."""


class CrowdError(LimitError):
    """More than `max_contacts`. `point` is the most crowded place, in space."""

    def __init__(self, limit: int, segments: Array, radius: float, geographic: bool) -> None:
        points = corners(segments, 0)
        inverse, counts = _cells(points, 2 * radius)
        self.point: list[float] = np.median(points[:, inverse == counts.argmax()], axis=1).tolist()
        x, y, z = np.array(self.point)[:, None]
        lat, lon, x, y = (each.item() for each in geodesy.place_columns(x, y, z, geographic))
        place = f"lat {lat:.5f}, lon {lon:.5f}" if geographic else f"x {x:.1f}, y {y:.1f}"
        super().__init__(
            f"more than {limit:,} contacts at once, most densely at {place}; add an `exclude` zone "
            "there, lower the radius, or raise max_contacts"
        )


def points_at(segments: Array, time: float) -> Array:
    """Where the objects are at a time that their segments cover, as points of shape (3, n)."""
    shares = (time - segments["start"]) / (segments["end"] - segments["start"])
    shares *= segments["kind"] & HELD == 0
    origins, targets = corners(segments, 0), corners(segments, 1)
    points: Array = origins + (targets - origins) * shares
    return points


def least_contacts(segments: Array, time: float, radius: float) -> int:
    """A lower bound on the contacts at this time: the pairs that share a small cell."""
    covering = where(segments, (segments["start"] <= time) & (time < segments["end"]))
    return _pairs_in_cells(points_at(covering, time), radius / 2)


def foreseen_contacts(latest: Array, max_gap: float, geographic: bool, radius: float) -> int:
    """Those of the devices that stood still between their `latest` two pings, final or not."""
    bridged = (latest["time"] - max_gap <= latest["previous_time"]) & (latest["label"] != FAILS)
    bridged &= latest["previous_time"] > -np.inf
    latest = where(latest, bridged & (latest["previous_label"] != FAILS))
    if not len(latest):
        return 0
    time = np.quantile(latest["previous_time"], 0.99, method="higher")
    latest = where(latest, (latest["previous_time"] <= time) & (time <= latest["time"]))
    points = geodesy.to_points(latest["first"], latest["second"], geographic)
    before = geodesy.to_points(latest["previous_first"], latest["previous_second"], geographic)
    still = np.linalg.norm(points - before, axis=0) <= radius / 4
    return _pairs_in_cells(points[:, still], radius / 4)


def _pairs_in_cells(points: Array, side: float) -> int:
    _, counts = _cells(points, side)
    return int((counts * (counts - 1) // 2).sum())


def _cells(points: Array, side: float) -> tuple[Array, Array]:
    """The number of each point's cell, and the count of points in each cell."""
    _, inverse, counts = np.unique(points // side, axis=1, return_inverse=True, return_counts=True)
    return inverse, counts
