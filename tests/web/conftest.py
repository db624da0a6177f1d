"""Two workers that share a few networks in known states, and a browser."""

import itertools
import math
import random
import shutil
from types import SimpleNamespace

import networkx as nx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import unavailable
from tests.site import Site
from tests.web.client import get

START = 1_700_000_000
SECONDS = 30
RADIUS = 50
MARKUP = '<img src=x onerror="document.title=1">'
AWKWARD_IDS = ("a/b/../c", "..", "x?y=1&z#w", "100% +", "naïve 🌊", " padded ", "007", MARKUP)


def friendships():
    graph = nx.relabel_nodes(nx.karate_club_graph(), str)
    graph.add_edges_from(((name, "0") for name in AWKWARD_IDS), weight=1)
    return graph


def wanderers():
    """Each object's place at each second."""
    chance = random.Random(1)
    names = [*map(str, range(40)), MARKUP]
    starts = {name: complex(chance.uniform(0, 300), chance.uniform(0, 300)) for name in names}
    speeds = {name: complex(chance.uniform(-4, 4), chance.uniform(-4, 4)) for name in names}
    return [
        {name: starts[name] + second * speeds[name] for name in names} for second in range(SECONDS)
    ]


def wandering_pings():
    return [
        {"id": name, "time": START + second, "x": place.real, "y": place.imag}
        for second, places in enumerate(wanderers())
        for name, place in places.items()
    ]


def contacts_among(places):
    graph = nx.empty_graph(places)
    pairs = itertools.combinations(places, 2)
    graph.add_edges_from((a, b) for a, b in pairs if abs(places[a] - places[b]) <= RADIUS)
    return graph


def counts_of(graph):
    """Objects, contacts, triangles and components."""
    components = sum(len(each) > 1 for each in nx.connected_components(graph))
    return [len(graph), graph.size(), sum(nx.triangles(graph).values()) // 3, components]


def pings(time, **places):
    return [{"id": name, "time": time, "x": x, "y": 0} for name, x in places.items()]


def _feed(site, names):
    edges = friendships().edges(data="weight")
    site.send(names.graph, [[{"source": a, "target": b, "weight": w} for a, b, w in edges]])
    site.send(names.graph, [{"op": "add_node", "node": "bare"}, b"not JSON"])
    site.send(names.halted, [[{"source": 0, "target": other} for other in range(1, 9)]])
    site.send(names.space, [*wandering_pings(), {"watermark": START + SECONDS}])
    side = math.isqrt(10_500)
    crowd = [
        {"id": f"{row}-{column}", "time": START, "lat": 1 + row / 2500, "lon": 1 + column / 1000}
        for row, column in itertools.product(range(side), repeat=2)
    ]
    site.send(names.crowd, [crowd[:5000], crowd[5000:], {"watermark": START + 1}])


@pytest.fixture(scope="package")
def service(servers, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), servers.kafka, servers.redis) as site:
        site.configure(checkpoint_seconds=0.2, session_seconds=20)
        service = SimpleNamespace(
            site=site,
            graph=site.graph(),
            halted=site.graph("halted", max_nodes=4),
            space=site.space(radius=RADIUS, motion="hold"),
            crowd=site.space("crowd", motion="hold"),
            empty=site.space("empty"),
        )
        workers = [site.start(), site.start()]
        service.urls = [worker.url for worker in workers]
        names = [*site.settings["graphs"], *site.settings["spaces"]]

        def shared():
            statuses = [site.status(name) for name in names]
            running = all(status.get("phase") == "running" for status in statuses)
            return running and all(any(map(worker.owns, statuses)) for worker in workers)

        site.wait(shared)
        _feed(site, service)
        site.wait_status(service.graph, nodes=len(friendships()) + 1, pending_changes=0, rejected=1)
        site.wait_status(service.space, swept_until=START + SECONDS)
        site.wait_status(service.crowd, swept_until=START + 1)
        site.wait_status(service.halted, phase="halted")
        walks = f"/api/graphs/{service.graph}/walks"
        site.wait(lambda: get(service.urls[0], walks, node="bare").status == 200)
        yield service


@pytest.fixture(scope="module")
def browser():
    """Not kept for longer, since Playwright occupies this thread's event loop."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        unavailable("the dashboard's tests need chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page on which a script's error or a breach of the security policy fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield page
    assert not faults
