"""How late a space's results are on real fleets, and how well `now` foretells the settled ones.

TIDEWALK_DATA=FOLDER python benchmarks/space_delay.py [--record]

Each ping is pushed at its own time, and the seconds between are given to `wait`. So the figures
are in the fleet's time, and leave out the time that the machine takes.
"""

import math
import sys

import numpy as np
import polars as pl

from harness import data_folder, record
from tidewalk import ProximityNetwork

LOOK_SECONDS = 10


def fleets(folder):
    harbour = pl.read_csv(folder / "NYHarbor_2020_06_30_first_hour.csv")
    seconds = pl.col("BaseDateTime").str.to_datetime().dt.epoch("s")
    yield "harbour", harbour.select(id="MMSI", time=seconds, lat="LAT", lon="LON"), 200, 600
    buses = pl.read_csv(folder / "austin-buses-2015-03-08.csv")
    seconds = pl.col("timestamp").str.to_datetime(time_zone="UTC").dt.epoch("s")
    yield (
        "buses",
        buses.select(id="vehicle_id", time=seconds, lat="latitude", lon="longitude"),
        100,
        360,
    )


def pairs(a, b):
    return set(map(frozenset, zip(a, b, strict=True)))


def play(pings, space):
    """The starts as (published, a, b, time), the settled results' ages, and the present's looks."""
    starts, ages, looks, now = [], [], [], pings["time"].min()

    def note(results):
        events = results.contact_events.to_polars().filter(op="start")
        starts.extend((now, *row) for row in events.select("a", "b", "time").rows())

    for (time,), batch in pings.sort("time").group_by("time", maintain_order=True):
        while now < time:
            seconds = min(max(space.next_due()[0], 1e-3), time - now)
            now += seconds
            note(space.wait(seconds, now=now))
        note(space.push(batch, now=now))
        if not looks or time >= looks[-1][0] + LOOK_SECONDS:
            snapshot = space.snapshot()
            looks.append((snapshot.time, pairs(*snapshot.contacts.values())))
            ages.append(time - (space.instant(settled=True) or math.nan))
    assert not space.stats()["late"]
    return starts, np.array(ages), looks


def shown_at(tracks, a, b, time):
    """When the later of the two pings came that end the spans on which a contact starts."""
    return max(tracks[each][np.searchsorted(tracks[each], time, "right")] for each in (a, b))


def spread(seconds):
    median, high = np.nanpercentile(seconds, [50, 99])
    return f"{median:,.0f} s, {high:,.0f} s"


def main(folder):
    delays, agreement = [], []
    for name, pings, radius, max_gap in fleets(folder / "tracks"):
        options, label = {"radius": radius, "max_gap": max_gap}, f"{name}: {radius} m, {max_gap} s"
        starts, ages, looks = play(pings, ProximityNetwork(events=True, **options))
        tracks = {car: np.unique(own["time"]) for (car,), own in pings.group_by("id")}
        delays.append(
            {
                "fleet: radius, `max_gap`": label,
                "starts": len(starts),
                "from the contact itself": spread([at - time for at, _, _, time in starts]),
                "from the ping that shows it": spread(
                    [at - shown_at(tracks, *start) for at, *start in starts]
                ),
                "age of the settled results": spread(ages),
            }
        )
        whole = ProximityNetwork(lateness=math.inf, **options)
        a, b, start, end = (whole.push(pings) + whole.finish()).contacts.values()
        counts = np.zeros(3)
        # Near the file's ends the settled contacts lack the pings that came before and after.
        for time, shown in looks:
            if pings["time"].min() + max_gap < time < pings["time"].max() - max_gap:
                holds = (start <= time) & (time < end)
                settled = pairs(a[holds], b[holds])
                counts += len(shown & settled), len(shown), len(settled)
        agreement.append(
            {
                "fleet": name,
                "contacts at a look": f"{counts[2] / len(looks):,.1f}",
                "of those shown, settled as contacts": f"{counts[0] / counts[1]:.1%}",
                "of those settled, shown": f"{counts[0] / counts[2]:.1%}",
            }
        )
    record("space-delay", delays)
    record("space-now", agreement)


if __name__ == "__main__":
    main(data_folder() or sys.exit("TIDEWALK_DATA must name the folder of public data sets"))
