"""Rewrites workbooks and documents as plain tables, within limits."""

import csv
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import polars as pl

from tidewalk.errors import InputError, LimitError
from tidewalk.files.read.layouts import Layout
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.text import File
from tidewalk.files.read.times import time_parser
from tidewalk.files.words import listing

MAX_DOCUMENT_CHARACTERS = 250_000_000  # of JSON and GPX, which are read whole
MAX_MEMBERS, MAX_RATIO, ANY_RATIO_BYTES = 100_000, 100, 50_000_000
MAX_SHEET_ROWS, MAX_CELLS = 2**20, 50_000_000


def sheet_as_table(file: File, wanted: str | None, out: Path, tell: Callable[[str], None]) -> File:
    """Rewrite a workbook's sheet of that name, or else its fullest, with tabs between cells."""
    import openpyxl

    sizes, cells = {}, 0
    try:
        with file.open_bytes() as packed:
            checked_zip(packed, file.size)
            book = openpyxl.load_workbook(packed, read_only=True, data_only=True)
            for number, sheet in enumerate(s for s in book if wanted in (None, s.title)):
                sheet.reset_dimensions()  # some writers state them wrongly
                with (out / str(number)).open("w", encoding="utf-8", newline="") as table:
                    for line, row in enumerate(sheet.values):
                        if (cells := cells + len(row)) > MAX_CELLS or line >= MAX_SHEET_ROWS:
                            raise LimitError(f"has over {MAX_CELLS:,} cells or 2^20 rows")
                        csv.writer(table, "excel-tab").writerow(map(_cell_text, row))
                    sizes[sheet.title] = table.tell(), Path(table.name)
    except LimitError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError(f"is no workbook that can be read: {error}") from error
    if not sizes:
        raise InputError(f"has no sheet {wanted!r}, only {listing(book.sheetnames)}")
    title = max(sizes, key=sizes.__getitem__)
    if others := [other for other, (size, _) in sizes.items() if size and other != title]:
        tell(f"read the sheet {title} and left out {listing(others)}; --sheet chooses another")
    return file.written_to(sizes[title][1])


def json_document(file: File) -> Any:
    with file.open() as (lines, _):
        text = _whole(lines)
    try:
        return json.loads(text.removeprefix("\ufeff"), parse_constant=str)
    except ValueError as error:
        raise InputError(f"is neither JSON nor JSON Lines: {error}") from error


def json_records(document: Any) -> list[Any]:
    """Return a JSON document's records: itself if an array, or else its one array of objects."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    arrays = {k: v for k, v in document.items() if isinstance(v, list) and dict in map(type, v)}
    if len(keys := [key for key in arrays if key != "nodes"]) > 1:  # as in networkx's node-link
        raise InputError(f"has several arrays of records ({listing(keys)}); save one by itself")
    return arrays[keys[0]] if keys else [document]


def node_link(document: Any, links: list[Any]) -> tuple[Layout | None, list[Any]]:
    """The layout of a graph in networkx's node-link form, and records for its isolated nodes."""
    if not (isinstance(document, dict) and isinstance(nodes := document.get("nodes"), list)):
        return None, []
    directions = {"True": "directed", "False": "symmetric"}
    layout = Layout("node-link", direction=directions.get(str(document.get("directed")), ""))
    ids = {str(node["id"]): node["id"] for node in nodes if isinstance(node, dict) and "id" in node}
    links = [link for link in links if isinstance(link, dict)]
    ends = {str(link.get(end)) for link in links for end in ("source", "target")}
    if not (ends and ends <= ids.keys()):  # as where links count places in the list of nodes
        return layout, []
    # The first link lends its time, if links have one.
    blank = links[0] | {"source": None, "target": None, "op": "add_node"}
    return layout, [blank | {"node": node} for name, node in ids.items() if name not in ends]


def gpx_records(file: File) -> list[Any]:
    """Return the track points. They are one object's, unless tracks overlap in time."""
    with file.open() as (lines, _):
        text = _whole(lines.buffer)  # XML names its own encoding
    if b"<!ENTITY" in text:
        raise LimitError("declares entities, which may grow without end")
    try:
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"is not well-formed GPX: {error}") from error
    points = [
        {"track": str(number), "name": track.findtext("{*}name"), "time": point.findtext("{*}time")}
        | point.attrib
        for number, track in enumerate(root.iterfind("{*}trk"))
        for point in track.iterfind(".//{*}trkpt")
    ]
    if not points:
        raise InputError("has no tracks; routes and waypoints say nothing of movement")
    rows = pl.DataFrame(points, dict.fromkeys(["track", "name", "time", "lat", "lon"], pl.String))
    seconds = time_parser(rows["time"], ReadOptions(), ".", lambda: True)(rows["time"])
    tracks = rows.with_columns(time=seconds).drop_nulls("time").group_by("track", "name")
    spans = tracks.agg(start=pl.min("time"), end=pl.max("time")).sort("start")
    overlaps = pl.col("start") < pl.col("end").cum_max().shift()
    if len(spans.filter(overlaps.over("name"))):
        raise InputError("has tracks that overlap in time; give each object's a name of its own")
    name = pl.coalesce("name" if len(spans.filter(overlaps)) else None, pl.lit(file.label))
    return rows.with_columns(name=name).drop("track").to_dicts()


def as_json_lines(file: File, records: list[Any], out: Path) -> File:
    with (path := out / "records").open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(record) + "\n" for record in records)
    return file.written_to(path)


def _whole(stream: Any) -> Any:
    if len(text := stream.read(MAX_DOCUMENT_CHARACTERS + 1)) > MAX_DOCUMENT_CHARACTERS:
        raise LimitError(f"has over {MAX_DOCUMENT_CHARACTERS:,} characters; save it as CSV")
    return text


def checked_zip(packed: IO[bytes], size: int) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(packed)
    sizes = [member.file_size for member in archive.infolist()]
    most_bytes = max(ANY_RATIO_BYTES, MAX_RATIO * size)
    if len(sizes) > MAX_MEMBERS or sum(sizes) > most_bytes:
        raise LimitError(
            f"unpacks to over {MAX_RATIO} times its size, or to over {MAX_MEMBERS:,} files"
        )
    return archive


def _cell_text(value: Any) -> str:
    """A date has no midnight, so that a column of times of day can be joined to it."""
    text = "" if value is None else str(value).replace("\n", " ")
    return text if isinstance(value, str) else text.removesuffix(" 00:00:00")
