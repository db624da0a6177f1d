"""Measuring a file's rhythms, and laying it out as a stream."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from tidewalk import ProximityNetwork
from tidewalk.files.read.rhythms import Rhythms
from tidewalk.files.recording import with_flush
from tidewalk.space.options import SpaceOptions
from tidewalk.space.tables import Results


@pytest.mark.parametrize("batch_rows", [7, 100, 10_000])
def test_rhythms_are_those_of_the_whole_tracks_whatever_the_batches(batch_rows):
    random = np.random.default_rng(0)
    columns = {"id": random.geometric(0.1, 600), "time": random.integers(0, 900, 600) / 2}
    pings = pl.DataFrame(columns).sort("time")
    rhythms, expected, every_gap = Rhythms.of(pings.iter_slices(batch_rows)), [], []
    for name in set(pings["id"]):
        times = sorted(set(pings.filter(id=name)["time"]))
        every_gap += (gaps := [later - earlier for earlier, later in pairwise(times)])
        expected.append((name, times[0], times[-1], min(gaps, default=None), len(times)))
    assert sorted(rhythms.objects.rows()) == sorted(expected)
    assert rhythms.usual_gap() == np.quantile(every_gap, 0.9, method="inverted_cdf")


def recording(start, offset, staggered):
    """Half an hour of eight devices that wander in and out of contact. Device 0 may be ahead."""
    random = np.random.default_rng(start)
    ids, ticks = np.tile(np.arange(8), 180), np.repeat(np.arange(180.0) * 10, 8)
    times = 1.7e9 + start + ticks + staggered * ids + offset * (ids == 0)
    x, y = random.uniform(0, 90, (2, len(ids)))
    return pl.DataFrame({"id": ids, "time": times, "x": x, "y": y}).sort("time")


def replay(space, pings):
    frames = with_flush(pings.iter_slices(100), Rhythms.of([pings]).objects, space.options)
    return Results.joined(
        [space.push(each) if "id" in each else space.advance(*each.row(0)) for each in frames]
    )


@pytest.mark.parametrize("staggered", [False, True])
@pytest.mark.parametrize("offset", [0, 60, 180, 1000, 2700, 86_400])
def test_one_fast_device_costs_no_contact_and_no_ping_of_the_next_file(offset, staggered):
    options, first = {"radius": 50, "max_gap": 300}, recording(0, offset, staggered)
    space, whole = ProximityNetwork(events=True, **options), ProximityNetwork(**options)
    found, expected = replay(space, first).contacts, (whole.push(first) + whole.finish()).contacts
    assert sorted(found.to_polars().rows()) == sorted(expected.to_polars().rows())
    replay(space, recording(1800, offset, staggered))
    assert (space.stats()["rejected"], space.stats()["open_contacts"]) == (0, 0)


@pytest.mark.parametrize(("devices", "lateness"), [(2, None), (8, 100)])
def test_a_device_that_goes_on_keeps_its_place_where_moving_it_could_lose(devices, lateness):
    pings = recording(0, 600, True).filter(pl.col("id") < devices)
    options = SpaceOptions(radius=50, max_gap=300, lateness=lateness)
    *sent, flush = with_flush([pings], Rhythms.of([pings]).objects, options)
    assert pl.concat(sent).equals(pings)
    assert flush.row(0) == (pings["time"].max(), True)
