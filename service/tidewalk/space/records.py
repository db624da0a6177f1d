"""Helpers that join arrays of records, and hold them until their time comes."""

import weakref
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tidewalk.space.compiled import Array
from tidewalk.space.sorting import count_before, in_time_order

Rows = defaultdict[str, list[Array]]
"""Records on their way to becoming tables, by name. Their nodes are still slots."""

MAX_TIME = 1e18  # no finite time in a space is further from 0
MAX_COUNT = 2**53

# Shorter runs are merged, so that many small additions do not leave many runs to look through.
_LONG_RUN = 4096


def layout(**fields: Any) -> np.dtype[Any]:
    """A record type. List the widest fields first, and fill the last eight bytes."""
    return np.dtype(list(fields.items()), align=True)


def as_bytes(records: Array) -> Array:
    """A view to copy with, since numpy copies records field by field."""
    return np.frombuffer(records, np.uint8)


def joined(parts: list[Array]) -> Array:
    """One array of all the parts' records, which is the part itself if there is only one."""
    return parts[0] if len(parts) == 1 else copied(*parts)


def drained(parts: list[Array]) -> Array:
    """`joined`, which empties the list, and so frees each part before it copies the next."""
    if len(parts) == 1:
        return parts.pop()
    records = np.empty(sum(map(len, parts)), parts[0].dtype)
    free = as_bytes(records)
    while parts:
        part = as_bytes(parts.pop())
        free[len(free) - len(part) :] = part
        free = free[: len(free) - len(part)]
    return records


def copied(*parts: Array) -> Array:
    return np.frombuffer(np.concatenate(list(map(as_bytes, parts))), parts[0].dtype)


def read_only(records: Array) -> Array:
    view = records.view()
    view.flags.writeable = False
    return view


def where(records: Array, wanted: Array) -> Array:
    return records.take(wanted.nonzero()[0])


def ended(intervals: Array) -> Array:
    """The rows that are ends, among starts and ends."""
    ends = intervals["end"] < np.inf
    return intervals if np.count_nonzero(ends) == len(ends) else where(intervals, ends)


def pair_keys(a: Array, b: Array) -> Array:
    """One number for each pair of slots, which sorts by `a` and then by `b`."""
    keys: Array = a.astype(np.int64) << 32 | b.astype(np.int64)
    return keys


def is_among(keys: Array, sorted_keys: Array) -> Array:
    """The same as `np.isin` where the second array is sorted, many times as fast."""
    found: Array = sorted_keys.searchsorted(keys, "right") > sorted_keys.searchsorted(keys)
    return found


class ReusedMemory:
    """Gives out the same memory again once no view of it is left.

    Large blocks that are freed go back to the system, which must clear each page for the next.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype, self._memory = dtype, np.empty(0, np.uint8)
        self._given: weakref.ref[Array] | None = None

    def records(self, least: int) -> Array:
        """At least so many records, with any content."""
        size = least * self._dtype.itemsize
        if (self._given and self._given() is not None) or not size <= len(self._memory) <= 4 * size:
            self._memory = np.empty((least + least // 8) * self._dtype.itemsize, np.uint8)
        # Views of this keep it alive, where those of a plain view would keep only the memory.
        records = np.frombuffer(self._memory.data, self._dtype)
        self._given = weakref.ref(records)
        return records


class TimeQueue:
    """Records that leave in order of their field `time`, and in order of arrival where that ties.

    They wait in sorted runs, so neither adding nor taking passes over those that stay.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._none = np.empty(0, dtype)
        self._runs: list[Array] = []
        self._firsts: list[float] = []
        self._blocks: dict[int, tuple[Array, str, Array]] = {}  # by the id of their run
        self._block_count = 0
        self.count, self.first_time = 0, np.inf

    def add(self, run: Array) -> None:
        """Take ownership of records that are in time order."""
        if not len(run):
            return
        self.count += len(run)
        while self._runs and len(self._runs[-1]) < min(_LONG_RUN, 2 * len(run)):
            self._firsts.pop()
            run = in_time_order(joined([self._runs.pop(), run]))
        self._runs.append(run)
        self._firsts.append(float(run["time"][0]))
        self.first_time = min(self.first_time, self._firsts[-1])

    def take_before(self, time: float) -> Array:
        if time <= self.first_time:
            return self._none
        due = [index for index, first in enumerate(self._firsts) if first < time]
        parts = []
        for index in reversed(due):
            run = self._runs[index]
            cut = count_before(run["time"], time)
            parts.append(run[:cut])
            self.count -= cut
            self._keep(index, run[cut:])
        self.first_time = min(self._firsts, default=np.inf)
        parts.reverse()
        return in_time_order(drained(parts))

    def _keep(self, index: int, rest: Array) -> None:
        """Put what is left of a run in its place."""
        # A few records from a fast clock must not each keep a whole run, and its memory, alive.
        if len(rest) and rest.base is not None and 8 * rest.nbytes < rest.base.nbytes:
            rest = copied(rest)
            if index and len(self._runs[index - 1]) < _LONG_RUN:
                index -= 1
                self._firsts.pop(index)
                rest = in_time_order(copied(self._runs.pop(index), rest))
        if len(rest):
            self._runs[index], self._firsts[index] = rest, float(rest["time"][0])
        else:
            del self._runs[index], self._firsts[index]

    def blocks(self, key: str) -> dict[str, Array]:
        """The runs as read-only arrays, under keys that begin with `key`.

        A run that has not changed since the last call is the same object under the same key, so
        that a checkpoint can pass over it.
        """
        known, self._blocks = self._blocks, {}
        for run in self._runs:
            if id(run) not in known:
                self._block_count += 1
                known[id(run)] = run, f"{key}.{self._block_count}", read_only(run)
            self._blocks[id(run)] = known[id(run)]
        return {name: block for _, name, block in self._blocks.values()}

    def everything(self) -> Array:
        """A copy of all the records, in the order in which they would leave."""
        return in_time_order(copied(self._none, *self._runs))


def whole_instants(run: Array, size: int) -> Iterator[Array]:
    """Records in time order, in parts of `size` or a few more, so that no instant is divided."""
    while len(run):
        cut = bisect_right(run["time"], run["time"][size - 1]) if size < len(run) else len(run)
        yield run[:cut]
        run = run[cut:]
