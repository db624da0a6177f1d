"""Reads a checkpoint from Redis, whole or in small parts, and checks all that it reads."""

import math
import zlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.storage.redis import layout
from tidewalk.storage.redis.layout import CHUNK, StoredArray, Unreadable
from tidewalk.storage.redis.pages import (
    CHUNK_BYTES,
    CHUNK_PAGES,
    PAGE_BYTES,
    Bytes,
    chunk_digests,
    page_count,
    page_digests,
)

_CHUNKS_AT_A_TIME = 16


class Damaged(Unreadable):
    """A field is there, but its content is not what was written."""


class CheckpointReader(ABC):
    """Reads parts of one checkpoint's arrays. Any method may raise Unreadable."""

    def __init__(self, layouts: dict[str, tuple[Any, list[int]]], chunk_bytes: int) -> None:
        """`layouts` has each array's dtype, as in the header of an .npy file, and its shape."""
        self.shapes = {name: shape for name, (_, shape) in layouts.items()}
        self._dtypes = {
            name: np.lib.format.descr_to_dtype(dtype) for name, (dtype, _) in layouts.items()
        }
        self._chunk_bytes = chunk_bytes
        self._chunks: dict[tuple[str, int], bytes] = {}

    @abstractmethod
    def _fetch_chunk(self, name: str, chunk: int) -> bytes: ...

    def read(self, name: str, start: int, stop: int) -> NDArray[Any]:
        """Return these items of the flattened array, fetching only the chunks that hold them."""
        dtype, size = self._dtypes[name], self._chunk_bytes
        first, last, parts = start * dtype.itemsize, stop * dtype.itemsize, []
        for at in range(first - first % size, last, size):
            if (key := (name, at // size)) not in self._chunks:
                self._chunks[key] = self._fetch_chunk(*key)
            parts.append(self._chunks[key][max(first - at, 0) : last - at])
        return np.frombuffer(b"".join(parts), dtype)

    def _byte_count(self, name: str) -> int:
        size: int = math.prod(self.shapes[name]) * self._dtypes[name].itemsize
        return size

    def _as_array(self, name: str, content: Bytes) -> NDArray[Any]:
        return content[: self._byte_count(name)].view(self._dtypes[name]).reshape(self.shapes[name])


class PagedReader(CheckpointReader):
    """Reads a checkpoint of the current format."""

    def __init__(self, client: Any, hash_key: str, version: int) -> None:
        self._client, self._hash_key = client, hash_key
        self._tables: dict[str, NDArray[Any]] = {}
        try:
            self._catalog = layout.unpack_catalog(*self._get([layout.catalog_field(version)]))
        except zlib.error:
            raise Damaged from None
        layouts = {name: (entry.dtype, entry.shape) for name, entry in self._catalog.items()}
        super().__init__(layouts, CHUNK_BYTES)

    def load(self, name: str) -> tuple[NDArray[Any], StoredArray]:
        """Return a whole array, and what a writer must know to store its changes."""
        table = self._table(name)
        earlier: dict[int, list[int]] = {}
        pages = np.empty((page_count(self._byte_count(name)), PAGE_BYTES), np.uint8)
        digests = np.empty(len(pages), np.uint64)
        for first in range(0, len(table), _CHUNKS_AT_A_TIME):
            part = slice(first * CHUNK_PAGES, (first + _CHUNKS_AT_A_TIME) * CHUNK_PAGES)
            earlier |= self._fill(name, first, pages[part], digests[part])
        stored = StoredArray(
            self._catalog[name], table, earlier, digests, layout.field_count(table)
        )
        return self._as_array(name, pages.reshape(-1)), stored

    def _fetch_chunk(self, name: str, chunk: int) -> bytes:
        count = min(page_count(self._byte_count(name)) - chunk * CHUNK_PAGES, CHUNK_PAGES)
        pages = np.empty((count, PAGE_BYTES), np.uint8)
        self._fill(name, chunk, pages, np.empty(count, np.uint64))
        return pages.tobytes()

    def _fill(
        self, name: str, first: int, pages: Bytes, digests: NDArray[np.uint64]
    ) -> dict[int, list[int]]:
        """Fill in the pages and digests of the chunks from `first` on.

        Returns the earlier versions of each chunk that has patches.
        """
        records = self._table(name)[first : first - (-len(pages) // CHUNK_PAGES)]
        try:
            histories, earlier = self._get_histories(name, first, records)
            for index, (whole, *patches) in enumerate(histories):
                chunk = pages[index * CHUNK_PAGES : (index + 1) * CHUNK_PAGES]
                chunk[:] = np.frombuffer(whole, np.uint8).reshape(chunk.shape)
                for ordinal, patch in enumerate(patches, 1):
                    layout.apply_patch(patch, ordinal, chunk)
        except (ValueError, IndexError):
            raise Damaged from None
        digests[:] = page_digests(pages.reshape(-1), first * CHUNK_PAGES)
        if not np.array_equal(chunk_digests(digests), records["digest"]):
            raise Damaged
        return earlier

    def _get_histories(
        self, name: str, first: int, records: NDArray[Any]
    ) -> tuple[list[list[bytes]], dict[int, list[int]]]:
        """Fetch each chunk's fields, oldest first. Its newest field says which the others are."""
        chunks = range(first, first + len(records))
        versions = zip(chunks, records["version"].tolist(), strict=True)
        newest = self._get([layout.chunk_field(name, *each) for each in versions])
        earlier = {
            chunk: layout.earlier_versions(value, patches)
            for chunk, value, patches in zip(
                chunks, newest, records["patches"].tolist(), strict=True
            )
            if patches
        }
        fields = [
            layout.chunk_field(name, chunk, each) for chunk in earlier for each in earlier[chunk]
        ]
        older = iter(self._get(fields))
        histories = [
            [*(next(older) for _ in earlier.get(chunk, ())), value]
            for chunk, value in zip(chunks, newest, strict=True)
        ]
        return histories, earlier

    def _table(self, name: str) -> NDArray[Any]:
        if name not in self._tables:
            entry = self._catalog[name]
            (packed,) = self._get([layout.table_field(name, entry.version)])
            if zlib.crc32(packed) != entry.table_crc32:
                raise Damaged
            self._tables[name] = np.frombuffer(packed, CHUNK)
        return self._tables[name]

    def _get(self, fields: list[str]) -> list[bytes]:
        values: list[Any] = self._client.hmget(self._hash_key, fields) if fields else []
        if None in values:
            raise Unreadable
        return values
