"""Turns coordinates into points in space, where the poles and the antimeridian are ordinary."""

import math

import numpy as np

from tidewalk.input_rules.positions import MAX_PLANAR
from tidewalk.space.compiled import Array

EQUATORIAL_RADIUS = 6_378_137.0
_FLATTENING = 1 / 298.257223563
_SQUASH = (1 - _FLATTENING) ** 2  # the polar radius over the equatorial, squared
_MEAN_RADIUS = 6_371_008.8

# The plane lies so far up that the grid always looks at it from above.
PLANE_HEIGHT = 1e15

# Two points near opposite sides of the Earth do not settle which way an object went.
LONGEST_CHORD = 12_000_000.0


def to_points(first: Array, second: Array, geographic: bool) -> Array:
    """Shape (3, n): Earth-centred metres on WGS 84 from latitude and longitude, or x and y."""
    points = np.empty((3, len(first)))
    if not geographic:
        points[0], points[1], points[2] = first, second, PLANE_HEIGHT
        return points
    lat, lon = first * (math.pi / 180), second * (math.pi / 180)
    sine = np.sin(lat)
    normal = EQUATORIAL_RADIUS / np.sqrt(1 - (1 - _SQUASH) * sine * sine)
    ring = normal * np.cos(lat)
    points[0], points[1], points[2] = (
        ring * np.cos(lon),
        ring * np.sin(lon),
        normal * _SQUASH * sine,
    )
    return points


def are_places(points: Array, geographic: bool) -> bool:
    """Whether all these points, of shape (3, n), lie on the Earth's surface or in the plane."""
    if geographic:
        near = np.abs(points) <= 1.01 * _MEAN_RADIUS
        return bool(near.all() and (np.linalg.norm(points, axis=0) > 0.99 * _MEAN_RADIUS).all())
    return bool((np.abs(points[:2]) <= MAX_PLANAR).all() and (points[2] == PLANE_HEIGHT).all())


def place_columns(x: Array, y: Array, z: Array, geographic: bool) -> tuple[Array, ...]:
    """Latitude, longitude, x and y of points, with NaN for the kind that is not in use."""
    blank = np.full(len(x), np.nan)
    if not geographic:
        return blank, blank, x, y
    lat = np.degrees(np.arctan2(z, _SQUASH * np.sqrt(x * x + y * y)))
    return lat, np.degrees(np.arctan2(y, x)), blank, blank


def chord(distance: float) -> float:
    """The straight line between two points that are `distance` apart along the surface."""
    return 2 * _MEAN_RADIUS * math.sin(distance / (2 * _MEAN_RADIUS))


def arc(chords: Array) -> Array:
    """The distances along the surface between points that are these straight lines apart."""
    distances: Array = 2 * _MEAN_RADIUS * np.arcsin(chords / (2 * _MEAN_RADIUS))
    return distances


def longest_straight(radius: float) -> float:
    """A chord this long dips below the surface by too little to matter at this radius."""
    return max(math.sqrt(8 * _MEAN_RADIUS * radius / 300), 400.0)


def along_surface(origins: Array, targets: Array, shares: Array) -> Array:
    """The points that lie these shares of the way along the surface. Points have shape (3, n)."""
    angles = 2 * np.arcsin(np.linalg.norm(targets - origins, axis=0) / (2 * _MEAN_RADIUS))
    points: Array = origins * np.sin((1 - shares) * angles) + targets * np.sin(shares * angles)
    x, y, z = points
    points *= EQUATORIAL_RADIUS / np.sqrt(x * x + y * y + z * z / _SQUASH)
    return points
