"""A batch of a space's input as columns, which can be put in another order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.events import columns
from tidewalk.events.decoded import Decoded, Fault
from tidewalk.events.inputs import GeographicPing, PlanarPing
from tidewalk.events.kinds import attribute_key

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
        kinds = [_PING_KINDS.get(definition, WATERMARK) for definition in decoded.definitions]
        kind, time = np.take(kinds, decoded.kind), columns.times(decoded, "time")
        if (marks := kind == WATERMARK).any():
            kind[decoded.objects("flush").astype(bool)] = FLUSH
            time = np.where(marks, columns.times(decoded, "watermark"), time)
        first, second = (
            np.where(kind == GEOGRAPHIC, decoded.numbers(geographic), decoded.numbers(planar))
            for geographic, planar in zip(AXES[GEOGRAPHIC], AXES[PLANAR], strict=True)
        )
        values = np.empty((len(decoded), len(attributes)), object)
        for index, name in enumerate(attributes):
            values[:, index] = decoded.objects(attribute_key(name))
        ids = decoded.objects("id")
        events = cls(decoded.message, decoded.item, kind, ids, time, first, second, values)
        return events.with_faults(decoded.faults) if decoded.faults else events

    def with_faults(self, faults: list[Fault]) -> "Events":
        rows = self.blank(len(faults), self.attributes.shape[1])
        rows.message[:], items, rows.text[:] = zip(*faults, strict=True)
        rows.item[:], rows.kind[:] = [-1 if item is None else item for item in items], FAULT
        events = Events(*map(np.concatenate, zip(self, rows, strict=True)))
        return events.take(np.argsort(events.message, kind="stable"))

    def take(self, rows: Any) -> "Events":
        """`rows` is a slice or indices."""
        columns: Any = (each[rows] if type(rows) is slice else each.take(rows, 0) for each in self)
        return Events(*columns)

    def followed_by(self, later: "Events", messages_before: int) -> "Events":
        if not messages_before:
            return later
        later = later._replace(message=later.message + messages_before)
        return Events(*map(np.concatenate, zip(self, later, strict=True)))

    def are_messages(self, message_count: int) -> bool:
        """Whether the rows are those messages, one for one."""
        return len(self.message) == message_count and bool(self.item.max(initial=-1) < 0)

    def of_messages(self, chosen: NDArray[np.int64], message_count: int) -> "Events":
        """The events of these messages, which are numbered anew in the order given."""
        if self.are_messages(message_count):
            return self.take(chosen)._replace(message=np.arange(len(chosen)))
        counts = np.bincount(self.message, minlength=message_count)
        sizes, starts = counts[chosen], (np.cumsum(counts) - counts)[chosen]
        rows = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return self.take(rows)._replace(message=np.repeat(np.arange(len(chosen)), sizes))

    def faults(self, rows: Any, reasons: Any) -> list[Fault]:
        """Trace these rows back to their messages, each with its reason."""
        origins = zip(self.message[rows].tolist(), self.item[rows].tolist(), reasons, strict=True)
        return [Fault(message, None if item < 0 else item, why) for message, item, why in origins]
