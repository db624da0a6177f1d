"""Writes the table `pairs` as GraphML, for networkx, igraph, Gephi and the like."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
import rustworkx as rx

from tidewalk.core.text import printable
from tidewalk.files.write.tables import TableFile

_RX: Any = rx  # its type stubs lack GraphML's keys
_KEYS = [
    _RX.GraphMLKey(
        name, getattr(_RX.GraphMLDomain, owner), name, getattr(_RX.GraphMLType, kind), None
    )
    for owner, kind, names in (
        ("Node", "String", ["label"]),
        ("Edge", "Long", ["contacts"]),
        ("Edge", "Double", ["window", "seconds", "both_present_seconds", "weight"]),
    )
    for name in names
]


class GraphMlFile(TableFile):
    """One graph, with an edge for each row. Its `weight` is the row's `seconds`."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        super().__init__(path, columns)
        self._graph: rx.PyGraph[dict[str, str], dict[str, float]] = rx.PyGraph()
        self._nodes: dict[str, int] = {}

    def write(self, rows: pl.DataFrame) -> None:
        for row in rows.with_columns(weight="seconds").iter_rows(named=True):
            ends = [self._node(str(row.pop(end))) for end in "ab"]
            known = {name: value for name, value in row.items() if value is not None}
            self._graph.add_edge(ends[0], ends[1], known)

    def _node(self, name: str) -> int:
        if name not in self._nodes:
            shown = printable(name)  # XML cannot hold control characters
            self._nodes[name] = self._graph.add_node({"id": shown, "label": shown})
        return self._nodes[name]

    def _finish(self) -> None:
        # The keys that rustworkx would infer have single precision, too little for a time.
        rx.write_graphml(self._graph, str(self.path), _KEYS)
