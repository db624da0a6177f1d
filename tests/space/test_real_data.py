import numpy as np
import pandas as pd
import pytest

from tidewalk import ProximityNetwork
from tidewalk.space.contact_list import sweep_contacts
from tidewalk.space.tables import Results

from .drive import push, run, sorted_tables


def harbour(data_folder, max_gap):
    path = data_folder / "tracks" / "NYHarbor_2020_06_30_first_hour.csv"
    pings, space = (
        pd.read_csv(path, parse_dates=["BaseDateTime"]),
        ProximityNetwork(radius=200, max_gap=max_gap),
    )
    results = space.push(pings, "BaseDateTime", id="MMSI", lat="LAT", lon="LON")
    return (results + space.finish()).contacts, space.advice()


def test_new_york_harbour_has_its_585_contacts(data_folder):
    contacts, advice = harbour(data_folder, max_gap=600)
    assert (contacts.rows, advice) == (585, None)
    assert (contacts["end"] - contacts["start"]).sum() == pytest.approx(753_093, abs=1)


def test_too_short_a_max_gap_for_the_harbour_gets_advice(data_folder):
    contacts, advice = harbour(data_folder, max_gap=60)
    assert contacts.rows == 0
    assert 450 <= float(advice.split()[-1]) <= 900


@pytest.mark.parametrize("motion", ["linear", "hold"])
def test_pedestrians_pushed_live_with_restarts_give_the_tables_of_the_whole_file(
    data_folder, motion
):
    frame, name, x, y = np.loadtxt(data_folder / "tracks" / "students003.txt", unpack=True)
    pings = list(zip(name.astype(int), frame / 25, x, y, strict=True))
    options = {"radius": 1.5, "max_gap": 1.2, "motion": motion, "triangles": True}
    space, calls = ProximityNetwork(events=True, **options), []
    for first in range(0, len(pings), 97):
        calls.append(push(space, pings[first : first + 97]))
        space = ProximityNetwork.from_state(space.state())
    live = Results.joined([*calls, space.finish()])
    assert live.contacts.rows > 2000
    assert sorted_tables(live) == sorted_tables(run(pings, **options))


def test_the_hospital_ward_has_its_papers_contacts_and_known_totals(data_folder):
    slots = pd.read_csv(data_folder / "contacts" / "hospital-ward.dat.gz", sep=r"\s+", header=None)
    results = sweep_contacts(slots[1], slots[2], slots[0] - 20, slots[0])
    assert results.contacts.rows == 14_037
    assert results.nodes.to_pandas().sum().tolist()[2:] == [1_296_960, 156_240, 1_721_440]
