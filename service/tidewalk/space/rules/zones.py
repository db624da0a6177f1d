"""Reads the polygons of `include` and `exclude`, and tells which positions lie in them."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

MAX_BYTES = 50 * 2**20


def zone_text(given: Any) -> str:
    """The polygons of one or several GeoJSON files as well-known text, which a state can hold.

    Such text is passed on as it is. Raises ValueError, in one line.
    """
    if isinstance(given, str) and given.startswith(("POLYGON (", "MULTIPOLYGON (")):
        _polygons(shapely.from_wkt(given, on_invalid="ignore"), "the well-known text")
        return given
    files = given if isinstance(given, list | tuple) and given else [given]
    polygons = [part for file in files for part in _polygons(_geometry(file), str(file))]
    union = shapely.force_2d(shapely.union_all(polygons))
    return str(shapely.to_wkt(union, rounding_precision=-1))


def _geometry(given: Any) -> Any:
    if not isinstance(given, str | os.PathLike):
        raise ValueError("give the path of a GeoJSON file")
    try:
        with Path(given).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB; simplify its polygons")
        # `json` knows the encodings, and GEOS the geometry.
        return shapely.from_geojson(json.dumps(json.loads(content, object_hook=_bare)))
    except OSError as error:
        raise ValueError(f"cannot read {given}: {error.strerror}") from None
    except (ValueError, RecursionError, shapely.errors.ShapelyError) as error:
        raise ValueError(f"cannot read {given} as GeoJSON: {str(error).strip()}") from None


def _bare(member: dict[str, Any]) -> dict[str, Any]:
    """Keep only a feature's geometry, since GEOS refuses a null one, and NaN among properties."""
    if member.get("type") != "Feature":
        return member
    nothing = {"type": "GeometryCollection", "geometries": []}
    return {"type": "Feature", "geometry": member.get("geometry") or nothing}


def _polygons(geometry: Any, name: str) -> list[Any]:
    """The polygons of a geometry, which must have some, and nothing else."""
    parts = shapely.get_parts(geometry)
    while any(hasattr(part, "geoms") for part in parts):
        parts = shapely.get_parts(parts)
    polygons = [part for part in parts if not part.is_empty]
    for part in polygons:
        if part.geom_type != "Polygon":
            raise ValueError(f"{name} holds a {part.geom_type}, and a zone is made of polygons")
        if not part.is_valid:
            raise ValueError(f"{name} has a bad polygon: {shapely.is_valid_reason(part)}")
    if not polygons:
        raise ValueError(f"{name} holds no polygon")
    return polygons


class Zone:
    """Polygons in longitude and latitude, or in x and y. Their borders count as inside."""

    def __init__(self, text: str) -> None:
        self._geometry = shapely.from_wkt(text)
        self._bounds = self._geometry.bounds
        shapely.prepare(self._geometry)

    @property
    def fits_the_globe(self) -> bool:
        west, south, east, north = self._bounds
        return bool(max(-west, east) <= 180 and max(-south, north) <= 90)

    def holds(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.bool_]:
        west, south, east, north = self._bounds
        # shapely makes an object of each point, which most need not cost.
        inside: NDArray[np.bool_] = (west <= x) & (x <= east) & (south <= y) & (y <= north)
        inside[inside] = shapely.intersects_xy(self._geometry, x[inside], y[inside])
        return inside
