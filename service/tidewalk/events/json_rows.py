"""Writes columns as one JSON text for each row. orjson spells the values, a column at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from tidewalk.core.byte_strings import Bytes, ByteStrings, Indices, as_array, copy_bytes
from tidewalk.core.jit import inlined_kernel, kernel

_QUOTE, _BACKSLASH, _COMMA, _OPENING, _CLOSING, _N, _ZERO = b'"\\,[]n0'


class JsonColumn(NamedTuple):
    """A column as a JSON array. Its values are scalars, or arrays of scalars."""

    text: bytes
    blank: int  # the first byte of the values that are to be left out

    @classmethod
    def of(cls, values: NDArray[Any], zero_is_blank: bool = False) -> "JsonColumn":
        """NaN and None are blank. `zero_is_blank` is for integers."""
        listed = values.tolist() if values.dtype == object else np.ascontiguousarray(values)
        text = orjson.dumps(listed, option=orjson.OPT_SERIALIZE_NUMPY)
        return cls(text, _ZERO if zero_is_blank else _N)


def json_rows(parts: Sequence[tuple[bytes, JsonColumn]], ending: bytes, count: int) -> ByteStrings:
    """For each row, join the values that are not blank, each after its label, and the ending."""
    labels = ByteStrings.of([*(label for label, _ in parts), ending])
    texts = ByteStrings.of([column.text for _, column in parts])
    blanks = np.array([column.blank for _, column in parts])
    target = np.empty(len(texts.data) + count * len(labels.data), np.uint8)
    bounds = np.zeros(count + 1, np.int64)
    _join(texts.data, texts.starts + 1, blanks, labels.data, labels.sizes, target, bounds)
    return ByteStrings(as_array(target), bounds[:-1], np.diff(bounds))


@kernel
def _join(
    texts: Bytes,
    cursors: Indices,
    blanks: Indices,
    labels: Bytes,
    label_sizes: Indices,
    target: Bytes,
    bounds: Indices,
) -> None:
    at = 0
    for row in range(1, len(bounds)):
        label = 0
        for column in range(len(cursors)):
            start, label_size = cursors[column], label_sizes[column]
            end = _end_of_value(texts, start)
            if texts[start] != blanks[column]:
                copy_bytes(target, at, labels, label, label_size)
                copy_bytes(target, at + label_size, texts, start, end - start)
                at += label_size + end - start
            cursors[column], label = end + 1, label + label_size
        copy_bytes(target, at, labels, label, label_sizes[-1])
        bounds[row] = at = at + label_sizes[-1]


@inlined_kernel
def _end_of_value(texts: Bytes, at: int) -> int:
    nested = bool(texts[at] == _OPENING)
    while True:
        byte = texts[np.uint64(at)]
        if byte == _QUOTE:
            at += 1
            while texts[np.uint64(at)] != _QUOTE:
                at += 1
                if texts[np.uint64(at - 1)] == _BACKSLASH:
                    at += 1
        elif byte == _CLOSING or (byte == _COMMA and not nested):
            return at + nested
        at += 1
