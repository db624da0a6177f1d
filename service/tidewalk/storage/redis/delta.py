"""Works out which fields turn the last checkpoint into the next. It does no I/O itself."""

import weakref
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.state import LiveArray
from tidewalk.storage.redis import layout
from tidewalk.storage.redis.layout import CHUNK, CatalogEntry, StoredArray
from tidewalk.storage.redis.pages import (
    CHUNK_BYTES,
    CHUNK_PAGES,
    Bytes,
    Digests,
    as_pages,
    bytes_of,
    chunk_digests,
    page_digests,
)

# Each patch counts as this many pages more than it holds, which bounds their number in a chunk.
_PATCH_OVERHEAD = 3


class Delta:
    """Gives a new checkpoint's fields to `put`, and lists those that only the last one needs."""

    def __init__(self, version: int, put: Callable[[str, bytes | memoryview], None]) -> None:
        self._version, self._put = version, put
        self.obsolete: list[str] = []

    def write(
        self, arrays: dict[str, NDArray[Any]], last: dict[str, StoredArray]
    ) -> dict[str, StoredArray]:
        """Write what has changed in the arrays since they were stored as `last`."""
        stored = {
            name: self._write_array(name, array, last.get(name)) for name, array in arrays.items()
        }
        for name in last.keys() - arrays.keys():
            self.obsolete += last[name].fields(name)
        catalog = {name: each.entry for name, each in stored.items()}
        self._put(layout.catalog_field(self._version), layout.pack_catalog(catalog))
        return stored

    def _write_array(self, name: str, array: NDArray[Any], old: StoredArray | None) -> StoredArray:
        read_only = not array.flags.writeable
        if read_only and old and old.read_only and old.read_only() is array:
            return old
        content, source = bytes_of(array), weakref.ref(array) if read_only else None
        digests = page_digests(content)
        dtype, shape = np.lib.format.dtype_to_descr(array.dtype), list(array.shape)
        if old and np.array_equal(old.digests, digests):
            return old._replace(
                entry=old.entry._replace(dtype=dtype, shape=shape), read_only=source
            )
        table, earlier = self._write_chunks(
            name, content, digests, old, isinstance(array, LiveArray)
        )
        packed = table.tobytes()
        self._put(layout.table_field(name, self._version), packed)
        if old:
            self.obsolete.append(layout.table_field(name, old.entry.version))
        entry = CatalogEntry(dtype, shape, self._version, zlib.crc32(packed))
        return StoredArray(entry, table, earlier, digests, layout.field_count(table), source)

    def _write_chunks(
        self, name: str, content: Bytes, digests: Digests, old: StoredArray | None, is_live: bool
    ) -> tuple[NDArray[Any], dict[int, list[int]]]:
        """Write each changed chunk whole or as a patch. Returns the new `table` and `earlier`.

        Live content may have changed since it was hashed, so `digests` follows what is written.
        """
        table, earlier, kept = np.zeros(-(-len(digests) // CHUNK_PAGES), CHUNK), {}, 0
        changed = np.ones(len(digests), np.bool_)
        if old:
            kept = _comparable_chunks(len(old.digests), len(digests))
            table[:kept], pages = old.table[:kept], kept * CHUNK_PAGES
            changed[:pages] = old.digests[:pages] != digests[:pages]
            earlier = {chunk: versions for chunk, versions in old.earlier.items() if chunk < kept}
            for chunk in range(kept, len(old.table)):
                self.obsolete += old.chunk_fields(name, chunk)

        counts = np.add.reduceat(changed, np.arange(0, len(changed), CHUNK_PAGES), dtype=np.int64)
        costs = table["patch_cost"] + counts + _PATCH_OVERHEAD
        patched = (counts > 0) & (costs <= _patch_limits(len(digests)))
        patched[kept:] = False
        for chunk in np.flatnonzero(counts).tolist():
            part = content[chunk * CHUNK_BYTES : (chunk + 1) * CHUNK_BYTES]
            span = slice(chunk * CHUNK_PAGES, (chunk + 1) * CHUNK_PAGES)
            if is_live:
                latest = page_digests(part := part.copy(), span.start)
                changed[span] |= latest != digests[span]
                digests[span] = latest
            pages_now = as_pages(part)
            field = layout.chunk_field(name, chunk, self._version)
            if old and patched[chunk]:
                earlier[chunk] = old.versions(chunk)
                numbers = np.flatnonzero(changed[span])
                self._put(field, layout.pack_patch(earlier[chunk], numbers, pages_now))
                continue
            self._put(field, pages_now.reshape(-1).data)
            if old and chunk < kept:
                earlier.pop(chunk, None)
                self.obsolete += old.chunk_fields(name, chunk)

        written = counts > 0
        table["patches"][written] = np.where(patched, table["patches"] + 1, 0)[written]
        table["patch_cost"][written] = np.where(patched, costs, 0)[written]
        table["version"][written], table["digest"] = self._version, chunk_digests(digests)
        return table, earlier


def _comparable_chunks(old_pages: int, new_pages: int) -> int:
    """Count the leading chunks of an array that have kept their length."""
    if old_pages == new_pages:
        return -(-new_pages // CHUNK_PAGES)
    return min(old_pages, new_pages) // CHUNK_PAGES


def _patch_limits(page_count: int) -> NDArray[np.int64]:
    """Return what each chunk's patches may cost before the chunk is written whole again.

    The limits vary from a quarter to three quarters of the chunk. With one limit for all, the
    chunks of an array that changes evenly would all reach it in the same checkpoint.
    """
    starts = np.arange(0, page_count, CHUNK_PAGES)
    lengths = np.minimum(page_count - starts, CHUNK_PAGES)
    limits: NDArray[np.int64] = lengths * (16 + np.arange(len(starts)) % 32) // 64
    return limits
