"""The dashboard under a pointer, a keyboard and a finger."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.site import Site
from tests.web.conftest import START, pings
from tests.web.looking import drawn_pixels, figure, press, search

TAXIS = {f"taxi-{number}": 1000 * number for number in range(1, 21)}
AMBER = {f"amber-{number}": 0 for number in range(3, 153)}


@pytest.fixture(scope="module")
def town(servers, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), servers.kafka, servers.redis) as site:
        site.configure(session_seconds=20)
        names = {
            name: site.space(name, max_gap=300, motion="hold")
            for name in ("fleet", "pointer", "focus", "groups")
        }
        graph = site.graph()
        town = SimpleNamespace(site=site, url=site.start().url, graph=graph, **names)
        site.wait_status(town.fleet, phase="running")
        site.send(town.fleet, [pings(START, **TAXIS, **AMBER)])
        site.send(graph, [[{"source": "hub", "target": other} for other in range(300)]])
        yield town


def look_at(town, page, name):
    page.goto(f"{town.url}/#network={name}")
    expect(page.locator(".ranking a").first).to_be_visible()


def east_of_middle(page):
    return float(re.search(r"x (\S+),", page.locator(".place").inner_text())[1].replace(",", ""))


@pytest.mark.parametrize("way", ["pointer", "focus"])
def test_a_ranking_holds_still_under_the_pointer_and_the_focus(town, page, way):
    name, rows = getattr(town, way), page.locator(".ranking a")
    town.site.send(name, [pings(START, a=0, b=10, x=1000, y=2000, z=3000)])
    look_at(town, page, name)
    rows.first.hover() if way == "pointer" else rows.first.focus()
    expect(page.locator(".held")).to_be_visible()
    town.site.send(name, [pings(START + 1, a=0, b=500, x=1000, y=1010, z=1020)])
    expect(figure(page, "Triangles")).to_have_text("1")
    expect(rows.locator(".id")).to_have_text(["a", "b"])
    if way == "pointer":
        page.mouse.down()
        page.mouse.up()
    else:
        page.keyboard.press("Enter")
    expect(page.locator(".subject")).to_have_text("a")
    page.get_by_label("Close").click()
    expect(rows.locator(".id")).to_have_text(["x", "y", "z"])


def test_the_focus_goes_to_the_details_and_escape_brings_it_back(town, page):
    look_at(town, page, town.fleet)
    page.get_by_label("Measure").select_option("triangles")
    row = page.locator(".ranking a").nth(3)
    for opener, keys in ((row, ""), (page.get_by_role("combobox", name="Find"), "taxi-3")):
        opener.focus()
        page.keyboard.type(f"{keys}\n")
        expect(page.locator(".subject")).to_be_focused()
        page.keyboard.press("Escape")
        expect(page.locator(".details")).to_have_count(0)
        expect(opener).to_be_focused()
    expect(page.get_by_label("Measure")).to_have_value("triangles")


def test_the_keyboard_pans_and_a_chosen_object_is_brought_into_view(town, page):
    look_at(town, page, town.fleet)
    expect(page.locator(".place")).to_contain_text("x 10,000.0")
    page.locator(".stage canvas").focus()
    for _ in range(15):
        page.keyboard.press("ArrowRight")
    town.site.wait(lambda: east_of_middle(page) > 35_000, 30)
    search(page, "taxi-2")
    town.site.wait(lambda: abs(east_of_middle(page) - 2000) < 500, 30)
    page.locator(".stage canvas").press("0")
    town.site.wait(lambda: abs(east_of_middle(page) - 10_000) < 100, 30)


def test_zoom_ends_both_ways(town, page):
    look_at(town, page, town.fleet)
    expect(page.locator(".scale")).to_have_text("2 km")
    page.locator(".stage canvas").hover()
    for turn, scale in ((-20_000, "10 m"), (20_000, "20 km")):
        page.mouse.wheel(0, turn)
        expect(page.locator(".scale")).to_have_text(scale)


def test_enter_opens_the_best_match_in_any_case(town, page):
    look_at(town, page, town.fleet)
    for typed, found in (("Taxi-1", "taxi-1"), ("amber", "amber-3"), (" XI-17 ", "taxi-17")):
        search(page, typed)
        expect(page.locator(".subject")).to_have_text(found)


def test_long_lists_go_on_to_their_end(town, page):
    for network, node, lengths in (
        (town.fleet, "amber-3", (24, 124, 149)),
        (town.graph, "hub", (24, 124, 224, 300)),
    ):
        page.goto(f"{town.url}/#network={network}&node={node}")
        section = page.locator("div:has(> .chips)").first
        for length in lengths:
            expect(section.locator("a")).to_have_count(length)
            if length < lengths[-1]:
                press(section, "Show more")
        expect(section.get_by_role("button")).to_have_count(0)


def test_on_a_phone_details_open_at_their_top(town, page):
    page.set_viewport_size({"width": 360, "height": 640})
    look_at(town, page, town.fleet)
    press(page, "Show more")
    page.locator(".ranking a").nth(60).click()
    expect(page.locator(".totals")).to_be_attached()
    for part in (".subject", ".details .figures"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=1)


def test_large_components_never_share_a_colour_however_they_came_to_be_large(town, page):
    def send(second, sizes):
        places = {f"{g}-{n}": 1000 * g for g, size in enumerate(sizes) for n in range(size)}
        town.site.send(town.groups, [pings(START + second, **places)])
        expect(figure(page, "Objects")).to_have_text(str(sum(sizes)))

    page.goto(f"{town.url}/#network={town.groups}")
    send(0, [2] * 40)
    send(1, [2, 2, 9] * 13 + [2])
    press(page, "Components")
    press(page, "Show more")
    page.mouse.move(0, 0)
    expect(page.locator(".ranking .value")).to_have_text(["9"] * 13 + ["2"] * 27)
    colours = page.locator(".bar").evaluate_all("bars => bars.map(bar => bar.style.background)")
    assert all(colours.count(colour) == 1 for colour in colours[:13])
    assert drawn_pixels(page, town.site)
