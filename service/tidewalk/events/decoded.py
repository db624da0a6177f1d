"""A batch's valid events as columns, and the faults of its other events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.byte_strings import Indices


class Fault(NamedTuple):
    """What was wrong with a message, or with the event at `item` of a message's array."""

    message: int
    item: int | None
    reason: str


@dataclass(eq=False)
class Decoded:
    """One row for each event, in order. Ids are text, and a blank is NaN or None.

    A field that none of the events has may have no column.
    """

    definitions: Sequence[type]
    kind: Indices  # the index of its definition
    message: Indices
    item: Indices  # its place in the message's array, or -1
    columns: dict[str, NDArray[Any]]
    faults: list[Fault] = field(default_factory=list)

    @classmethod
    def merged(cls, parts: Sequence["Decoded"]) -> "Decoded":
        """The events of one or more parts, in the order in which they were sent."""
        filled = [part for part in parts if len(part)]
        if len(filled) < 2:
            return (filled or parts)[0]
        dtypes = {name: column.dtype for part in filled for name, column in part.columns.items()}
        columns = {
            name: np.concatenate([part._column(name, dtype) for part in filled])
            for name, dtype in dtypes.items()
        }
        origins = ((part.kind, part.message, part.item) for part in filled)
        kind, message, item = map(np.concatenate, zip(*origins, strict=True))
        together = cls(parts[0].definitions, kind, message, item, columns)
        return together.take(np.argsort(message * (item.max() + 2) + item, kind="stable"))

    def __len__(self) -> int:
        return len(self.kind)

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self._column(name, np.dtype(float))

    def objects(self, name: str) -> NDArray[Any]:
        return self._column(name, np.dtype(object))

    def _column(self, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
        return self.columns[name] if name in self.columns else np.full(len(self), None, dtype)

    def are(self, definition: type) -> NDArray[np.bool_]:
        """Whether each event is of this kind."""
        return np.array([each is definition for each in self.definitions]).take(self.kind)

    def take(self, rows: Any) -> "Decoded":
        """Some of the events. What is refused of them is still noted here."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        origins = self.kind[rows], self.message[rows], self.item[rows]
        return Decoded(self.definitions, *origins, columns, self.faults)

    def split_off(self, definition: type) -> "Decoded":
        """Remove the events of one kind, and return them."""
        taken = self.take(np.flatnonzero(chosen := self.are(definition)))
        if taken:
            vars(self).update(vars(self.take(~chosen)))
        return taken

    def refuse(self, row: int, reason: str) -> None:
        """Note that an engine turned down one of the events."""
        item = int(self.item[row])
        self.faults.append(Fault(int(self.message[row]), None if item < 0 else item, reason))
