"""Gives the outlines of a space's zones, for the dashboard to draw."""

import functools
from typing import Annotated, Any

import shapely

from tidewalk.web.pictures import Picture
from tidewalk.web.questions import Parameters, Subject, in_thread, to_json

_MOST_CORNERS = 20_000


async def zones(subject: Subject, asked: Parameters) -> Annotated[bytes, Picture]:
    """The rings of `include` and `exclude` as the dashboard draws them. Their form may change."""
    space = subject.worker.settings.spaces[subject.shard.network]
    return await in_thread(_outlines, space.include, space.exclude)


@functools.cache
def _outlines(include: str | None, exclude: str | None) -> bytes:
    return to_json({"include": _rings(include), "exclude": _rings(exclude)})


def _rings(text: str | None) -> list[Any]:
    if text is None:
        return []
    zone = shapely.from_wkt(text)
    west, south, east, north = zone.bounds
    size = max(east - west, north - south)
    tolerance = size / 1e6
    while shapely.get_num_coordinates(zone) > _MOST_CORNERS:
        zone, tolerance = shapely.simplify(zone, tolerance, preserve_topology=False), 2 * tolerance
    # A long side is straight in degrees, and so a curve in the picture.
    rings = shapely.get_rings(shapely.get_parts(shapely.segmentize(zone, size / 32)))
    return [shapely.get_coordinates(ring).round(7) for ring in rings]
