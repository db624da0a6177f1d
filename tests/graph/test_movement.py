from types import SimpleNamespace

import numpy as np
import pytest

from tidewalk import EvolvingGraph
from tidewalk.errors import InputError
from tidewalk.graph import queries
from tidewalk.graph.embedding.movement import Movement


def distance(a, b):
    return float(1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def vectors_of(graph):
    return dict(zip(*graph.vector_table(), strict=True))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, time=lambda: clock.now)
    monkeypatch.setattr(queries, "time", clock)
    return clock


@pytest.fixture
def graph(communities, clock):
    graph = EvolvingGraph(dimensions=16, walks_per_node=20)
    graph.add_edges(communities)
    graph.refresh()
    return graph


def test_moved_most_covers_its_span_whatever_came_later(graph, clock):
    assert graph.moved_most() == []
    before = vectors_of(graph)
    for edges in ([(0, node) for node in range(190, 200)], [(0, 189)], [(500, 501)]):
        clock.now += 600
        graph.add_edges(edges)
        graph.refresh()
    turns = {node: distance(vector, graph.vector(node)) for node, vector in before.items()}
    expected = dict(sorted(turns.items(), key=lambda pair: -pair[1])[:4])
    assert dict(graph.moved_most(4)) == pytest.approx(expected, abs=1e-5)
    assert graph.moved_most(1)[0][0] == 0
    assert 0 < dict(graph.moved_most(300, within="15m"))[0] < turns[0]
    assert graph.moved_most(within=60) == []
    graph.delete_nodes([0])
    assert graph.moved_most(1)[0][0] != 0
    clock.now += 3601
    assert graph.moved_most() == []


@pytest.mark.parametrize(
    ("within", "fault"), [("2h", "raise movement_history"), (-1, "from 0"), ("soon", "duration")]
)
def test_a_span_that_cannot_be_answered_is_refused(graph, within, fault):
    with pytest.raises(InputError, match=fault):
        graph.moved_most(within=within)


def test_a_span_is_never_cut_short_and_is_rounded_up_by_under_half_the_history():
    def pointing(second):
        return np.array([[np.cos(second / 1000), np.sin(second / 1000)]], np.float32)

    movement, slots = Movement(history=600, dimensions=2), np.zeros(1, np.int32)
    for now in range(1, 3000):
        movement.begin(now)
        movement.note(slots, pointing(now - 1))
        for within in (60, 600) if now % 37 == 0 else ():
            (turn,) = movement.distances(now, within, pointing(now))[1]
            covered = 1000 * 2 * np.arcsin(np.sqrt(turn / 2))
            assert min(within, now) - 0.5 < covered < within + 300


def test_nodes_that_come_and_go_leave_the_movement_of_others_as_it_is():
    movement, vectors = Movement(history=600, dimensions=2), np.eye(2, dtype=np.float32)
    for _ in range(100):
        movement.begin(0)
        movement.note(np.array([0, 1]), vectors)
        movement.forget(np.array([0]))
    slots, distances = movement.distances(0, 600, vectors[::-1])
    assert (slots.tolist(), distances.tolist()) == ([1], [pytest.approx(1)])


def test_each_update_says_how_far_the_vector_is_from_the_one_published_before(graph):
    first = graph.take_updates()
    assert np.isnan(first.moved).all()
    published = dict(zip(first.nodes, first.vectors, strict=True))
    for other in range(190, 196):
        graph.add_edges([(0, other)])
        graph.refresh()
        news = graph.take_updates()
        assert len(news.nodes)
        for node, vector, moved in zip(news.nodes, news.vectors, news.moved, strict=True):
            assert moved == pytest.approx(distance(published[node], vector), abs=1e-6)
            published[node] = vector
