"""Holds the segments that only a late device can still meet. They are in no grid."""

from collections.abc import Iterator
from typing import NamedTuple

from tidewalk.space.compiled import Array
from tidewalk.space.records import read_only, where

_MAX_BLOCK = 65_536


class _Block(NamedTuple):
    number: int
    start: float  # the earliest of its segments' starts
    end: float  # the latest of their ends
    segments: Array


class Archive:
    """Blocks are added and dropped whole and never change, so a checkpoint stores each once."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._number = 0
        self.count = 0
        self.end = float("-inf")  # no segment here ends later

    def add(self, segments: Array) -> None:
        """Take ownership of segments. Each must be later than those here of the same object."""
        for first in range(0, len(segments), _MAX_BLOCK):
            self.add_block(self._number + 1, segments[first : first + _MAX_BLOCK])

    def add_block(self, number: int, segments: Array) -> None:
        start, end = float(segments["start"].min()), float(segments["end"].max())
        self._blocks.append(_Block(number, start, end, read_only(segments)))
        self._number, self.end = number, max(self.end, end)
        self.count += len(segments)

    def drop_before(self, frontier: float) -> None:
        self._blocks = [block for block in self._blocks if block.end >= frontier]
        self.count = sum(len(block.segments) for block in self._blocks)

    def overlapping(self, start: float, end: float) -> Iterator[Array]:
        """Copies of the segments that have an instant in common with this span, block by block."""
        for block in self._blocks:
            if block.start <= end and start <= block.end:
                segments = block.segments
                yield where(segments, (segments["start"] <= end) & (start <= segments["end"]))

    def blocks(self, key: str) -> dict[str, Array]:
        return {f"{key}.{block.number}": block.segments for block in self._blocks}
