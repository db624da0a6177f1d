"""Keeps count of the pings that a space could not use, and says what would have kept them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt

from tidewalk.core.text import printable
from tidewalk.space.options import SpaceOptions

if TYPE_CHECKING:  # `replay` words its warnings here, and needs no kernels
    from tidewalk.core.restoring import StateReader
    from tidewalk.space.object_ids import ObjectIds

Rejection = Literal["delayed", "wrong_clock", "watermark", "out_of_order", "future"]
Cause = Rejection | Literal["slow", "apart"]
Names = Callable[[NDArray[Any]], Iterable[str]]
"""Gives the ids of the objects in these rows."""

REASONS: dict[Rejection, str] = {
    "delayed": "late: more than `max_delay` behind the clock",
    "wrong_clock": "late: more than 30 days behind the clock",
    "watermark": "late: behind a watermark that was sent, or that a skip set",
    "out_of_order": "late: more than `lateness` after a newer ping of its own device",
}
"""What the table `rejected` says of a late ping."""

WRONG_CLOCK_SECONDS = 30 * 86_400.0
_YEAR = 365.25 * 86_400
_NAMED = 5
_MAX_COUNTED = 1000  # devices for each cause


class Loss(NamedTuple):
    """Pings that were rejected, or can meet nobody, for one cause."""

    cause: Cause
    pings: int | None  # None where they are not counted
    devices: list[str]  # those that lost most, up to five
    device_count: int
    setting: str | None  # with `value` it would keep them; None if no setting can
    value: float | None
    message: str


class _Tally(BaseModel):
    pings: NonNegativeInt = 0
    devices: dict[str, NonNegativeInt] = {}
    seconds: NonNegativeFloat = 0.0  # the most by which one of them missed


class Heard(Protocol):
    """What `Tracks` can tell of the gaps between pings, and of when each object was heard."""

    def stats(self) -> dict[str, float]: ...
    def usual_gap_if_too_long(self) -> float | None: ...
    def unbridged(self) -> tuple[NDArray[Any], NDArray[Any]]: ...
    def seen_slots(self) -> NDArray[Any]: ...
    def first_heard(self, slots: NDArray[Any]) -> NDArray[Any]: ...
    def last_heard(self, slots: NDArray[Any]) -> NDArray[Any]: ...


class Losses:
    def __init__(self, options: SpaceOptions, ids: "ObjectIds", tracks: Heard) -> None:
        self._options, self._ids, self._tracks = options, ids, tracks
        self._tallies: dict[Rejection, _Tally] = {}

    def note(self, cause: Rejection, devices: Iterable[Any], seconds: NDArray[Any]) -> None:
        """Count rejected pings, given the device of each and the seconds by which it missed."""
        tally = self._tallies.setdefault(cause, _Tally())
        tally.pings += len(seconds)
        tally.seconds = max(tally.seconds, float(seconds.max()))
        for device, count in Counter(map(str, devices)).items():
            if device in tally.devices or len(tally.devices) < _MAX_COUNTED:
                tally.devices[device] = tally.devices.get(device, 0) + count

    def current(self) -> list[Loss]:
        rejected = [self._rejected(cause, tally) for cause, tally in sorted(self._tallies.items())]
        return [*rejected, *self._apart(), *self._slow()]

    def advice(self, losses: list[Loss]) -> str | None:
        """These losses in words, and a warning if max_gap is too short for most of the pings."""
        lines = [loss.message for loss in losses]
        if usual := self._tracks.usual_gap_if_too_long():
            lines.append(
                f"max_gap {self._options.max_gap:g} bridges only "
                f"{self._tracks.stats()['bridged_share']:.0%} of the gaps between pings, so "
                f"contacts are being missed; use max_gap {float(f'{3 * usual:.2g}'):.10g}"
            )
        return "\n".join(lines) or None

    def _rejected(self, cause: Rejection, tally: _Tally) -> Loss:
        most, setting = _in_words(tally.seconds), None
        if cause == "delayed":
            why, setting = f"came up to {most} behind the clock", "max_delay"
        elif cause == "out_of_order":
            why, setting = f"came up to {most} after a newer ping of the same device", "lateness"
        elif cause == "wrong_clock":
            why = f"were dated up to {most} before the clock; if that is so, they need a space of "
            why += "their own, and if not, set the devices' clocks"
        elif cause == "watermark":
            why = f"were up to {most} older than a watermark or a skip; send watermarks later"
        else:
            why = f"were dated up to {most} ahead of the wall clock; set the devices' clocks"
        value = _rounded_up(tally.seconds) if setting else None
        return _loss(
            cause, Counter(tally.devices), tally.pings, f"rejected: they {why}", setting, value
        )

    def _slow(self) -> list[Loss]:
        slots, gaps = self._tracks.unbridged()
        return slow_loss(self._options, self._names(slots), gaps["count"] + 1, gaps["shortest"])

    def _apart(self) -> list[Loss]:
        slots = self._tracks.seen_slots()
        first, last = self._tracks.first_heard(slots), self._tracks.last_heard(slots)
        return apart_loss(self._names(slots), first, last)

    def _names(self, slots: NDArray[Any]) -> Names:
        return lambda rows: self._ids.texts(slots[rows])

    def state(self) -> dict[str, Any]:
        return {"losses": {cause: tally.model_dump() for cause, tally in self._tallies.items()}}

    def restore(self, stored: "StateReader") -> None:
        tallies = stored.value("losses", dict[Rejection, dict[str, Any]])
        try:
            self._tallies = {cause: _Tally(**tally) for cause, tally in tallies.items()}
        except ValueError as error:
            raise stored.state.damaged("its losses are not counts") from error


def slow_loss(
    options: SpaceOptions, names: Names, pings: NDArray[Any], shortest: NDArray[Any]
) -> list[Loss]:
    """Of objects whose shortest gap is over max_gap, tell those with enough pings for a rhythm."""
    if not len(rows := np.flatnonzero(pings >= 3)):
        return []
    devices = Counter(dict(zip(names(rows), pings[rows].tolist(), strict=True)))
    effect = "only part of the time" if options.motion == "hold" else "nobody"
    why = f"can meet {effect}: each gap between them is over max_gap {options.max_gap:g}"
    value = _rounded_up(3 * float(shortest[rows].max()))
    return [_loss("slow", devices, devices.total(), why, "max_gap", value)]


def apart_loss(
    names: Names, first: NDArray[Any], last: NDArray[Any], pings: NDArray[Any] | None = None
) -> list[Loss]:
    """Tell the few objects that are over a year from the others, as after a GPS week rollover."""
    if not len(first) or first.max() - last.min() <= _YEAR:
        return []
    order = np.argsort(first)
    distances = first[order][1:] - np.maximum.accumulate(last[order])[:-1]
    era = np.append(0, np.cumsum(distances > _YEAR))
    sizes = np.bincount(era)
    usual, apart = order[era == sizes.argmax()], order[era != sizes.argmax()]
    if not 0 < len(apart) < len(usual):
        return []
    seconds = np.maximum(first[usual].min() - last[apart], first[apart] - last[usual].max())
    why = f"are dated {_in_words(seconds.min())} from all the others', and can meet none of "
    why += "them; correct these times"
    count = None if pings is None else int(pings[apart].sum())
    return [_loss("apart", Counter(names(apart)), count, why, None, None)]


def named_devices(devices: Counter[str]) -> str:
    """Name those that count most. An id is a user's text, and must not break a line or a log."""
    named = ", ".join(printable(name) for name, _ in devices.most_common(_NAMED))
    who = f"device{'s' * (len(devices) > 1)} {named}"
    if (others := len(devices) - _NAMED) > 0:
        who += f" and {'at least ' * (len(devices) == _MAX_COUNTED)}{others:,} more"
    return who


def _loss(
    cause: Cause,
    devices: Counter[str],
    pings: int | None,
    what: str,
    setting: str | None,
    value: float | None,
) -> Loss:
    named = [name for name, _ in devices.most_common(_NAMED)]
    counted = "the pings" if pings is None else f"{pings:,} ping{'s' * (pings != 1)}"
    remedy = f"; to keep such pings, use {setting} {value:.10g}" if setting else ""
    message = f"{counted} of {named_devices(devices)} {what}{remedy}"
    return Loss(cause, pings, named, len(devices), setting, value, message)


def _rounded_up(seconds: float) -> float:
    """A number of two digits that is a little above this one."""
    unit = 10.0 ** math.floor(math.log10(max(seconds, 1.0)) - 1)
    return round((math.floor(seconds / unit) + 1) * unit, 1)


def _in_words(seconds: float) -> str:
    for unit, name in ((_YEAR, "years"), (86_400, "days"), (3600, "hours")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.1f} {name}"
    return f"{seconds:,.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
