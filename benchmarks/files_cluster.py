"""`contacts` on a Dask scheduler and two workers, beside one process. `--small` is a trial run."""

import resource
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl
import psutil
from distributed import Client

from files_commands import ENVIRONMENT, MAX_GAP, RADIUS, cars, command
from harness import data_folder, record, run

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
HARBOURS, TURNS = 29, 20  # in a day, which makes 5M pings
CARS = ["--radius", RADIUS, "--max-gap", MAX_GAP]
HARBOUR = ["--radius", 200, "--max-gap", 600]


def write_days(folder, days):
    """New York harbour's hour at 29 longitudes, every 72 minutes. No contact joins two copies."""
    path = data_folder() / "tracks" / "NYHarbor_2020_06_30_first_hour.csv"
    hour = pl.read_csv(path, columns=["BaseDateTime", "LON", "LAT", "MMSI"], try_parse_dates=True)
    harbours = pl.concat(
        hour.with_columns((pl.col("LON") + 3 * n).round(5), pl.col("MMSI") + n * 10**9)
        for n in range(HARBOURS)
    ).sort("BaseDateTime")
    time = pl.col("BaseDateTime")
    day = pl.concat(harbours.with_columns(time + pl.duration(minutes=72 * n)) for n in range(TURNS))
    text = day.write_csv(datetime_format="%Y-%m-%dT%H:%M:%S").encode()
    paths = []
    for date in pl.date_range(pl.date(2020, 7, 1), pl.date(2020, 7, days), eager=True):
        paths.append(folder / f"{date}.csv")
        paths[-1].write_bytes(text.replace(b"2020-06-30T", f"{date}T".encode()))
    return paths, len(day)


@contextmanager
def cluster(folder):
    """A scheduler and two workers with Dask's default settings, as a user would start them."""
    contact = folder / "scheduler.json"
    scheduler = ["scheduler", "--port", "0"]
    worker = ["worker", "--nthreads", "1", "--local-directory", folder]
    with ExitStack() as stack:
        processes = []
        for line in (scheduler, worker, worker):
            line = [DASK, *line, *LOOPBACK, "--scheduler-file", contact]
            processes.append(psutil.Popen(line, env=ENVIRONMENT, stderr=subprocess.DEVNULL))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].terminate)
        client = stack.enter_context(Client(scheduler_file=contact))
        client.wait_for_workers(2)
        yield client, processes


def cpu_seconds(process):
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))


def digest(folder):
    """For each table, its count of lines and a sum of their hashes, which ignores their order."""
    line = pl.first()
    sums = pl.len(), (line.hash() % 2**32).sum().alias("sum")
    found = {
        p.name: pl.scan_lines(p).select(sums).collect(engine="streaming").row(0)
        for p in folder.iterdir()
    }
    for path in folder.iterdir():
        path.unlink()
    return found


def compare(label, paths, pings, flags, folder):
    out = folder / "out"
    alone_wall, alone, alone_peak = command("contacts", *paths, *flags, "--out", out)
    expected = digest(out)
    with cluster(folder) as (client, (scheduler, *workers)):
        address = client.scheduler.address
        wall, own, own_peak = command(
            "contacts", *paths, *flags, "--out", out, "--scheduler", address
        )
        leading, working = cpu_seconds(scheduler), sum(map(cpu_seconds, workers))
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values()
    total = own + leading + working
    return {
        "pings": f"{pings / 1e6:.0f}M, {label}",
        "contacts a ping": f"{(expected['contacts.csv'][0] - 1) / pings:.3f}",
        "equal rows": "yes" if digest(out) == expected else "NO",
        "one process, CPU s": f"{alone:.1f}",
        "workers, scheduler, command, CPU s": f"{working:.1f}, {leading:.1f}, {own:.1f}",
        "÷ one process": f"{total / alone:.2f}",
        "serial part": f"{(own + leading) / total:.1%}",
        "seconds: one process, cluster": f"{alone_wall:.0f}, {wall:.0f}",
        "peak MiB: one process, a worker, command": f"{alone_peak:,.0f}, "
        f"{max(peaks) / (2**20 if sys.platform == 'darwin' else 2**10):,.0f}, {own_peak:,.0f}",
    }


@contextmanager
def compiled():
    """A temporary folder, once the kernels of the command and of the workers have been compiled."""
    with tempfile.TemporaryDirectory() as name:
        cars(5, 500).write_csv(path := Path(name, "few.csv"))
        for more in ([], ["--workers", 1]):
            command("contacts", path, *CARS, "--out", Path(name, "out"), *more)
        yield Path(name)


def harbours():
    sizes = [2] if "--small" in sys.argv else [20, 8]
    with compiled() as folder:
        paths, daily = write_days(folder, max(sizes))
        runs = ((f"{days} daily files", paths[:days], days * daily) for days in sizes)
        record("files-cluster", [compare(*each, HARBOUR, folder) for each in runs])


def traffic():
    with compiled() as folder:
        (pings := cars(100 if "--small" in sys.argv else 1000)).write_csv(
            path := folder / "cars.csv"
        )
        record("files-cluster-cars", [compare("one file", [path], len(pings), CARS, folder)])


if __name__ == "__main__":
    run(harbours, traffic)
