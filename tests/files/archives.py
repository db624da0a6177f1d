"""Fleets that are hard to cut into slices, and what a command made of them."""

import gzip
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
from hypothesis import strategies as st

START, SECONDS = 1_700_000_000.0, 120
RULES = [
    {},
    {"same": "route"},
    {"different": "route"},
    {"where": "sog < 8"},
    {"same": "route", "where": "sog < 9 AND id <> '3'"},
]
SUMMARIES = [
    {},
    {"details": True, "triangles": True},
    {"min_duration": 4, "every": 25},
    {"min_duration": 9, "within": 30, "details": True},
    {"every": 7, "triangles": True},
]


def fleet(seed, on_grid=False, geographic=False, text_ids=False, count=9):
    """Pings in time order, with silences, repeats and changes of route.

    Some objects are parked, and two go side by side. On a grid, much happens at one instant and
    exactly at the radius.
    """
    random, tracks = np.random.default_rng(seed), []
    for name in range(count):
        gaps = random.choice([1, 2, 3, 5, 17], 60, p=[0.3, 0.3, 0.2, 0.15, 0.05])
        gaps = np.full(60, 15) if name == 8 else gaps
        times = np.cumsum(gaps if on_grid else gaps * random.uniform(0.7, 1.1, 60))
        steps = random.normal(0, 8, (60, 2)) * (name % 3 > 0)
        places = random.uniform(0, 120, 2) + steps.cumsum(0)
        if name in (4, 5):
            places = np.column_stack([times * 1.1, np.full(60, 10.0 * name)])
        # A jump at the very instant of another's change of route has no one `ended_by`.
        places += 5000 * (not on_grid) * (random.random((60, 1)) < 0.02)
        x, y = ((places / 10).round() * 10 if on_grid else places.round(2)).T + 500
        route = np.array(["a", "b", None])[random.choice(3, 6, p=[0.6, 0.35, 0.05])].repeat(10)
        columns = {"time": (START + times).round(3), "x": x, "y": y, "route": route.tolist()}
        sog = [str(each) if each < 10 else "fast" for each in random.integers(0, 11, 20).repeat(3)]
        tracks.append(pl.DataFrame({"id": name, **columns, "sog": sog}))
    pings = pl.concat(tracks, how="vertical_relaxed").filter(pl.col("time") < START + SECONDS)
    repeats = pings.sample(12, seed=seed).with_columns(pl.col("x") + np.arange(12) % 3 - 1)
    pings = pl.concat([pings, repeats]).sort("time", maintain_order=True)
    if geographic:
        lat, lon = 60 + pl.col("y") / 111_000, 179.99 + pl.col("x") / 55_500
        pings = pings.with_columns(lat=lat.round(7), lon=lon.round(7)).drop("x", "y")
    return pings.with_columns(id=pl.format("ship {}", "id")) if text_ids else pings


def fleets():
    return st.builds(fleet, st.integers(0, 10**6), st.booleans(), st.booleans(), st.booleans())


def cuts():
    """Times from before the first ping to after the last. Whole ones fall on pings of a grid."""
    seconds = (st.integers(-63, 80) | st.floats(-60, 60)).map(lambda off: SECONDS / 2 + off)
    times = st.lists(seconds, min_size=1, max_size=5)
    return times.map(lambda drawn: sorted({START + second for second in drawn}))


def flags(**options):
    named = ((f"--{name.replace('_', '-')}", value) for name, value in options.items())
    return [word for flag, value in named for word in ([flag] if value is True else [flag, value])]


def written(folder):
    """Each file of an output folder. The order of rows follows the batching, so it is left out."""
    files = {}
    for path in sorted(Path(folder).iterdir()):
        if path.suffix == ".parquet":
            table = pl.read_parquet(path)
            files[path.name] = table.schema, table.sort(pl.all()).rows()
        elif path.name in ("rejected.csv", "report.html"):
            files[path.name] = path.read_text()
        else:
            files[path.name] = sorted(re.split(",?\n", path.read_text()))
    return files


def untidy_csv(pings, seed):
    """With a title, remarks of several lines, and lines that are no rows or cannot be used."""
    random, header = np.random.default_rng(seed), ",".join([*pings.columns, "remark"])
    remarks = ["", "calm", '"a, b"', '"wind\n1,2,3,4,a,5,\nand ""rain"""']
    odd = ["", "# a note", header, "1,soon,5,5,a,1,", "1,,,,,,", "1,2,3,4,5,6,7,8,9"]
    lines = ["Exported today", header]
    for row in pings.write_csv(include_header=False).splitlines():
        lines.append(f"{row},{random.choice(remarks, p=[0.5, 0.3, 0.15, 0.05])}")
        lines += [random.choice(odd)] * (random.random() < 0.05)
    return ("\r\n" if seed % 2 else "\n").join(lines)


def save_as(layout, pings, seed=0):
    """Write the pings to the folder `in`, in one of the LAYOUTS."""
    folder = Path("in")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shuffled = pings.sample(fraction=1, shuffle=True, seed=seed)
    days = pings.group_by(pl.col("time") // 30, maintain_order=True)
    if layout == "daily":
        for (day,), rows in days:
            (folder / f"{day}.csv.gz").write_bytes(gzip.compress(untidy_csv(rows, seed).encode()))
    elif layout == "zipped by device":
        with zipfile.ZipFile(folder / "all.zip", "w") as archive:
            for (name,), rows in pings.group_by("id", maintain_order=True):
                archive.writestr(f"fleet/{name}.csv", untidy_csv(rows, seed))
            archive.writestr("fleet/idle.csv", ",".join(pings.columns) + "\n")
            archive.writestr("README", "About the fleet")
    elif layout == "one unsorted file":
        (folder / "all.csv").write_bytes(untidy_csv(shuffled, seed).encode())
    elif layout == "Parquet":
        blanked = pl.when(pl.int_range(pl.len()) % 50 > 0).then("time")
        shuffled.with_columns(blanked).write_parquet(
            folder / "all.parquet", compression="uncompressed"
        )
    elif layout == "JSON Lines":
        lines = pings.write_ndjson().splitlines()
        (folder / "all.jsonl").write_text("\n".join([*lines[:200], "{", "", *lines[200:]]))
    return folder


LAYOUTS = ["daily", "zipped by device", "one unsorted file", "Parquet", "JSON Lines"]
