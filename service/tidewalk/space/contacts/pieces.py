"""Cuts segments into pieces of bounded length and duration, so that none coarsens the grid."""

from typing import NamedTuple

import numpy as np

from tidewalk.core.intrinsics import unsigned
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.lanes import LANES
from tidewalk.space.records import layout
from tidewalk.space.tracks.segments import ONWARD, extent, point_along

# x, y and z are its midpoint, and `half` is half its length. The sign of `half` is negative unless
# its segment is ONWARD, since it may then signal even to a piece that it stays near.
PIECE = layout(start="f8", end="f8", x="f8", y="f8", z="f8", half="f4", segment="u4")

SLACK = 1.001  # covers all rounding
_WORTH_SORTING = 2048  # fewer segments than this seldom search the same cells
_PARTY_SLABS = 1 / 16
_CELL_REACHES = 3  # a cell is this many times as wide as a piece can reach


class GridScale(NamedTuple):
    """The contact radius, and the grid's measures. The measures affect speed and no result."""

    radius: float
    inner_radius: float  # pairs that stay within this are of no interest
    piece_metres: float
    cells_per_metre: float
    slabs_per_second: float
    party_seconds: float  # the most by which the starts in a party differ from the first
    epoch: float  # times near this one lose least in single precision

    @classmethod
    def of(
        cls, radius: float, piece_metres: float, slab_seconds: float, epoch: float, all_pairs: bool
    ) -> "GridScale":
        """Unless `all_pairs` are wanted, a search leaves out those that stay well within."""
        cell = _CELL_REACHES * (radius + piece_metres)
        inner_radius = 0.0 if all_pairs else radius / SLACK
        return cls(
            radius,
            inner_radius,
            piece_metres,
            1 / cell,
            1 / slab_seconds,
            slab_seconds * _PARTY_SLABS,
            epoch,
        )

    def most_pieces(self, segments: int, metres: float, seconds: float) -> int:
        """A bound on the pieces of segments with this total length and duration."""
        cuts = metres / self.piece_metres + seconds * self.slabs_per_second * 2
        return segments + int(cuts * SLACK) + 1


@kernel
def cut(segments: Array, first: int, scale: GridScale, pieces: Array, scratch: Array) -> int:
    """Write the pieces of `segments[first:]`, none longer than half a slab, and count them.

    `scratch` has three rows with LANES more columns than there are pieces. The first becomes an
    order that brings neighbours together, but keeps the pieces of late segments apart.
    """
    count = 0
    for index in range(first, len(segments)):
        segment = segments[unsigned(index)]
        metres, seconds = extent(segment)
        slab_halves = seconds * scale.slabs_per_second * 2
        # Most are not cut, and a branch spares them the wait for two divisions.
        if metres < scale.piece_metres and slab_halves < 1:
            _write_piece(pieces[unsigned(count)], segment, index, metres, 0, 1.0)
            count += 1
        else:
            parts = int(max(metres / scale.piece_metres, slab_halves)) + 1
            for part in range(parts):
                _write_piece(
                    pieces[unsigned(count + part)], segment, index, metres, part, 1 / parts
                )
            count += parts
        pieces[unsigned(count - 1)]["end"] = segment["end"]
    if len(segments) - first >= _WORTH_SORTING:
        _order_by_cell(pieces[:count], scale, scratch[0], scratch[1], scratch[2])
    else:
        for place in range(count):
            scratch[0, place] = place
    scratch[0, count : count + LANES] = 0
    return count


@inner_kernel
def _write_piece(
    piece: Record, segment: Record, row: int, metres: float, part: int, share: float
) -> None:
    start, seconds = segment["start"], segment["end"] - segment["start"]
    x, y, z = point_along(segment, (part + 0.5) * share)
    piece["half"] = metres * share * (0.5 if segment["kind"] == ONWARD else -0.5)
    piece["start"] = start + seconds * (part * share)
    piece["end"] = start + seconds * ((part + 1) * share)
    piece["x"], piece["y"], piece["z"], piece["segment"] = x, y, z, row


@inner_kernel
def midpoint(piece: Record) -> Point:
    return piece["x"], piece["y"], piece["z"]


@inner_kernel
def nearest_face(point: Point) -> int:
    """The axis along which a point lies farthest out: it is filed on that face of a cube."""
    x, y, z = abs(point[0]), abs(point[1]), abs(point[2])
    return 2 if z >= max(x, y) else int(y >= x)


@inner_kernel
def project(point: Point, face: int) -> Point:
    """How far a point is along a face's axis, and where it lies on that face."""
    x, y, z = point
    if face == 2:
        return abs(z), x, y
    return (abs(y), x, z) if face == 1 else (abs(x), y, z)


@inner_kernel
def cell(scale: GridScale, metres: float) -> int:
    return int(np.floor(metres * scale.cells_per_metre))


@inner_kernel
def _order_by_cell(
    pieces: Array, scale: GridScale, order: Array, places: Array, starts: Array
) -> None:
    """A counting sort, which wraps the grid around a square whose side is a power of two."""
    side, late = 1, pieces[len(pieces) // 2]["start"] - scale.party_seconds
    while 8 * side * side <= len(pieces):
        side *= 2
    for place in range(2 * side * side):
        starts[place] = 0
    for index in range(len(pieces)):
        point = midpoint(pieces[index])
        _, u, v = project(point, nearest_face(point))
        row = (cell(scale, v) & (side - 1)) + side * (pieces[index]["start"] >= late)
        places[index] = row * side + (cell(scale, u) & (side - 1))
        starts[places[index]] += 1
    total = 0
    for place in range(2 * side * side):
        starts[place], total = total, total + starts[place]
    for index in range(len(pieces)):
        place = places[index]
        order[starts[place]], starts[place] = index, starts[place] + 1
