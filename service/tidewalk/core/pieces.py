"""Cuts a long run of items into pieces, so that no one piece of work on them takes long."""

from collections.abc import Iterator


def pieces(count: int, size: int) -> Iterator[slice]:
    """Yield the slices that cover `count` items, `size` at a time."""
    return (slice(start, start + size) for start in range(0, count, size))
