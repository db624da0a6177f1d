"""Sorts more rows than fit in memory, by writing sorted runs to disk and merging them."""

import io
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

RUN_ROWS = 1_000_000
PAGE_ROWS = 16_384
BATCH_ROWS = 250_000


class _Page(NamedTuple):
    first: tuple[Any, int]  # the key and origin of its first row
    offset: int
    size: int


class OrderedRows:
    """Gives back the rows that were added, by `key` and then by the unique column `origin`.

    Memory holds one run while adding, and about a page of each run while reading.
    """

    def __init__(self, key: str, ids: tuple[str, ...] = ()) -> None:
        """The columns in `ids` come back as text if any of them ever held text."""
        self._key, self._ids = key, ids
        self._id_type: type[pl.DataType] = pl.Int64
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._pages: list[_Page] = []
        self._run: list[pl.DataFrame] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        if any(rows[column].dtype == pl.String for column in self._ids):
            self._id_type = pl.String
        self._run.append(rows)
        self._count += len(rows)
        if sum(map(len, self._run)) >= RUN_ROWS:
            self._spill()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        self._spill()
        pages = sorted(self._pages)
        held: list[pl.DataFrame] = []
        fresh = carried = 0
        for page, following in zip(pages, [*pages[1:], None], strict=False):
            self._file.seek(page.offset)
            held.append(pl.read_ipc_stream(self._file.read(page.size)))
            fresh += len(held[-1])
            if following and fresh < max(BATCH_ROWS, carried):
                continue
            rows = self._sorted(held).cast(dict.fromkeys(self._ids, self._id_type))
            ready = self._count_before(rows, *following.first) if following else len(rows)
            yield from rows[:ready].iter_slices(2 * BATCH_ROWS)
            held, fresh, carried = [rows[ready:]], 0, len(rows) - ready

    def _spill(self) -> None:
        if not self._run:
            return
        for rows in self._sorted(self._run).iter_slices(PAGE_ROWS):
            page = io.BytesIO()
            rows.write_ipc_stream(page)
            first = rows[self._key][0], rows["origin"][0]
            offset = self._file.seek(0, io.SEEK_END)
            self._pages.append(_Page(first, offset, self._file.write(page.getbuffer())))
        self._run = []

    def _sorted(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        rows = pl.concat(frames, how="diagonal_relaxed")
        if not rows["origin"].is_sorted():
            return rows.sort(list(dict.fromkeys([self._key, "origin"])))
        return rows if rows[self._key].is_sorted() else rows.sort(self._key, maintain_order=True)

    def _count_before(self, rows: pl.DataFrame, key: Any, origin: int) -> int:
        tied = (rows[self._key] == key) & (rows["origin"] < origin)
        return int(((rows[self._key] < key) | tied).sum())
