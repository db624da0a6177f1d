"""Makes the picture of a graph: a sample of its nodes, and which of them are similar."""

import math
import time
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.graph.published import Published
from tidewalk.web.graph_questions import published
from tidewalk.web.pictures import (
    LEADERS,
    MAX_SHARE,
    MAX_SHOWN,
    Drawing,
    Meter,
    Picture,
    shared_picture,
)
from tidewalk.web.questions import Subject, in_thread, scores

_LEAST_PAUSE = 1.0  # seconds between two pictures
_LANDMARKS = 1000
_NEAREST_LANDMARKS = 6
_BLOCK = 500  # rows whose similarities to the landmarks fit in the cache


async def picture(subject: Subject, asked: Drawing) -> Annotated[bytes, Picture]:
    """What the dashboard draws. Its form may change with any release."""
    share = asked.share_of(subject)

    async def draw(meter: Meter) -> Picture:
        return await in_thread(meter.run, _draw_graph, published(subject), share)

    return await shared_picture(subject, "graph", share, draw, _pause)


def _pause(drawn: Picture, cost: float) -> float:
    return max(cost / MAX_SHARE, _LEAST_PAUSE)


def _draw_graph(known: Published, share: float) -> Picture:
    """Describe a sample of the graph for the browser to lay out.

    It places the first nodes, the landmarks, and then puts each other node beside its nearest ones.
    """
    sample = known.sample(math.ceil(MAX_SHOWN * share))
    landmarks = sample.directions[: max(int(_LANDMARKS * share), _NEAREST_LANDMARKS + 1)]
    nearest, cosines = _nearest_landmarks(sample.directions, landmarks)
    return {
        "time": time.time(),
        "nodes": sample.nodes,
        "landmarks": len(landmarks),
        "nearest": nearest,
        "cosines": cosines.round(2),
        "rank": (sample.pagerank * sample.out_of).round(2),
        "node_count": sample.out_of,
        "leaders": {
            "pagerank": scores(known.leaders("pagerank", LEADERS)),
            "degree": scores(known.leaders("degree", LEADERS)),
        },
    }


def _nearest_landmarks(
    directions: NDArray[np.float32], landmarks: NDArray[np.float32]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Find each node's most similar landmarks other than itself, and their cosines."""
    shape = len(directions), min(_NEAREST_LANDMARKS, max(len(landmarks) - 1, 0))
    nearest, cosines = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    for start in range(0, len(directions), _BLOCK):
        block = directions[start : start + _BLOCK] @ landmarks.T
        np.fill_diagonal(block[:, start:], -2)
        rows = np.arange(len(block))
        for rank in range(shape[1]):
            best = block.argmax(axis=1)
            nearest[start + rows, rank], cosines[start + rows, rank] = best, block[rows, best]
            block[rows, best] = -2
    return nearest, cosines
