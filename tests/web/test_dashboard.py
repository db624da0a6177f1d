"""The dashboard in headless Chromium, against running workers."""

import re
import time
from urllib.parse import quote, urlsplit

import networkx as nx
import pytest
from playwright.sync_api import expect

from tests.web.client import get, ranking
from tests.web.conftest import MARKUP, START, contacts_among, friendships, wanderers
from tests.web.looking import drawn_pixels, figure, go_back_to, point_at_start_of, press, search


def test_a_space_shows_its_objects_leaders_and_counts(service, page):
    graph = contacts_among(wanderers()[-1])
    page.goto(f"{service.urls[0]}/#network={service.space}")
    expect(page.locator(".caption")).to_contain_text("41 objects · contact within 50 m")
    expect(figure(page, "Contacts")).to_have_text(str(graph.number_of_edges()))
    expect(figure(page, "Triangles")).to_have_text(str(sum(nx.triangles(graph).values()) // 3))
    page.get_by_label("Measure").select_option("triangles")
    most = max(nx.triangles(graph).values())
    expect(page.locator(".ranking .value").first).to_have_text(str(most))


def test_a_click_on_an_object_shows_its_neighbours(service, page):
    page.goto(f"{service.urls[1]}/#network={service.space}")
    pixels = drawn_pixels(page, service.site)
    x, y = pixels[len(pixels) // 2]
    page.locator(".stage canvas").click(position={"x": x, "y": y})
    neighbours = contacts_among(wanderers()[-1])[page.locator(".subject").inner_text()]
    chips = page.locator(".chips").first.locator("a")
    expect(chips).to_have_count(len(neighbours))
    assert set(chips.all_inner_texts()) == set(neighbours)
    page.get_by_label("Close").click()
    expect(page.locator(".leaders")).to_be_visible()


def test_a_crowd_is_sampled_and_says_so(service, page):
    page.goto(f"{service.urls[0]}/#network={service.crowd}")
    expect(page.locator(".caption")).to_contain_text("10,404 objects")
    expect(page.locator(".sampled")).to_contain_text("10,000")
    assert len(drawn_pixels(page, service.site)) > 10_000
    search(page, "0-0")  # a corner, which the sample leaves out
    expect(page.locator(".chips").first).to_have_text("1-0")


def test_a_graph_shows_its_leaders_and_the_nearest_of_a_node_searched_for(service, page):
    page.goto(f"{service.urls[0]}/#network={service.graph}")
    ranks = nx.pagerank(friendships())
    expect(page.locator(".ranking .id").first).to_have_text(max(ranks, key=ranks.get))
    assert len(drawn_pixels(page, service.site)) > len(ranks)
    search(page, "a/b/../c")
    similar = get(service.urls[0], f"/api/graphs/{service.graph}/similar", node="a/b/../c", count=8)
    expect(page.locator(".similar .id")).to_have_text(list(ranking(similar.json)))
    search(page, "nobody")
    expect(page.locator(".details")).to_contain_text("there is no node 'nobody'")


def test_a_graph_shows_a_node_s_likely_links_and_any_centrality(service, page):
    page.goto(f"{service.urls[0]}/#network={service.graph}&node=33")
    likely = get(service.urls[0], f"/api/graphs/{service.graph}/likely-links", node="33", count=5)
    expect(page.locator(".likely .id")).to_have_text(list(ranking(likely.json)))
    page.get_by_label("Close").click()
    page.get_by_label("Measure").select_option("betweenness")
    graph = friendships()
    graph.add_node("bare")
    most = max(nx.betweenness_centrality(graph).values())
    expect(page.locator(".ranking .value").first).to_have_text(f"{most:.3}")


def test_a_graph_can_be_paused_and_goes_back_to_the_first_picture_that_the_page_had(service, page):
    page.goto(f"{service.urls[0]}/#network={service.graph}")
    shown = page.locator(".caption time")
    press(page, "Pause")
    expect(shown).to_contain_text("earlier")
    paused, first = shown.inner_text(), page.locator(".timeline span").first.get_attribute("title")
    expect(page.locator(".timeline span").last).not_to_have_attribute("title", paused[9:])
    expect(shown).to_have_text(paused)
    press(page, "Latest")
    expect(shown).to_contain_text("now")
    go_back_to(page, 0)
    expect(shown).to_have_text(f"earlier, {first}")


def test_charts_start_with_the_time_before_the_page_was_opened(service, page):
    url, name = service.urls[0], service.graph

    def earliest():
        statuses = get(url, "/dashboard/statuses.json").json
        return min((each["reported_at"] for each in statuses if each["name"] == name), default=None)

    before = service.site.wait(earliest)
    service.site.wait(lambda: time.time() > before + 3)
    parts = {f"network={name}": ".network", "operations": f".health:has-text('{name}')"}
    for address, part in parts.items():
        page.goto("about:blank")
        opened = time.time()
        page.goto(f"{url}/#{address}")
        chart = page.locator(f"{part} .trend").first

        def seconds_before_opening(chart=chart, opened=opened):
            page.mouse.move(0, 0)
            point_at_start_of(chart)
            if shown := re.search(r"(\d\d):(\d\d):(\d\d)", chart.locator(".note").inner_text()):
                hours, minutes, seconds = map(int, shown.groups())
                return 2 < (opened - 3600 * hours - 60 * minutes - seconds) % 86_400 < 400
            return False

        assert service.site.wait(seconds_before_opening, 30)


def test_an_unknown_network_is_said_to_be_so_and_shows_no_figures(service, page):
    page.goto(f"{service.urls[0]}/#network={quote(MARKUP)}")
    expect(page.get_by_role("alert")).to_contain_text(f"There is no network named “{MARKUP}”")
    assert page.locator(".stage, .trend, nav [aria-current], main img").count() == 0
    page.get_by_role("alert").get_by_role("link", name=service.space).click()
    expect(page.locator(".caption h1")).to_have_text(service.space)


def test_markup_in_an_id_is_shown_as_text(service, page):
    for network in (service.graph, service.space):
        page.goto(f"{service.urls[0]}/#network={network}")
        expect(page.locator(".caption h1")).to_have_text(network)
        search(page, MARKUP)
        expect(page.locator(".details h3").first).to_be_visible()
        expect(page.locator(".subject")).to_have_text(MARKUP)
        assert page.locator("main img").count() == 0


def test_operations_shows_owners_rejects_and_a_halt(service, page):
    page.goto(f"{service.urls[0]}/#operations")
    expect(page.locator(".health")).to_have_count(5)
    for worker in service.site.workers:
        expect(page.locator(".workers")).to_contain_text(f":{worker.process.pid}")
    (rejected,) = service.site.read(service.graph, "rejected")
    expect(page.locator(".rejects")).to_contain_text(rejected["reason"])
    expect(page.locator(".banner.halted")).to_contain_text(f"tidewalk skip {service.halted}")


def test_empty_and_halted_networks_say_what_to_do(service, page):
    page.goto(f"{service.urls[0]}/#network={service.empty}")
    expect(page.locator(".notice")).to_contain_text(f"tidewalk.{service.empty}.pings")
    page.get_by_role("link", name=service.halted).click()
    expect(page.locator(".notice pre")).to_have_text(f"tidewalk skip {service.halted}")


@pytest.mark.parametrize("width", [360, 900])
def test_no_view_is_wider_than_the_window_or_loads_anything_from_elsewhere(service, page, width):
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    page.set_viewport_size({"width": width, "height": 700})
    for address, part in (
        (f"network={service.space}&node=0", ".details h3"),
        (f"network={service.graph}", ".ranking li"),
        ("operations", ".health"),
    ):
        page.goto(f"{service.urls[0]}/#{address}")
        expect(page.locator(part).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert hosts == {urlsplit(service.urls[0]).netloc}


def test_a_page_out_of_sight_asks_nothing_until_it_is_back(service, page):
    def set_hidden(hidden):
        page.evaluate(
            """value => {
              Object.defineProperty(document, "hidden", { value, configurable: true });
              document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
            }""",
            hidden,
        )

    page.goto(f"{service.urls[0]}/#network={service.space}")
    expect(page.locator(".caption")).to_be_visible()
    set_hidden(True)
    page.wait_for_timeout(300)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.wait_for_timeout(1500)
    assert not requests
    with page.expect_request(re.compile("picture")):
        set_hidden(False)


def test_the_page_follows_the_stream_and_says_when_its_worker_is_gone(site, page):
    name = site.space(motion="hold")
    worker = site.start()
    page.goto(worker.url)
    site.wait_status(name, phase="running")
    expect(page.locator(".notice h2")).to_have_text("No pings yet")
    pings = [{"id": x, "time": START, "x": x, "y": 0} for x in range(3)]
    site.send(name, [*pings, {"watermark": START + 1}])
    expect(page.locator(".caption")).to_contain_text("3 objects")
    expect(page.locator(".notice")).to_have_count(0)

    worker.kill()
    expect(page.get_by_role("alert")).to_contain_text("Disconnected")
    site.start("--http-port", str(urlsplit(worker.url).port))
    expect(page.locator("header .badge")).to_have_text("live")
