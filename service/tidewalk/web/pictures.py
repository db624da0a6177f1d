"""Makes the data that the dashboard draws. Viewers share each picture, to save CPU time."""

import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, get_args

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.graph.published import Published
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.queries import Snapshot
from tidewalk.web.graph_questions import published
from tidewalk.web.questions import Parameters, Subject, in_thread, scores, to_json
from tidewalk.web.space_questions import LeaderMeasure, table_scores

MAX_SHOWN = 10_000
MAX_SHARE = 0.03  # of one core

_SPACE_SECONDS, _GRAPH_SECONDS = 0.25, 1.0  # the least time between two pictures
_LEADERS = 10
_LANDMARKS = 1000
_NEAREST_LANDMARKS = 6
_BLOCK = 500  # rows whose similarities to the landmarks fit in the cache

Picture = dict[str, Any]


class _Meter:
    """Adds up the CPU time of work in several threads."""

    seconds = 0.0

    def run(self, work: Callable[..., Any], *arguments: Any) -> Any:
        started = time.thread_time()
        result = work(*arguments)
        self.seconds += time.thread_time() - started
        return result


async def picture(subject: Subject, asked: Parameters) -> Annotated[bytes, Picture]:
    """What the dashboard draws. Its form may change with any release."""
    is_graph = subject.name in subject.worker.settings.graphs
    draw: Callable[[Subject, _Meter], Awaitable[Picture]] = _graph if is_graph else _space
    async with subject.drawing:
        if time.monotonic() >= subject.picture_until:
            meter = _Meter()
            drawn = await draw(subject, meter)
            body = await in_thread(meter.run, to_json, drawn)
            pause = max(meter.seconds / MAX_SHARE, _GRAPH_SECONDS if is_graph else _SPACE_SECONDS)
            subject.picture = b'{"seconds":%.3f,"picture":%b}' % (pause, body)
            subject.picture_until = time.monotonic() + pause
        return subject.picture


async def _space(subject: Subject, meter: _Meter) -> Picture:
    copied = await subject.ask(lambda space: meter.run(_copy_space, space))
    drawn: Picture = await in_thread(meter.run, _draw_space, *copied)
    return drawn | {"radius": subject.worker.settings.spaces[subject.name].radius}


def _copy_space(space: ProximityNetwork) -> tuple[Snapshot, Picture]:
    measures = [each for each in get_args(LeaderMeasure) if each != "component_size"]
    leaders = {measure: table_scores(space.leaders(measure, _LEADERS)) for measure in measures}
    rest = {"leaders": leaders, "geographic": space.coordinates == "geographic"}
    return space.snapshot(MAX_SHOWN), rest


def _draw_space(snapshot: Snapshot, rest: Picture) -> Picture:
    objects, nodes = snapshot.objects, snapshot.objects["node"].tolist()
    place_of = dict(zip(nodes, range(len(nodes)), strict=True))
    (x, y), digits = (("lon", "lat"), 7) if rest["geographic"] else (("x", "y"), 3)
    return rest | {
        "time": snapshot.time,
        "nodes": nodes,
        "x": objects[x].round(digits),
        "y": objects[y].round(digits),
        "component": np.ascontiguousarray(objects["component"]),
        **{
            end: list(map(place_of.get, names.tolist())) for end, names in snapshot.contacts.items()
        },
        "node_count": snapshot.object_count,
        "contact_count": snapshot.contact_count,
    }


async def _graph(subject: Subject, meter: _Meter) -> Picture:
    drawn: Picture = await in_thread(meter.run, _draw_graph, published(subject))
    return drawn


def _draw_graph(known: Published) -> Picture:
    """Describe a sample of the graph for the browser to lay out.

    It places the first nodes, the landmarks, and then puts each other node beside its nearest ones.
    """
    sample = known.sample(MAX_SHOWN)
    nearest, cosines = _nearest_landmarks(sample.directions)
    return {
        "nodes": sample.nodes,
        "landmarks": min(len(sample.nodes), _LANDMARKS),
        "nearest": nearest,
        "cosines": cosines.round(2),
        "rank": (sample.pagerank * sample.out_of).round(2),
        "node_count": sample.out_of,
        "leaders": {
            "pagerank": scores(known.leaders("pagerank", _LEADERS)),
            "degree": scores(known.leaders("degree", _LEADERS)),
        },
    }


def _nearest_landmarks(directions: NDArray[np.float32]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Find each node's most similar landmarks other than itself, and their cosines."""
    landmarks = directions[:_LANDMARKS]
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
