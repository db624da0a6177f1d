"""Sorts more rows than fit in memory, by writing sorted runs to disk and merging them."""

import io
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import polars as pl

RUN_ROWS = 1_000_000
PAGE_ROWS = 16_384
BATCH_ROWS = 250_000


class Place(NamedTuple):
    file: str
    offset: int
    size: int


class Page(NamedTuple):
    first: tuple[Any, int]  # the key and origin of its first row
    last: Any  # the key of its last row
    rows: int
    place: Place


class Store(Protocol):
    def save(self, contents: Iterable[bytes]) -> list[Place]: ...
    def load(self, places: list[Place]) -> list[bytes]: ...


class _TemporaryFile:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def save(self, contents: Iterable[bytes]) -> list[Place]:
        file = self._file
        return [Place("", file.seek(0, io.SEEK_END), file.write(each)) for each in contents]

    def load(self, places: list[Place]) -> list[bytes]:
        return [self._read(place) for place in places]

    def _read(self, place: Place) -> bytes:
        self._file.seek(place.offset)
        return self._file.read(place.size)


class OrderedRows:
    """Gives back the rows that were added, by `key` and then by the unique column `origin`.

    Memory holds one run while adding, and about a page of each run while reading.
    """

    def __init__(self, key: str, ids: tuple[str, ...] = (), store: Store | None = None) -> None:
        """The columns in `ids` come back as text if any of them ever held text."""
        self._key, self._ids, self._store = key, ids, store or _TemporaryFile()
        self.text_ids = False
        self._runs: list[list[Page]] = []
        self._run: list[pl.DataFrame] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        self.text_ids |= any(rows[column].dtype == pl.String for column in self._ids)
        self._run.append(rows)
        self._count += len(rows)
        if sum(map(len, self._run)) >= RUN_ROWS:
            self._spill()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        ids = pl.col(self._ids).cast(pl.String if self.text_ids else pl.Int64)
        pages = [page for run in self.runs() for page in run]
        return (rows.with_columns(ids) for rows in merged(pages, self._store, self._key))

    def runs(self) -> list[list[Page]]:
        """Put all the rows into the store, and return the pages of each sorted run."""
        self._spill()
        return self._runs

    def _spill(self) -> None:
        if not self._run:
            return
        key, pages = self._key, list(_sorted(self._run, self._key).iter_slices(PAGE_ROWS))
        places = self._store.save(rows.write_ipc_stream(None).getvalue() for rows in pages)
        self._run = []
        self._runs.append(
            [
                Page((rows[key][0], rows["origin"][0]), rows[key][-1], len(rows), place)
                for rows, place in zip(pages, places, strict=True)
            ]
        )


def merged(
    pages: Iterable[Page], store: Store, key: str, span: tuple[float, float] | None = None
) -> Iterator[pl.DataFrame]:
    """Yield the rows of these pages in order, or only those whose key is in a half-open span."""
    pages = sorted(pages)
    held: list[pl.DataFrame] = []
    places: list[Place] = []
    fresh = carried = 0
    for page, following in zip(pages, [*pages[1:], None], strict=False):
        places.append(page.place)
        fresh += page.rows
        if following and fresh < max(BATCH_ROWS, carried):
            continue
        for rows in map(pl.read_ipc_stream, store.load(places)):
            held.append(
                rows[slice(*rows[key].search_sorted(pl.Series(span), "left"))] if span else rows
            )
        rows = _sorted(held, key)
        ready = _count_before(rows, key, *following.first) if following else len(rows)
        yield from rows[:ready].iter_slices(2 * BATCH_ROWS)
        held, places, fresh, carried = [rows[ready:]], [], 0, len(rows) - ready


def _sorted(frames: list[pl.DataFrame], key: str) -> pl.DataFrame:
    rows = pl.concat(frames, how="diagonal_relaxed")
    if not rows["origin"].is_sorted():
        return rows.sort(list(dict.fromkeys([key, "origin"])))
    return rows if rows[key].is_sorted() else rows.sort(key, maintain_order=True)


def _count_before(rows: pl.DataFrame, key: str, value: Any, origin: int) -> int:
    tied = (rows[key] == value) & (rows["origin"] < origin)
    return int(((rows[key] < value) | tied).sum())
