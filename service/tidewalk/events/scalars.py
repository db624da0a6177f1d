"""Kernels that pass over one JSON scalar. Each returns where it ends, or -1 if it is not sure."""

from typing import Any

import numpy as np

from tidewalk.core.byte_strings import Bytes
from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import Argument, Emitter, helper_kernel, inlined_kernel, intrinsic
from tidewalk.core.words import EACH_BYTE, HIGH_BITS, below, equal_to, first_marked, word_at

QUOTE, _BACKSLASH, _SPACE, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _U, _D = b'"\\ -+.09eud'
_LOWER_CASE = 0x20
_IS_SPACE, _IS_ESCAPE, _IS_HEX = (
    np.isin(np.arange(256), list(members))
    for members in (b" \t\r\n", b'"\\/bfnrt', b"0123456789abcdefABCDEF")
)
_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))

_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_WHOLE_POWERS = 10 ** np.arange(9, dtype=np.uint64)
_EXACT_INTEGERS = np.uint64(2**53)
_MOST_DIGITS = 19  # that fit in 64 bits
_LONGEST_NUMBER = 64
_MARGIN = 2.0**-40


@inlined_kernel
def peek(data: Bytes, at: int, stop: int) -> int:
    """The byte at `at`. From `stop` on it is 0, which JSON allows nowhere."""
    return widen(data[np.uint64(at)]) if at < stop else 0


@inlined_kernel
def after_space(data: Bytes, at: int, stop: int) -> int:
    while peek(data, at, stop) <= _SPACE and _IS_SPACE[peek(data, at, stop)]:
        at += 1
    return at


@inlined_kernel
def after_scalar(data: Bytes, at: int, stop: int) -> tuple[int, float]:
    """Also return the nearest float. That is NaN for what is no number, or a rare one."""
    byte = peek(data, at, stop)
    if byte == QUOTE:
        return after_string(data, at + 1, stop), np.nan
    if byte > _NINE:
        return _after_literal(data, at, stop), np.nan
    return _after_number(data, at, stop)


@helper_kernel
def _after_literal(data: Bytes, at: int, stop: int) -> int:
    word = widen(word_at(data, at, stop))
    if word & 0xFFFFFFFF == _TRUE or word & 0xFFFFFFFF == _NULL:
        return at + 4
    return at + 5 if word & 0xFFFFFFFFFF == _FALSE else -1


@inlined_kernel
def after_string(data: Bytes, at: int, stop: int) -> int:
    """`at` is after the opening quote."""
    while at >= 0:
        word = word_at(data, at, stop)
        special = equal_to(word, QUOTE) | equal_to(word, _BACKSLASH) | below(word, _SPACE)
        plain = widen(first_marked(special | word & HIGH_BITS))
        at += plain
        if plain < 8:
            byte = peek(data, at, stop)
            if byte == QUOTE:
                return at + 1
            at = _after_escape(data, at, stop) if byte < 0x80 else _after_utf8(data, at, stop)
    return -1


@helper_kernel
def _after_utf8(data: Bytes, at: int, stop: int) -> int:
    lead = peek(data, at, stop)
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    point = lead & (0x7F >> size)
    for place in range(at + 1, at + size):
        byte = peek(data, place, stop)
        if byte >> 6 != 2:
            return -1
        point = point << 6 | byte & 0x3F
    shortest = point >= (0x80 if size == 2 else 0x800 if size == 3 else 0x10000)
    exists = point <= 0x10FFFF and not 0xD800 <= point <= 0xDFFF
    return at + size if 0xC0 <= lead < 0xF8 and shortest and exists else -1


@helper_kernel
def _after_escape(data: Bytes, at: int, stop: int) -> int:
    """Escapes from D000 to DFFF give -1, since surrogates are among them."""
    if peek(data, at, stop) != _BACKSLASH:
        return -1
    letter = peek(data, at + 1, stop)
    if letter != _U:
        return at + 2 if _IS_ESCAPE[letter] else -1
    for place in range(at + 2, at + 6):
        if not _IS_HEX[peek(data, place, stop)]:
            return -1
    return -1 if peek(data, at + 2, stop) | _LOWER_CASE == _D else at + 6


@inlined_kernel
def _after_digits(data: Bytes, at: int, stop: int, digits: np.uint64) -> tuple[int, np.uint64]:
    """Also return `digits` with these appended, which is of use only if that does not overflow."""
    count = 8
    while count == 8:
        word = word_at(data, at, stop) ^ EACH_BYTE * np.uint64(_ZERO)
        count = first_marked((word + EACH_BYTE * np.uint64(0x80 - 10) | word) & HIGH_BITS)
        if count:
            # Neighbours are summed into pairs, then into fours, then into one number.
            word <<= np.uint64(64 - 8 * count)
            word = (word * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
            word = (word * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0xFFFF0000FFFF)
            word = word * np.uint64(10_000 << 32 | 1) >> np.uint64(32)
            at, digits = at + count, digits * _WHOLE_POWERS[np.uint64(count)] + word
    return at, digits


@inlined_kernel
def _after_number(data: Bytes, at: int, stop: int) -> tuple[int, float]:
    negative = peek(data, at, stop) == _MINUS
    first = at + negative
    at, digits = _after_digits(data, first, stop, np.uint64(0))
    count, power, leading_zero = at - first, 0, peek(data, first, stop) == _ZERO
    sound = count == 1 or (count > 1 and not leading_zero)
    if peek(data, at, stop) == _POINT:
        point = at + 1
        at, digits = _after_digits(data, point, stop, digits)
        count, power, sound = count + at - point - leading_zero, point - at, sound and at > point
    if peek(data, at, stop) | _LOWER_CASE == _E:
        sign = peek(data, at + 1, stop)
        start = at + 1 + (sign == _MINUS or sign == _PLUS)  # noqa: SIM109
        at, exponent = _after_digits(data, start, stop, np.uint64(0))
        power += -widen(exponent) if sign == _MINUS else widen(exponent)
        sound = sound and 0 < at - start <= 2
    if not sound or at - first > _LONGEST_NUMBER:
        return -1, np.nan
    # -0 is an integer, which has no sign as a float.
    if count > _MOST_DIGITS or abs(power) >= len(_EXACT_POWERS) or (negative and not digits):
        return at, np.nan
    size = _nearest_float(digits, power)
    return at, -size if negative else size


@inlined_kernel
def _nearest_float(digits: np.uint64, power: int) -> float:
    """Round `digits × 10**power` correctly, or return NaN."""
    high, scale = float(digits), float(_EXACT_POWERS[abs(power)])
    if digits <= _EXACT_INTEGERS:  # both are exact, so there is only one rounding
        return high * scale if power > 0 else high / scale
    if power > 0:
        return np.nan
    quotient, low = high / scale, widen(digits - np.uint64(high))
    rest: float = (_multiply_add(-quotient, scale, high) + low) / scale
    # The rest is exact to 52 bits, so the margin catches each case in which its error could tell.
    nearest = quotient + rest * (1 + _MARGIN)
    return nearest if nearest == quotient + rest * (1 - _MARGIN) else np.nan


@intrinsic(np.float64)
def _multiply_add(emitter: Emitter, left: Argument, right: Argument, addend: Argument) -> Any:
    """`left × right + addend`, rounded only once."""
    return emitter.call("llvm.fma.f64", left.value.type, [left.value, right.value, addend.value])
