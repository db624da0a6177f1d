"""Lets kernels go through bytes eight at a time. A word has the first of them as its lowest."""

from typing import Any

import numpy as np
from llvmlite import ir

from tidewalk.core.byte_strings import Bytes
from tidewalk.core.jit import (
    Argument,
    Emitter,
    helper_kernel,
    inlined_kernel,
    intrinsic,
    with_wide_integers,
)

EACH_BYTE, HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)


@intrinsic(np.uint64, at=np.int64)
def _load(emitter: Emitter, data: Argument, at: Argument) -> Any:
    builder = emitter.builder
    address = builder.gep(emitter.data(data), [at.value])
    return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)


@intrinsic(np.int64, marks=np.uint64)
def first_marked(emitter: Emitter, marks: Argument) -> Any:
    """The place of a word's first byte that is not 0, or else 8."""
    zeros = emitter.builder.cttz(marks.value, ir.IntType(1)(0))
    return emitter.builder.lshr(zeros, ir.IntType(64)(3))


@inlined_kernel
def word_at(data: Bytes, at: int, stop: int) -> np.uint64:
    """The bytes from `at`, with zeros in place of those from `stop` on, which it does not read."""
    if at + 8 <= stop:
        return np.uint64(_load(data, at))
    if at < stop and stop >= 8:
        return np.uint64(_load(data, stop - 8)) >> np.uint64(8 * (at + 8 - stop))
    return _short_word(data, at, stop)


@helper_kernel
def _short_word(data: Bytes, at: int, stop: int) -> np.uint64:
    word = np.uint64(0)
    while stop > at:
        stop -= 1
        word = word << np.uint64(8) | data[stop]
    return word


@with_wide_integers
@inlined_kernel
def below(word: np.uint64, limit: int) -> np.uint64:
    """Mark the first byte that is less than `limit`, of at most 128. Later marks mean nothing."""
    return (word - EACH_BYTE * np.uint64(limit)) & ~word & HIGH_BITS


@with_wide_integers
@inlined_kernel
def equal_to(word: np.uint64, byte: int) -> np.uint64:
    """Mark the first byte that has this value. Later marks mean nothing."""
    return below(word ^ EACH_BYTE * np.uint64(byte), 1)


@inlined_kernel
def same_bytes(one: Bytes, start: int, other: Bytes, other_start: int, size: int) -> bool:
    stop, other_stop = start + size, other_start + size
    while start < stop:
        if word_at(one, start, stop) != word_at(other, other_start, other_stop):
            return False
        start, other_start = start + 8, other_start + 8
    return True
