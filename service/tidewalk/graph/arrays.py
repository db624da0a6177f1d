"""Names for the types that kernels take."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]
Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]

# numba compiles a function again for each width of integer and each constant it is given.
wide: Callable[[Any], int] = np.int64  # type: ignore[assignment]
