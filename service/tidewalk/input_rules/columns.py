"""Converts the columns that Python callers give to arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.errors import InputError


def to_numbers(column: Any, name: str, count: int) -> NDArray[np.float64]:
    """Convert a column to floats, with NaN for blanks."""
    try:
        numbers = np.asarray(column, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if numbers.shape != (count,):
        raise InputError(f"{name} must have one value for each of the {count:,} ids")
    return numbers
