"""A batch of a space's input as columns, which can be put in another order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.events import columns
from tidewalk.events.decode import Decoded, Fault
from tidewalk.events.inputs import GeographicPing, PlanarPing

GEOGRAPHIC, PLANAR, WATERMARK, FLUSH, FAULT = range(5)
AXES = {GEOGRAPHIC: ("lat", "lon"), PLANAR: ("x", "y")}

_PING_KINDS: dict[type, int] = {GeographicPing: GEOGRAPHIC, PlanarPing: PLANAR}


class Events(NamedTuple):
    """One row for each event and each fault, in the order of their messages."""

    message: NDArray[np.int64]  # its index among the records
    item: NDArray[np.int64]  # its place in the message's array, or -1
    kind: NDArray[np.int64]
    text: NDArray[Any]  # a ping's id, or the reason for a fault
    time: NDArray[np.float64]
    first: NDArray[np.float64]
    second: NDArray[np.float64]
    attributes: NDArray[Any]  # with a column for each of the space's attributes

    @classmethod
    def blank(cls, count: int, attribute_count: int = 0) -> "Events":
        message, item, kind = np.full((3, count), -1)
        time, first, second = np.full((3, count), np.nan)
        text, attributes = np.empty(count, object), np.empty((count, attribute_count), object)
        return cls(message, item, kind, text, time, first, second, attributes)

    @classmethod
    def of(cls, decoded: Decoded, attributes: Sequence[str] = ()) -> "Events":
        count = len(decoded.events)
        events = cls.blank(count + len(decoded.faults), len(attributes))
        for index, name in enumerate(attributes):
            events.attributes[:count, index] = columns.attribute(decoded.events, name)
        try:
            events.message[:count] = np.fromiter(decoded.origins, np.int64, count)
        except (TypeError, ValueError):  # some messages are arrays
            origins = [each if isinstance(each, tuple) else (each, -1) for each in decoded.origins]
            events.message[:count], events.item[:count] = zip(*origins, strict=True)
        for start, stop, definition in decoded.spans():
            events.fill_run(slice(start, stop), decoded.events[start:stop], definition)
        for row, (message, item, reason) in enumerate(decoded.faults, count):
            events.message[row], events.item[row] = message, -1 if item is None else item
            events.kind[row], events.text[row] = FAULT, reason
        return events.take(np.argsort(events.message, kind="stable")) if decoded.faults else events

    def fill_run(self, rows: slice, run: list[Any], definition: type) -> None:
        if (kind := _PING_KINDS.get(definition)) is None:
            self.kind[rows] = [FLUSH if event.get("flush") else WATERMARK for event in run]
            self.time[rows] = columns.times(run, "watermark")
            return
        self.kind[rows], self.text[rows] = kind, columns.ids(run, "id")
        self.time[rows] = columns.times(run, "time")
        self.first[rows], self.second[rows] = (columns.numbers(run, axis) for axis in AXES[kind])

    def take(self, rows: Any) -> "Events":
        return Events(*(column[rows] for column in self))

    def followed_by(self, later: "Events", messages_before: int) -> "Events":
        if not messages_before:
            return later
        later = later._replace(message=later.message + messages_before)
        return Events(*map(np.concatenate, zip(self, later, strict=True)))

    def of_messages(self, chosen: NDArray[np.int64], message_count: int) -> "Events":
        """The events of these messages, which are numbered anew in the order given."""
        numbers = np.full(message_count, -1)
        numbers[chosen] = np.arange(len(chosen))
        if len(self.message) == message_count and (self.item < 0).all():
            rows = chosen
        else:
            rows = np.flatnonzero(numbers[self.message] >= 0)
            rows = rows[np.argsort(numbers[self.message[rows]], kind="stable")]
        events = self.take(rows)
        return events._replace(message=numbers[events.message])

    def faults(self, rows: Any, reasons: Any) -> list[Fault]:
        """Trace these rows back to their messages, each with its reason."""
        origins = zip(self.message[rows].tolist(), self.item[rows].tolist(), reasons, strict=True)
        return [Fault(message, None if item < 0 else item, why) for message, item, why in origins]
