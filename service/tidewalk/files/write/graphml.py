"""Writes the table `pairs` as GraphML, for networkx, igraph, Gephi and the like.

rustworkx has a writer, but it rounds numbers to single precision, which moves a time by minutes.
"""

import html
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from tidewalk.core.text import printable
from tidewalk.files.write.tables import TableFile

_EDGE_TYPES = {
    "window": "double",
    "contacts": "long",
    "seconds": "double",
    "both_present_seconds": "double",
    "weight": "double",
}


class GraphMlFile(TableFile):
    """One graph, with an edge for each row. Its `weight` is the row's `seconds`."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        super().__init__(path, columns)
        self._nodes: set[str] = set()
        self._write_lines(
            '<?xml version="1.0" encoding="UTF-8"?>',
            '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
            _key("node", "label", "string"),
            *(_key("edge", name, kind) for name, kind in _EDGE_TYPES.items()),
            '<graph edgedefault="undirected">',
        )

    def write(self, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        rows = rows.with_columns(pl.col("a", "b").cast(pl.String), weight="seconds")
        names = pl.concat([rows["a"], rows["b"]]).unique(maintain_order=True)
        # XML cannot hold control characters.
        quoted = {name: html.escape(printable(name)) for name in names}
        new = [text for text in quoted.values() if text not in self._nodes]
        self._nodes.update(new)
        self._write_lines(*(f'<node id="{n}"><data key="label">{n}</data></node>' for n in new))
        ends = (pl.col(end).replace_strict(quoted) for end in "ab")
        values = (pl.format(f'<data key="{name}">{{}}</data>', name) for name in _EDGE_TYPES)
        data = pl.concat_str(values, ignore_nulls=True)
        edge = pl.format('<edge source="{}" target="{}">{}</edge>', *ends, data)
        self._write_lines(rows.select(edge.str.join("\n")).item())

    def _finish(self) -> None:
        self._write_lines("</graph>", "</graphml>")

    def _write_lines(self, *lines: str) -> None:
        self._file.writelines(f"{line}\n".encode() for line in lines)


def _key(owner: str, name: str, kind: str) -> str:
    return f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>'
