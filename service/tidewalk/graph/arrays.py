"""Short names for the array types that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]
Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]
