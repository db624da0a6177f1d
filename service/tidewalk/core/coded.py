"""Columns that refer to a list of names, so that a row needs no Python object of its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Coded:
    """Row `i` is `names[codes[i]]`."""

    names: NDArray[Any]
    codes: NDArray[Any]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return replace(self, codes=self.codes[rows])

    def as_array(self) -> NDArray[Any]:
        return self.names.take(self.codes)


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

    def as_array(self) -> NDArray[Any]:
        """An array with a Python list for each row."""
        members = self.names.take(self.codes).tolist()
        spans = map(slice, self.starts.tolist(), self.stops.tolist())
        return np.fromiter(map(members.__getitem__, spans), object, len(self))


AnyColumn = NDArray[Any] | Coded | IdLists
