"""Each recipe's commands print what its page shows, and equal a brute force."""

import re
import shlex
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import networkx as nx
import polars as pl
import pytest

from tests.space import oracle, summary_oracle
from tests.space.drive import assert_close

from . import brute_force

RECIPES = Path(__file__).parents[2] / "docs" / "recipes"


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
    (code,) = re.findall(r"```python\n(.*?)```", (RECIPES / "animals.md").read_text(), re.DOTALL)
    exec(code, names := {})
    assert names["index"]["association"].is_between(0, 1).all()
