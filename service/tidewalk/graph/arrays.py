"""Short names for the array types that kernels take, and a way to lengthen such arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]
Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]


def extended(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return a copy padded with zeros, which take no memory until they are written to."""
    longer = np.zeros(length, array.dtype)
    longer[: len(array)] = array
    return longer
