"""Joins each new segment with the earlier ones that overlap it in time and come near it."""

import math

import numpy as np

from tidewalk.core.lists import grown
from tidewalk.errors import LimitError
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array
from tidewalk.space.contacts import too_many_contacts
from tidewalk.space.crossings import SIGNAL
from tidewalk.space.grid import ENTRY, Grid, Mesh, join, keep_current
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import copied, stable_order, where
from tidewalk.space.segments import GONE, SEGMENT, total_extent

_SPARE_SEGMENTS = 4096
_SLAB_DURATIONS = 8  # a slab is this many mean segments long, so that few lie in two


class Join:
    """The segments that can still be met, and the grid over them.

    Segments are only appended. When the room runs out, those behind the frontier are dropped, and
    the grid is built again with measures that suit the rest.
    """

    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._segments = np.zeros(0, SEGMENT)
        self._count = 0
        self._signals = np.zeros(1024, SIGNAL)
        self._nearby = np.zeros(len(self._signals), np.uint32)
        self._grid = _empty_grid(1, 1)
        self._mesh = Mesh(options.radius, 1.0, 1.0, 0.0)

    def current(self, frontier: float) -> Array:
        """A copy of the segments that reach the frontier."""
        stored = self._segments[: self._count]
        return where(stored, (stored["end"] >= frontier) & (stored["kind"] != GONE))

    def covering(self, frontier: float) -> Array:
        """The one segment of each object that was present just before the frontier."""
        stored = self._segments[: self._count]
        began = where(stored, stored["start"] < frontier)
        return where(began, (began["end"] >= frontier) & (began["kind"] != GONE))

    def restore(self, segments: Array) -> None:
        """Take what `current` gave. With no room to spare, the next call builds the grid."""
        self._segments, self._count = copied(segments), len(segments)

    def signals(self, new: Array, frontier: float, geographic: bool) -> Array:
        """The signals of new segments, in time order. None may start before `frontier`."""
        metres, seconds, _ = total_extent(new)
        entries = int(self._grid.used[0]) + self._entry_bound(len(new), metres, seconds)
        if self._count + len(new) > len(self._segments) or entries > len(self._grid.entries):
            self._rebuild(new, frontier, geographic)
        done, count = self._count, 0
        self._count += len(new)
        self._segments[done : self._count].view(np.uint8)[:] = new.view(np.uint8)
        while True:
            done, count = self._join(done, count, meet=True)
            if done == self._count:
                return _in_order(self._signals[:count])
            self._grow_signals(count)

    def _join(self, first: int, count: int, meet: bool) -> tuple[int, int]:
        segments, grid = self._segments[: self._count], self._grid
        return join(segments, first, grid, self._mesh, self._nearby, self._signals, count, meet)

    def _entry_bound(self, segments: int, metres: float, seconds: float) -> int:
        slabs = seconds * self._mesh.slabs_per_second * 1.01
        return 2 * math.ceil(segments + metres / self._mesh.piece_metres + slabs)

    def _rebuild(self, new: Array, frontier: float, geographic: bool) -> None:
        self._count = keep_current(self._segments[: self._count], frontier)
        if self._count > self._options.max_buffered_pings:
            raise LimitError(
                f"more than {self._options.max_buffered_pings:,} pings wait for a silent object; "
                "lower max_gap, or raise max_buffered_pings"
            )
        kept, count = self._segments[: self._count], self._count + len(new)
        metres, seconds, _ = np.add(total_extent(kept), total_extent(new)).tolist()
        self._mesh = self._suited_mesh(metres / count, seconds / count, geographic)
        room = count * 3 // 2 + len(new) + _SPARE_SEGMENTS
        if not room <= len(self._segments) <= 2 * room:
            self._segments = grown(kept, room * 5 // 4)
        entries = self._entry_bound(count, metres, seconds) * len(self._segments) // count
        if entries < len(self._grid.entries) <= 4 * entries:
            self._grid.buckets[:] = 0
            self._grid.used[0] = 1
        else:
            self._grid = _empty_grid(len(self._segments), entries * 5 // 4)
        self._join(0, 0, meet=False)

    def _suited_mesh(self, metres: float, seconds: float, geographic: bool) -> Mesh:
        """Measures for segments of this mean length and duration."""
        options = self._options
        radius = geodesy.chord(options.radius) if geographic else options.radius
        piece = max(1.6 * metres, radius / 16)
        slab = math.inf if options.motion == "hold" else max(_SLAB_DURATIONS * seconds, 0.01)
        return Mesh(radius, piece, 1 / (2 * (radius + piece)), 1 / slab)

    def _grow_signals(self, count: int) -> None:
        # Under hold motion a pair that stays in contact signals twice.
        if count > 2 * self._options.max_contacts + 1_000_000:
            raise too_many_contacts(self._options.max_contacts)
        self._signals = grown(self._signals, len(self._signals) + 1)
        self._nearby = np.zeros(len(self._signals), np.uint32)


def _empty_grid(segments: int, entries: int) -> Grid:
    buckets = np.zeros(1 << segments.bit_length(), np.uint32)
    grid = Grid(buckets, np.zeros(entries, ENTRY), np.ones(1, int))
    grid.entries["horizon"][0] = -math.inf
    return grid


def _in_order(signals: Array) -> Array:
    """By time, and then by key, so that the order owes nothing to the grid."""
    times = np.ascontiguousarray(signals["time"])
    order = stable_order(times)
    ordered = times[order]
    if (ordered[1:] == ordered[:-1]).any():
        by_key = stable_order(signals["key"])
        order = by_key[stable_order(times[by_key])]
    return signals.take(order)
