"""Short names for the array types that kernels take, and ways to make such arrays."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Records = NDArray[Any]
Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]


def extended(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return a copy padded with zeros."""
    longer = np.zeros(length, array.dtype)
    longer[: len(array)] = array
    return longer


def untouched_zeros(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that take memory only where they are written to.

    numpy's own may come from memory that is in use already, or in huge pages.
    """
    size = max(length * np.dtype(dtype).itemsize, 1)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype, length)
