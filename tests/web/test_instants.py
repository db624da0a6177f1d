"""A space's present, its settled instant and its losses, over HTTP and in the browser."""

import re
from types import SimpleNamespace

import networkx as nx
import pytest
from playwright.sync_api import expect

from tests.site import Site
from tests.web.client import get, ranking
from tests.web.conftest import (
    MARKUP,
    SECONDS,
    START,
    contacts_among,
    counts_of,
    pings,
    wanderers,
    wandering_pings,
)
from tests.web.looking import cards, drawn_pixels, figure, search
from tests.web.openapi import check_form

NOW, SETTLED = START + SECONDS - 1, START + 10.5
INSTANTS = {False: (NOW, wanderers()[-1]), True: (SETTLED, wanderers()[10])}
CAPTIONS = {False: "now, 2023-11-14 22:13:49 UTC", True: "settled, 2023-11-14 22:13:30 UTC"}

COLOURS_AT = """pixels => {
  const context = document.querySelector(".stage canvas").getContext("2d");
  return pixels.map(([x, y]) => context.getImageData(x, y, 1, 1).data.join());
}"""


@pytest.fixture(scope="module")
def spaces(servers, tmp_path_factory):
    """One worker. The spaces that are not fed here each belong to one test."""
    with Site(tmp_path_factory.mktemp("site"), servers.kafka, servers.redis) as site:
        site.configure(session_seconds=20)
        names = {
            "fleet": site.space("fleet", max_gap=300, motion="hold"),
            "packed": site.space("packed", max_contacts=5),
            "large": site.space("large", max_gap=300),
            "parked": site.space("parked", max_gap=300),
            "lossy": site.space("lossy", max_delay=20),
            "sparse": site.space("sparse"),
        }
        spaces = SimpleNamespace(site=site, url=site.start().url, **names)
        for name in names.values():
            site.wait_status(name, phase="running")
        site.send(spaces.fleet, [wandering_pings(), {"watermark": SETTLED}])
        # One ping each makes no contact, but puts ten objects on one spot of the present.
        newcomers = pings(START + 3, **dict.fromkeys("cdefghijkl", 500))
        pair = [*pings(START, a=0, b=10), *pings(START + 3, a=0, b=10)]
        site.send(spaces.packed, [pair, {"watermark": START + 2}, newcomers])
        site.wait_status(spaces.fleet, swept_until=SETTLED, now=NOW, busy=False)
        site.wait_status(spaces.packed, objects=12, busy=False)
        yield spaces


def ask(spaces, name, question, **parameters):
    response = get(spaces.url, f"/api/spaces/{name}/{question}", **parameters)
    assert response.status == 200, response.text
    check_form(f"/api/spaces/{{network}}/{question}", response.json)
    return response.json.get("picture", response.json)


@pytest.mark.parametrize("asked", [{}, {"settled": "false"}, {"settled": "true"}], ids=str)
def test_each_answer_is_of_the_instant_asked_for_and_names_it(spaces, asked):
    settled = asked.get("settled") == "true"
    time, places = INSTANTS[settled]
    graph = contacts_among(places)
    busiest = max(graph, key=graph.degree)
    node = ask(spaces, spaces.fleet, "node", node=busiest, **asked)
    leaders = ask(spaces, spaces.fleet, "leaders", count=100, **asked)
    central = ask(spaces, spaces.fleet, "centrality", measure="closeness", count=100, **asked)
    picture = ask(spaces, spaces.fleet, "picture", **asked)
    for answer in (node, leaders, central, picture):
        assert (answer["time"], answer["settled"]) == (time, settled)
    assert (set(node["neighbours"]), node["settled_time"]) == (set(graph[busiest]), SETTLED)
    assert ranking(leaders) == {name: degree for name, degree in graph.degree if degree}
    assert ranking(central) == pytest.approx(nx.closeness_centrality(graph))
    counted = ("node", "contact", "triangle", "component")
    assert [picture[f"{each}_count"] for each in counted] == counts_of(graph)
    assert picture["leaders"]["degree"] == leaders["nodes"]
    assert not picture["crowded"]


def test_a_ranking_by_a_total_is_settled_and_says_so(spaces):
    graphs = [contacts_among(places) for places in wanderers()[:11]]
    seconds = {
        node: sum(each.degree[node] for each in graphs) - graphs[-1].degree[node] / 2
        for node in graphs[0]
    }
    answer = ask(spaces, spaces.fleet, "leaders", measure="contact_seconds", count=100)
    assert (answer["time"], answer["settled"]) == (SETTLED, True)
    assert ranking(answer) == pytest.approx({node: each for node, each in seconds.items() if each})


def test_a_crowded_present_is_refused_and_the_settled_instant_still_answers(spaces):
    questions = {"node": {"node": "a"}, "leaders": {}, "centrality": {"measure": "degree"}}
    for question, parameters in questions.items():
        refusal = get(spaces.url, f"/api/spaces/{spaces.packed}/{question}", **parameters)
        assert (refusal.status, "settled" in refusal.json["error"]) == (422, True)
        assert ask(spaces, spaces.packed, question, settled="true", **parameters)["settled"]


def test_the_picture_of_a_crowded_present_is_the_settled_one_and_says_so(spaces, page):
    page.goto(f"{spaces.url}/#network={spaces.packed}&node=a")
    expect(page.locator(".caption")).to_contain_text("2 objects · contact within 50 m · settled")
    expect(page.locator(".caption .warning")).to_contain_text("too many contacts")
    expect(cards(page)).to_have_text(["2", "1", "0", "1"])
    expect(page.locator(".chips").first).to_have_text("b")
    page.get_by_role("link", name="Settled").click()
    expect(page.locator(".caption")).to_contain_text("settled")
    expect(page.locator(".caption .warning")).to_have_count(0)


def test_the_page_shows_the_present_and_switches_everything_to_the_settled_instant(spaces, page):
    graphs = {settled: contacts_among(places) for settled, (_, places) in INSTANTS.items()}
    assert counts_of(graphs[False]) != counts_of(graphs[True])
    node = max(graphs[True], key=lambda each: min(g.degree[each] for g in graphs.values()))
    component = ask(spaces, spaces.fleet, "node", node=node, settled="true")["component"]
    size = len(nx.node_connected_component(graphs[False], node))
    page.goto(f"{spaces.url}/#network={spaces.fleet}")
    for settled, switch_to in ((False, "Settled"), (True, "Now"), (False, "Settled")):
        graph = graphs[settled]
        expect(page.locator(".caption")).to_contain_text(CAPTIONS[settled])
        expect(cards(page)).to_have_text([str(count) for count in counts_of(graph)])
        most = max(degree for _, degree in graph.degree)
        expect(page.locator(".ranking .value").first).to_have_text(str(most))
        search(page, node)
        neighbours = page.locator(".chips").first.locator("a")
        expect(neighbours).to_have_count(graph.degree[node])
        assert set(neighbours.all_inner_texts()) == set(graph[node])
        # Only a settled component has an id.
        expect(page.locator(".details dd").nth(2)).to_have_text(
            f"#{component}" if settled else f"of {size}"
        )
        expect(page.locator(".details")).to_contain_text("Totals up to 2023-11-14 22:13:30")
        page.get_by_label("Close").click()
        page.get_by_role("link", name=switch_to).click()


def test_a_large_fleet_is_shown_from_its_first_pings_before_anything_is_settled(spaces, page):
    page.goto(f"{spaces.url}/#network={spaces.large}")
    for second, gap in enumerate((40, 60)):
        places = {f"car-{n}": 1000 * (n // 2) + gap * (n % 2) for n in range(10_000)}
        spaces.site.send(spaces.large, [pings(START + second, **places)])
        expect(page.locator(".caption")).to_contain_text(f"now, 2023-11-14 22:13:2{second} UTC")
        pairs = "5,000" if gap < 50 else "0"
        expect(cards(page)).to_have_text(["10,000", pairs, "0", pairs])
    page.get_by_label("Measure").select_option("contacts")
    expect(page.locator(".leaders")).to_contain_text("nothing is settled yet")
    page.get_by_role("link", name="Settled").click()
    expect(page.locator(".notice h2")).to_have_text("Nothing is settled yet")
    expect(figure(page, "Objects")).to_have_text("–")


def test_components_keep_their_colours_when_the_present_numbers_them_anew(spaces, page):
    def labels():
        return [ask(spaces, spaces.parked, "node", node=node)["component"] for node in "wy"]

    spaces.site.send(spaces.parked, [pings(START, w=0, x=40, y=960, z=1000)])
    page.goto(f"{spaces.url}/#network={spaces.parked}")
    pixels = drawn_pixels(page, spaces.site)
    colours, before = page.evaluate(COLOURS_AT, pixels), labels()
    spaces.site.send(spaces.parked, [pings(START, a=480, b=520)])
    expect(figure(page, "Components")).to_have_text("3")
    spaces.site.wait(lambda: len(drawn_pixels(page, spaces.site)) > len(pixels))
    assert labels() != before
    assert page.evaluate(COLOURS_AT, pixels) == colours


def test_the_page_tells_each_loss_with_its_devices_as_text_and_its_remedy(spaces, page):
    site, late, slow = spaces.site, f"`{MARKUP}`", "tractor"
    stream = []
    for second in range(150):
        stream += pings(START + second, a=0, b=10, c=20)
        stream += pings(START + second, **{slow: 0}) if second % 30 == 0 else []
    stream += [ping for second in (95, 96, 97) for ping in pings(START + second, **{late: 0})]
    site.send(spaces.lossy, [stream])
    losses = site.wait_status(spaces.lossy, late=3, busy=False)["losses"]
    assert [(each["cause"], each["devices"]) for each in losses] == [
        ("delayed", [late]),
        ("slow", [slow]),
    ]
    for address in (f"network={spaces.lossy}", "operations"):
        page.goto(f"{spaces.url}/#{address}")
        told = page.locator(".losses", has_text=slow).locator("li")
        expect(told).to_have_text([each["message"] for each in losses])
        expect(told.first).to_have_text(
            re.compile(f"^3 pings of device {re.escape(late)} .* behind .* use max_delay 5\\d$")
        )
        assert page.locator(".losses img, .losses code").count() == 0
    health = page.locator(".health", has_text=spaces.lossy)
    expect(health.locator("dd.alarming")).to_have_text(["3", "8"])  # rejected, and lost


def test_the_page_warns_of_a_max_gap_that_is_too_short_for_most_pings(spaces, page):
    stream = [each for second in range(0, 600, 30) for each in pings(START + second, a=0, b=10)]
    spaces.site.send(spaces.sparse, [stream])
    page.goto(f"{spaces.url}/#network={spaces.sparse}")
    expect(page.locator(".losses li")).to_contain_text(["devices a, b", "bridges only 0%"])
