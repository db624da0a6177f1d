"""Reads a stored state by key and by field name, and refuses whatever does not fit.

Kernels trust their indices, so nothing may reach them from a file without these checks.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import TypeAdapter, ValidationError

from tidewalk.core.state import State

Shape = tuple[int | None, ...]
"""An array's length along each axis, with None where any length will do."""

_LARGEST = 1e36  # far above any time, count or integral, and far from overflow


def with_fields(records: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """New records of `dtype`, with each field copied from the one of its name, or else zero."""
    result = np.zeros(records.shape, dtype)
    for name in result.dtype.names or ():
        if name in (records.dtype.names or ()):
            result[name] = records[name]
    return result


def shapes_of(arrays: dict[str, NDArray[Any]]) -> dict[str, list[int]]:
    """The value for `meta["shapes"]`, by which a reader notices an array that was cut short."""
    return {key: list(array.shape) for key, array in arrays.items()}


class StateReader:
    """Gives checked copies of the parts of a state. Every method may raise InputError."""

    def __init__(self, state: State) -> None:
        self.state = state
        recorded = "shapes" in state.meta
        self._shapes = self.value("shapes", dict[str, list[int]]) if recorded else {}

    def check(self, holds: Any, fault: str) -> None:
        """Refuse the state unless a condition holds, for every element if it is an array."""
        if not np.all(holds):
            raise self.state.damaged(fault)

    def check_range(self, values: NDArray[Any], lowest: float, highest: float, name: str) -> None:
        """Refuse the state if a value is NaN or lies outside these bounds, which are inclusive."""
        within = not values.size or lowest <= values.min() <= values.max() <= highest
        self.check(within, f"{name} is out of range")

    def check_finite(self, records: NDArray[Any], name: str) -> None:
        """Refuse the state if a field of these records holds NaN, or a number beyond all reason."""
        for field in records.dtype.names or ():
            self.check_range(records[field], -_LARGEST, _LARGEST, f"{name}.{field}")

    def check_pairs(self, records: NDArray[Any], slot_count: int, name: str) -> None:
        """Refuse the state unless the fields `a` and `b` of each record are two different slots."""
        for field in "ab":
            self.check_range(records[field], 0, slot_count - 1, f"a slot of {name}")
        self.check(records["a"] != records["b"], f"{name} pairs a slot with itself")

    def value(self, key: str, kind: Any) -> Any:
        """The entry of `meta` under this key, which must fit the type annotation `kind`."""
        self.check(key in self.state.meta, f"{key} is missing")
        try:
            return TypeAdapter(kind).validate_python(self.state.meta[key], strict=True)
        except ValidationError as error:
            raise self.state.damaged(f"{key}: {error.errors()[0]['msg']}") from error

    def array(
        self, key: str, dtype: DTypeLike, shape: Shape = (None,), copy: bool = True
    ) -> NDArray[Any]:
        """A copy of an array, which must have this type and shape.

        Records must have each field of `dtype`, in any order. Their other fields are left out.
        A caller that makes its own copy of a large array passes `copy=False`.
        """
        self.check(key in self.state.arrays, f"{key} is missing")
        stored, wanted = np.asarray(self.state.arrays[key]), np.dtype(dtype)
        for expected in (shape, self._shapes.get(key, shape)):
            self.check(_fits(stored.shape, expected), f"{key} has the wrong shape, {stored.shape}")
        if wanted.names is None:
            self._check_type(stored.dtype, wanted, key)
            return stored.astype(wanted, order="C", copy=copy)
        for name in wanted.names:
            self.check(name in (stored.dtype.names or ()), f"{key} has no field {name}")
            self._check_type(stored.dtype[name], wanted[name], f"{key}.{name}")
        if stored.dtype == wanted and stored.ndim == 1 and stored.flags.c_contiguous:
            return stored.view(np.uint8).copy().view(wanted)  # much faster than field by field
        return with_fields(stored, wanted)

    def blocks(self, key: str, dtype: DTypeLike) -> Iterator[tuple[int, NDArray[Any]]]:
        """The arrays named `KEY.NUMBER`, with their numbers and in that order. None is empty."""
        names = (name.rpartition(".") for name in {*self._shapes, *self.state.arrays})
        numbers = [number for start, _, number in names if start == key]
        self.check([each.isdecimal() for each in numbers], f"a block of {key} has no number")
        for number in sorted(map(int, numbers)):
            block = self.array(f"{key}.{number}", dtype)
            self.check(len(block), f"a block of {key} is empty")
            yield number, block

    def scalar(self, key: str, dtype: DTypeLike) -> Any:
        """The Python value of an array that has one element."""
        return self.array(key, dtype, (1,)).item()

    def _check_type(self, stored: np.dtype[Any], wanted: np.dtype[Any], name: str) -> None:
        same = stored.newbyteorder("=") == wanted
        self.check(same, f"{name} has the type {stored}, where {wanted} belongs")


def _fits(shape: tuple[int, ...], expected: Sequence[int | None]) -> bool:
    return len(shape) == len(expected) and all(
        wanted in (None, length) for length, wanted in zip(shape, expected, strict=True)
    )
