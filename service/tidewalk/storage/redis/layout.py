"""Describes the fields in which a checkpoint's arrays lie in a Redis hash.

A field never changes once it is written, and its name ends with the version of the checkpoint
that wrote it. Later checkpoints use the same field for as long as its content holds.

- `catalog/VERSION` lists a checkpoint's arrays, as compressed JSON.
- `ARRAY/table/VERSION` has a `CHUNK` record for each chunk of an array.
- `ARRAY/N/VERSION` is either the whole of chunk N, or a patch with some of its pages.
"""

import json
import weakref
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.storage.redis.pages import PAGE_BYTES, Bytes, Digests

CHUNK = np.dtype(
    [
        ("version", "<u4"),  # of its newest field
        ("patches", "<u2"),  # since it was last written whole
        ("patch_cost", "<u2"),  # of those patches, in pages
        ("digest", "<u8"),
    ]
)


class Unreadable(Exception):
    """Part of a checkpoint was evicted or damaged, or was replaced while it was being read."""


class CatalogEntry(NamedTuple):
    """Describes one array of a checkpoint."""

    dtype: Any  # as in the header of an .npy file
    shape: list[int]
    version: int  # of its table
    table_crc32: int


class StoredArray(NamedTuple):
    """What a writer remembers of an array in Redis, to tell later what has changed in it."""

    entry: CatalogEntry
    table: NDArray[Any]
    earlier: dict[int, list[int]]  # for each patched chunk, the versions before its newest
    digests: Digests  # of its pages
    field_count: int
    read_only: "weakref.ref[NDArray[Any]] | None" = None  # the array itself, if it was read-only

    def versions(self, chunk: int) -> list[int]:
        """Return the versions of a chunk's fields: the whole chunk's, then each patch's."""
        return [*self.earlier.get(chunk, ()), int(self.table["version"][chunk])]

    def chunk_fields(self, name: str, chunk: int) -> list[str]:
        return [chunk_field(name, chunk, version) for version in self.versions(chunk)]

    def fields(self, name: str) -> Iterator[str]:
        yield table_field(name, self.entry.version)
        for chunk in range(len(self.table)):
            yield from self.chunk_fields(name, chunk)


def field_count(table: NDArray[Any]) -> int:
    """Count the fields of an array with this table."""
    return 1 + len(table) + int(table["patches"].sum())


def catalog_field(version: int) -> str:
    return f"catalog/{version}"


def table_field(name: str, version: int) -> str:
    return f"{name}/table/{version}"


def chunk_field(name: str, chunk: int, version: int) -> str:
    return f"{name}/{chunk}/{version}"


def pack_catalog(catalog: dict[str, CatalogEntry]) -> bytes:
    return zlib.compress(json.dumps(catalog).encode(), 1)


def unpack_catalog(packed: bytes) -> dict[str, CatalogEntry]:
    listed = json.loads(zlib.decompress(packed))
    return {name: CatalogEntry(*entry) for name, entry in listed.items()}


def pack_patch(earlier: list[int], numbers: NDArray[np.intp], pages: Bytes) -> bytes:
    """Join the versions of a chunk's earlier fields, some page numbers, and those pages."""
    parts = np.array(earlier, "<u4"), numbers.astype(np.uint8), pages[numbers]
    return b"".join(part.tobytes() for part in parts)


def earlier_versions(patch: bytes, ordinal: int) -> list[int]:
    """Return the versions of the fields before a chunk's patch number `ordinal`, counted from 1."""
    versions: list[int] = np.frombuffer(patch, "<u4", ordinal).tolist()
    return versions


def apply_patch(patch: bytes, ordinal: int, pages: Bytes) -> None:
    content = np.frombuffer(patch, np.uint8, offset=4 * ordinal)
    count = len(content) // (1 + PAGE_BYTES)
    pages[content[:count]] = content[count:].reshape(count, PAGE_BYTES)
