"""Joins each new segment with the earlier ones that overlap it in time and come near it."""

import math
from collections.abc import Iterator

import numpy as np

from tidewalk.core.lists import grown
from tidewalk.errors import LimitError
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.crossings import SIGNAL, TOGETHER, VERDICT_MASK, signal_pairs
from tidewalk.space.contacts.grid import Grid, find_pairs
from tidewalk.space.contacts.open_contacts import too_many_contacts
from tidewalk.space.contacts.pieces import PIECE, GridScale, cut, sort_by_cell
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import order_by, stable_order, where
from tidewalk.space.tracks.segments import SEGMENT, keep_current, total_extent

_SPARE_SEGMENTS = 4096
_SLAB_DURATIONS = 32  # a slab is this many mean segments long, so that few lie in two
_PIECE_LENGTHS = 1.6  # and a piece at most this many, so that few are cut
_WORTH_SORTING = 2048  # fewer segments than this seldom search the same cells
_PAIRS_AT_A_TIME = 16_384
_SPARE_SIGNALS = 1_000_000
_PARTS = 8
_NO_PAIRS = np.zeros((2, 0), np.uint32)


class Join:
    """The segments that can still be met, and the grid over them.

    Segments are only appended. When the room runs out, those behind the frontier are dropped, and
    the grid is built again with measures that suit the rest.
    """

    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._segments = np.zeros(0, SEGMENT)
        self._count = 0
        self._scale = GridScale.of(options.radius, 1.0, 1.0, 0.0)
        self._grid, self._grid_room, self._filed = Grid.with_room(0), 0, 0
        self._pieces, self._sorted = np.zeros(0, PIECE), np.zeros(0, PIECE)
        self._pairs = np.zeros((2, _PAIRS_AT_A_TIME), np.uint32)
        self._signals = np.zeros(0, SIGNAL)

    def current(self, frontier: float) -> Array:
        """A copy of the segments that reach the frontier."""
        stored = self._segments[: self._count]
        return where(stored, stored["end"] >= frontier)

    def covering(self, frontier: float) -> Array:
        """The one segment of each object that was present just before the frontier."""
        stored = self._segments[: self._count]
        return where(stored, (stored["start"] < frontier) & (stored["end"] >= frontier))

    def restore(self, segments: Array) -> None:
        """Take over what `current` gave. With no room to spare, the next call builds the grid."""
        self._segments, self._count = segments, len(segments)

    def signals(self, new: Array, frontier: float, geographic: bool) -> Iterator[Array]:
        """The signals of new segments, none of which may start before `frontier`.

        They come in lots of bounded size, each in time order, and each pair's lots in time order.
        """
        first, pieces = self._append(new, frontier, geographic)
        # Under hold motion a pair that stays in contact signals twice.
        most, count = 2 * self._options.max_contacts + _SPARE_SIGNALS, 0
        for pairs, found in self._find_pairs(pieces):
            if count > most:
                break
            self._signals = grown(self._signals, count + 2 * found)
            count += signal_pairs(
                pairs, found, pieces, self._segments, self._scale.radius, self._signals[count:]
            )
        else:
            yield _in_order(self._signals[:count])
            return
        # Either a crowd is past the limit, or fewer contacts keep starting and ending.
        starts = np.count_nonzero(self._signals["key"][:count] & VERDICT_MASK == TOGETHER)
        parts = self._parts(new)
        if starts > 0.9 * count or len(parts) == 1:
            raise too_many_contacts(self._options.max_contacts)
        self._count, self._filed = first, self._grid_room  # a full grid is built again
        for part in parts:
            yield from self.signals(part, frontier, geographic)

    def _append(self, new: Array, frontier: float, geographic: bool) -> tuple[int, Array]:
        """Store new segments. Returns where the first is, and their pieces."""
        extent = total_extent(new)[:2]
        if (
            self._count + len(new) > len(self._segments)
            or self._filed + self._scale.most_pieces(len(new), *extent) > self._grid_room
        ):
            self._rebuild(new, frontier, geographic)
        first, self._count = self._count, self._count + len(new)
        self._segments[first : self._count].view(np.uint8)[:] = new.view(np.uint8)
        return first, self._cut(first, self._count, *extent)

    def _parts(self, segments: Array) -> list[Array]:
        """Under hold motion an instant is never divided: its exits and arrivals cancel out."""
        cuts = np.arange(1, _PARTS) * len(segments) // _PARTS
        if self._options.motion == "hold":
            starts, times = segments["start"], segments["start"][cuts]
            cuts = np.union1d(starts.searchsorted(times), starts.searchsorted(times, "right"))
        return [part for part in np.split(segments, cuts) if len(part)]

    def _cut(self, first: int, last: int, metres: float, seconds: float) -> Array:
        """The pieces of stored segments of this total extent, valid until the next call."""
        most = self._scale.most_pieces(last - first, metres, seconds)
        self._pieces = grown(self._pieces, most)
        count = cut(self._segments[:last], first, self._scale, self._pieces)
        self._filed += count
        if last - first < _WORTH_SORTING or self._options.motion == "hold":
            return self._pieces[:count]
        self._sorted = grown(self._sorted, count)
        starts = np.zeros(4 ** (count.bit_length() // 2 - 1), np.uint32)
        sort_by_cell(
            self._pieces[:count], self._scale, np.empty(count, np.uint32), starts, self._sorted
        )
        return self._sorted[:count]

    def _find_pairs(self, pieces: Array) -> Iterator[tuple[Array, int]]:
        first = 0
        while first < len(pieces):
            done, found = find_pairs(
                pieces, first, self._segments, self._grid, self._scale, self._pairs
            )
            if done == first:
                self._pairs = np.zeros((2, 2 * self._pairs.shape[1]), np.uint32)
            first = done
            yield self._pairs, found

    def _rebuild(self, new: Array, frontier: float, geographic: bool) -> None:
        self._count = keep_current(self._segments[: self._count], frontier)
        if self._count > self._options.max_buffered_pings:
            raise LimitError(
                f"more than {self._options.max_buffered_pings:,} pings wait for a silent object; "
                "lower max_gap, or raise max_buffered_pings"
            )
        kept, count = self._segments[: self._count], self._count + len(new)
        metres, seconds, _ = np.add(total_extent(kept), total_extent(new)).tolist()
        self._scale = self._suited_scale(metres / count, seconds / count, new, geographic)
        room = count * 3 // 2 + len(new) + _SPARE_SEGMENTS
        if not room <= len(self._segments) <= 2 * room:
            self._segments = grown(kept, room * 5 // 4)
        most = self._scale.most_pieces(count, metres, seconds) * len(self._segments) // count
        if not most <= self._grid_room <= 3 * most:
            self._grid_room = most * 5 // 4
            self._grid = Grid.with_room(self._grid_room)
        self._grid.clear()
        self._filed, step = 0, max(len(new), _PAIRS_AT_A_TIME)
        for first in range(0, self._count, step):
            last = min(first + step, self._count)
            pieces = self._cut(first, last, *total_extent(self._segments[first:last])[:2])
            find_pairs(pieces, 0, self._segments, self._grid, self._scale, _NO_PAIRS)

    def _suited_scale(
        self, metres: float, seconds: float, new: Array, geographic: bool
    ) -> GridScale:
        """Measures for segments of this mean length and duration."""
        options = self._options
        radius = geodesy.chord(options.radius) if geographic else options.radius
        slab = math.inf if options.motion == "hold" else max(_SLAB_DURATIONS * seconds, 0.01)
        return GridScale.of(
            radius, max(_PIECE_LENGTHS * metres, radius / 16), slab, float(new["start"][0])
        )


def _in_order(signals: Array) -> Array:
    """By time, and then by key, so that the order owes nothing to the grid."""
    times = np.ascontiguousarray(signals["time"])
    order = stable_order(times)
    ordered = times[order]
    tied = np.zeros(len(times), bool)
    tied[1:] = ordered[1:] == ordered[:-1]
    tied[:-1] |= tied[1:]
    rows = order[tied]
    order[tied] = rows[order_by(times[rows], signals["key"][rows])]
    return signals.take(order)
