"""Writes a proximity network's tables while its results are being produced."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.locations import Location
from tidewalk.files.words import counted
from tidewalk.files.write.geojson import GeoJsonFile
from tidewalk.files.write.graphml import GraphMlFile
from tidewalk.files.write.outputs import Outputs
from tidewalk.files.write.tables import FORMATS, TableFile
from tidewalk.space.options import SpaceOptions
from tidewalk.space.tables import TABLES, Results

_FORMATS: dict[str, type[TableFile]] = {**FORMATS, "geojson": GeoJsonFile, "graphml": GraphMlFile}


class NetworkFiles:
    """Writes each table that the options ask for to its own file in `folder`, through `outputs`."""

    def __init__(
        self,
        outputs: Outputs,
        folder: Location,
        suffix: str,
        options: SpaceOptions,
        *,
        geojson: bool = False,
        graphml: bool = False,
    ) -> None:
        if graphml and options.every is None:
            raise InputError("--graphml writes the table pairs, which needs --every")
        wanted = dict.fromkeys(TABLES, True) | {
            "triangles": options.triangles,
            "encounters": options.min_duration is not None,
            "pairs": options.every is not None,
        }
        self._rows = Counter({name: 0 for name in wanted if wanted[name]})
        files = [(name, suffix) for name in self._rows]
        files += [
            (name, "geojson") for name in ("contacts", "encounters") if geojson and wanted[name]
        ]
        files += [("pairs", "graphml")] * graphml
        self._drafts = {file: outputs.draft(folder / ".".join(file)) for file in files}
        self._contact_seconds = self._encounter_seconds = 0.0
        self._encountered: set[tuple[Any, Any]] = set()

    def write(self, calls: Iterable[Results]) -> None:
        """Writes one call's rows while the engine works on the next."""
        calls = iter(calls)
        first = next(calls)  # it shows which columns the options give each table
        with ExitStack() as stack:
            files = [
                (name, stack.enter_context(_FORMATS[suffix](draft, list(first[name]))))
                for (name, suffix), draft in self._drafts.items()
            ]
            writer = stack.enter_context(ThreadPoolExecutor(1))
            writing = writer.submit(self._write, first, files)
            for results in calls:
                # To wait for a call without rows would hold the engine back from the next with any.
                if any(results[name].rows for name in self._rows):
                    writing.result()
                    writing = writer.submit(self._write, results, files)
            writing.result()

    def _write(self, results: Results, files: list[tuple[str, TableFile]]) -> None:
        for name, file in files:
            rows = results[name].to_polars()
            if isinstance(file, GeoJsonFile) and "lat" not in rows.columns:
                rows = pl.concat([rows, results.places.to_polars()], how="horizontal")
            file.write(rows)
        self._rows.update({name: results[name].rows for name in self._rows})
        contacts, encounters = results.contacts, results.encounters
        self._contact_seconds += float((contacts["end"] - contacts["start"]).sum())
        self._encounter_seconds += float(encounters["seconds"].sum())
        self._encountered.update(zip(*(encounters[end].tolist() for end in "ab"), strict=True))

    def summary(self) -> str:
        rows = dict(self._rows)
        lines = [
            f"{counted(rows.pop('contacts'), 'contact')} of {self._contact_seconds:,.0f} s in all"
        ]
        if "encounters" in rows:
            found, pairs = counted(rows.pop("encounters"), "encounter"), len(self._encountered)
            seconds = f"{self._encounter_seconds:,.0f} s in all"
            lines.append(f"{found} of {seconds}, between {counted(pairs, 'pair')}")
        others = ", ".join(f"{count:,} of {name}" for name, count in rows.items())
        return "\n".join([*lines, f"rows: {others}"])
