"""Each recipe's commands print what its page shows, and equal a brute force."""

import re
import shlex
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest

from tests.recipes import RECIPES, block
from tests.space import oracle, summary_oracle
from tests.space.drive import assert_close

from . import brute_force


@pytest.fixture
def follow(run, data_folder):
    """Runs the file commands of a page, in a folder that has its data."""

    def follow(page, data):
        Path(Path(data).name).symlink_to(data_folder / data)
        text = (RECIPES / page).read_text().replace("\\\n", "")
        for name, content in re.findall(r"`(\S+\.geojson)`:\n\n```json\n(.*?)```", text, re.DOTALL):
            Path(name).write_text(content)
        commands = re.findall(
            r"^\$ tidewalk ((?:contacts|sweep|trace) .*)\n((?:[^$`].*\n)*)", text, re.M
        )
        assert commands
        for command, shown in commands:
            assert set(shown.splitlines()) <= set(run(*shlex.split(command)).splitlines())
        return Path(data).name

    return follow


def test_exposure_on_the_ward(follow, run):
    data = follow("exposure.md", "contacts/hospital-ward.dat.gz")
    slots = defaultdict(list)
    for time, *pair, _, _ in pl.read_csv(data, separator="\t", has_header=False).rows():
        slots[tuple(sorted(pair))].append((time - 20, time))
    contacts = [(*pair, *each) for pair in slots for each in oracle.merged(slots[pair])]
    found = pl.read_csv("ward/encounters.csv")
    assert sorted(found.rows()) == summary_oracle.encounters(contacts, 900, 86_400)
    assert found.n_unique(["a", "b"]) == 146

    run("sweep", data, "--slot", 20, "--min-duration", "15m", "--out", "unbroken")
    found = pl.read_csv("unbroken/encounters.csv")
    assert sorted(found.rows()) == summary_oracle.encounters(contacts, 900)
    assert found.n_unique(["a", "b"]) == 4


def test_animals_by_month(follow):
    pings = pl.read_csv(follow("animals.md", "tracks/spatsoc-DT.csv"))
    time = brute_force.epoch("datetime", "%F %T")
    spans = brute_force.spans(pings.select(id="ID", time=time, x="X", y="Y", label=0), 3 * 3600)
    contacts = [(each.a, each.b, each.start, each.end) for each in brute_force.contacts(spans, 50)]
    presence = defaultdict(list)
    for start, end, name, *_ in spans:
        presence[name].append((start, end))
    months = [datetime(2016 + n // 12, n % 12 + 1, 1, tzinfo=UTC).timestamp() for n in range(9, 18)]
    found = pl.read_csv("herd/pairs.csv")
    assert_close(found.rows(), summary_oracle.pairs(contacts, months, presence), 1e-3)

    seconds = pl.read_csv("herd/contacts.csv").select(pl.col("end") - pl.col("start")).sum().item()
    assert found["seconds"].sum() == pytest.approx(seconds, abs=1e-6)
    assert nx.read_graphml("herd/pairs.graphml").size("weight") == pytest.approx(seconds, abs=1e-6)
    exec(block("animals.md", "python"), names := {})
    assert names["index"]["association"].is_between(0, 1).all()


def assert_encounters_are(path, contacts, min_duration):
    """The table has the contacts that last, with each one's place and distance within 1 cm."""
    found = pl.read_csv(path).sort("a", "b", "start")
    lasting = [each for each in contacts if each.end - each.start >= min_duration]
    expected = [
        (each.a, each.b, each.start, each.start + min_duration, each.end) for each in lasting
    ]
    assert_close(found[:, :5].rows(), expected, 0.01)
    assert found["min_distance"].to_list() == pytest.approx([e.closest for e in lasting], abs=0.01)
    places = np.array([each.place for each in lasting]).T
    lat, lon, _ = brute_force.TO_SPACE.transform(*places, direction="INVERSE")
    assert_close(found["lat", "lon"].rows(), list(zip(lat, lon, strict=True)), 1e-7)
    return found, lasting


def test_bus_bunching_in_austin(follow):
    pings = pl.read_csv(follow("bus-bunching.md", "tracks/austin-buses-2015-03-08.csv")).select(
        id="vehicle_id",
        time=brute_force.epoch("timestamp", "%FT%T%:z"),
        lat="latitude",
        lon="longitude",
        label=pl.format("{} {}", "route_id", pl.col("trip_headsign").replace("", None)),
    )
    contacts = brute_force.contacts(brute_force.spans(pings.filter(pl.col("lat") != 0), 360), 200)
    found, lasting = assert_encounters_are("buses/encounters.csv", contacts, 60)
    routes = found.select(pl.format("{} {}", "route_id", "trip_headsign")).to_series()
    assert routes.to_list() == [each.label for each in lasting]
    assert (len(found), round(found["seconds"].sum())) == (5, 683)


def test_meetings_and_near_misses_of_ships(follow):
    pings = pl.read_csv(follow("ships.md", "tracks/NYHarbor_2020_06_30_first_hour.csv"))
    time, slow = brute_force.epoch("BaseDateTime", "%FT%T"), pl.col("SOG") < 2
    anchored = pl.col("LON").is_between(-74.07, -74.02) & pl.col("LAT").is_between(40.61, 40.68)
    for folder, passes, least in (("meetings", slow & ~anchored, 1800), ("passes", ~slow, 0)):
        judged = pings.select(
            id="MMSI", time=time, lat="LAT", lon="LON", label=pl.when(passes).then(0)
        )
        contacts = brute_force.contacts(brute_force.spans(judged, 600), 500)
        found, _ = assert_encounters_are(f"{folder}/encounters.csv", contacts, least)
        assert len(found) > 10
