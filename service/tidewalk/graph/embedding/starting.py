"""Gives a new node its first vector and context, near to where training will take them."""

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import kernel
from tidewalk.core.lists import bounds
from tidewalk.core.pieces import pieces
from tidewalk.graph.arrays import Ints, Vectors
from tidewalk.graph.embedding.skipgram import Model
from tidewalk.graph.topology.adjacency import Adjacency

_RANDOM_LENGTH = 1.5
_KEPT_AMONG_NEIGHBOURS = 0.25  # the share of its random rows that a node with neighbours keeps
_ROWS_AT_A_TIME = 1024


def randomise(model: Model, slots: Ints, dimensions: int, generator: np.random.Generator) -> None:
    """Give each slot a random vector, and the same as its context."""
    for piece in pieces(len(slots), _ROWS_AT_A_TIME):
        rows = slots[piece]
        noise = generator.random((len(rows), dimensions), np.float32)
        noise -= 0.5
        noise *= _RANDOM_LENGTH * (12 / dimensions) ** 0.5
        model.vectors[rows, :dimensions] = model.contexts[rows, :dimensions] = noise


@kernel
def start_among_neighbours(
    graph: Adjacency, slots: Ints, has_vector: NDArray[np.bool_], model: Model, usual: Vectors
) -> None:
    """Move each slot's random rows to the mean of its neighbours that have a vector by then.

    A slot without any goes to the two rows of `usual`.
    """
    vectors, contexts, arcs = model.vectors, model.contexts, graph.arcs.items
    for slot in slots:
        lists, count = (bounds(graph.arcs, 2 * slot), bounds(graph.arcs, 2 * slot + 1)), 0
        for start, end in lists:
            for arc in range(start, end):
                count += has_vector[arcs[arc]["node"]]
        kept = _KEPT_AMONG_NEIGHBOURS if count else 1.0
        for column in range(vectors.shape[1]):
            vectors[slot, column] = kept * vectors[slot, column] + (count == 0) * usual[0, column]
            contexts[slot, column] = kept * contexts[slot, column] + (count == 0) * usual[1, column]
        for start, end in lists:
            for arc in range(start, end):
                node = arcs[arc]["node"]
                for column in range(vectors.shape[1] if has_vector[node] else 0):
                    vectors[slot, column] += vectors[node, column] / count
                    contexts[slot, column] += contexts[node, column] / count
        has_vector[slot] = True
