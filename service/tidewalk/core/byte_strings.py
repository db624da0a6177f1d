"""A column of byte strings in one buffer, so that a message needs no Python object of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from tidewalk.core.jit import Argument, Emitter, intrinsic, kernel

Bytes = NDArray[np.uint8]
Indices = NDArray[np.int64]


def as_array(buffer: Any) -> Bytes:
    """A view that is always read-only, since a writable one would compile each kernel again."""
    array = np.frombuffer(buffer, np.uint8)
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class ByteStrings:
    """Row `i` is the `sizes[i]` bytes of `data` from `starts[i]`, or is None if that size is -1."""

    data: Bytes
    starts: Indices
    sizes: Indices

    @classmethod
    def of(cls, strings: "Strings") -> "ByteStrings":
        if isinstance(strings, ByteStrings):
            return strings
        lengths = [-1 if each is None else len(each) for each in strings]
        sizes = np.fromiter(lengths, np.int64, len(lengths))
        return cls.end_to_end(b"".join(filter(None, strings)), sizes)

    @classmethod
    def end_to_end(cls, buffer: Any, sizes: Indices) -> "ByteStrings":
        lengths = np.maximum(sizes, 0)
        return cls(as_array(buffer), np.cumsum(lengths) - lengths, sizes)

    @classmethod
    def joined(cls, parts: Sequence["ByteStrings"]) -> "ByteStrings":
        """The rows of one part after another's, in a buffer that holds nothing else."""
        sizes = np.concatenate([part.sizes for part in parts])
        data, starts = np.empty(np.maximum(sizes, 0).sum(), np.uint8), np.empty_like(sizes)
        at = row = 0
        for part in parts:
            at = _gather(part.data, part.starts, part.sizes, data, starts[row:], at)
            row += len(part)
        return cls(as_array(data), starts, sizes)

    def take(self, rows: Any) -> "ByteStrings":
        return ByteStrings(self.data, self.starts[rows], self.sizes[rows])

    def hashes(self) -> NDArray[np.uint64]:
        """Each row's FNV-1a hash."""
        hashes = np.empty(len(self), np.uint64)
        _hash(self.data, self.starts, self.sizes, hashes)
        return hashes

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, row: int) -> bytes | None:
        start, size = self.starts[row], self.sizes[row]
        return None if size < 0 else self.data[start : start + size].tobytes()

    def __iter__(self) -> Iterator[bytes | None]:
        first = int(self.starts.min(initial=len(self.data)))
        text = self.data[first : (self.starts + self.sizes).max(initial=0)].tobytes()
        spans = zip((self.starts - first).tolist(), self.sizes.tolist(), strict=True)
        return iter([None if size < 0 else text[start : start + size] for start, size in spans])


Strings = ByteStrings | Sequence[bytes | None]


@intrinsic(at=np.int64, start=np.int64, size=np.int64)
def copy_bytes(
    emitter: Emitter,
    target: Argument,
    at: Argument,
    source: Argument,
    start: Argument,
    size: Argument,
) -> None:
    """For kernels: `target[at : at + size] = source[start : start + size]`, unchecked."""
    builder = emitter.builder
    to = builder.gep(emitter.data(target), [at.value])
    origin = builder.gep(emitter.data(source), [start.value])
    memcpy = builder.module.declare_intrinsic("llvm.memcpy", [to.type, to.type, size.value.type])
    builder.call(memcpy, [to, origin, size.value, ir.IntType(1)(0)])


@kernel
def _gather(
    data: Bytes, starts: Indices, sizes: Indices, target: Bytes, new_starts: Indices, at: int
) -> int:
    for row in range(len(sizes)):
        new_starts[row], size = at, max(sizes[row], 0)
        copy_bytes(target, at, data, starts[row], size)
        at += size
    return at


@kernel
def _hash(data: Bytes, starts: Indices, sizes: Indices, hashes: NDArray[np.uint64]) -> None:
    for row in range(len(sizes)):
        bits = np.uint64(0xCBF29CE484222325)
        for at in range(starts[row], starts[row] + sizes[row]):
            bits = (bits ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        hashes[row] = bits
