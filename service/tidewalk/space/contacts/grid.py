"""A hashed grid over space and time, which finds the pieces that come near each other.

A piece is filed under its midpoint's cell and its slab of time. Cells lie on the faces of a cube
around the Earth, which keeps the grid two-dimensional.
"""

from typing import NamedTuple

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.contacts.blocks import LANES, empty_blocks, match_lanes
from tidewalk.space.contacts.pieces import SLACK, GridScale, cell, nearest_face, project
from tidewalk.space.geodesy import PLANE_HEIGHT
from tidewalk.space.records import layout
from tidewalk.space.tracks.segments import is_exit

# A bucket's blocks form a chain from the newest. `horizon` is the latest end in this block and all
# behind it, and `behind` the same without this one, so a search stops where the rest is past.
LINK = layout(horizon="f8", behind="f8", older="u4", filled="u4")

_SINGLE_ERROR = 2.0**-23  # twice the rounding of a number to single precision


class Grid(NamedTuple):
    """Block 0 is full of pieces long past, and ends every chain."""

    buckets: Array  # each chain's newest block; a power of two of them
    blocks: Array
    links: Array  # one for each block
    used: Array  # one number: the first free block

    @classmethod
    def with_room(cls, pieces: int) -> "Grid":
        """An empty grid that takes this many pieces, even if each lies in two slabs."""
        buckets = 1 << (pieces // LANES).bit_length()
        blocks = 1 + buckets + 2 * pieces // LANES
        grid = cls(
            np.zeros(buckets, np.uint32),
            empty_blocks(blocks),
            np.zeros(blocks, LINK),
            np.ones(1, int),
        )
        grid.blocks["end"][0] = -np.inf
        grid.links[0] = (-np.inf, -np.inf, 0, LANES)
        return grid

    def clear(self) -> None:
        self.buckets[:] = 0
        self.used[0] = 1


@kernel
def find_pairs(
    pieces: Array,
    first: int,
    segments: Array,
    grid: Grid,
    scale: GridScale,
    pairs: Array,
    filing: bool,
) -> tuple[int, int]:
    """List for each of `pieces[first:]` the filed segments that it may meet, and then file it.

    `pairs` has a row of pieces and a row of segments; if it has no columns, the pieces are only
    filed. Returns the first piece that it had no room for, and the count of pairs.
    """
    count = 0
    for index in range(first, len(pieces)):
        piece = pieces[index]
        # Only exits take no time, so most pieces never read their segment.
        exits = piece["start"] == piece["end"] and is_exit(segments[piece["segment"]])
        if pairs.shape[1]:
            # An exit concerns the segments that end at its very instant too.
            since = np.nextafter(piece["start"], -np.inf) if exits else piece["start"]
            found = _search(grid, scale, piece, index, since, pairs, count)
            if found + LANES > pairs.shape[1]:
                return index, count
            count = found
        if filing:
            face = nearest_face(piece)
            _, u, v = project(piece, face)
            for slab in range(_slab(scale, piece["start"]), _slab(scale, piece["end"]) + 1):
                bucket = _bucket(grid, face, slab, cell(scale, v), cell(scale, u))
                _file(grid, scale, bucket, piece)
    return len(pieces), count


@inner_kernel
def _search(
    grid: Grid, scale: GridScale, piece: Record, index: int, since: float, pairs: Array, count: int
) -> int:
    """Append a piece's pairs while there is room, and return the new count."""
    reach = (scale.radius + abs(piece["half"]) + scale.piece_metres / 2) * SLACK
    height = max(abs(piece["x"]), abs(piece["y"]), abs(piece["z"]))
    x, y, z, half = _ball(piece)
    probe = (
        since,
        np.float32(piece["end"] - scale.epoch),
        np.float32(x),
        np.float32(y),
        np.float32(z),
        np.float32(scale.radius * SLACK + abs(half)),
        np.float32((scale.inner_radius - half) * (half > 0)),
        np.uint32(index),
    )
    for face in range(3):
        depth, u, v = project(piece, face)
        if depth + 2 * reach < height:
            continue
        row, column = cell(scale, v - reach), cell(scale, u - reach)
        for slab in range(_slab(scale, piece["start"]), _slab(scale, piece["end"]) + 1):
            for corner in range(4):
                bucket = _bucket(grid, face, slab, row + (corner >> 1), column + (corner & 1))
                block = grid.buckets[bucket]
                while count + LANES <= pairs.shape[1]:
                    count = match_lanes(grid.blocks[block], probe, pairs, count)
                    if grid.links[block]["behind"] <= since:
                        break
                    block = grid.links[block]["older"]
    return count


@inner_kernel
def _file(grid: Grid, scale: GridScale, bucket: int, piece: Record) -> None:
    end = piece["end"]
    newest = grid.buckets[bucket]
    if grid.links[newest]["filled"] == LANES:
        link = grid.links[grid.used[0]]
        link["horizon"] = link["behind"] = grid.links[newest]["horizon"]
        link["older"], link["filled"] = newest, 0
        newest = grid.buckets[bucket] = np.uint32(grid.used[0])
        grid.used[0] += 1
        for lane in range(LANES):
            grid.blocks[newest]["end"][lane] = -np.inf
    block, link = grid.blocks[newest], grid.links[newest]
    lane = link["filled"]
    block["start"][lane], block["end"][lane] = piece["start"] - scale.epoch, end
    block["x"][lane], block["y"][lane], block["z"][lane], block["half"][lane] = _ball(piece)
    block["segment"][lane] = piece["segment"]
    link["horizon"] = max(link["horizon"], end)
    link["filled"] += 1


@inner_kernel
def _ball(piece: Record) -> tuple[float, float, float, float]:
    """A centre and a radius that hold the piece even in single precision, with `half`'s sign."""
    x, y, z = piece["x"], piece["y"], piece["z"] * (piece["z"] != PLANE_HEIGHT)
    half = abs(piece["half"]) * SLACK + (abs(x) + abs(y) + abs(z) + 1e-9) * _SINGLE_ERROR
    return x, y, z, np.copysign(half, piece["half"])


@inner_kernel
def _slab(scale: GridScale, time: float) -> int:
    return int(np.floor(time * scale.slabs_per_second))


@inner_kernel
def _bucket(grid: Grid, face: int, slab: int, row: int, column: int) -> int:
    # Cells next to each other in a row get buckets next to each other in memory.
    line = ((slab * 3 + face) * 0x2545F4914F6CDD1D + row) * 0x1E3779B97F4A7C15
    return ((line >> 32) + column) & (len(grid.buckets) - 1)
