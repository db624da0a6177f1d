"""Notices when a space is given degrees as x and y, which it would take for metres."""

from tidewalk.input_rules.positions import JUDGED_PINGS, look_like_degrees
from tidewalk.space.compiled import Array
from tidewalk.space.records import copied

DEGREES_ADVICE = (
    "x and y look like degrees, but are taken as metres; if they are degrees, give them as lon "
    "and lat"
)


class PlanarSample:
    """The first planar pings of a run. They are no part of a save."""

    def __init__(self) -> None:
        self._batches: list[Array] = []
        self._room = JUDGED_PINGS
        self._degrees = False

    def add(self, pings: Array) -> None:
        if self._room and len(pings):
            self._batches.append(copied(pings[: self._room]))
            self._room -= len(self._batches[-1])

    def advice(self) -> str | None:
        if self._batches:
            pings = copied(*self._batches)
            columns = (pings[name] for name in ("slot", "time", "first", "second"))
            self._degrees = look_like_degrees(*columns)
            self._batches = [pings] if self._room else []
        return DEGREES_ADVICE if self._degrees else None
