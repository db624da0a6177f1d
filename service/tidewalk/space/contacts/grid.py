"""A hashed grid over space and time, which finds the pieces that come near each other.

A piece is filed under its midpoint's cell and its slab of time. Cells lie on the faces of a cube
around the Earth, which keeps the grid two-dimensional.
"""

from typing import NamedTuple

import numpy as np

from tidewalk.core.intrinsics import prefetch, unsigned
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.contacts.blocks import (
    BLOCK,
    SEARCHERS,
    SEARCHING,
    copy_searchers,
    match_block,
    match_searchers,
)
from tidewalk.space.contacts.parties import SINGLE_ERROR, gather
from tidewalk.space.contacts.pieces import SLACK, GridScale, cell, midpoint, nearest_face, project
from tidewalk.space.geodesy import PLANE_HEIGHT
from tidewalk.space.lanes import LANES, aligned_zeros
from tidewalk.space.records import layout

# A bucket's blocks form a chain from the newest. `horizon` is the latest end in this block and all
# behind it, and `behind` the same without this one, so a search stops where the rest is past.
LINK = layout(horizon="f8", behind="f8", older="u4", filled="u4")


class Grid(NamedTuple):
    """Block 0 is full of pieces long past, and ends every chain. SEARCHING is in none."""

    buckets: Array  # each chain's newest block; a power of two of them
    blocks: Array
    links: Array  # one for each block
    used: Array  # one number: the first free block
    searchers: Array  # one record

    @classmethod
    def with_room(cls, pieces: int) -> "Grid":
        """An empty grid that takes this many pieces, even if each lies in two slabs."""
        buckets = 1 << (pieces // LANES).bit_length()
        blocks = SEARCHING + 1 + buckets + 2 * pieces // LANES
        grid = cls(
            np.zeros(buckets, np.uint32),
            aligned_zeros(blocks, BLOCK),
            np.zeros(blocks, LINK),
            np.full(1, SEARCHING + 1),
            aligned_zeros(1, SEARCHERS),
        )
        grid.links[0] = (-np.inf, -np.inf, 0, LANES)
        return grid

    def clear(self) -> None:
        self.buckets[:] = 0
        self.used[0] = SEARCHING + 1


class _Party(NamedTuple):
    """The bounds of its pieces' midpoints and times, and the greatest of their `half` lengths."""

    size: int
    low: Point
    high: Point
    since: float
    end: float
    half: float


@kernel
def find_pairs(
    pieces: Array,
    order: Array,
    first: int,
    grid: Grid,
    scale: GridScale,
    pairs: Array,
    filing: bool,
) -> tuple[int, int]:
    """List for each piece of `order[first:]` the filed segments that it may meet, and then file it.

    `pairs` has a row of pieces, a row of segments and one of scratch; if it has no columns, the
    pieces are only filed. `order` has LANES rows to spare. Returns the first place in it that there
    was no room for, and the count of pairs.
    """
    count, place = 0, first
    while place < len(pieces):
        leader, most = pieces[order[unsigned(place)]], min(len(pieces) - place, LANES)
        face = nearest_face(midpoint(leader))
        bounds = gather(pieces, order, place, most, face, scale, grid.blocks, grid.searchers[0])
        party = _Party(bounds[0], bounds[1:4], bounds[4:7], *bounds[7:])
        for coming in range(place + LANES, min(place + LANES + party.size, len(pieces))):
            prefetch(pieces, order[unsigned(coming)])
        if pairs.shape[1]:
            found = _search(grid, scale, party, filing, pairs[2])
            if count + found * party.size + 2 * LANES > pairs.shape[1]:
                break
            count = _pair(grid, scale, party.size, pairs[2, :found], pairs, count)
        if filing:
            _file(grid, scale, leader, face, party)
        place += party.size
    return place, count


@inner_kernel
def _search(grid: Grid, scale: GridScale, party: _Party, filing: bool, addresses: Array) -> int:
    """List the pieces that may meet any of a party while there is room, and count them."""
    size, low, high, since, end, half = party
    centre = (low[0] + high[0]) / 2, (low[1] + high[1]) / 2, (low[2] + high[2]) / 2
    spread = np.sqrt((high[0] - low[0]) ** 2 + (high[1] - low[1]) ** 2 + (high[2] - low[2]) ** 2)
    x, y, z = centre[0], centre[1], 0.0 if centre[2] == PLANE_HEIGHT else centre[2]
    outer = (spread / 2 + half) * SLACK + (abs(x) + abs(y) + abs(z) + 1e-9) * SINGLE_ERROR
    own_half = grid.blocks[SEARCHING]["half"][0]
    inner = scale.inner_radius - own_half if size == 1 and own_half > 0 else 0.0
    probe = since, end - scale.epoch, x, y, z, scale.radius * SLACK + outer, inner
    count = (size - 1) * filing
    for lane in range(LANES):
        addresses[lane] = SEARCHING * LANES + lane
    reach = (scale.radius + half + scale.piece_metres / 2) * SLACK
    height = max(abs(centre[0]), abs(centre[1]), abs(centre[2]))
    for face in range(3):
        if project(centre, face)[0] + 2 * reach + spread < height:
            continue
        (_, left, bottom), (_, right, top) = project(low, face), project(high, face)
        columns = cell(scale, left - reach), cell(scale, right + reach) + 1
        for slab in range(_slab(scale, since), _slab(scale, end) + 1):
            for row in range(cell(scale, bottom - reach), cell(scale, top + reach) + 1):
                for column in range(*columns):
                    block = grid.buckets[_bucket(grid, face, slab, row, column)]
                    horizon = grid.links[block]["horizon"]
                    while horizon > since and count + LANES <= len(addresses):
                        link = grid.links[block]
                        if link["behind"] > since:
                            prefetch(grid.blocks, link["older"])
                        count = match_block(
                            grid.blocks, block, link["filled"], probe, addresses, count
                        )
                        block, horizon = link["older"], link["behind"]
    return count


@inner_kernel
def _pair(
    grid: Grid, scale: GridScale, size: int, addresses: Array, pairs: Array, count: int
) -> int:
    """Append the pairs of so many searchers with the pieces that they found."""
    searchers = grid.searchers[0]
    if size > 1:
        radii = scale.radius * SLACK, scale.inner_radius
        return int(match_searchers(grid.blocks, searchers, size, radii, addresses, pairs, count))
    for address in addresses:
        pairs[0, unsigned(count)] = searchers["piece"][0]
        pairs[1, unsigned(count)] = grid.blocks[address // LANES]["segment"][address % LANES]
        count += 1
    return count


@inner_kernel
def _file(grid: Grid, scale: GridScale, leader: Record, face: int, party: _Party) -> None:
    """File a party where its first piece belongs."""
    _, u, v = project(midpoint(leader), face)
    for slab in range(_slab(scale, leader["start"]), _slab(scale, leader["end"]) + 1):
        bucket, done = _bucket(grid, face, slab, cell(scale, v), cell(scale, u)), 0
        while done < party.size:
            newest = grid.buckets[bucket]
            if grid.links[newest]["filled"] == LANES:
                link = grid.links[grid.used[0]]
                link["horizon"] = link["behind"] = grid.links[newest]["horizon"]
                link["older"], link["filled"] = newest, 0
                newest = grid.buckets[bucket] = np.uint32(grid.used[0])
                grid.used[0] += 1
                prefetch(grid.blocks, grid.used[0] + 1)
            link = grid.links[newest]
            copy_searchers(grid.blocks, newest, link["filled"], done)
            count = min(party.size - done, LANES - link["filled"])
            link["horizon"], done = max(link["horizon"], party.end), done + count
            link["filled"] += count


@inner_kernel
def _slab(scale: GridScale, time: float) -> int:
    return int(np.floor(time * scale.slabs_per_second))


@inner_kernel
def _bucket(grid: Grid, face: int, slab: int, row: int, column: int) -> int:
    # Cells next to each other in a row get buckets next to each other in memory.
    line = ((slab * 3 + face) * 0x2545F4914F6CDD1D + row) * 0x1E3779B97F4A7C15
    return unsigned(((line >> 32) + column) & (len(grid.buckets) - 1))
