"""Turns coordinates into points in space, where the poles and the antimeridian are ordinary."""

import math

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.input_rules.positions import MAX_PLANAR
from tidewalk.space.compiled import Array, inner_kernel

EQUATORIAL_RADIUS = 6_378_137.0
_FLATTENING = 1 / 298.257223563
_SQUASH = (1 - _FLATTENING) ** 2  # the polar radius over the equatorial, squared
_MEAN_RADIUS = 6_371_008.8

# The plane lies so far up that the grid always looks at it from above.
PLANE_HEIGHT = 1e15

# Two points near opposite sides of the Earth do not settle which way an object went.
LONGEST_CHORD = 12_000_000.0

# The Taylor series of sin(x) / x and of cos(x) in x², highest first. To 45° they miss no bit.
_SINE, _COSINE = (
    tuple((-1) ** term / math.factorial(2 * term + odd) for term in range(8, -1, -1))
    for odd in (1, 0)
)


def to_points(first: Array, second: Array, geographic: bool) -> Array:
    """Shape (3, n): Earth-centred metres on WGS 84 from latitude and longitude, or x and y."""
    points = np.empty((3, len(first)))
    if geographic:
        _on_ellipsoid(first.astype(np.float64), second.astype(np.float64), points)
    else:
        points[0], points[1], points[2] = first, second, PLANE_HEIGHT
    return points


@kernel
def _on_ellipsoid(lat: Array, lon: Array, points: Array) -> None:
    for row in range(len(lat)):
        (sine, cosine), (east, meridian) = _sine_and_cosine(lat[row]), _sine_and_cosine(lon[row])
        normal = EQUATORIAL_RADIUS / np.sqrt(1 - (1 - _SQUASH) * sine * sine)
        points[0, row], points[1, row] = normal * cosine * meridian, normal * cosine * east
        points[2, row] = normal * _SQUASH * sine


@inner_kernel
def _sine_and_cosine(degrees: float) -> tuple[float, float]:
    """From -180° to 180°. Unlike the C library's, the compiler can work out many at once."""
    quarters = np.rint(degrees / 90)
    angle = (degrees - 90 * quarters) * (math.pi / 180)
    sine = cosine = 0.0
    for term in range(len(_SINE)):
        sine, cosine = (
            sine * (angle * angle) + _SINE[term],
            cosine * (angle * angle) + _COSINE[term],
        )
    sine *= angle
    # The sine and the cosine of the whole quarters.
    up, along = quarters * (2 - abs(quarters)), 1 - abs(quarters)
    return sine * along + cosine * up, cosine * along - sine * up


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
