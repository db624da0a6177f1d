"""Files that follow each other into one space, in the right order and in the wrong one."""

import re

import pytest
from confluent_kafka import TopicPartition

from tests.faults.load import START
from tests.service.test_end_to_end import contacts_in_file, contacts_on_topic, write_csv

DAY = 86_400


def pings(start, seconds=1800, names="abcd", offsets=None):
    """Devices in a row, of which the first two are in contact. Both ends have pings."""
    return [
        {"id": name, "time": START + second + (offsets or {}).get(name, 0), "x": x, "y": 0}
        for second in range(start, start + seconds + 1, 10)
        for name, x in zip(names, (0, 40, 400, 800), strict=True)
    ]


def saved(site, name, rows):
    return write_csv(site.folder / f"{name}.csv", rows)


def space_with(site, partitions=1, name="space", **options):
    name = site.space(name, max_gap=300, **options)
    site.create_topic(site.input_topic(name), partitions)
    return name


def read_whole(site, name):
    count = len(site.records(name, "pings"))
    site.wait(
        lambda: (
            sum((status := site.status(name)).get("offsets", ())) == count and not status["busy"]
        )
    )
    return site.status(name)


def refusal(site, name, file):
    before = len(site.records(name, "pings"))
    said = site.run("replay", file, "--to", name, ok=False)
    assert "nothing was sent" in said and len(site.records(name, "pings")) == before
    return said


@pytest.mark.parametrize("running", [False, True])
def test_consecutive_files_lose_no_ping(site, running):
    names = [space_with(site, count, f"of-{count}") for count in (1, 4)]
    # The second file begins in the first one's last second, with two known and two new devices.
    files = [saved(site, "first", pings(0)), saved(site, "second", pings(1800, names="efcd"))]
    if running:
        site.start()
    for file in files:
        for name in names:
            assert "warning" not in site.run("replay", file, "--to", name)
            if running:
                read_whole(site, name)
    if not running:
        site.start()
    for name in names:
        status = read_whole(site, name)
        assert (status["rejected"], status["engine"]["pings"]) == (0, 2 * len(pings(0)))
        expected = [("a", "b", START, START + 1800), ("e", "f", START + 1800, START + 3600)]
        assert contacts_on_topic(site, name) == expected


def test_without_a_watermark_contacts_run_on_into_the_next_file(site):
    name = space_with(site, 3)
    site.run("replay", saved(site, "first", pings(0)), "--to", name, "--no-watermark")
    site.run("replay", saved(site, "second", pings(1800)), "--to", name)
    site.start()
    assert read_whole(site, name)["rejected"] == 0
    assert contacts_on_topic(site, name) == [("a", "b", START, START + 3600)]


@pytest.mark.parametrize("ending", ["--watermark", "--no-watermark"])
def test_yesterdays_file_is_refused_after_todays_and_the_way_named_works(site, ending):
    name = space_with(site, 3)
    yesterday = saved(site, "yesterday", pings(-DAY, names="wxyz"))
    today = saved(site, "today", pings(0))
    site.run("replay", today, "--to", name, ending)
    assert "all 724 pings would be rejected as late" in refusal(site, name, yesterday)
    worker = site.start()
    read_whole(site, name)
    refusal(site, name, yesterday)
    worker.stop()
    # The space remembers what its topic no longer has.
    everything = TopicPartition(site.input_topic(name), 0, -1)
    site.admin.delete_records([everything])[everything].result()
    said = refusal(site, name, yesterday)

    site.start()
    site.run(*re.search("`tidewalk (.*?)`", said)[1].split(), typed="y\n")
    for file in (yesterday, today):
        assert "warning" not in site.run("replay", file, "--to", name)
    assert site.wait_status(name, pings=2 * 724, open_contacts=0, busy=False)["rejected"] == 0
    assert ("w", START - DAY + 1800) in [(c["a"], c["time"]) for c in site.read(name, "contacts")]


def test_what_a_reset_passed_over_makes_no_file_late(site):
    site.configure(checkpoint_seconds=0, journal_bytes=0)
    name = space_with(site)
    site.run("replay", saved(site, "today", pings(0)), "--to", name)
    earlier = [saved(site, day, pings(-day * DAY)) for day in (3, 2, 1)]
    site.run("reset", name, "--yes")
    refusal(site, name, earlier[0])  # today's pings will be read again
    site.run("reset", name, "--from-now", "--yes")
    # Each worker leaves a trimmed journal, so that the reset's own entry is soon gone.
    for file in earlier:
        assert "warning" not in site.run("replay", file, "--to", name)
        worker = site.start()
        site.wait(lambda worker=worker: worker.owns(site.status(name)))
        assert read_whole(site, name)["rejected"] == 0
        worker.stop()
    refusal(site, name, earlier[0])


@pytest.mark.parametrize(
    ("first", "ending", "second", "late"),
    [
        (pings(0), "--watermark", pings(1500, names="wxyz"), 120),
        (pings(0), "--no-watermark", pings(600, names="wxyz"), 120),
        (pings(0, 100), "--no-watermark", pings(-DAY, 90, "abyz"), 20),
    ],
    ids=["behind the flush", "behind the clock", "behind their own devices"],
)
def test_a_file_that_is_partly_late_is_counted_and_can_be_sent(site, first, ending, second, late):
    name, file = space_with(site), saved(site, "second", second)
    site.run("replay", saved(site, "first", first), "--to", name, ending)
    words = f"{late} of {len(second)} pings would be rejected as late"
    assert words in refusal(site, name, file)
    site.start()
    read_whole(site, name)
    assert "--allow-late" in refusal(site, name, file)
    assert f"warning: {words}" in site.run("replay", file, "--to", name, "--allow-late")
    assert read_whole(site, name)["rejected"] == late


def test_one_fast_device_makes_no_file_late(site):
    name, fast = space_with(site, 2), {"d": 2700}
    site.run("replay", saved(site, "first", pings(0, offsets=fast)), "--to", name)
    site.send(name, [{"id": "glitch", "time": START + DAY, "x": 5000, "y": 0}])
    second = saved(site, "second", pings(1810, offsets=fast))
    assert "warning" not in site.run("replay", second, "--to", name)
    site.start()
    assert read_whole(site, name)["rejected"] == 0
    # Once its clock is set right, it loses its own pings until it has caught up, and no others.
    said = site.run("replay", saved(site, "third", pings(3620)), "--to", name)
    assert "warning: 181 of 724 pings would be rejected as late" in said and "device d," in said
    # That is the most: those of its fast pings that still wait for their time make nothing late.
    assert read_whole(site, name)["rejected"] == 123


def test_a_long_backlog_is_judged_without_reading_all_of_it(site):
    name = space_with(site)
    site.run("replay", saved(site, "today", pings(0, DAY // 2)), "--to", name, "--no-watermark")
    old = saved(site, "old", pings(-3 * DAY, DAY // 2, "wxyz"))
    site.run("replay", old, "--to", name, "--allow-late")
    assert "all 724 pings" in refusal(site, name, saved(site, "new", pings(-DAY, names="efgh")))


def test_a_real_file_loses_nothing_to_its_ending(site, data_folder):
    name, buses = space_with(site), data_folder / "tracks" / "austin-buses-2015-03-08.csv"
    site.run("replay", buses, "--to", name)
    site.start()
    assert read_whole(site, name)["rejected"] == 0
    expected = contacts_in_file(site, buses, "--radius", 50, "--max-gap", 300)
    assert contacts_on_topic(site, name) == expected
