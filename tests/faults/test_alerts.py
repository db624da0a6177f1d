"""The bus-bunching recipe as a live service, whose worker is killed again and again."""

import json
import tomllib

import polars as pl
import pytest

from tests.files import brute_force
from tests.recipes import block
from tests.space.drive import assert_close
from tests.web.client import get

EPOCH = brute_force.epoch("timestamp", "%FT%T%:z")


def bunched(rows):
    pings = rows.filter(pl.col("latitude") != 0).select(
        id="vehicle_id",
        time=EPOCH,
        lat="latitude",
        lon="longitude",
        label=pl.format("{} {}", "route_id", pl.col("trip_headsign").replace("", None)),
    )
    contacts = brute_force.contacts(brute_force.spans(pings, 360), 200)
    return [each for each in contacts if each.end - each.start >= 60]


def rows_needed(rows, contact):
    """The count of rows with which both buses have reported past the contact's first minute."""
    later = rows.with_row_index(offset=1).filter(EPOCH.ge(contact.start + 60))
    return max(later.filter(vehicle_id=bus)["index"][0] for bus in (contact.a, contact.b))


def test_each_bunching_alert_comes_once_and_as_soon_as_both_buses_have_reported(site, data_folder):
    rows = pl.read_csv(data_folder / "tracks/austin-buses-2015-03-08.csv").sort(EPOCH)
    expected = sorted(bunched(rows), key=lambda contact: rows_needed(rows, contact))
    name = site.space(**tomllib.loads(block("bus-bunching.md", "toml"))["spaces"]["buses"])
    site.create_topic(site.input_topic(name), 3)
    producer, worker, sent = site.producer(), site.start(), 0

    def send_up_to(count):
        nonlocal sent
        for row in rows[sent:count].iter_rows(named=True):
            producer.produce(site.input_topic(name), json.dumps(row), str(row["vehicle_id"]))
        assert producer.flush(60) == 0
        sent = count

    def wait_until_read():
        site.wait(lambda: sum(site.status(name).get("offsets") or ()) == sent)

    def published(op):
        return [event for event in site.read(name, "encounters") if event["op"] == op]

    for earlier, contact in enumerate(expected):
        send_up_to(rows_needed(rows, contact) - 1)
        wait_until_read()
        assert len(published("start")) == earlier
        send_up_to(sent + 1)
        if earlier == 1:  # with the ping that confirms it under way
            worker.kill()
            worker = site.start()
        site.wait(lambda earlier=earlier: len(published("start")) > earlier)
        if earlier == 3:  # with the alert out, and the encounter open
            worker.kill()
            worker = site.start()
    send_up_to(len(rows))
    wait_until_read()

    starts, ends = published("start"), published("end")
    due = [(str(each.a), str(each.b), each.start + 60) for each in expected]
    assert_close([(each["a"], each["b"], each["confirmed"]) for each in starts], due, 0.01)
    assert [each["end"] for each in ends] == pytest.approx([e.end for e in expected], abs=0.01)
    assert (len(ends), round(sum(each["seconds"] for each in ends))) == (5, 683)
    routes = [f"{each['route_id']} {each['trip_headsign']}" for each in starts]
    assert routes == [each.label for each in expected]
    latest = get(worker.url, f"/api/spaces/{name}/encounters", count=3).json["encounters"]
    assert latest == [{key: each[key] for key in each if key != "op"} for each in ends[:1:-1]]
