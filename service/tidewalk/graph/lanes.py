"""Sixteen float32 numbers as one value in a kernel, and the operations on it.

LLVM maps the type onto whatever vector registers the machine has. Writing it out keeps six rows in
registers at once, which the compiler's own vectoriser does not do. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from tidewalk.graph.arrays import Vectors

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)

# To type checkers, these are what they are inside a kernel: functions of numbers and arrays.
_operation: Callable[[Any], Any] = intrinsic


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def aligned_rows(count: int, dimensions: int) -> Vectors:
    """Rows of zeros that start on cache lines, each padded to a whole number of lanes."""
    width = -(-dimensions // LANES) * LANES
    numbers = np.zeros(count * width + LANES, np.float32)
    first = -numbers.ctypes.data // 4 % LANES
    return numbers[first : first + count * width].reshape(count, width)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the element that the leading arguments name: an array, and an index for each axis."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    axes = range(1, kind.ndim + 1)
    indices = [context.cast(builder, arguments[i], signature.args[i], types.intp) for i in axes]
    return cgutils.get_item_pointer(context, builder, kind, array, indices)


def _shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, LANES), order))


@_operation
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + 16]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _lanes(array, row, column), emit


@_operation
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[3], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, row, column, value), emit


@_operation
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = context.cast(builder, arguments[0], number, types.float32)
        first = builder.insert_element(_VECTOR(None), value, _INT(0))
        return _shuffle(builder, first, first, [0] * LANES)

    return _lanes(number), emit


@_operation
def clip(_: Any, values: Any, lowest: Any, highest: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, low, high = arguments
        value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
        return builder.select(builder.fcmp_ordered("<", value, high), value, high)

    return _lanes(values, lowest, highest), emit


@_operation
def sums(_: Any, terms: Any) -> Any:
    """Lane i is the sum over the lanes of `terms[i]`. The lanes beyond the tuple are 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        partial = cgutils.unpack_tuple(builder, arguments[0])
        # Each round folds two vectors into one, which has half as many lanes for each term.
        for stride in (1, 2, 4, 8):
            partial += [_VECTOR(None)] * (len(partial) % 2)
            kept = [lane + LANES * bool(lane & stride) for lane in range(LANES)]
            crossed = [lane ^ stride for lane in kept]
            partial = [
                builder.fadd(_shuffle(builder, *pair, kept), _shuffle(builder, *pair, crossed))
                for pair in zip(partial[0::2], partial[1::2], strict=True)
            ]
        return partial[0]

    return _lanes(terms), emit


def _define(operation: Any, instruction: str) -> None:
    @_operation
    def lane_by_lane(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _lanes(left, right), emit

    def implement(left, right):  # type: ignore[no-untyped-def]
        if left == right == _lanes:
            return lambda left, right: lane_by_lane(left, right)
        return None

    overload(operation, jit_options={"forceinline": True})(implement)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
