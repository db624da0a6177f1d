"""Holds the segments that only a late device can still meet. They are in no grid."""

from collections.abc import Iterator
from typing import NamedTuple

from tidewalk.space.compiled import Array
from tidewalk.space.records import read_only, where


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

    def add(self, segments: Array, start: float, end: float, number: int | None = None) -> None:
        """Take ownership of segments within this span, each later than its object's others here."""
        self._number = number or self._number + 1
        self._blocks.append(_Block(self._number, start, end, read_only(segments)))
        self.count, self.end = self.count + len(segments), max(self.end, end)

    def drop_before(self, frontier: float) -> None:
        if past := [len(block.segments) for block in self._blocks if block.end < frontier]:
            self._blocks = [block for block in self._blocks if block.end >= frontier]
            self.count -= sum(past)

    def count_from(self, frontier: float) -> int:
        """How many segments reach the frontier."""
        begun = (block.segments for block in self._blocks if block.start < frontier)
        return self.count - sum(int((segments["end"] < frontier).sum()) for segments in begun)

    def overlapping(self, start: float, end: float) -> Iterator[Array]:
        """Copies of the segments that have an instant in common with this span, block by block."""
        for block in self._blocks:
            if block.start <= end and start <= block.end:
                segments = block.segments
                yield where(segments, (segments["start"] <= end) & (start <= segments["end"]))

    def blocks(self, key: str) -> dict[str, Array]:
        return {f"{key}.{block.number}": block.segments for block in self._blocks}
