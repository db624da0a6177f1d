"""Halts a network that would take its worker past its memory, which would end all the others."""

import gc
from collections.abc import Iterator
from pathlib import Path

import psutil

from tidewalk.errors import Halt

_USABLE_SHARE = 0.9  # the rest is for what a step needs for a moment
_BLAMELESS_SHARE = 0.02  # to halt so small a network would not help


def machine_limit(root: Path = Path("/")) -> int:
    """The least of the machine's memory and the limits of this process's control groups."""
    texts = (file.read_text().strip() for file in _limit_files(root) if file.exists())
    return min([int(psutil.virtual_memory().total), *map(int, filter(str.isdigit, texts))])


def _limit_files(root: Path) -> Iterator[Path]:
    groups, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for each in (group, *group.parents):
            if not controllers:  # version 2
                yield mount / each / "memory.max"
            elif "memory" in controllers.split(","):
                yield mount / "memory" / each / "memory.limit_in_bytes"


class MemoryGuard:
    """Shared by a worker's networks, each of which says how large it is."""

    def __init__(self, limit: int) -> None:
        self._limit, self._process = limit, psutil.Process()
        self._sizes: dict[str, int] = {}

    def require(self, name: str, size: int, more: int = 0) -> None:
        """Raise Halt if a network of `size` bytes may not take `more`.

        If the worker is too full already, that is held against its largest network.
        """
        self._sizes[name] = size
        accountable = more > 0 or size == max(self._sizes.copy().values())
        if self._is_blameless(name) or not accountable or self._has_room(more):
            return
        gc.collect()  # an engine that was discarded may not have been freed yet
        if not self._has_room(more):
            raise Halt(
                f"{name} has grown to {size / 2**20:,.0f} MiB, and would take the worker past its "
                f"{self._limit / 2**20:,.0f} MiB of memory; give the worker more or this network "
                "a worker of its own, and restart"
            )

    def release(self, name: str) -> None:
        self._sizes.pop(name, None)

    def _is_blameless(self, name: str) -> bool:
        """Small shards may fill a worker together."""
        network, sizes = name.partition(".")[0], self._sizes.copy()
        together = sum(size for each, size in sizes.items() if each.partition(".")[0] == network)
        return together < _BLAMELESS_SHARE * self._limit

    def _has_room(self, more: int) -> bool:
        return bool(self._process.memory_info().rss + more <= _USABLE_SHARE * self._limit)
