"""Finds the nodes of one kind without reading every id."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.lists import grown
from tidewalk.errors import InputError
from tidewalk.graph.kinds import kind_of


class KindIndex:
    """Holds a 64-bit hash of each slot's kind, so that kinds that come and go leave nothing."""

    def __init__(self) -> None:
        self._hashes = np.zeros(0, np.int64)

    def note(self, slots: NDArray[Any], nodes: NDArray[Any] | list[str]) -> None:
        if len(slots):
            self._hashes = grown(self._hashes, slots.max() + 1)
            numeric = isinstance(nodes, np.ndarray) and nodes.dtype != object
            self._hashes[slots] = hash(None) if numeric else [hash(kind_of(n)) for n in nodes]

    def among(self, slots: NDArray[Any], kind: str | None) -> NDArray[Any]:
        """Return those of these slots that have this kind, or all of them for None."""
        return slots if kind is None else slots[self._hashes[slots] == hash(kind)]


def checked_kind(kind: str | None, kinds: tuple[str, str] | None) -> str | None:
    if kinds and kind is not None and kind not in kinds:
        raise InputError(f"kind is {' or '.join(dict.fromkeys(kinds))}, not {kind!r}")
    return kind


def linkable_kind(node: object, kind: str | None, kinds: tuple[str, str] | None) -> str | None:
    """Return the kind to suggest to a node: the one asked for, or else that of the other end."""
    if kinds and kind is None:
        return kinds[kind_of(node) == kinds[0]]
    return checked_kind(kind, kinds)
