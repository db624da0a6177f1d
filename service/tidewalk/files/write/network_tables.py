"""Writes a proximity network's tables while its results are being produced."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from tidewalk.files.words import counted
from tidewalk.files.write.geojson import GeoJsonFile
from tidewalk.files.write.outputs import Outputs
from tidewalk.files.write.tables import FORMATS, TableFile
from tidewalk.space.tables import TABLES, Results


class NetworkFiles(ExitStack):
    """A context manager that writes each table to its own file in `folder`, through `outputs`."""

    def __init__(
        self, outputs: Outputs, folder: Path, suffix: str, *, triangles: bool, geojson: bool = False
    ) -> None:
        super().__init__()
        self.rows: Counter[str] = Counter()
        self.contact_seconds = 0.0
        self._tables: dict[str, TableFile] = {}
        for name, columns in TABLES.items():
            if triangles or name != "triangles":
                draft = outputs.draft(folder / f"{name}.{suffix}")
                table = FORMATS[suffix](draft, [column.name for column in columns])
                self._tables[name] = self.enter_context(table)
        self._points = None
        if geojson:
            points = GeoJsonFile(outputs.draft(folder / "contacts.geojson"), [])
            self._points = self.enter_context(points)
        self._writer = self.enter_context(ThreadPoolExecutor(1))

    def write(self, calls: Iterable[Results]) -> None:
        """Writes one call's rows while the engine works on the next."""
        writing = self._writer.submit(lambda: None)
        for results in calls:
            writing.result()
            writing = self._writer.submit(self._write, results)
        writing.result()

    def _write(self, results: Results) -> None:
        for name, table in self._tables.items():
            table.write(results[name].to_polars())
            self.rows[name] += results[name].rows
        self.contact_seconds += float((results.contacts["end"] - results.contacts["start"]).sum())
        if self._points:
            parts = [results.contacts.to_polars(), results.places.to_polars()]
            self._points.write(pl.concat(parts, how="horizontal"))

    def summary(self) -> str:
        others = (f"{rows:,} of {name}" for name, rows in self.rows.items() if name != "contacts")
        return (
            f"{counted(self.rows['contacts'], 'contact')} of {self.contact_seconds:,.0f} s in all\n"
            f"rows: {', '.join(others)}"
        )
