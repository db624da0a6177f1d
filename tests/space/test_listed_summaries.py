"""Encounters and pairs of contacts that come as a list."""

from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tidewalk.errors import InputError, LimitError
from tidewalk.space.contact_list import ContactSweep, sweep_contacts
from tidewalk.space.tables import Results

from . import summary_oracle
from .drive import assert_close, rows


def swept(contacts, **options):
    return sweep_contacts(*zip(*contacts, strict=True), **options)


def random_contacts(seed):
    """In order of their starts. With an even seed the times are whole, so that many coincide."""
    random = np.random.default_rng(seed)
    start, seconds = np.sort(random.uniform(0, 300, 150)), 1 + random.exponential(3, 150)
    if seed % 2 == 0:
        start, seconds = start.round(), seconds.round()
    a, b = random.integers(0, 3, 150), random.integers(3, 5, 150)
    return list(zip(*(each.tolist() for each in (a, b, start, start + seconds)), strict=True))


@pytest.mark.parametrize("seed", range(24))
def test_a_list_gives_the_oracles_rows_in_any_batches(seed):
    contacts, random = random_contacts(seed), np.random.default_rng(seed)
    least, within = [(4, None), (0, None), (6, 6), (6, 9), (10, 30), (25, 80)][seed // 2 % 6]
    options = {"min_duration": least, "within": within, "every": 7 + seed}
    whole = swept(contacts, **options)
    merged = rows(whole.contacts)
    expected = summary_oracle.encounters(merged, least, within)
    assert expected
    assert_close(sorted(rows(whole.encounters)), expected, 1e-5)
    totals = summary_oracle.pairs(merged, range(0, 400, 7 + seed))
    assert_close([row[:5] for row in rows(whole.pairs)], totals)
    assert whole.pairs.to_polars()["both_present_seconds"].is_null().all()

    sweep, calls = ContactSweep(**options), []
    for first, last in pairwise([0, *sorted(set(random.integers(1, 150, 30))), 150]):
        calls += sweep.push(*zip(*contacts[first:last], strict=True))
    assert any(call.encounters.rows for call in calls) or within == 80
    assert any(call.pairs.rows for call in calls)
    parts = Results.joined([*calls, *sweep.finish()])
    assert sorted(rows(parts.encounters)) == sorted(rows(whole.encounters))
    assert parts.pairs.to_polars().equals(whole.pairs.to_polars())


@pytest.mark.parametrize(
    ("intervals", "least", "within", "expected"),
    [
        ([(0, 10), (20, 29.999)], 10, None, [(0, 10, 10, 10)]),
        ([(0.1, 0.3)], 0.2, None, [(0.1, 0.3, 0.3, 0.3 - 0.1)]),
        ([(0, 6), (20, 30)], 10, 60, [(0, 24, 80, 16)]),
        ([(0, 6), (56, 60)], 10, 60, [(0, 60, 60, 10)]),  # reached for one instant
        ([(0, 6), (57, 61)], 10, 60, []),
        ([(0, 10), (60, 70)], 10, 60, [(0, 10, 120, 20)]),  # one comes in as the other slides out
        ([(0, 10), (61, 71)], 10, 60, [(0, 10, 60, 10), (61, 71, 121, 10)]),
        ([(0, 2), (30, 38), (70, 72)], 10, 60, [(0, 38, 60, 10), (30, 72, 90, 10)]),
    ],
)
def test_encounters_at_the_edges_of_their_rule(intervals, least, within, expected):
    found = swept([("a", "b", *each) for each in intervals], min_duration=least, within=within)
    assert [row[2:] for row in rows(found.encounters)] == expected


def test_tenths_of_a_second_add_up_exactly_in_epoch_time():
    contacts = [(1, 2, 1_700_000_000.1 + n, 1_700_000_000.2 + n) for n in range(600)]
    assert swept(contacts, min_duration="1m", within="1h").encounters.rows == 1
    assert swept(contacts[1:], min_duration="1m", within="1h").encounters.rows == 0


@pytest.mark.parametrize(
    ("every", "zone", "first", "hours"),
    [
        ("1d", "Europe/Copenhagen", "2024-03-30", [24, 23, 24]),
        (86_400, "Europe/Copenhagen", "2024-10-26", [24, 25, 24]),
        ("6h", "America/Chicago", "2015-03-08", [5, 6, 6]),
        ("2h", "America/Chicago", "2015-03-08", [2, 1, 2]),
        ("1h", "America/Chicago", "2015-11-01", [1, 1, 1, 1]),
        ("1h", "Asia/Kathmandu", "2024-01-01", [1, 1]),
        ("1d", "America/Sao_Paulo", "2018-11-03", [24, 23, 24]),  # a day with no midnight
        ("1d", "Pacific/Apia", "2011-12-29", [24, 24]),  # the 30th was skipped
        ("1w", "Europe/Copenhagen", "2024-03-25", [167, 168]),
        ("month", "Europe/Copenhagen", "2024-02-01", [29 * 24, 31 * 24 - 1, 30 * 24]),
        ("3mo", "UTC", "1969-10-01", [92 * 24, 90 * 24]),
        ("1y", "Australia/Sydney", "2023-01-01", [365 * 24, 366 * 24]),
    ],
)
def test_windows_follow_the_zones_clock(every, zone, first, hours):
    start = datetime.fromisoformat(first).replace(tzinfo=ZoneInfo(zone)).timestamp()
    borders = start + 3600 * np.cumsum([0, *hours])
    pairs = swept([(1, 2, start, borders[-1])], every=every, time_zone=zone).pairs
    assert pairs["window"].tolist() == borders[:-1].tolist()
    assert (pairs["seconds"] / 3600).tolist() == hours


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"within": "1h"}, "within.*needs a min_duration"),
        ({"min_duration": "2h", "within": "1h"}, "no longer than"),
        ({"min_duration": -1}, "min_duration"),
        ({"every": "1M"}, "every.*1mo"),
        ({"every": 0}, "a second or more"),
        ({"every": "1d", "time_zone": "Mars/Olympus"}, "no time zone"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        ContactSweep(**options)


def test_windows_too_many_for_memory_are_refused():
    with pytest.raises(LimitError, match="raise every"):
        swept([(1, 2, 0, 1e9)], every=1)
