"""Draws a map of where contacts started, with the pings as its background in place of map tiles."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.files.report.samples import Sample
from tidewalk.files.report.timeline import round_step

WIDTH, HEIGHT = 1000, 620
_CELL = 14
_METRES_PER_DEGREE = 111_195

Points = NDArray[np.float64]  # rows of (x, y), or of (lon, lat)


class Map(NamedTuple):
    pings: str  # an SVG path of dots
    spots: list[tuple[float, float, float, str]]  # x, y, radius, label
    scale: tuple[float, str]  # the bar's length and label
    centre: str
    outside: int


def draw_map(contacts: Sample, pings: Sample, geographic: bool, radius: float) -> Map:
    """Draw the area that holds the contacts, leaving out the farthest 1% along each axis."""
    places = contacts.points
    middle = np.quantile(places, 0.5, axis=0, method="nearest")
    starts, tracks = (_metres(each, middle, geographic) for each in (places, pings.points))
    low = np.quantile(starts, 0.005, axis=0, method="lower")
    high = np.quantile(starts, 0.995, axis=0, method="higher")
    size = np.array([WIDTH, HEIGHT])
    per_pixel = float((np.maximum(high - low, 10 * radius) * 1.15 / size).max())

    def pixels(points: Points) -> Points:
        placed: Points = (points - (low + high) / 2) / per_pixel * [1, -1] + size / 2
        return placed

    starts, tracks = pixels(starts), pixels(tracks)
    shown, seen = (((each >= 0) & (each <= size)).all(axis=1) for each in (starts, tracks))
    dots = np.unique(tracks[seen].round().astype(int), axis=0)
    bar = round_step(per_pixel * 70)
    return Map(
        "".join(f"M{x} {y}h0" for x, y in dots.tolist()),
        _spots(starts[shown], places[shown], contacts.share, geographic),
        (bar / per_pixel, f"{bar / 1000:g} km" if bar >= 1000 else f"{bar:g} m"),
        _named(middle, geographic),
        round((~shown).sum() / contacts.share),
    )


def _metres(points: Points, middle: Points, geographic: bool) -> Points:
    offsets = points - middle
    if geographic:
        offsets[:, 0] = ((offsets[:, 0] + 180) % 360 - 180) * np.cos(np.radians(middle[1]))
        offsets *= _METRES_PER_DEGREE
    return offsets


def _spots(
    pixels: Points, places: Points, share: float, geographic: bool
) -> list[tuple[float, float, float, str]]:
    _, first, cell, counts = np.unique(
        pixels // _CELL, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    x, y = (np.bincount(cell.ravel(), axis) / counts for axis in pixels.T)
    # Where contacts are everywhere, large circles would hide each other.
    largest = np.clip(400 / np.sqrt(len(counts)), _CELL / 2, 20)
    radii = np.maximum(largest * np.sqrt(counts / max(counts.max(), 8)), 1.5)
    return [
        (
            x[n],
            y[n],
            radii[n],
            f"{counts[n] / share:,.0f} near {_named(places[first[n]], geographic)}",
        )
        for n in np.argsort(-counts)
    ]


def _named(place: Points, geographic: bool) -> str:
    east, north = place
    if not geographic:
        return f"x {east:,.1f}, y {north:,.1f}"
    return f"{abs(north):.4f}° {'SN'[int(north >= 0)]}, {abs(east):.4f}° {'WE'[int(east >= 0)]}"
