"""The HTML reports show the results, as text, and load nothing."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from tidewalk.files.report.places import HEIGHT, WIDTH, draw_map
from tidewalk.files.report.projection import project
from tidewalk.files.report.samples import Sample
from tidewalk.files.report.timeline import BINS, Timeline

MARKUP = "<img/src=x>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.mark.parametrize(
    ("arguments", "content", "headings"),
    [
        (
            "contacts --radius 9 --out out",
            "id,t,lat,lon\n" + "".join(f"{n},{t},5,5\n" for n in (MARKUP, 2) for t in (0, 9)),
            {"Where contacts started", "Over time"},
        ),
        ("sweep --out out", f"a,b,start,end\n{MARKUP},2,0,5\n", {"Over time"}),
        ("embed --out out/v.txt --dimensions 1", f"from,to\n{MARKUP},2\n", {"The vectors"}),
    ],
    ids=["contacts", "sweep", "embed"],
)
def test_a_report_stands_alone_and_shows_ids_as_text(run, save, arguments, content, headings):
    run(*arguments.split(), save(content), "--report")
    page = Page("out/report.html")
    assert {MARKUP, "Most central", *headings} <= set(page.texts)
    assert not {"img", "script", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert "url(" not in "".join(page.texts)


@pytest.mark.parametrize(
    ("arguments", "content", "warning"),
    [
        (
            "contacts --radius 9 --max-gap 1 --out out",
            "id,t,x,y\n1,0,9,9\n1,5,9,9\n1,9,9,9\n",
            "nobody",
        ),
        ("sweep --out out", "Ward\na,b,start,end\n1,2,0,5\n", "titles and comments: 1"),
        ("embed --out out/v.txt --dimensions 1", "from,to\n1,2\n3,3\n", "to itself"),
    ],
)
def test_a_report_has_the_run_s_warnings_and_rejects(run, save, arguments, content, warning):
    run(*arguments.split(), save(content + "7\n"), "--report")
    text = " ".join(Page("out/report.html").texts)
    assert warning in text
    assert "1 row rejected" in text


def test_a_report_without_contacts_says_what_to_try(run, save):
    pings = save("id,t,x,y\n1,0,500,0\n")
    run("contacts", pings, "--radius", 1, "--out", "out", "--report", "page.html")
    assert "No contacts" in Page("page.html").texts


def test_one_ping_from_1970_does_not_stretch_the_charts(run, save):
    pings = "".join(f"{n},{1_700_000_000 + 60 * t},500,0\n" for t in range(61) for n in (1, 2))
    run(
        "contacts", save(f"id,t,x,y\n3,0,900,0\n{pings}"), "--radius", 1, "--out", "out", "--report"
    )
    assert "2023-11-14 22:13 to 2023-11-14 23:13 UTC" in Path("out/report.html").read_text("utf-8")


def test_the_timeline_has_the_mean_count_of_each_bin():
    random = np.random.default_rng(0)
    start = random.uniform(100, 900, 300)
    end, size = np.minimum(start + random.exponential(40, 300), 1000), random.integers(1, 5, 300)
    timeline = Timeline(100, 1000)
    for part in np.array_split(np.arange(300), 4):
        timeline.add(start[part], end[part], size[part])
    edges = np.linspace(100, 1000, BINS + 1)[:, None]
    overlap = np.clip(np.minimum(end, edges[1:]) - np.maximum(start, edges[:-1]), 0, None)
    assert np.allclose(timeline.means(), overlap @ size / (900 / BINS))


def test_a_map_across_the_antimeridian_keeps_neighbours_together():
    contacts = Sample(10)
    contacts.add(np.array([179.999, -179.999]), np.array([-16.0, -16.0]))
    drawn = draw_map(contacts, contacts, geographic=True, radius=10)
    assert drawn.scale[1] == "20 m"
    assert [0 < x < WIDTH and y == HEIGHT / 2 for x, y, *_ in drawn.spots] == [True, True]


def test_the_projection_keeps_planted_groups_apart():
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(8), 40)
    vectors = random.normal(size=(8, 32))[group] + random.normal(0, 0.5, (320, 32))
    points = project(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(320, np.inf))
    assert (group[distances.argmin(axis=1)] == group).mean() > 0.97
