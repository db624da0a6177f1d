"""What the commands on files cost, beyond the engine and the table library."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from graph_tasks import power_law_edges
from harness import record, run
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.options import SpaceOptions
from tidewalk.space.warm_up import warm_up

TIDEWALK = Path(sys.executable).with_name("tidewalk")
CARS, RADIUS, MAX_GAP, DEGREE = 10_000, 50, 3, 4
BATCH = 250_000
# A second run finds Python's bytecode cached, unless this variable forbids it.
ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
# A child's peak memory starts from its parent's, so a small process starts the command.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status > 0)
"""


def command(*arguments):
    """The wall seconds, CPU seconds and peak MiB of one run."""
    line = [sys.executable, "-c", MEASURE, TIDEWALK, *map(str, arguments)]
    wall, cpu, peak = map(float, subprocess.check_output(line, env=ENVIRONMENT).split())
    return wall, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10)


def cars(seconds, count=CARS):
    """Cars at 5 to 15 m/s that bounce off the sides of a square, each with a ping a second."""
    random = np.random.default_rng(0)
    side = np.sqrt(count * np.pi * RADIUS**2 / DEGREE)
    heading = random.uniform(0, 2 * np.pi, count)
    velocity = random.uniform(5, 15, count) * np.array([np.cos(heading), np.sin(heading)])
    clock = np.arange(seconds)[:, None, None]
    place = np.abs((random.uniform(0, side, (2, count)) + velocity * clock) % (2 * side) - side)
    return pl.DataFrame(
        {
            "id": np.tile(np.arange(count), seconds),
            "time": np.repeat(np.arange(seconds) + 1_700_000_000, count),
            "x": place[:, 0].ravel().round(2),
            "y": place[:, 1].ravel().round(2),
        }
    )


def as_exported(pings):
    """Text ids, ISO times and degrees, grouped by vehicle."""
    return pings.sort("id", "time").select(
        id=pl.format("car-{}", "id"),
        time=pl.from_epoch("time").dt.to_string("%Y-%m-%dT%H:%M:%S"),
        lat=(45 + pl.col("y") / 111_132).round(7),
        lon=(7 + pl.col("x") / 78_847).round(7),
    )


class Stopwatch:
    def __init__(self):
        self.wall = 0.0

    def __enter__(self):
        self.wall -= time.perf_counter()

    def __exit__(self, *_):
        self.wall += time.perf_counter()


def by_hand(path, out):
    """The seconds of the engine, and of polars reading and writing. Sorting is not counted."""
    engine, library = Stopwatch(), Stopwatch()
    with library:
        pings = pl.read_csv(path, try_parse_dates=True)
    if pings["time"].dtype.is_temporal():
        pings = pings.with_columns(pl.col("time").dt.epoch("s"))
    pings = pings.cast({"time": pl.Float64}).sort("time")
    space = ProximityNetwork(radius=RADIUS, max_gap=MAX_GAP, lateness=np.inf, history=0)
    for batch in [*pings.iter_slices(BATCH), None]:
        with engine:
            ended = batch is None
            calls = (
                [space.finish()] if ended else [space.push(batch), space.advance(batch["time"][-1])]
            )
        for name, table in (item for results in calls for item in results.items()):
            rows = table.to_polars()
            with library, (out / f"{name}.csv").open("ab") as file:
                rows.write_csv(file, include_header=False)
    return engine.wall, library.wall


def large():
    warm_up(SpaceOptions(radius=RADIUS, max_gap=MAX_GAP))
    figures = []
    for label, seconds, shape, flags in (
        ("1M, plain", 100, pl.DataFrame.clone, ["--max-gap", MAX_GAP]),
        ("10M, plain", 1000, pl.DataFrame.clone, ["--max-gap", MAX_GAP]),
        ("10M, as exported", 1000, as_exported, []),
    ):
        with tempfile.TemporaryDirectory() as name:
            path, out = Path(name, "pings.csv"), Path(name, "out")
            shape(cars(seconds)).write_csv(path)
            wall, _, peak = command("contacts", path, "--radius", RADIUS, *flags, "--out", out)
            written = sum(map(os.path.getsize, out.iterdir()))
            for file in out.iterdir():
                file.unlink()
            engine, library = by_hand(path, out)
            figures.append(
                {
                    "pings": label,
                    "MB in, out": f"{path.stat().st_size / 1e6:,.0f}, {written / 1e6:,.0f}",
                    "command, s": f"{wall:.1f}",
                    "engine, s": f"{engine:.1f}",
                    "polars, s": f"{library:.1f}",
                    "command ÷ (2 × engine + polars)": f"{wall / (2 * engine + library):.2f}",
                    "peak memory, MiB": f"{peak:,.0f}",
                }
            )
    record("files-large", figures)


def lists():
    figures = []
    for seconds in (60, 600):
        with tempfile.TemporaryDirectory() as name:
            pings, out = Path(name, "pings.parquet"), Path(name)
            cars(seconds).write_parquet(pings)
            command("contacts", pings, "--radius", RADIUS, "--max-gap", MAX_GAP, "--out", out)
            count = pl.scan_csv(out / "contacts.csv").select(pl.len()).collect().item()
            for verb, flags in (("sweep", ["--out", out / "swept"]), ("trace", ["--from", 0])):
                wall, _, peak = command(verb, out / "contacts.csv", *flags)
                figures.append(
                    {
                        "command": f"`{verb}`",
                        "contacts": f"{count:,}",
                        "seconds": f"{wall:.1f}",
                        "peak memory, MiB": f"{peak:,.0f}",
                    }
                )
    record("files-lists", figures)


def graphs():
    figures = []
    for nodes in (20_000, 200_000):
        with tempfile.TemporaryDirectory() as name:
            edges, out = Path(name, "edges.csv"), Path(name, "vectors")
            ends = pl.DataFrame(power_law_edges(nodes), ["source", "target"])
            ends.select(pl.all().cast(pl.String) + "th").write_csv(edges)
            commands = {
                "`embed`, to Parquet": ["embed", edges, "--out", out.with_suffix(".parquet")],
                "`embed`, to word2vec text": ["embed", edges, "--out", out.with_suffix(".txt")],
                "`evaluate`": ["evaluate", edges, "--split", "random"],
            }
            for label, arguments in commands.items():
                wall, _, peak = command(*arguments)
                figures.append(
                    {
                        "command": label,
                        "edges": f"{len(ends):,}",
                        "seconds": f"{wall:.1f}",
                        "peak memory, MiB": f"{peak:,.0f}",
                    }
                )
    record("files-graphs", figures)


def small():
    with tempfile.TemporaryDirectory() as name:
        pings, edges, out = Path(name, "pings.csv"), Path(name, "edges.csv"), Path(name, "out")
        as_exported(cars(100, 100)).write_csv(pings)
        ends = np.random.default_rng(0).integers(100, size=(500, 2))
        pl.DataFrame(ends, ["source", "target"]).write_csv(edges)
        commands = {
            "`--help`": ["--help"],
            "`contacts`, 10,000 pings": ["contacts", pings, "--radius", RADIUS, "--out", out],
            "`sweep`, their contacts": ["sweep", out / "contacts.csv", "--out", out / "swept"],
            "`trace`, their contacts": ["trace", out / "contacts.csv", "--from", "car-0"],
            "`embed`, 500 edges": ["embed", edges, "--out", out / "vectors.txt"],
        }
        figures = []
        for label, arguments in commands.items():
            command(*arguments)
            wall, cpu, peak = np.median([command(*arguments) for _ in range(3)], axis=0)
            figures.append(
                {
                    "command": label,
                    "seconds": f"{wall:.2f}",
                    "CPU seconds": f"{cpu:.2f}",
                    "peak memory, MiB": f"{peak:.0f}",
                }
            )
    record("files-small", figures)


if __name__ == "__main__":
    run(small, large, lists, graphs)
