"""Joins each new segment with the earlier ones that overlap it in time and come near it."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tidewalk.core.intrinsics import unsigned
from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.errors import LimitError
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array, copy_record, least, most
from tidewalk.space.contacts.archive import Archive
from tidewalk.space.contacts.crossings import SIGNAL, SOLVED, signal_pairs
from tidewalk.space.contacts.crowds import TooManyContacts, foreseen_contacts, least_contacts
from tidewalk.space.contacts.index import SegmentIndex
from tidewalk.space.contacts.pieces import GridScale
from tidewalk.space.contacts.segment_pairs import VECTORS, Lot
from tidewalk.space.contacts.spans import MEASURED, SPAN, measure_pairs
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import as_bytes, copied, where
from tidewalk.space.tracks.segments import SEGMENT, Extent, check_segments

_SPARE_SEGMENTS = 4096
_SLAB_DURATIONS = 32  # a slab is this many mean segments long, so that few lie in two
_PIECE_LENGTHS = 1.6  # and a piece at most this many, so that few are cut
_SPARE_SIGNALS = 1_000_000
_PARTS = 8
_REACH_KEPT = 0.6  # at each rebuild, so that one late upload does not keep the grid large


class Join:
    """The segments that can still be met: the recent ones in a grid, and the rest in an archive.

    Segments are only appended. When the room runs out, the old ones go to the archive, and the grid
    is built again with measures that suit the rest. How far back the grid reaches follows the
    delays that devices show. It affects speed alone, since a segment that starts before the
    archive's end is also joined with the archive.
    """

    def __init__(self, options: SpaceOptions, latest_pings: Callable[[], Array] | None) -> None:
        self._options, self._latest_pings = options, latest_pings
        self._solved, self._measured = np.zeros(VECTORS, SOLVED), np.zeros(VECTORS, MEASURED)
        self._segments, self._count = np.zeros(0, SEGMENT), 0
        self._index, self._late_index = SegmentIndex(), SegmentIndex()
        self._archive = Archive()
        self._reach = 0.0  # seconds
        self._signals, self._spans = np.zeros(0, SIGNAL), np.zeros(0, SPAN)

    def covering(self, frontier: float) -> Array:
        """The one segment of each object that was present just before the frontier."""
        found = copied(*self._archive.overlapping(frontier, frontier), self._recent(frontier))
        found = where(found, found["start"] < frontier)
        return found.take(np.unique(found["slot"], return_index=True)[1])

    def _recent(self, frontier: float) -> Array:
        stored = self._segments[: self._count]
        return where(stored, stored["end"] >= frontier)

    def signals(
        self, new: Array, frontier: float, geographic: bool, codes: Array
    ) -> Iterator[tuple[Array, Array]]:
        """The signals of new segments, none of which may start before `frontier`, and their spans.

        Each object's own must be in time order. The signals come in lots of bounded size, and each
        pair's lots in time order. There are spans only if details are tracked. Both are valid until
        the next lot.
        """
        first, extent = self._append(new, frontier, geographic)
        options, radius = self._options, self._index.scale.radius
        limit = options.max_contacts // 2 + _SPARE_SIGNALS if len(new) > 1 else math.inf
        count = span_count = 0
        hold, every_span = options.motion == "hold", options.min_duration is not None
        unchecked = not len(codes)  # with labels, a crowd's objects may be unable to meet
        for lot in self._pairs(first, extent):
            if max(count, span_count) > limit:
                break
            if unchecked and count > _SPARE_SIGNALS:
                self._refuse_crowd(new, geographic)
                unchecked = False
            if options.tracks_details:
                self._spans = grown(self._spans, span_count + lot.size)
                spans = self._spans[span_count:]
                written, size = measure_pairs(lot, radius, every_span, codes, self._measured, spans)
                span_count, lot = span_count + written, lot._replace(size=size)
            self._signals = grown(self._signals, count + 2 * lot.size)
            count += signal_pairs(lot, radius, hold, codes, self._solved, self._signals[count:])
        else:
            yield self._signals[:count], self._spans[:span_count]
            if max(count, span_count) > _SPARE_SIGNALS + 4 * len(new):  # far more than is usual
                self._signals, self._spans = np.zeros(0, SIGNAL), np.zeros(0, SPAN)
            return
        # Too many to hold at once, so start again with fewer segments at a time.
        self._count = first
        self._rebuild(new, extent, frontier, geographic)
        for part in np.array_split(new, min(_PARTS, len(new))):
            yield from self.signals(part, frontier, geographic, codes)

    def _refuse_crowd(self, new: Array, geographic: bool) -> None:
        """Raise if the pings in hand are sure to pass the limit, before their signals pile up."""
        segments, radius = self._segments[: self._count], self._index.scale.radius
        times = np.quantile(new["start"], [0.5, 1]).tolist()
        counts = [least_contacts(segments, time, radius) for time in times]
        if self._latest_pings:
            latest, max_gap = self._latest_pings(), self._options.max_gap
            counts.append(foreseen_contacts(latest, max_gap, geographic, radius))
        if max(counts) > self._options.max_contacts:
            raise TooManyContacts

    def _pairs(self, first: int, extent: Extent) -> Iterator[Lot]:
        """The pairs of the segments from row `first` on, with each other and all before them."""
        segments = self._segments[: self._count]
        yield from self._index.search(segments, first, extent, filing=True)
        if self._archive.count and extent.start < self._archive.end:
            behind = max(_usual_start(segments[first:]), self._archive.end) - extent.start
            self._reach = max(self._reach, behind)
            yield from self._archived_pairs(segments[first:])
        elif self._archive.count and extent.first_exit <= self._archive.end:
            yield from self._archived_pairs(segments[first:])

    def _archived_pairs(self, new: Array) -> Iterator[Lot]:
        """The few late segments are filed, and the many archived ones search among them."""
        # Only an exit, which takes no time, concerns a segment that ends at its very start.
        end, instant = self._archive.end, new["start"] == new["end"]
        late = where(new, (new["start"] < end) | (instant & (new["start"] == end)))
        if not len(late):
            return
        index, scale, extent = self._late_index, self._index.scale, Extent.of(late)
        index.rebuild(late, scale, scale.most_pieces(*extent[:3]), len(late))
        for old in self._archive.overlapping(extent.start, late["end"].max()):
            yield from index.search(copied(late, old), len(late), Extent.of(old), filing=False)

    def _append(self, new: Array, frontier: float, geographic: bool) -> tuple[int, Extent]:
        """Store new segments, and return the row of the first and their measures."""
        room = self._segments[self._count : self._count + len(new)]
        extent = Extent.of(new, copies=room)
        if len(room) < len(new) or not self._index.has_room(extent):
            self._rebuild(new, extent, frontier, geographic)
            as_bytes(self._segments[self._count : self._count + len(new)])[:] = as_bytes(new)
        self._count += len(new)
        return self._count - len(new), extent

    def _rebuild(self, new: Array, extent: Extent, frontier: float, geographic: bool) -> None:
        usual = _usual_start(new)
        self._reach = max(_REACH_KEPT * self._reach, usual - extent.start)
        self._retire(frontier, cutoff=usual - self._reach)
        kept = self._segments[: self._count]
        former, options = Extent.of(kept), self._options
        count = former.segments + extent.segments
        metres, seconds = former.metres + extent.metres, former.seconds + extent.seconds
        radius = geodesy.chord(options.radius) if geographic else options.radius
        scale = GridScale.of(
            radius,
            max(_PIECE_LENGTHS * metres / count, radius / 16),
            max(_SLAB_DURATIONS * seconds / count, 0.01),
            usual,
            all_pairs=options.tracks_details,
        )
        room = count * 3 // 2 + len(new) + _SPARE_SEGMENTS
        if not room <= len(self._segments) <= 2 * room:
            self._segments = grown(kept, room * 5 // 4)
        pieces = scale.most_pieces(count, metres, seconds) * len(self._segments) // count
        self._index.rebuild(self._segments[: self._count], scale, pieces, len(new))

    def _retire(self, frontier: float, cutoff: float) -> None:
        """Drop the segments that end before the frontier, and archive those up to `cutoff`."""
        self._archive.drop_before(frontier)  # first, so that its memory is used again
        stored, old = self._segments[: self._count], np.empty(self._count, SEGMENT)
        self._count, count, start, end = _part(stored, frontier, cutoff, old)
        if count:
            nearly_full = 16 * count > 15 * len(old)
            self._archive.add(old[:count] if nearly_full else copied(old[:count]), start, end)
        # A push is refused at the limit itself. Only chords can take one call so far past it.
        if (
            self._count + self._archive.count
            > 2 * self._options.max_buffered_pings + _SPARE_SEGMENTS
        ):
            raise LimitError(too_many_kept(self._options.max_buffered_pings))

    def keeps_over(self, limit: int, frontier: float) -> bool:
        """Whether more segments than this reach the frontier."""
        if self._count + self._archive.count <= limit:
            return False
        return len(self._recent(frontier)) + self._archive.count_from(frontier) > limit

    def state(self, frontier: float) -> dict[str, Array]:
        self._archive.drop_before(frontier)
        recent = {"contacts.segments": self._recent(frontier)}
        return recent | self._archive.blocks("contacts.archive")

    def restore(
        self, stored: StateReader, slot_count: int, label_count: int, geographic: bool
    ) -> Array:
        """Returns each object's latest segment by slot. One that has none ends at -inf."""
        latest = np.zeros(slot_count, SEGMENT)
        latest["start"] = latest["end"] = -math.inf
        rules = self._options.max_gap, self._options.motion == "hold", geographic, label_count
        for number, block in stored.blocks("contacts.archive", SEGMENT):
            check_segments(stored, block, *rules, latest)
            self._archive.add(block, block["start"].min(), block["end"].max(), number)
        # With no room to spare, the next call builds the grid.
        self._segments = stored.array("contacts.segments", SEGMENT)
        self._count = len(self._segments)
        check_segments(stored, self._segments, *rules, latest)
        return latest


def too_many_kept(limit: int) -> str:
    return (
        f"more than {limit:,} pings wait for late or silent objects; lower max_delay or max_gap, "
        "or raise max_buffered_pings"
    )


def _usual_start(segments: Array) -> float:
    """Segments come roughly in time order, so the middle one is seldom of a wrong clock."""
    return float(segments["start"][len(segments) // 2])


@kernel
def _part(
    segments: Array, frontier: float, cutoff: float, old: Array
) -> tuple[int, int, float, float]:
    """Of the segments that reach the frontier, move to the front those that end after `cutoff`.

    The others go to `old`. Returns both counts, and the others' first start and last end.
    """
    kept = count = 0
    first, last = np.inf, -np.inf
    for index in range(len(segments)):
        segment = segments[index]
        if segment["end"] < frontier:
            continue
        if segment["end"] > cutoff:
            copy_record(segments[unsigned(kept)], segment)
            kept += 1
            continue
        first, last = least(segment["start"], first), most(segment["end"], last)
        copy_record(old[unsigned(count)], segment)
        count += 1
    return kept, count, first, last
