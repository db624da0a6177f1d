"""Works out a space's earlier instants from the pings that its worker has kept."""

import math
from typing import Any, NamedTuple

import numpy as np

from tidewalk.agents.space.processor import SpaceProcessor
from tidewalk.agents.space.recent_pings import Pings
from tidewalk.input_rules.times import Seconds
from tidewalk.space.compiled import Array
from tidewalk.space.geodesy import place_columns, to_points
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.options import SpaceOptions
from tidewalk.space.rules.zones import Zone
from tidewalk.web.pictures import Picture, nodes_in
from tidewalk.web.questions import Subject

FORGOTTEN = "the pings of that instant are no longer kept"


class Kept(NamedTuple):
    """A space's recent pings, which cover the times from `since` to `until`."""

    blocks: list[Pings]
    since: float
    until: float
    lacks_earlier: bool
    options: SpaceOptions
    geographic: bool

    @classmethod
    def of(cls, subject: Subject, settled: bool = False) -> "Kept":
        """Call this between two steps."""
        processor = subject.network.processor
        assert isinstance(processor, SpaceProcessor)
        space, recent = processor.engine, processor.recent_pings
        now, options = space.instant(), space.options
        since = recent.whole_from(now or 0, nodes_in(subject.network.status), options.max_gap)
        if now is not None:
            # By then all its objects have left, so a shard that is idle needs no pings.
            since = min(since, now + options.max_gap)
        until = space.instant(settled=True) if settled else now
        return cls(
            recent.blocks(),
            since,
            -math.inf if until is None else until,
            recent.lacks_earlier,
            options,
            space.coordinates == "geographic",
        )

    @property
    def extent(self) -> Picture:
        """How far back the page may go."""
        since = self.since if self.since < math.inf else None
        return {"since": since, "lacks_earlier": self.lacks_earlier}


class Past:
    """The tracks of the kept pings, as far as they bear on the times from `first` to `last`.

    As in the present, an object stays for `max_gap` after a ping. If `settled`, one in linear
    motion is there only between two pings.
    """

    def __init__(self, kept: Kept, first: float, last: float, settled: bool) -> None:
        self._options, self._geographic, self._settled = kept.options, kept.geographic, settled
        options, gap = kept.options, kept.options.max_gap
        pings = Pings.joined(
            [
                each.take((first - gap <= each.times) & (each.times <= last + gap))
                for each in kept.blocks or [Pings.none(len(options.further_attributes))]
            ]
        )
        numbers: dict[str, int] = {}
        objects = np.array([numbers.setdefault(name, len(numbers)) for name in pings.ids.tolist()])
        order = np.lexsort((pings.times, objects))
        self._pings, self.object_count = pings.take(order), len(numbers)
        self._next_times = np.roll(self._pings.times, -1)  # of the same object's next ping
        self._next_times[np.diff(objects[order], append=-1) != 0] = np.inf
        zones = ((options.include, True), (options.exclude, False))
        self._zones = [(Zone(text), inside) for text, inside in zones if text]

    def at(self, time: float) -> ProximityNetwork:
        """A new space whose present is that instant. Rules judge each object's latest ping."""
        options, times = self._options, self._pings.times
        latest = (time - options.max_gap <= times) & (times <= time) & (time < self._next_times)
        rows = self._within_zones(np.flatnonzero(latest))
        points, bridged = self._places(rows, time)
        if self._settled and options.motion == "linear":
            rows, points = rows[bridged], points[:, bridged]
        lat, lon, x, y = place_columns(points[0], points[1], points[2], self._geographic)
        position: dict[str, Any] = (
            {"lat": lat, "lon": lon} if self._geographic else {"x": x, "y": y}
        )
        pings = self._pings.take(rows)
        rules = options.model_dump(include={"radius", "same", "different", "where", "max_contacts"})
        space = ProximityNetwork(**rules, max_gap=options.max_gap, lateness=math.inf)
        space.push(
            pings.ids,
            Seconds(np.full(len(rows), time)),
            **position,
            attributes=dict(
                zip(options.further_attributes, pings.attributes.T.tolist(), strict=True)
            ),
            now=time,
        )
        return space

    def _within_zones(self, rows: Array) -> Array:
        pings = self._pings
        x, y = (pings.second, pings.first) if self._geographic else (pings.first, pings.second)
        for zone, inside in self._zones:
            east = (x[rows] + 180) % 360 - 180 if self._geographic else x[rows]
            rows = rows[zone.holds(east, y[rows]) == inside]
        return rows

    def _places(self, rows: Array, time: float) -> tuple[Array, Array]:
        """Each object's point, and whether it is on its way from that ping to its next."""
        options, pings = self._options, self._pings
        origins, targets = (
            to_points(pings.first[each], pings.second[each], self._geographic)
            for each in (rows, (rows + 1) % max(len(pings.times), 1))
        )
        seconds, step = self._next_times[rows] - pings.times[rows], targets - origins
        bridged = (seconds <= options.max_gap) & (options.motion == "linear")
        bridged &= np.linalg.norm(step, axis=0) <= options.max_speed * seconds
        return origins + step * (bridged * (time - pings.times[rows]) / seconds), bridged
