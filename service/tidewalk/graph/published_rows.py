"""What a subscriber knows of a graph: the vectors and ranks last published for each slot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.lists import grown
from tidewalk.graph.arrays import Floats, Ints, Vectors
from tidewalk.graph.options import GraphOptions


class PublishedRows:
    """A zero vector or rank means that none has been published.

    The service answers queries from a subclass, so that it needs no second copy.
    """

    def __init__(self, options: GraphOptions) -> None:
        self.options = options
        link_width = 2 * options.dimensions + 1
        widths = [options.dimensions, *([link_width, link_width] if options.link_vectors else [])]
        # The vectors, and with `link_vectors` the queries and candidates.
        self.tables = [np.zeros((0, width), np.float32) for width in widths]
        self.degrees, self.ranks = np.zeros(0, np.int32), np.zeros(0)

    def reserve(self, slot_count: int) -> None:
        self.tables = [grown(table, slot_count) for table in self.tables]
        self.degrees, self.ranks = grown(self.degrees, slot_count), grown(self.ranks, slot_count)

    def put_vectors(
        self, slots: Ints, nodes: NDArray[Any], rows: list[Vectors], moved: Vectors
    ) -> None:
        for table, new in zip(self.tables, rows, strict=True):
            table[slots] = new

    def put_ranks(self, slots: Ints, nodes: NDArray[Any], degrees: Ints, ranks: Floats) -> None:
        self.degrees[slots], self.ranks[slots] = degrees, ranks

    def erase(self, slots: Ints) -> None:
        by_slot: list[NDArray[Any]] = [*self.tables, self.degrees, self.ranks]
        for rows in by_slot:
            rows[slots] = 0
