"""Tells the two ends of an edge apart by their kinds, so that user 7 is not item 7."""

from typing import Any

import numpy as np

from tidewalk.core.ids import is_id
from tidewalk.graph.changes import ABOUT_NODE, Changes


def kind_of(node: object) -> str | None:
    """Return the text before the first colon of an id, or None if it has no colon."""
    kind, colon, _ = str(node).partition(":")
    return kind if colon else None


def with_kinds(changes: Changes, kinds: tuple[str, str]) -> Changes:
    """Put each end's kind before its ids. A row about a node has the full id already."""
    about_node = ABOUT_NODE[changes.op].tolist()

    def full_ids(kind: str, column: Any) -> list[Any]:
        rows = zip(np.array(column, object).tolist(), about_node, strict=True)
        # What is no id stays as it is, and is refused when it is looked up.
        return [f"{kind}:{name}" if is_id(name) and not full else name for name, full in rows]

    return changes._replace(
        source=full_ids(kinds[0], changes.source), target=full_ids(kinds[1], changes.target)
    )


def kindless_nodes(changes: Changes, kinds: tuple[str, str] | None) -> list[tuple[int, str]]:
    """Return the rows about a node whose id lacks its kind, each with the reason."""
    if not kinds or not len(rows := np.flatnonzero(ABOUT_NODE[changes.op])):
        return []
    nodes = np.array(changes.source, object)[rows]
    return [
        (row, f"a node is named with its kind, such as '{kinds[0]}:7', and {node!r} is not")
        for row, node in zip(rows.tolist(), nodes.tolist(), strict=True)
        if kind_of(node) not in kinds
    ]
