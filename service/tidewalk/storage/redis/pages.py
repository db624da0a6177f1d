"""Cuts an array's bytes into pages and chunks, and hashes them to tell which have changed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.hashing import GOLDEN_GAMMA, mix
from tidewalk.core.jit import kernel

PAGE_BYTES = 256
# A page's number in its chunk fits a byte, and a chunk fits Redis's 64 KiB size of allocation.
CHUNK_PAGES = 255
CHUNK_BYTES = CHUNK_PAGES * PAGE_BYTES

Bytes = NDArray[np.uint8]
Digests = NDArray[np.uint64]


def bytes_of(array: NDArray[Any]) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def page_count(byte_count: int) -> int:
    return -(-byte_count // PAGE_BYTES)


def as_pages(content: Bytes) -> Bytes:
    """Return the bytes with a page in each row. A short last page is padded with zeros."""
    if padding := -len(content) % PAGE_BYTES:
        content = np.concatenate([content, np.zeros(padding, np.uint8)])
    return content.reshape(-1, PAGE_BYTES)


def page_digests(content: Bytes, first_page: int = 0) -> Digests:
    """Hash each page of some bytes, which begin at `first_page` of their array."""
    digests, whole = np.empty(page_count(len(content)), np.uint64), len(content) // PAGE_BYTES
    for start, stop in ((0, whole), (whole, len(digests))):
        words = as_pages(content[start * PAGE_BYTES : stop * PAGE_BYTES]).view(np.uint64)
        words.flags.writeable = False  # or read-only input would compile a second kernel
        _hash_pages(words, first_page + start, digests[start:stop])
    return digests


def chunk_digests(digests: Digests) -> Digests:
    """Combine the digests of an array's pages into one for each chunk."""
    return np.add.reduceat(digests, np.arange(0, len(digests), CHUNK_PAGES))


@kernel
def _hash_pages(words: NDArray[np.uint64], first_page: int, digests: Digests) -> None:
    """Each word is mixed with its place in the array, so that moving it changes the sum."""
    place = np.uint64(first_page * words.shape[1]) * GOLDEN_GAMMA
    for page in range(len(words)):
        digest = np.uint64(0)
        for word in range(words.shape[1]):
            place += GOLDEN_GAMMA
            digest += mix(words[page, word] ^ place)
        digests[page] = digest
