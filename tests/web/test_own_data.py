"""A user's own pings on the dashboard: the end of a file, the past, places, and what is found."""

import io
import json
import re
from types import SimpleNamespace
from urllib.parse import urlsplit

import networkx as nx
import polars as pl
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.site import Site
from tests.web.client import get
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
from tests.web.looking import cards, drawn_pixels, go_back_to, point_at_start_of, press, search
from tests.web.tile_server import tile_server
from tidewalk.errors import InputError
from tidewalk.settings.loading import load_settings

CORNER_LAT, CORNER_LON = 55.776573, 11.25  # of the tile 5/17/10
RED, GREEN, BLUE = range(3)


def colour_of_tile(z, x, y):
    """Red to the north-west of the corner, blue to the south-east, and none in the south."""
    west, north = x < 17 * 2 ** (z - 5), y < 10 * 2 ** (z - 5)
    return None if y >= 2 ** (z - 1) else ("#00f", "#0f0", "#f00")[west + north]


def write_zone(path, west, east):
    ring = [[west, -500], [east, -500], [east, 500], [west, 500], [west, -500]]
    path.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    return path.name


@pytest.fixture(scope="module")
def own(servers, tmp_path_factory):
    """One worker with a base map. The spaces that are not fed here each belong to one test."""
    folder = tmp_path_factory.mktemp("site")
    with Site(folder, servers.kafka, servers.redis) as site, tile_server(colour_of_tile) as tiles:
        site.configure(session_seconds=20, map_tiles=tiles.url, map_attribution=f"© {MARKUP}")
        zones = {
            "include": write_zone(folder / "town.json", -100, 700),
            "exclude": write_zone(folder / "depot.json", 200, 400),
        }
        names = {
            "played": site.space("played"),
            "harbour": site.space("harbour", radius=200, max_gap=600),
            "live": site.space("live", max_gap=300, motion="hold"),
            "mapped": site.space("mapped", radius=1500),
            "unmapped": site.space("unmapped"),
            "zoned": site.space("zoned", **zones),
            "meeting": site.space("meeting", motion="hold", min_duration=5),
            "group": site.space("group", max_gap=3600, motion="hold"),
        }
        own = SimpleNamespace(site=site, tiles=tiles, url=site.start().url, **names)
        pl.DataFrame(wandering_pings()).write_csv(folder / "pings.csv")
        site.run("replay", "pings.csv", "--to", own.played)
        site.wait_status(own.played, now=START + SECONDS - 1, objects=0, busy=False)
        yield own


def expect_counts(page, places):
    expect(cards(page)).to_have_text([str(count) for count in counts_of(contacts_among(places))])


def test_a_page_opened_after_a_replay_shows_its_last_picture_and_full_charts(own, page):
    page.goto(f"{own.url}/#network={own.played}")
    expect(page.locator(".caption")).to_contain_text("last ping, 2023-11-14 22:13:49 UTC")
    expect(page.locator(".ended")).to_be_visible()
    expect(page.locator(".notice")).to_have_count(0)
    assert len(drawn_pixels(page, own.site)) > 41
    expect_counts(page, wanderers()[-1])
    expect(page.locator(".trend .note")).to_have_text(["last ping, 22:13:49"] * 4)
    expect(page.get_by_role("slider")).to_be_enabled()
    point_at_start_of(chart := page.locator(".trend").nth(1))
    expect(chart.locator(".note")).to_have_text("at 22:13:20")
    expect(chart.locator("strong")).to_have_text(str(contacts_among(wanderers()[0]).size()))


def test_the_ships_show_after_a_replay_of_the_harbour(own, page, data_folder):
    file = data_folder / "tracks/NYHarbor_2020_06_30_first_hour.csv"
    page.goto(f"{own.url}/#network={own.harbour}")
    own.site.run("replay", file, "--to", own.harbour)
    lately = pl.read_csv(file).filter(pl.col("BaseDateTime") >= "2020-06-30T00:49:59")
    expect(page.locator(".caption")).to_contain_text(
        f"{lately['MMSI'].n_unique()} objects · contact within 200 m · last ping, 2020-06-30"
    )
    expect(page.locator(".place")).to_have_text(re.compile(r"40\.\d{5}°\sN, 7[34]\.\d{5}°\sW"))


def test_going_back_shows_everything_as_it_was_and_play_leads_to_the_end(own, page):
    before, after = wanderers()[14:16]
    graph = contacts_among(halfway := {name: (before[name] + after[name]) / 2 for name in before})
    page.goto(f"{own.url}/#network={own.played}")
    go_back_to(page, 0.5)
    expect(page.locator(".caption")).to_contain_text("earlier, 2023-11-14 22:13:34 UTC")
    expect_counts(page, halfway)
    press(page, "Components")
    sizes = sorted(map(len, nx.connected_components(graph)), reverse=True)
    expect(page.locator(".ranking .value")).to_have_text([str(n) for n in sizes if n > 1])
    search(page, node := max(graph, key=graph.degree))
    expect(page.locator(".details dd").first).to_have_text(str(graph.degree[node]))
    expect(page.locator(".details dd").nth(1)).to_have_text(str(nx.triangles(graph, node)))
    assert set(page.locator(".chips").first.locator("a").all_inner_texts()) == set(graph[node])
    go_back_to(page, 0.95)
    press(page, "Play")
    expect(page.locator(".caption")).to_contain_text("last ping")
    expect_counts(page, wanderers()[-1])


def test_a_paused_picture_stays_while_the_stream_goes_on(own, page):
    own.site.send(own.live, [pings(START, a=0, b=10)])
    page.goto(f"{own.url}/#network={own.live}&node=a")
    press(page, "Pause")
    own.site.send(own.live, [pings(START + 5, a=0, b=10, c=20)])
    expect(page.locator(".timeline span").last).to_have_text("22:13:25")
    expect(page.locator(".caption")).to_contain_text("paused, 2023-11-14 22:13:20 UTC")
    expect(cards(page)).to_have_text(["2", "1", "0", "1"])
    expect(page.locator(".chips").first.locator("a")).to_have_text(["b"])
    press(page, "Latest")
    expect(cards(page)).to_have_text(["3", "3", "1", "1"])


def survey(page, points):
    """The coordinates that the page gives at each point of the picture, and the colour there."""
    canvas, place, found = page.locator(".stage canvas"), page.locator(".place"), []
    image = Image.open(io.BytesIO(canvas.screenshot())).convert("RGB")
    for x, y in points:
        before = place.inner_text()
        canvas.hover(position={"x": x, "y": y})
        expect(place).not_to_have_text(before)
        numbers = map(float, re.findall(r"-?\d+\.\d+", place.inner_text()))
        found.append((*numbers, image.getpixel((x, y))))
    return found


def test_the_base_map_lies_under_the_right_coordinates_and_is_all_that_comes_from_elsewhere(
    own, page
):
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    places = {"a": (55.72, 11.1), "b": (55.85, 11.45)}
    stream = [{"id": n, "time": START, "lat": lat, "lon": lon} for n, (lat, lon) in places.items()]
    own.site.send(own.mapped, [stream])
    policy = page.goto(f"{own.url}/#network={own.mapped}").headers["content-security-policy"]
    assert re.findall(r"[^;]*http[^;]*", policy) == [f" img-src 'self' {own.tiles.origin}"]
    expect(page.locator(".caption")).to_contain_text("contact within 1.5 km")
    expect(page.locator(".credit")).to_have_text(f"© {MARKUP}")

    def agrees():
        found = survey(page, [(x, y) for x in (380, 470) for y in (270, 350)])
        expected = [BLUE - (lat > CORNER_LAT) - (lon < CORNER_LON) for lat, lon, _ in found]
        colours = [colour.index(max(colour)) for *_, colour in found]
        return colours == expected == [RED, GREEN, GREEN, BLUE]

    own.site.wait(agrees, 30)
    assert hosts == {urlsplit(url).netloc for url in (own.url, own.tiles.url)}
    search(page, "b")
    expect(page.locator(".position")).to_have_text("55.85000° N, 11.45000° E")


def test_a_base_map_that_does_not_load_is_said_to(own, page):
    own.site.send(own.unmapped, [{"id": "a", "time": START, "lat": -33.9, "lon": 151.2}])
    page.goto(f"{own.url}/#network={own.unmapped}")
    expect(page.locator(".caption .warning")).to_contain_text("check map_tiles")
    expect(page.locator(".place")).to_have_text(re.compile(r"33\.\d+°\sS, 151\.20000°\sE"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://{s}.tiles.example/{z}/{x}/{y}.png", "one host"),
        ("https://me:secret@tiles.example/{z}/{x}/{y}.png", "without a password"),
        ("https://tiles.example;script-src/{z}/{x}/{y}.png", "one host"),
        ("tiles.example/{z}/{x}/{y}.png", "http"),
        ("https://tiles.example/{z}/{x}.png", "{z}, {x} and {y}"),
        ("https://tiles.example/{z}/{x}/{y}{r}.png", "nothing else in braces"),
    ],
)
def test_a_wrong_tile_url_is_refused_with_its_cause(tmp_path, url, cause):
    with pytest.raises(InputError, match=f"map_tiles: .*{re.escape(cause)}"):
        load_settings(tmp_path / "none.toml", map_tiles=url)
    assert load_settings(tmp_path / "none.toml", map_tiles="https://a.example/{z}/{x}/{y}@2x?k=1")


def test_zones_are_drawn_where_they_are(own, page):
    own.site.send(own.zoned, [pings(START, a=-100, b=700)])
    page.goto(f"{own.url}/#network={own.zoned}")
    expect(page.locator(".legend .zone")).to_have_text(["Included", "Excluded"])
    expect(page.locator(".credit")).to_have_count(0)  # a plane has no map

    def agrees():
        found = survey(page, [(x, 200) for x in (12, 150, 420, 500, 750)])
        placed = [200 < x < 400 for x, *_ in found] == [False, False, True, True, False]
        outside, town, depot, same_depot, same_town = (colour for *_, colour in found)
        alike = (town, depot) == (same_town, same_depot)
        return placed and alike and town[GREEN] > outside[GREEN] and depot[RED] > town[RED]

    own.site.wait(agrees, 30)


def test_encounters_show_as_they_happen_and_an_object_shows_whom_it_could_have_reached(own, page):
    def send(seconds, **places):
        own.site.send(own.meeting, [[p for s in seconds for p in pings(START + s, **places)]])

    page.goto(f"{own.url}/#network={own.meeting}")
    send(range(3), a=0, b=10, c=500)
    press(page, "Encounters")
    expect(page.locator(".encounters")).to_contain_text("No pair has had 5 s in contact yet")
    send(range(3, 8), a=0, b=10, c=500)
    rows = page.locator(".rows li")
    expect(rows).to_have_text([re.compile("a and b *22:13:25 *going on since 22:13:20")])
    expect(page.locator(".caption .encounter")).to_contain_text("a and b, 22:13:25")
    send(range(8, 16), a=0, b=490, c=500)
    expect(rows).to_contain_text(["b and c", "8 s in contact · closest 10 m"])

    rows.last.get_by_role("link", name="a", exact=True).click()
    press(page, "Contacts")
    expect(rows).to_have_text([re.compile("b *22:13:20 *8 s")])
    press(page, "Could reach")
    expect(rows).to_have_text([re.compile("^b.*directly, 8 s"), re.compile("^c.*via b, 2 hops")])
    page.get_by_label("Least exposure").select_option("10")
    expect(page.locator(".details")).to_contain_text("could have reached 0 objects")


def test_sums_over_partners_are_not_plain_times_and_one_who_has_left_is_not_alone(own, page):
    five = dict.fromkeys("abcde", 0)
    stream = [*pings(START - 4000, gone=0), *pings(START, single=900, **five)]
    own.site.send(own.group, [stream, pings(START + 2820, **five), {"watermark": START + 2820}])
    page.goto(f"{own.url}/#network={own.group}&node=a")
    # For 47 minutes, with four partners and in six triangles.
    sums = ["3.1 contact-hours", "4.7 triangle-hours", "3.1 partner-hours"]
    expect(page.locator(".totals dd")).to_have_text(sums)
    search(page, "single")
    expect(page.locator(".details dd").nth(2)).to_have_text("alone")
    search(page, "gone")
    expect(page.locator(".absent")).to_have_text(
        "Not present now. Its last ping was at 2023-11-14 21:06:40 UTC."
    )
    expect(page.locator(".details")).not_to_contain_text("alone")
    path = f"/api/spaces/{own.group}/node"
    assert [get(own.url, path, node=n).json["present"] for n in ("single", "gone")] == [True, False]


def test_the_last_picture_outlasts_a_restart_and_the_earlier_ones_do_not(own, page):
    own.site.workers[0].stop()
    url = own.site.start().url
    page.goto(f"{url}/#network={own.played}")
    expect(page.locator(".caption")).to_contain_text("last ping, 2023-11-14 22:13:49 UTC")
    expect_counts(page, wanderers()[-1])
    expect(page.get_by_role("slider")).to_be_disabled()
    refusal = get(url, f"/api/spaces/{own.played}/picture", time=START + 5)
    assert (refusal.status, "no longer kept" in refusal.json["error"]) == (422, True)
