"""Writes CSV and Parquet tables a block at a time."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import polars as pl

from tidewalk.files.write.escaping import escaped


class TableFile(ABC):
    """A context manager. The file is complete once it has been left without an error."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self.path = path
        self.columns = list(columns)
        self._file = path.open("wb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        with self._file:
            if error_type is None:
                self._finish()

    @abstractmethod
    def write(self, rows: pl.DataFrame) -> None: ...

    @abstractmethod
    def _finish(self) -> None: ...


class CsvFile(TableFile):
    def write(self, rows: pl.DataFrame) -> None:
        rows = rows.select(self.columns).with_columns(escaped(pl.col(pl.String)).name.keep())
        rows.write_csv(self._file, include_header=not self._file.tell())

    def _finish(self) -> None:
        if not self._file.tell():
            self._file.write(f"{','.join(self.columns)}\n".encode())


class ParquetFile(TableFile):
    """Keeps its blocks in temporary files until the end, since polars cannot append to Parquet."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        super().__init__(path, columns)
        self._folder = tempfile.TemporaryDirectory(dir=path.parent)
        self._parts: list[Path] = []
        self._empty = pl.DataFrame(schema=self.columns)

    def write(self, rows: pl.DataFrame) -> None:
        rows = rows.select(self.columns)
        self._empty = rows.clear()
        if len(rows):
            self._parts.append(Path(self._folder.name, f"{len(self._parts)}.arrow"))
            rows.write_ipc(self._parts[-1])

    def _finish(self) -> None:
        with self._folder:
            table = pl.scan_ipc(self._parts, glob=False) if self._parts else self._empty.lazy()
            table.sink_parquet(self._file)


FORMATS: dict[str, type[TableFile]] = {"csv": CsvFile, "parquet": ParquetFile}
