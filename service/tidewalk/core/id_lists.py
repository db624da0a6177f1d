"""A column of lists of ids in a few arrays, so that a member needs no Python call of its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class IdLists:
    """Row `i` lists `names[codes[starts[i] : stops[i]]]`, and is never empty."""

    names: NDArray[Any]
    codes: NDArray[np.int64]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Any) -> "IdLists":
        return replace(self, starts=self.starts[rows], stops=self.stops[rows])

    def as_lists(self) -> NDArray[Any]:
        """An array with a Python list for each row."""
        members = self.names.take(self.codes).tolist()
        spans = map(slice, self.starts.tolist(), self.stops.tolist())
        return np.fromiter(map(members.__getitem__, spans), object, len(self))
