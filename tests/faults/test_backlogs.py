"""Pings that are all on their topic before a worker starts, as after any outage."""

import itertools
import json
from functools import partial

import numpy as np
import polars as pl
import pytest

from tests.faults import moments
from tests.faults.load import START
from tests.space import oracle
from tests.streams import SPREADS, as_event, contacts_of
from tidewalk import ProximityNetwork
from tidewalk.storage.kafka.reader import MAX_MESSAGES

LAYOUTS = [(1, "keyed"), *itertools.product((3, 16), SPREADS)]


def send(site, name, pings, layout):
    (partitions, spread), producer = layout, site.producer()
    for row, ping in enumerate(pings):
        partition = SPREADS[spread](row, ping["id"]) % partitions
        producer.produce(site.input_topic(name), json.dumps(ping), partition=partition)
    assert producer.flush(120) == 0


def contacts_by_layout(site, pings, killed, **options):
    """Each layout's contacts. A killed worker leaves its successor the second half as a backlog."""
    names = {layout: site.space("{1}-{0}".format(*layout), **options) for layout in LAYOUTS}
    for (partitions, _), name in names.items():
        site.create_topic(site.input_topic(name), partitions)
    half = len(pings) // 2 if killed else 0
    if killed:
        for layout, name in names.items():
            send(site, name, pings[:half], layout)
        worker = site.start()
        for name in names.values():
            site.wait_status(name, messages=half, busy=False)
        worker.kill()
    for layout, name in names.items():
        send(site, name, pings[half:], layout)
        site.send(name, [{"watermark": pings[-1]["time"] + 2 * options["max_gap"]}])
    site.start()
    for layout, name in names.items():
        site.wait_status(name, messages=len(pings) - half + 1, busy=False)
        assert site.read(name, "rejected") == [], layout
        yield contacts_of(site.read(name, "contacts"))


@pytest.mark.parametrize("killed", [False, True], ids=["whole", "killed"])
def test_a_backlog_loses_no_contact_however_it_is_partitioned(site, killed):
    random = np.random.default_rng(0)
    places = random.uniform(0, 900, (90, 2)) + random.normal(0, 40, (40, 90, 2)).cumsum(axis=0)
    rows = [
        (f"d{device:02}", START + 60 * minute + device * 2 / 3, *places[minute, device].tolist())
        for minute, device in itertools.product(range(40), range(90))
    ]
    pings = list(map(as_event, rows))
    expected = oracle.contacts(rows, radius=50, max_gap=300)
    assert len(expected) > 500
    for found in contacts_by_layout(site, pings, killed, radius=50, max_gap=300):
        assert found == [pytest.approx(contact, abs=1e-5) for contact in expected]


@pytest.mark.parametrize("killed", [False, True], ids=["whole", "killed"])
def test_the_harbour_has_its_585_contacts_however_it_is_partitioned(site, data_folder, killed):
    frame = pl.read_csv(data_folder / "tracks" / "NYHarbor_2020_06_30_first_hour.csv")
    seconds = pl.col("BaseDateTime").str.to_datetime().dt.epoch("s")
    pings = frame.select(id="MMSI", time=seconds, lat="LAT", lon="LON").to_dicts()
    for found in contacts_by_layout(site, pings, killed, radius=200, max_gap=600):
        assert len(found) == 585
        assert sum(end - start for *_, start, end in found) == pytest.approx(753_093, abs=1)


def test_kills_while_the_engine_works_ahead_of_kafka_lose_and_repeat_nothing(site):
    name, devices, seconds = site.space(max_gap=10, max_delay=10), 2000, 300
    site.create_topic(site.input_topic(name), 3)
    places = np.random.default_rng(0).normal(0, 8, (2, seconds, devices)).cumsum(axis=1)
    places[0] += 150 * np.arange(devices)
    time, ids = np.divmod(np.arange(seconds * devices), devices)
    pings = pl.DataFrame({"id": ids, "time": START + time, "x": places[0].ravel()})
    pings = pings.with_columns(id=pl.format("d{}", "id"), y=places[1].ravel())
    assert len(pings) >= 6 * MAX_MESSAGES
    producer = site.producer()
    for row, line in enumerate(pings.write_ndjson().splitlines()):
        producer.produce(site.input_topic(name), line, partition=row % devices % 3)
    assert producer.flush(120) == 0
    site.send(name, [{"watermark": START + 2 * seconds}])

    for _ in range(2):
        worker = site.start()
        moments.wait_for_steps(site, [name], 1)
        published = moments.offset(site, name, "contacts", committed=True)
        # A worker's first step is never overlapped.
        moments.freeze_when(worker, partial(is_committing_after, site, name, published))
        worker.kill()
    site.start()
    site.wait(lambda: site.status(name).get("engine", {}).get("pings") == len(pings))
    site.wait_status(name, lag=0, busy=False)
    space = ProximityNetwork(radius=50, max_gap=10)
    exact = (space.push(pings) + space.finish()).contacts.to_polars()
    expected = sorted(exact.select("a", "b", "start", "end").rows())
    assert len(expected) > 1000
    assert site.read(name, "rejected") == []
    found = contacts_of(site.read(name, "contacts"))
    assert found == [pytest.approx(contact, abs=1e-5) for contact in expected]


def is_committing_after(site, name, published):
    has_stepped = moments.offset(site, name, "contacts", committed=True) > published
    return has_stepped and moments.in_transaction(site, name)
