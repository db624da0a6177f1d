"""The stages from accepted pings to rows: tracks, join, open contacts, and the sweep."""

import math
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from tidewalk.core.ids import Ids
from tidewalk.core.lists import Lists, grown
from tidewalk.space import report
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.history import History
from tidewalk.space.contacts.join import Join
from tidewalk.space.contacts.open_contacts import OpenContacts
from tidewalk.space.object_ids import Roster
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import TimeQueue, copied, whole_instants
from tidewalk.space.sweep.changes import CHANGE, Rows, Sweep
from tidewalk.space.sweep.triangles import Triangles
from tidewalk.space.tracks.clock import Clock
from tidewalk.space.tracks.motion import PING, Tracks

# Final pings go through in steps of this many, or one for each object if that is more.
# Under hold motion every ping signals all its neighbours, so the steps are shorter.
_STEP = 16_384
_HOLD_STEP = 2048


class Pipeline:
    STORED = ("frontier", "geographic")

    def __init__(self, options: SpaceOptions, events: bool) -> None:
        self.options, self.events = options, events
        self.geographic = False
        self.frontier = -math.inf  # the sweep has applied every change before this time
        self.roster = Roster()
        self.clock = Clock(options)
        self.waiting = TimeQueue(PING)
        self.tracks = Tracks(options)
        self.join = Join(options)
        self.contacts = OpenContacts(options.max_contacts)
        self.history = History(options)
        self.unswept = TimeQueue(CHANGE)
        self.sweep = Sweep(moves=events)
        self.triangles = Triangles(options.max_triangles)

    @property
    def swept_until(self) -> float:
        """The frontier, or once the stream is finished, when the last object left."""
        if self.frontier < math.inf:
            return self.frontier
        return self.clock.latest + (self.options.max_gap if self.options.motion == "hold" else 0)

    def run(self) -> Rows:
        """Work through everything that the watermark has made final."""
        rows: Rows = defaultdict(list)
        watermark = self.clock.watermark
        self.make_room()
        steps = list(whole_instants(self.waiting.take_before(watermark), self._step_size()))
        for pings, following in pairwise(steps):
            self._step(pings, float(following["time"][0]), rows)
        if steps or watermark > self.frontier:
            self._step(steps[-1] if steps else np.empty(0, PING), watermark, rows)
        return rows

    def dismiss(self) -> Rows:
        """Drop the pings that wait, and let every object leave by the watermark."""
        rows: Rows = defaultdict(list)
        self.waiting, cutoff = TimeQueue(PING), self.clock.watermark
        if self.tracks.total("present"):
            self.clock.advance(math.nextafter(cutoff, math.inf))
            exits = self.tracks.extend(np.empty(0, PING), math.inf, self.geographic, cutoff)
            self._absorb(exits, self.clock.watermark, rows)
        return rows

    def make_room(self) -> None:
        self.tracks.tracks = grown(self.tracks.tracks, self.roster.ids.slot_count)
        self.sweep.make_room(self.roster.ids.slot_count)

    def _step_size(self) -> int:
        if self.options.motion == "hold":
            return _HOLD_STEP
        return max(_STEP, self.tracks.total("present"))

    def _step(self, pings: Array, watermark: float, rows: Rows) -> None:
        self._absorb(
            self.tracks.extend(pings, watermark, self.geographic, math.inf), watermark, rows
        )

    def _absorb(self, segments: Array, watermark: float, rows: Rows) -> None:
        if len(segments):
            for signals in self.join.signals(segments, self.frontier, self.geographic):
                if len(signals):
                    self._note_contacts(signals, rows)
        self.frontier = self.tracks.frontier(watermark)
        self.history.trim(self.swept_until)
        changes = self.unswept.take_before(self.frontier)
        if len(changes):
            self.sweep.run(changes, self.roster.sort_keys, rows)
            if self.options.triangles:
                self._list_triangles(changes, rows)

    def _note_contacts(self, signals: Array, rows: Rows) -> None:
        contacts, changes = self.contacts.apply(signals, self.roster.sort_keys)
        self.unswept.add(changes)
        if len(ended := report.ended(contacts)):
            rows["ended_contacts"].append(ended)
            self.history.add(ended)
        if self.events and len(contacts):
            rows["contact_changes"].append(contacts)

    def _list_triangles(self, changes: Array, rows: Rows) -> None:
        self.triangles.check(self.sweep.count("open_triangles"))
        triangles = self.triangles.run(changes, self.roster.sort_keys)
        if len(ended := report.ended(triangles)):
            rows["ended_triangles"].append(ended)
        if self.events and len(triangles):
            rows["triangle_changes"].append(triangles)

    def arrays(self) -> dict[str, Array]:
        """A copy of the whole state. The grid and the hash tables are left out, and built again."""
        arrays = self.roster.ids.arrays() | {
            "waiting": self.waiting.everything(),
            "segments": self.join.current(self.frontier),
            "open_contacts": self.contacts.current(),
            "history": self.history.everything(),
            "unswept": self.unswept.everything(),
        }
        for part in self._parts():
            arrays |= stored_arrays(part)
        return arrays

    def restore(self, arrays: dict[str, Array]) -> None:
        for part in self._parts():
            restore_arrays(part, arrays)
        self.roster.ids = Ids.from_arrays(arrays)
        self.waiting.add(copied(arrays["waiting"]))
        self.join.restore(arrays["segments"])
        self.contacts.restore(copied(arrays["open_contacts"]))
        self.history.add(arrays["history"])
        self.unswept.add(copied(arrays["unswept"]))
        self.make_room()

    def _parts(self) -> tuple[Any, ...]:
        return self, self.roster, self.clock, self.tracks, self.history, self.sweep, self.triangles


def stored_arrays(part: Any) -> dict[str, Array]:
    """Copies of the attributes that a part lists in STORED: arrays, pooled lists and numbers."""
    arrays: dict[str, Array] = {}
    for name in part.STORED:
        key, value = f"{type(part).__name__.lower()}.{name}", getattr(part, name)
        if isinstance(value, Lists):
            arrays |= {f"{key}.{field}": _copy(each) for field, each in value._asdict().items()}
        else:
            arrays[key] = _copy(np.atleast_1d(value))
    return arrays


def restore_arrays(part: Any, arrays: dict[str, Array]) -> None:
    for name in part.STORED:
        key, blank = f"{type(part).__name__.lower()}.{name}", getattr(part, name)
        if isinstance(blank, Lists):
            fields = blank._asdict().items()
            value = Lists(
                *(_copy(arrays[f"{key}.{field}"]).view(old.dtype) for field, old in fields)
            )
            setattr(part, name, value)
        elif isinstance(blank, np.ndarray):
            setattr(part, name, _copy(arrays[key]).view(blank.dtype))
        else:
            setattr(part, name, arrays[key].item())


def _copy(array: Array) -> Array:
    return copied(array) if array.dtype.names else array.copy()
