"""The pace of `replay --speed` and of `demo FILE`, on a clock that moves only by sleeping."""

from types import SimpleNamespace

import polars as pl
import pytest

from tidewalk.cli import demo
from tidewalk.files import playback

HOUR = "".join(f"{name},{second},0,0\n" for second in range(0, 3601, 60) for name in "ab")
PINGS = f"id,time,x,y\n{HOUR}"


@pytest.fixture
def clock(monkeypatch):
    def sleep(seconds):
        clock.now += seconds

    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now, sleep=sleep)
    monkeypatch.setattr(playback, "time", clock)
    return clock


def played(frames, clock):
    """The second after the start in which each row comes."""
    start = clock.now
    return [int(clock.now - start + 1e-6) for frame in frames for _ in range(len(frame))]


@pytest.fixture
def recording(run, monkeypatch):
    """Run `demo` up to the start of its servers, and return what it would play."""

    def read(*arguments, **flags):
        found.append(usual(*arguments, **flags))
        raise SystemExit

    def recording(*arguments):
        run("demo", *arguments)
        return found.pop()

    found, usual = [], demo._read
    monkeypatch.setattr(demo, "_read", read)
    return recording


def test_rows_come_by_their_times_across_batches_and_long_silences_are_cut(clock):
    frames = [
        pl.DataFrame({"time": times}) for times in ([50.0, 50, 70], [], [60.0, 1e9, 1e9 + 10])
    ]
    schedule = playback.by_time([*frames, pl.DataFrame({"flush": [True]})], 10, longest_pause=30)
    assert played(playback.when_due(schedule), clock) == [0, 0, 2, 2, 5, 6, 6]


@pytest.mark.parametrize(
    ("text", "network", "seconds"),
    [
        ("id,time,x,y\na,100,0,0\nb,120,9,9\na,9000,0,0\n", "fleet", 5),
        ("source,target,time\n1,2,100\n2,3,120\n3,4,700\n", "social", 60),
    ],
)
def test_speed_changes_when_replay_sends_and_not_what(
    run, save, sent, clock, text, network, seconds
):
    run("replay", file := save(text), "--to", network)
    at_once, start = list(sent), clock.now
    assert f"takes {seconds} s" in run("replay", file, "--to", network, "--speed", "10")
    assert sent == 2 * at_once
    assert clock.now - start == pytest.approx(seconds, abs=0.11)


def test_the_demo_plays_pings_in_two_minutes_under_the_default_gap(recording, save, clock):
    found = recording(
        save(PINGS, "my ships (June).csv.gz"), "--radius", "5", "--min-duration", "2m"
    )
    space = found.network
    assert (found.name, space.max_gap, space.min_duration) == ("my-ships-June", 180, 120)
    assert space.history > 3600
    assert played(found.frames, clock)[::2] == [*range(0, 121, 2), 120]


@pytest.mark.parametrize(
    ("text", "flags", "seconds"),
    [
        ("userId,movieId\n1,1\n1,2\n2,1\n", [], [0, 0, 0]),
        ("userId,movieId,time\n1,1,5\n1,2,6\n2,1,905\n", [], [0, 1, 2]),
        ("userId,movieId,time\n1,1,5\n1,2,6\n2,1,905\n", ["--speed", "100"], [0, 0, 9]),
    ],
)
def test_the_demo_plays_edges_with_their_kinds(recording, save, clock, text, flags, seconds):
    found = recording(save(text), "--dimensions", "8", *flags)
    assert (found.network.kinds, found.network.dimensions) == (("user", "movie"), 8)
    assert played(found.frames, clock) == seconds


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (PINGS, [], "holds pings, so give --radius"),
        (PINGS, ["--max-gap", "9"], "--max-gap is for pings, which need --radius"),
        (PINGS, ["--radius", "5", "--kinds", "a,b"], "--kinds is for edges"),
        (PINGS, ["--radius", "5", "--speed", "0"], "not a positive number"),
        ("source,target\n1,2\n", ["--speed", "2"], "has no times, which --speed"),
        ("source,target\n", [], "there are no edges"),
        (None, ["--map-tiles", "http://127.0.0.1/tiles"], "map_tiles: should have {z}"),
        (None, ["--radius", "5"], "--radius is for files"),
    ],
)
def test_the_demo_refuses_what_does_not_fit_before_it_starts(run, save, text, flags, words):
    assert words in run("demo", *([save(text)] if text else []), *flags, fails=True)
