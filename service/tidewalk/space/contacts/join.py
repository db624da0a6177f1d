"""Joins each new segment with the earlier ones that overlap it in time and come near it."""

import math
from collections.abc import Iterator

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.errors import LimitError
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.archive import Archive
from tidewalk.space.contacts.crossings import (
    SIGNAL,
    TOGETHER,
    VERDICT_MASK,
    in_signal_order,
    signal_held_pairs,
    signal_pairs,
)
from tidewalk.space.contacts.index import SegmentIndex, measured
from tidewalk.space.contacts.open_contacts import too_many_contacts
from tidewalk.space.contacts.pieces import GridScale
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import copied, where
from tidewalk.space.tracks.segments import SEGMENT, check_segments

_SPARE_SEGMENTS = 4096
_SLAB_DURATIONS = 32  # a slab is this many mean segments long, so that few lie in two
_PIECE_LENGTHS = 1.6  # and a piece at most this many, so that few are cut
_SPARE_SIGNALS = 1_000_000
_PARTS = 8
_REACH_KEPT = 0.6  # at each rebuild, so that one late upload does not keep the grid large

Pairs = Iterator[tuple[Array, int, Array, Array]]
"""Lots of pairs, each with its count, and the pieces and the segments that it refers to."""


class Join:
    """The segments that can still be met: the recent ones in a grid, and the rest in an archive.

    Segments are only appended. When the room runs out, the old ones go to the archive, and the grid
    is built again with measures that suit the rest. How far back the grid reaches follows the
    delays that devices show. It affects speed alone, since a segment that starts before the
    archive's end is also joined with the archive.
    """

    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._signal = signal_held_pairs if options.motion == "hold" else signal_pairs
        self._segments, self._count = np.zeros(0, SEGMENT), 0
        self._index, self._late_index = SegmentIndex(), SegmentIndex()
        self._archive = Archive()
        self._reach = 0.0  # seconds
        self._signals = np.zeros(0, SIGNAL)

    def covering(self, frontier: float) -> Array:
        """The one segment of each object that was present just before the frontier."""
        found = copied(*self._archive.overlapping(frontier, frontier), self._recent(frontier))
        found = where(found, found["start"] < frontier)
        return found.take(np.unique(found["slot"], return_index=True)[1])

    def _recent(self, frontier: float) -> Array:
        stored = self._segments[: self._count]
        return where(stored, stored["end"] >= frontier)

    def signals(self, new: Array, frontier: float, geographic: bool) -> Iterator[Array]:
        """The signals of new segments, none of which may start before `frontier`.

        Each object's own must be in time order. The signals come in lots of bounded size, each in
        time order, and each pair's lots in time order.
        """
        first, most_pieces = self._append(new, frontier, geographic)
        most, count = 2 * self._options.max_contacts + _SPARE_SIGNALS, 0
        for pairs, found, pieces, segments in self._pairs(first, most_pieces):
            if count > most:
                break
            self._signals = grown(self._signals, count + 2 * found)
            radius = self._index.scale.radius
            count += self._signal(pairs, found, pieces, segments, radius, self._signals[count:])
        else:
            yield in_signal_order(self._signals[:count])
            return
        # Either a crowd is past the limit, or fewer contacts keep starting and ending. Under hold
        # motion that does not show, as a pair signals again whenever one of the two moves.
        starts = np.count_nonzero(self._signals["key"][:count] & VERDICT_MASK == TOGETHER)
        if len(new) == 1 or (starts > 0.9 * count and self._options.motion == "linear"):
            raise too_many_contacts(self._options.max_contacts)
        self._count = first
        self._rebuild(new, frontier, geographic)
        for part in np.array_split(new, min(_PARTS, len(new))):
            yield from self.signals(part, frontier, geographic)

    def _pairs(self, first: int, most_pieces: int) -> Pairs:
        """The pairs of the segments from row `first` on, with each other and all before them."""
        segments = self._segments[: self._count]
        for lot in self._index.search(segments, first, most_pieces, filing=True):
            yield *lot, segments
        new = segments[first:]
        if self._archive.count and (start := float(new["start"].min())) < self._archive.end:
            self._reach = max(self._reach, _usual_start(new) - start, self._archive.end - start)
        if self._archive.count and start <= self._archive.end:
            yield from self._archived_pairs(new)

    def _archived_pairs(self, new: Array) -> Pairs:
        """The few late segments are filed, and the many archived ones search among them."""
        # Only an exit, which takes no time, concerns a segment that ends at its very start.
        end, instant = self._archive.end, new["start"] == new["end"]
        late = where(new, (new["start"] < end) | (instant & (new["start"] == end)))
        if not len(late):
            return
        index, scale = self._late_index, self._index.scale
        index.rebuild(late, scale, scale.most_pieces(*measured(late)), len(late))
        for old in self._archive.overlapping(late["start"].min(), late["end"].max()):
            both, most_pieces = copied(late, old), scale.most_pieces(*measured(old))
            for lot in index.search(both, len(late), most_pieces, filing=False):
                yield *lot, both

    def _append(self, new: Array, frontier: float, geographic: bool) -> tuple[int, int]:
        """Store new segments. Returns where the first is, and a bound on their pieces."""
        size = measured(new)
        if self._count + len(new) > len(self._segments) or not self._index.has_room(
            self._index.scale.most_pieces(*size)
        ):
            self._rebuild(new, frontier, geographic)
        first, self._count = self._count, self._count + len(new)
        self._segments[first : self._count].view(np.uint8)[:] = new.view(np.uint8)
        return first, self._index.scale.most_pieces(*size)

    def _rebuild(self, new: Array, frontier: float, geographic: bool) -> None:
        self._retire(new, frontier)
        kept = self._segments[: self._count]
        count, metres, seconds = np.add(measured(kept), measured(new)).tolist()
        count, options = int(count), self._options
        radius = geodesy.chord(options.radius) if geographic else options.radius
        scale = GridScale.of(
            radius,
            max(_PIECE_LENGTHS * metres / count, radius / 16),
            max(_SLAB_DURATIONS * seconds / count, 0.01),
            _usual_start(new),
        )
        room = count * 3 // 2 + len(new) + _SPARE_SEGMENTS
        if not room <= len(self._segments) <= 2 * room:
            self._segments = grown(kept, room * 5 // 4)
        pieces = scale.most_pieces(count, metres, seconds) * len(self._segments) // count
        self._index.rebuild(self._segments[: self._count], scale, pieces, len(new))

    def _retire(self, new: Array, frontier: float) -> None:
        """Drop what ends before the frontier, and archive what few new segments will meet."""
        usual = _usual_start(new)
        self._reach = max(_REACH_KEPT * self._reach, usual - float(new["start"].min()))
        stored, cutoff = self._segments[: self._count], usual - self._reach
        retired = np.empty(_count_between(stored, frontier, cutoff), SEGMENT)
        self._count = _part(stored, frontier, cutoff, retired)
        self._archive.drop_before(frontier)
        self._archive.add(retired)
        if self._count + self._archive.count > self._options.max_buffered_pings:
            raise LimitError(
                f"more than {self._options.max_buffered_pings:,} pings wait for late or silent "
                "objects; lower max_delay or max_gap, or raise max_buffered_pings"
            )

    def state(self, frontier: float) -> dict[str, Array]:
        self._archive.drop_before(frontier)
        recent = {"contacts.segments": self._recent(frontier)}
        return recent | self._archive.blocks("contacts.archive")

    def restore(self, stored: StateReader, slot_count: int, geographic: bool) -> Array:
        """Returns each object's latest segment by slot. One that has none ends at -inf."""
        latest = np.zeros(slot_count, SEGMENT)
        latest["start"] = latest["end"] = -math.inf
        for number, block in stored.blocks("contacts.archive", SEGMENT):
            check_segments(stored, block, self._options, geographic, latest)
            self._archive.add_block(number, block)
        # With no room to spare, the next call builds the grid.
        self._segments = stored.array("contacts.segments", SEGMENT)
        self._count = len(self._segments)
        check_segments(stored, self._segments, self._options, geographic, latest)
        return latest


def _usual_start(segments: Array) -> float:
    """Segments come roughly in time order, so the middle one is seldom of a wrong clock."""
    return float(segments["start"][len(segments) // 2])


@kernel
def _count_between(segments: Array, frontier: float, cutoff: float) -> int:
    count = 0
    for index in range(len(segments)):
        count += frontier <= segments[index]["end"] < cutoff
    return count


@kernel
def _part(segments: Array, frontier: float, cutoff: float, retired: Array) -> int:
    """Of the segments that reach the frontier, move those that end before `cutoff` to `retired`.

    The others go to the front, and their count is returned.
    """
    kept = count = 0
    for index in range(len(segments)):
        end = segments[index]["end"]
        if end >= max(frontier, cutoff):
            segments[kept] = segments[index]
            kept += 1
        elif end >= frontier:
            retired[count] = segments[index]
            count += 1
    return kept
