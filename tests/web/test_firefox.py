"""Each view of the dashboard in Firefox. All other tests of it run in Chromium."""

import networkx as nx
import pytest

from tests.site import eventually
from tests.web.conftest import MARKUP, contacts_among, counts_of, friendships, wanderers
from tests.web.firefox import ENTER, ESCAPE, RIGHT, running_firefox
from tests.web.looking import BRIGHT_PIXELS


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with running_firefox(tmp_path_factory.mktemp("firefox")) as firefox:
        yield firefox


@pytest.fixture
def firefox(session):
    yield session
    assert session.evaluate("() => faults") == []


def test_a_space_is_drawn_and_follows_the_pointer_and_the_keyboard(service, firefox):
    graph = contacts_among(wanderers()[-1])
    firefox.open(f"{service.urls[0]}/#network={service.space}")
    counts = list(map(str, counts_of(graph)))
    eventually(lambda: firefox.texts(".trends strong") == counts, lambda: firefox.texts("body"))
    pixels = eventually(lambda: firefox.evaluate(BRIGHT_PIXELS))
    firefox.click_canvas(*pixels[len(pixels) // 2])
    (chosen,) = eventually(lambda: firefox.texts(".subject"))
    firefox.wait_for(".details", "Degree")
    assert set(graph[chosen]) <= set(firefox.texts(".chips a"))
    firefox.type(".subject", ESCAPE)
    eventually(lambda: not firefox.texts(".details"))
    middle = firefox.texts(".place")
    firefox.type(".stage canvas", RIGHT * 5)
    eventually(lambda: firefox.texts(".place") != middle)


def test_a_graph_is_drawn_ranked_and_searched(service, firefox):
    firefox.open(f"{service.urls[1]}/#network={service.graph}")
    ranks = nx.pagerank(friendships())
    assert eventually(lambda: firefox.texts(".ranking .id"))[0] == max(ranks, key=ranks.get)
    eventually(lambda: len(firefox.evaluate(BRIGHT_PIXELS)) > len(ranks))
    firefox.type("[role=search] input", MARKUP + ENTER)
    firefox.wait_for(".subject", MARKUP)
    eventually(lambda: firefox.texts(".similar .id"))
    assert firefox.texts("main img") == []


def test_operations_has_its_charts_workers_and_halt(service, firefox):
    firefox.open(service.urls[0])
    firefox.click("nav a[href='#operations']")
    firefox.wait_for(".banner.halted", f"tidewalk skip {service.halted}")
    firefox.wait_for(".rejects", "not valid JSON")
    assert len(firefox.texts(".workers .badge")) == 2
    eventually(lambda: len(firefox.texts(".health canvas")) == 10)
