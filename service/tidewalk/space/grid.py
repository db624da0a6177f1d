"""The kernels of the join: a hashed grid over space and time that finds segments near each other.

A segment is cut into pieces of bounded length and duration, so that one fast or long segment costs
only itself. A piece is filed under its midpoint's cell and its slab of time. Cells lie on the face
of a cube around the Earth that the point is nearest to, which keeps the grid two-dimensional.
"""

from typing import NamedTuple

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.crossings import signal_crossings
from tidewalk.space.records import layout
from tidewalk.space.segments import EXIT, GONE, HELD, extent, point_along

# A bucket's entries form a chain from the newest. `horizon` is the latest end of this piece and
# all behind it, so a search stops where the rest lies in its past. Entry 0 ends every chain.
ENTRY = layout(u="f8", v="f8", horizon="f8", next="u4", segment="u4")


class Mesh(NamedTuple):
    """The contact radius, and the grid's measures. The measures affect speed and no result."""

    radius: float
    piece_metres: float
    cells_per_metre: float
    slabs_per_second: float


class Grid(NamedTuple):
    buckets: Array  # each chain's newest entry; a power of two of them
    entries: Array
    used: Array  # one number: the first free entry


@kernel
def join(
    segments: Array,
    first: int,
    grid: Grid,
    mesh: Mesh,
    nearby: Array,
    signals: Array,
    count: int,
    meet: bool,
) -> tuple[int, int]:
    """File `segments[first:]`, each after it has met (if `meet`) those filed before it.

    Returns the first segment that there was no room in `signals` for, and the signals' count.
    `nearby` is scratch, as long as `signals`.
    """
    for index in range(first, len(segments)):
        segment = segments[index]
        metres, seconds = extent(segment)
        pieces = int(max(metres / mesh.piece_metres, seconds * mesh.slabs_per_second * 1.01)) + 1
        reach = (mesh.radius + (metres / pieces + mesh.piece_metres) / 2) * 1.001
        written = count
        for piece in range(pieces if meet else 0):
            middle, window = _piece(segment, seconds, piece, pieces)
            # An exit concerns the segments that end at its very instant too.
            since = np.nextafter(window[0], -np.inf) if segment["kind"] == EXIT else window[0]
            found = _gather(grid, mesh, middle, reach, window, since, nearby)
            if written + 2 * found > len(signals):
                return index, count
            for place in range(found):
                other = segments[nearby[place]]
                if other["slot"] != segment["slot"]:
                    written = signal_crossings(
                        segment, other, mesh.radius, window, signals, written
                    )
        count = written
        for piece in range(pieces):
            middle, window = _piece(segment, seconds, piece, pieces)
            _file(grid, mesh, segments, index, middle, window)
    return len(segments), count


@inner_kernel
def _piece(
    segment: Record, seconds: float, piece: int, pieces: int
) -> tuple[Point, tuple[float, float]]:
    """A piece's midpoint, and its first and last instant."""
    share = 1 / pieces
    start = segment["start"] + seconds * (piece * share)
    end = segment["start"] + seconds * ((piece + 1) * share)
    if piece == pieces - 1 and seconds > 0:
        end = segment["end"]
    return point_along(segment, (piece + 0.5) * share), (start, end)


@inner_kernel
def _gather(
    grid: Grid,
    mesh: Mesh,
    point: Point,
    reach: float,
    window: tuple[float, float],
    since: float,
    nearby: Array,
) -> int:
    """List in `nearby` the segments with a piece within `reach` that may end after `since`."""
    found = 0
    height = max(abs(point[0]), abs(point[1]), abs(point[2]))
    for face in range(3):
        depth, u, v = _project(point, face)
        if depth + 2 * reach < height:
            continue
        left, right = _cell(mesh, u - reach), _cell(mesh, u + reach)
        for slab in range(_slab(mesh, window[0]), _slab(mesh, window[1]) + 1):
            for row in range(_cell(mesh, v - reach), _cell(mesh, v + reach) + 1):
                for column in range(left, right + 1):
                    entry = grid.entries[grid.buckets[_bucket(grid, face, slab, row, column)]]
                    while entry["horizon"] > since and found < len(nearby):
                        du, dv = entry["u"] - u, entry["v"] - v
                        nearby[found] = entry["segment"]
                        found += du * du + dv * dv <= reach * reach
                        entry = grid.entries[entry["next"]]
    return found


@inner_kernel
def _file(
    grid: Grid, mesh: Mesh, segments: Array, index: int, point: Point, window: tuple[float, float]
) -> None:
    x, y, z = abs(point[0]), abs(point[1]), abs(point[2])
    face = 2 if z >= max(x, y) else int(y >= x)
    _, u, v = _project(point, face)
    kind = segments[index]["kind"]
    for slab in range(_slab(mesh, window[0]), _slab(mesh, window[1]) + 1):
        bucket = _bucket(grid, face, slab, _cell(mesh, v), _cell(mesh, u))
        if kind == EXIT and mesh.slabs_per_second == 0:
            _remove_held(grid, bucket, segments, segments[index])
            continue
        entry, newest = grid.entries[grid.used[0]], grid.buckets[bucket]
        entry["u"], entry["v"], entry["segment"], entry["next"] = u, v, index, newest
        end = np.inf if kind == HELD else window[1]
        entry["horizon"] = max(end, grid.entries[newest]["horizon"])
        grid.buckets[bucket] = grid.used[0]
        grid.used[0] += 1


@inner_kernel
def _remove_held(grid: Grid, bucket: int, segments: Array, exit: Record) -> None:
    """Under hold motion time has no slabs, and an exit takes its object out of the grid."""
    newer, entry = grid.entries[0], grid.entries[grid.buckets[bucket]]
    is_newest = True
    while segments[entry["segment"]]["slot"] != exit["slot"]:
        newer, entry, is_newest = entry, grid.entries[entry["next"]], False
    if is_newest:
        grid.buckets[bucket] = entry["next"]
    else:
        newer["next"] = entry["next"]
    segments[entry["segment"]]["kind"] = exit["kind"] = GONE


@inner_kernel
def _project(point: Point, face: int) -> Point:
    """How far a point is along a face's axis, and where it lies on that face."""
    x, y, z = point
    if face == 2:
        return abs(z), x, y
    return (abs(y), x, z) if face == 1 else (abs(x), y, z)


@inner_kernel
def _cell(mesh: Mesh, metres: float) -> int:
    return int(np.floor(metres * mesh.cells_per_metre))


@inner_kernel
def _slab(mesh: Mesh, time: float) -> int:
    return int(np.floor(time * mesh.slabs_per_second))


@inner_kernel
def _bucket(grid: Grid, face: int, slab: int, row: int, column: int) -> int:
    # Cells next to each other in a row get buckets next to each other in memory.
    line = ((slab * 3 + face) * 0x2545F4914F6CDD1D + row) * 0x1E3779B97F4A7C15
    return ((line >> 32) + column) & (len(grid.buckets) - 1)


@kernel
def keep_current(segments: Array, frontier: float) -> int:
    """Move to the front the segments that a later one can still meet, and count them."""
    kept = 0
    for index in range(len(segments)):
        if segments[index]["end"] >= frontier and segments[index]["kind"] != GONE:
            segments[kept] = segments[index]
            kept += 1
    return kept
