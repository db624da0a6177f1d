"""Tunes glibc's allocator for work that comes in large batches."""

import ctypes
import functools
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8


@functools.cache
def keep_freed_memory(*, has_threads: bool = False) -> None:
    """By default each batch gives its buffers back to the system, and the next faults them in.

    Threads that have started already have heaps of their own, which only the padding keeps.
    """
    if platform.libc_ver()[0] == "glibc":
        options = {_TRIM_THRESHOLD: 128 * 2**20, _MMAP_THRESHOLD: 32 * 2**20}
        options |= {_TOP_PAD: 64 * 2**20} if has_threads else {_ARENA_MAX: 1}
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """Give back to the system what lies free between the blocks that are in use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
