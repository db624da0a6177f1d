"""A grid with the buffers that it takes to file segments in it, and to find their neighbours."""

from collections.abc import Iterator

import numpy as np

from tidewalk.core.lists import grown
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.grid import Grid, find_pairs
from tidewalk.space.contacts.pieces import PIECE, GridScale, cut
from tidewalk.space.contacts.segment_pairs import Lot
from tidewalk.space.lanes import LANES
from tidewalk.space.tracks.segments import Extent

_PAIRS_AT_A_TIME = 16_384
_NO_PAIRS = np.zeros((3, 0), np.uint32)


class SegmentIndex:
    """Knows segments by their rows in an array that the caller keeps."""

    def __init__(self) -> None:
        self.scale = GridScale.of(1.0, 1.0, 1.0, 0.0, True)
        self._grid, self._room, self._filed = Grid.with_room(0), 0, 0
        self._pieces, self._pairs = np.zeros(0, PIECE), np.zeros((3, _PAIRS_AT_A_TIME), np.uint32)
        self._scratch = np.zeros((3, LANES), np.uint32)

    def has_room(self, extent: Extent) -> bool:
        return self._filed + self.scale.most_pieces(*extent[:3]) <= self._room

    def rebuild(self, segments: Array, scale: GridScale, pieces: int, step: int) -> None:
        """Start again with these segments, filed `step` at a time, and room for so many pieces."""
        if not pieces <= self._room <= 3 * pieces:
            self._room = pieces * 5 // 4
            self._grid = Grid.with_room(self._room)
        self._grid.clear()
        self.scale, self._filed, step = scale, 0, max(step, _PAIRS_AT_A_TIME)
        for first in range(0, len(segments), step):
            part = segments[: first + step]
            filed, order = self._cut(part, first, Extent.of(part[first:]))
            find_pairs(filed, order, 0, self._grid, scale, _NO_PAIRS, True)
            self._filed += len(filed)

    def search(self, segments: Array, first: int, extent: Extent, filing: bool) -> Iterator[Lot]:
        """Pair the pieces of `segments[first:]` with the filed segments that they may meet.

        Yields the pairs a few at a time. With `filing`, each piece is filed in its turn, so that
        these segments also meet each other.
        """
        (pieces, order), done = self._cut(segments, first, extent), 0
        self._filed += filing * len(pieces)
        while done < len(pieces):
            reached, found = find_pairs(
                pieces, order, done, self._grid, self.scale, self._pairs, filing
            )
            if reached == done:
                self._pairs = np.zeros((3, 2 * self._pairs.shape[1]), np.uint32)
            done = reached
            yield Lot(self._pairs, found, pieces, segments)

    def _cut(self, segments: Array, first: int, extent: Extent) -> tuple[Array, Array]:
        """The pieces of `segments[first:]`, valid until the next call, and an order for them."""
        self._pieces = grown(self._pieces, self.scale.most_pieces(*extent[:3]) + 1)
        if self._scratch.shape[1] < len(self._pieces) + LANES:
            self._scratch = np.zeros((3, len(self._pieces) + LANES), np.uint32)
        count = cut(segments, first, self.scale, self._pieces, self._scratch)
        return self._pieces[:count], self._scratch[0]
