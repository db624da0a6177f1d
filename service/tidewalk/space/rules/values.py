"""Reads a column of attribute values as text or as numbers, whatever types it came in.

A value means the same in any batch and from any source: 7, 7.0 and "7" are one value.
"""

import math
from decimal import MAX_PREC, Context, Decimal
from typing import Any

import numpy as np
import polars as pl

from tidewalk.errors import InputError
from tidewalk.input_rules.ids import EXACT_FLOATS_UNTIL, restored_id

_TYPES = {str: pl.String, float: pl.Float64, int: pl.Int64, bool: pl.Boolean}
_BLANKS_OF_PANDAS = ("NAType", "NaTType")
_EXACT = Context(MAX_PREC)
_SPACES = " \t\r\n"
_TRUTH = {"true": 1.0, "false": 0.0}


def as_text(value: Any) -> str | None:
    """The text of one value, or None if it is blank."""
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return None
    if type(value).__name__ in _BLANKS_OF_PANDAS:
        return None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Decimal):
        return None if value.is_nan() else f"{value.normalize(_EXACT):f}"
    # polars cannot hold half of a surrogate pair, which JSON can.
    text = str(restored_id(value)).encode(errors="backslashreplace").decode()
    return text if text.strip(_SPACES) else None


def as_series(column: Any, name: str, count: int) -> pl.Series:
    """A list, an array or a series as a polars series of text, numbers or booleans."""
    if isinstance(column, str) or not hasattr(column, "__len__") or len(column) != count:
        raise InputError(f"the attribute {name!r} must have one value for each of {count:,} ids")
    if isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype.kind in "biuf":
        column = pl.Series(np.asarray(column))
    if isinstance(column, pl.Series):
        if type(column.dtype) in _TYPES.values():
            return column
        if column.dtype == pl.Float32:  # through its digits, or else 0.1 would be above 0.1
            return column.cast(pl.String).cast(pl.Float64)
        if column.dtype.is_numeric() and not column.dtype.is_decimal():
            return column
        if column.dtype in (pl.Categorical, pl.Enum):
            return column.cast(pl.String)
    elif hasattr(column, "isna"):  # pandas has several kinds of blank
        column = column.to_numpy(object, na_value=None)
    listed = column.tolist() if isinstance(column, np.ndarray) else list(column)
    kinds = set(map(type, listed)) - {type(None)}
    if any(issubclass(kind, list | dict | np.ndarray | pl.Series) for kind in kinds):
        raise InputError(f"the attribute {name!r} holds lists or objects, and not single values")
    try:
        # JSON writes 2.0 as 2, so a column of numbers usually has both kinds.
        if kinds == {int, float} and not (abs(np.array(listed, float)) >= EXACT_FLOATS_UNTIL).any():
            kinds = {float}
        (kind,) = kinds
        return pl.Series(listed, dtype=_TYPES[kind])
    except (KeyError, TypeError, ValueError, OverflowError):
        return pl.Series(list(map(as_text, listed)), dtype=pl.String)


def texts(values: pl.Series) -> pl.Series:
    """What `as_text` makes of each value."""
    if not isinstance(values.dtype, pl.String):
        if values.dtype.is_integer():
            return values.cast(pl.String)
        return pl.Series(list(map(as_text, values.to_list())), dtype=pl.String)
    if not (values < "!").any():  # none begins with a space, which is much quicker to find out
        return values
    return values.set((values.str.strip_chars(_SPACES) == "").fill_null(False), None)


def numbers(values: pl.Series) -> tuple[pl.Series, int]:
    """Each value as a number or as null, and how many are neither a number nor blank.

    True counts as 1, and false as 0.
    """
    found = (
        values if isinstance(values.dtype, pl.Float64) else values.cast(pl.Float64, strict=False)
    )
    unreadable = 0
    if found.null_count() > values.null_count():
        words = values.str.strip_chars().str.to_lowercase()
        truths = words.replace_strict(_TRUTH, default=None, return_dtype=pl.Float64)
        found = words.cast(pl.Float64, strict=False).fill_null(truths)
        unreadable = int((found.is_null() & (words != "")).sum())
    return found.fill_nan(None) if math.isnan(found.sum()) else found, unreadable
