"""Vectors of numbers with Python's operators, for writing intrinsics.

LLVM maps them onto whatever vector registers the machine has. Each operation rounds as it does on
one number, so no result depends on the machine.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from tidewalk.core.jit import Emitter
from tidewalk.space.compiled import Array

LANES = 16  # of 32 bits
WIDE_LANES = 8  # of 64 bits

WORD, LONG = ir.IntType(32), ir.IntType(64)
SINGLE, DOUBLE = ir.FloatType(), ir.DoubleType()


def aligned_zeros(count: int, dtype: Any) -> Array:
    """An array that begins a cache line. A vector may be loaded from any of its elements on."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + 128, np.uint8)
    skip = -memory.ctypes.data % 64
    aligned: Array = memory[skip : skip + size].view(dtype)
    return aligned


def _operator(for_floats: str, for_integers: str, *sign: str) -> Callable[["Lanes", Any], "Lanes"]:
    def operate(left: "Lanes", right: Any) -> "Lanes":
        integers = isinstance(left.value.type.element, ir.IntType)
        instruction = for_integers if integers else for_floats
        return left.emit(instruction, *sign, left.value, left.alike(right).value)

    return operate


class Lanes:
    """A comparison gives a mask, which has a bit in each lane, and is false for NaN.

    On the right of an operator, one number stands for itself in every lane.
    """

    def __init__(self, emitter: Emitter, value: Any) -> None:
        self.emitter, self.value = emitter, value

    @classmethod
    def load(cls, emitter: Emitter, first: Any, width: int = LANES) -> "Lanes":
        """The numbers from this address on."""
        vector = ir.VectorType(first.type.pointee, width).as_pointer()
        return cls(emitter, emitter.builder.load(emitter.builder.bitcast(first, vector), align=4))

    @classmethod
    def of(cls, emitter: Emitter, numbers: Sequence[Any]) -> "Lanes":
        vector = ir.VectorType(numbers[0].type, len(numbers))(None)
        for lane, number in enumerate(numbers):
            vector = emitter.builder.insert_element(vector, number, WORD(lane))
        return cls(emitter, vector)

    @classmethod
    def spread(cls, emitter: Emitter, number: Any, width: int = LANES) -> "Lanes":
        return cls.of(emitter, [number]).picked([0] * width)

    @classmethod
    def numbered(cls, emitter: Emitter) -> "Lanes":
        """Each lane's own number, in 32 bits."""
        return cls(emitter, ir.VectorType(WORD, LANES)(list(range(LANES))))

    def alike(self, number: Any) -> "Lanes":
        """A number of Python's or LLVM's in as many lanes as these."""
        if isinstance(number, Lanes):
            return number
        kind = self.value.type
        number = number if isinstance(number, ir.Value) else kind.element(number)
        return Lanes.spread(self.emitter, number, kind.count)

    def emit(self, instruction: str, *arguments: Any) -> "Lanes":
        return Lanes(self.emitter, getattr(self.emitter.builder, instruction)(*arguments))

    __add__, __sub__ = _operator("fadd", "add"), _operator("fsub", "sub")
    __mul__, __truediv__ = _operator("fmul", "mul"), _operator("fdiv", "sdiv")
    __and__, __or__, __xor__ = (_operator("", name) for name in ("and_", "or_", "xor"))
    __rshift__ = _operator("", "ashr")
    __lt__, __le__, __gt__, __ge__, equals = (
        _operator("fcmp_ordered", "icmp_signed", sign) for sign in ("<", "<=", ">", ">=", "==")
    )

    def __invert__(self) -> "Lanes":
        return self.emit("not_", self.value)

    def __neg__(self) -> "Lanes":
        return self.emit("fneg", self.value)

    def __abs__(self) -> "Lanes":
        return self._call("fabs")

    def sqrt(self) -> "Lanes":
        return self._call("sqrt")

    def floor(self) -> "Lanes":
        return self._call("floor")

    def single(self) -> "Lanes":
        return self.cast("fptrunc", SINGLE)

    def _call(self, name: str, *arguments: Any) -> "Lanes":
        kind = self.value.type
        name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        return Lanes(self.emitter, self.emitter.call(name, kind, [self.value, *arguments]))

    def cast(self, instruction: str, element: Any) -> "Lanes":
        return self.emit(instruction, self.value, ir.VectorType(element, self.value.type.count))

    def where(self, mask: "Lanes", otherwise: Any = math.nan) -> "Lanes":
        return self.emit("select", mask.value, self.value, self.alike(otherwise).value)

    def at_least(self, bound: Any) -> "Lanes":
        return self.where(self > bound, bound)

    def at_most(self, bound: Any) -> "Lanes":
        return self.where(self < bound, bound)

    def picked(self, lanes: Sequence[int], more: "Lanes | None" = None) -> "Lanes":
        """These lanes. The numbers go on through those of `more`."""
        order = ir.VectorType(WORD, len(lanes))(list(lanes))
        return self.emit("shuffle_vector", self.value, (more or self).value, order)

    def folded(self, pick: Callable[["Lanes", "Lanes"], "Lanes"]) -> Any:
        """The one number that is left when the halves are combined again and again."""
        if (half := self.value.type.count // 2) == 0:
            return self.emitter.builder.extract_element(self.value, WORD(0))
        return pick(self.picked(range(half)), self.picked(range(half, 2 * half))).folded(pick)

    def packed(self, mask: "Lanes") -> "Lanes":
        """The numbers that a mask picks, in the first lanes."""
        return self._call("experimental.vector.compress", mask.value, self.value.type(ir.Undefined))

    def store(self, first: Any) -> None:
        builder = self.emitter.builder
        builder.store(self.value, builder.bitcast(first, self.value.type.as_pointer()), align=4)

    def bits(self) -> Any:
        """A mask as a 64-bit integer."""
        builder = self.emitter.builder
        return builder.zext(builder.bitcast(self.value, ir.IntType(self.value.type.count)), LONG)

    def count(self) -> Any:
        """How many lanes a mask picks."""
        return self.emitter.builder.ctpop(self.bits())


def transposed(rows: Sequence[Lanes]) -> list[Lanes]:
    """The columns of a square whose side is a power of two."""
    square, side = list(rows), len(rows)
    for step in (1 << bit for bit in range(side.bit_length() - 1)):
        low = [lane + (side - step) * bool(lane & step) for lane in range(side)]
        high = [lane + step for lane in low]
        square = [
            square[row & ~step].picked(high if row & step else low, square[row | step])
            for row in range(side)
        ]
    return square


def strictly_after(bound: Lanes, time: Lanes) -> Lanes:
    """`time` if it is after `bound`, and otherwise the first instant that is."""
    bits = (bound + 0).cast("bitcast", LONG)
    return time.where(time > bound, (bits + (bits >> 63 | 1)).cast("bitcast", DOUBLE))


def strictly_before(bound: Lanes, time: Lanes) -> Lanes:
    return -strictly_after(-bound, -time) + 0
