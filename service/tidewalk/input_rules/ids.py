"""Says which floats are ids. `core.ids` has the rule for strings and integers."""

from typing import Any

import numpy as np

EXACT_FLOATS_UNTIL = 2**53  # from here on, several integers share one float
_FLOATS = frozenset({float, np.float64, np.float32})


def restored_id(name: Any) -> Any:
    """Turn 7.0 back into 7, and return anything else unchanged.

    A data frame makes floats of the integers that share a column with a blank.
    """
    whole = isinstance(name, float | np.floating) and float(name).is_integer()
    return int(name) if whole and abs(name) < EXACT_FLOATS_UNTIL else name


def restored_ids(column: Any) -> Any:
    """Apply `restored_id` to a list, array or series. One without floats comes back as it is."""
    dtype = getattr(column, "dtype", None)
    kind = getattr(dtype, "kind", None)  # polars' types have none
    if kind == "f" or (hasattr(column, "to_physical") and column.dtype.is_float()):
        numbers = np.asarray(column)
        whole = (numbers == np.round(numbers)) & (np.abs(numbers) < EXACT_FLOATS_UNTIL)
        return numbers.astype(np.int64) if whole.all() else column
    holds_objects = isinstance(column, list) or (kind == "O" and isinstance(dtype, np.dtype))
    if holds_objects and not _FLOATS.isdisjoint(map(type, column)):
        return list(map(restored_id, column))
    return column
