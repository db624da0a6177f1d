"""`tidewalk demo FILE`, from the command to the page."""

import os
import subprocess
import threading

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.site import PATIENCE, TIDEWALK, eventually
from tests.web.client import get
from tests.web.conftest import START
from tests.web.tile_server import tile_server

PAIRS, SECONDS = 100, 600  # as messages, more than the demo's broker keeps


@pytest.fixture
def tiles():
    with tile_server(lambda *_: "navy") as server:
        yield server


@pytest.mark.servers  # its own
def test_a_file_of_pings_is_played_whole_and_leaves_nothing_behind(tmp_path, page, tiles):
    ships = pl.DataFrame({"MMSI": range(2 * PAIRS)})
    pings = ships.join(pl.DataFrame({"When": range(START, START + SECONDS)}), how="cross")
    north = 40 + pl.col("MMSI") // 2 / 100 + pl.col("MMSI") % 2 / 1000
    pings.with_columns(LAT=north, LON=-74.123456789).write_csv(file := tmp_path / "harbour.csv")
    flags = ["--radius", "200", "--fields", "time=When", "--speed", "1e6", "--map-tiles", tiles.url]
    demo = subprocess.Popen(
        [TIDEWALK, "demo", file, *flags],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
    )
    (deadline := threading.Timer(2 * PATIENCE, demo.terminate)).start()
    try:
        url = next(line for line in demo.stdout if line.startswith("dashboard: ")).split()[1]
        assert "120,000 events" in next(line for line in demo.stdout if line.startswith("Played"))
        (status,) = get(url, "/api/networks").json["networks"]
        assert (status["engine"]["pings"], status["rejected"]) == (len(pings), 0)
        (contact,) = get(url, "/api/spaces/harbour/contacts", node=0).json["contacts"]
        assert (contact["node"], contact["seconds"]) == ("1", SECONDS - 1)
        page.goto(url)
        expect(page.locator(".caption")).to_contain_text(f"{2 * PAIRS} objects")
        eventually(lambda: tiles.requests)
    finally:
        deadline.cancel()
        demo.terminate()
        demo.communicate(timeout=60)
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == [file]
