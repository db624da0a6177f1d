"""Stable sorts, several times as fast as numpy's.

numpy sorts plain integers with SIMD, so each key's leading bits are packed with its row number.
"""

import numpy as np

from tidewalk.core.intrinsics import unsigned, widen
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array, least, most

_FEW = 256
_LEAST_SPAN = 1e-200


def stable_order(keys: Array) -> Array:
    """The same as a stable `argsort` of finite numbers."""
    count = len(keys)
    if count < _FEW or (span := float(keys.max()) - float(lowest := keys.min())) < _LEAST_SPAN:
        return np.argsort(keys, kind="stable")
    bits = count.bit_length()
    packed: Array = ((keys - lowest) * (2.0 ** (62 - bits) / span)).astype(np.int64)
    packed <<= bits
    packed |= np.arange(count)
    packed.sort()
    packed &= (1 << bits) - 1
    nearly = keys[packed]
    return packed if is_sorted(nearly) else packed[np.argsort(nearly, kind="stable")]


def order_by(*keys: Array) -> Array:
    """A stable order by the first key, then the second, and so on."""
    order = stable_order(keys[-1])
    for key in keys[-2::-1]:
        order = order[stable_order(key[order])]
    return order


def is_sorted(keys: Array) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())


def in_time_order(records: Array) -> Array:
    times = records["time"]
    if len(times) < 2 or _never_go_back(times):
        return records
    return records.take(time_order(times, times.view(np.int64)))


def time_order(times: Array, ties: Array) -> Array:
    """`order_by` a field of times and one of 64-bit integers, for times that are seldom equal."""
    if len(times) < _FEW:
        return np.lexsort((ties, times))
    order, bits = np.empty(len(times), np.int64), len(times).bit_length()
    _pack(times, bits, order)
    order.sort()
    return order if _unpack(times, ties, bits, order) else order_by(times, ties)


@kernel
def count_before(times: Array, time: float) -> int:
    """`np.searchsorted`, which would copy the whole of a field."""
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if times[middle] < time else (low, middle)
    return low


@kernel
def _never_go_back(times: Array) -> bool:
    ordered = True
    for row in range(len(times) - 1):
        ordered &= times[row] <= times[row + 1]
    return ordered


@kernel
def _pack(times: Array, bits: int, packed: Array) -> None:
    first = last = times[0]
    for row in range(len(times)):
        first, last = least(times[row], first), most(times[row], last)
    scale = (1 << (62 - bits)) / max(last - first, _LEAST_SPAN)
    for row in range(len(times)):
        packed[row] = widen((times[row] - first) * scale) << bits | row


@kernel
def _unpack(times: Array, ties: Array, bits: int, order: Array) -> bool:
    """Keep the row numbers, and sort those whose leading bits agree. False if that takes long."""
    moves, previous = 8 * len(order), -1
    for end in range(len(order)):
        leading, row, place = order[end] >> bits, order[end] & ((1 << bits) - 1), end
        while leading == previous and place > 0:
            before = order[place - 1]
            if (times[before], ties[before]) <= (times[row], ties[row]):
                break
            order[place], place, moves = before, place - 1, moves - 1
        if moves < 0:
            return False
        order[unsigned(place)], previous = row, leading
    return True
