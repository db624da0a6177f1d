"""The space engine against its peers, and against itself on harder fleets. One thread, CPU time.

python benchmarks/space_speed.py [snapshots] [sweep] [contact_list] [workloads] [rules] [scale]
    [memory] [pushes] [crowd] [--record]
"""

import itertools
import resource
import sys
from collections import defaultdict, deque
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import median

import numpy as np
import polars as pl

import fleets
import space_peers as peers
from harness import DOCS, record, run, seconds
from tidewalk import ProximityNetwork
from tidewalk.errors import LimitError
from tidewalk.events.encode import LongTable
from tidewalk.space.contact_list import ContactColumns, changes_of, sweep_contacts
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tables import Results
from tidewalk.space.warm_up import warm_up

ROUNDS = 9


class Drive:
    """A network that has settled into a fleet's stream, and the cost of going on."""

    def __init__(self, fleet, max_gap=3, **options):
        self.fleet = fleet
        self.network = ProximityNetwork(radius=fleets.RADIUS, max_gap=max_gap, **options)
        # Until the sweep has begun, and as much has left the memory as enters it.
        for _ in range(3 * max_gap + int(self.network.options.allowed_delay) + 8):
            self.push(self.take(1))

    def take(self, count):
        return list(itertools.islice(self.fleet, count))

    def push(self, batches):
        """Seconds taken, pings, and contact changes (two for each contact that ended)."""
        ended = []
        taken = seconds(lambda: ended.extend(self.network.push(**b).contacts.rows for b in batches))
        return np.array([taken, sum(len(batch["ids"]) for batch in batches), 2 * sum(ended)])


def snapshots():
    rows = []
    for name, fleet, target in (("cars", fleets.cars(), 4), ("walkers", fleets.walkers(), 10)):
        drive, ours, theirs = Drive(fleet), [], []
        for _ in range(ROUNDS):
            batches = drive.take(40)
            taken, pings, _ = drive.push(batches)
            ours.append(taken / pings)
            theirs.append(seconds(partial(peers.networkit_snapshots, batches)) / pings)
        rows.append(
            {
                "10,000 objects": name,
                "tidewalk, pings/s": f"{1 / median(ours):,.0f}",
                "cKDTree + NetworKit, pings/s": f"{1 / median(theirs):,.0f}",
                "ratio": f"{median(theirs) / median(ours):.1f}×",
                "target": f"≥ {target}×",
            }
        )
    record("space-snapshots", rows)


def contacts_of_cars(count, duration):
    """The columns a, b, start and end, with times from 0."""
    network = ProximityNetwork(radius=fleets.RADIUS, max_gap=3)
    calls = [network.push(**batch) for batch in itertools.islice(fleets.cars(count), duration + 1)]
    a, b, start, end = Results.joined([*calls, network.finish()]).contacts.values()
    return a, b, start - fleets.EPOCH, end - fleets.EPOCH


def sweep_of_sorted_changes(a, b, start, end):
    """Seconds for the sweep itself. Like its peer, it gets the changes numbered and in order."""
    ids, sweeper = ObjectIds(), Sweep()
    contacts = ContactColumns(ids.admit(a), ids.admit(b), start, end)
    changes = changes_of(contacts, contacts)
    sweeper.make_room(ids.slot_count)
    return seconds(lambda: sweeper.apply(changes, ids.sort_keys, defaultdict(list)))


def sweep():
    contacts = contacts_of_cars(10_000, 60)
    changes = 2 * len(contacts[0])
    theirs = median(peers.dynamic_components_rate(*contacts) for _ in range(ROUNDS))
    ways = {
        "the sweep alone": partial(sweep_of_sorted_changes, *contacts),
        "`sweep_contacts`": partial(seconds, partial(sweep_contacts, *contacts)),
    }
    rates = {name: changes / median(way() for _ in range(ROUNDS)) for name, way in ways.items()}
    rows = [
        {
            f"{changes:,} changes": name,
            "tidewalk, changes/s": f"{rate:,.0f}",
            "`DynConnectedComponents`, changes/s": f"{theirs:,.0f}",
            "ratio": f"{rate / theirs:.1f}×",
            "target": "≥ 20×" if name == "the sweep alone" else "",
        }
        for name, rate in rates.items()
    ]
    record("space-sweep", rows)


def contact_list():
    duration, rows, ratios = 100, [], {}
    a, b, *times = contacts_of_cars(1000, duration)
    for units in (10, 100, 1000, 10_000, 100_000):
        start, end = (np.round(column * units / duration) for column in times)
        ours = median(seconds(partial(sweep_contacts, a, b, start, end)) for _ in range(5))
        sample = np.unique(np.linspace(0, units - 1, 100).round())
        theirs = peers.networkx_snapshot_seconds(a, b, start, end, sample) * units
        ratios[units] = theirs / ours
        rows.append(
            {
                "time units": f"{units:,}",
                "tidewalk, s": f"{ours:.3f}",
                "networkx, s": f"{theirs:,.2f}",
                "networkx sampled": "100 units" if len(sample) < units else "no",
                "ratio": f"{ratios[units]:,.0f}×",
                "target": "≥ 3,000×" if units == 100_000 else "",
            }
        )
    record("space-contact-list", rows)
    if "--record" in sys.argv:
        plot_ratios(ratios)


def plot_ratios(ratios):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.loglog(list(ratios), list(ratios.values()), "o-", label="tidewalk")
    axes.axhline(3000, color="grey", linestyle="--", label="target at 100,000 units")
    axes.set(xlabel="time units", ylabel="times as fast as networkx snapshots")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(DOCS / "images" / "space-contact-list.png", dpi=130)


def workloads():
    drives = {
        "cars": Drive(fleets.cars()),
        "unsynchronised pings": Drive(fleets.unsynchronised()),
        "latitude and longitude": Drive(fleets.geographic()),
        "string ids": Drive(fleets.string_ids()),
        "hot spots": Drive(fleets.hot_spots()),
        "mixed ping rates": Drive(fleets.mixed_rates(), max_gap=90),
        "a few aircraft": Drive(fleets.with_aircraft(), max_gap=30),
        "a third 15 s late": Drive(fleets.with_late_third()),
        "uploads": Drive(fleets.with_uploads()),
        "hold motion": Drive(fleets.cars(), motion="hold"),
    }
    rounds = [[each.push(each.take(30)) for each in drives.values()] for _ in range(ROUNDS)]
    taken, pings, changes = np.transpose(rounds)
    costs = np.median(taken / (pings + changes), axis=1)
    rows = [
        {
            "workload": name,
            "changes a ping": f"{changes[row].sum() / pings[row].sum():.2f}",
            "ns a ping or change": f"{costs[row] * 1e9:.0f}",
            "against the cars": f"{costs[row] / costs[0]:.2f}×",
            "target": "" if name in ("cars", "hold motion") else "≤ 2×",
        }
        for row, name in enumerate(drives)
    ]
    record("space-workloads", rows)


def rules():
    """Every ping passes and all may meet, so the rules spare no work."""

    def with_attributes(fleet):
        for batch in fleet:
            ids = batch["ids"]
            operator = pl.Series(["Metro Transit"] * len(ids))
            yield batch | {"attributes": {"operator": operator, "speed": ids % 15 + 0.5}}

    ways = {
        "no rule": ({}, ""),
        "`same`": ({"same": "operator"}, "≤ 1.2×"),
        "`where`": ({"where": "speed < 20 AND operator <> 'none'"}, "≤ 1.2×"),
        "`details`": ({"details": True}, "≤ 1.6×"),
        "`min_duration`": ({"min_duration": 10}, ""),
        "`within`": ({"min_duration": 10, "within": 60}, ""),
        "`every`": ({"every": 20}, ""),
    }
    rows = [{"option": name} for name in ways]
    for name, fleet in (("cars", fleets.cars), ("walkers", fleets.walkers)):
        drives = [Drive(with_attributes(fleet()), **options) for options, _ in ways.values()]
        rounds = [[each.push(each.take(40)) for each in drives] for _ in range(ROUNDS)]
        taken, pings, _ = np.transpose(rounds)
        for row, costs in zip(rows, taken / pings, strict=True):
            row[f"{name}, ns a ping"] = f"{median(costs) * 1e9:.0f}"
            row[f"{name}, ratio"] = f"{median(costs / (taken / pings)[0]):.2f}×"
    targets = (target for _, target in ways.values())
    record("space-rules", [row | {"target": each} for row, each in zip(rows, targets, strict=True)])


def scale():
    rows, costs = [], []
    for count, duration in ((10_000, 300), (100_000, 30), (1_000_000, 6)):
        drive = Drive(fleets.cars(count))
        rounds = [drive.push(drive.take(duration // 3)) for _ in range(3)]
        costs.append(median(taken / pings for taken, pings, _ in rounds))
        rows.append(
            {
                "cars": f"{count:,}",
                "ns a ping": f"{costs[-1] * 1e9:,.0f}",
                "against 10,000": f"{costs[-1] / costs[0]:.1f}×",
                "target": "≤ 2×" if count == 1_000_000 else "",
            }
        )
    record("space-scale", rows)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def peak_mebibytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20:,.0f}"


def peaks_by_quarter(fleet, count, duration):
    drive, peaks = Drive(fleet(count)), {}
    for quarter in ("a quarter", "half", "three quarters", "all"):
        for _ in range(duration // 4):
            drive.push(drive.take(1))
        peaks[f"peak MiB after {quarter}"] = peak_mebibytes()
    return peaks


def memory():
    runs = {
        "10,000 cars for an hour, under new ids every minute": (fleets.with_turnover, 10_000, 3600),
        "1,000,000 cars for 40 s": (fleets.cars, 1_000_000, 40),
    }
    rows = [{"run": name} | in_new_process(peaks_by_quarter, *run) for name, run in runs.items()]
    record("space-memory", rows)


def pushes():
    """As the service pushes: lists, string ids, events, and a fleet that is not synchronised."""
    rows = []
    for count, size in [(40, 1), *itertools.product((20_000, 200_000), (1, 100, 3000, 20_000))]:
        fleet = (
            {name: column.tolist() for name, column in batch.items()}
            | {"ids": [f"car-{number}" for number in batch["ids"].tolist()]}
            for batch in fleets.unsynchronised(count)
        )
        drive = Drive(fleet, max_gap=2, events=True)
        parts = (
            {name: column[first : first + size] for name, column in batch.items()}
            for batch in drive.fleet
            for first in range(0, count, size)
        )
        calls = min(3000, 400_000 // size)
        taken, pings, _ = drive.push(list(itertools.islice(parts, calls)))
        rows.append(
            {
                "objects": f"{count:,}",
                "pings a push": f"{size:,}",
                "µs a push": f"{taken / calls * 1e6:,.0f}",
                "pings/s": f"{pings / taken:,.0f}",
            }
        )
    record("space-pushes", rows)


def park(crowds, size, serving):
    """If it is `serving`, the network gives only events, and they are encoded."""
    warm_up()
    network = ProximityNetwork(radius=50, max_gap=60, events=serving)
    network.only_events, ids, outcome = serving, np.arange(crowds * size), []
    place = {"x": ids % crowds * 1000 + ids // crowds % 7, "y": ids % 5}

    def ended(results):
        events = results.contact_events
        deque(LongTable("contacts", events, ("a", "b")).parts(), maxlen=0)
        return results.contacts.rows + np.count_nonzero(events["op"] == "end")

    def work():
        try:
            for time in range(0, 100, 10):
                ended(network.push(ids, np.full(len(ids), time), **place))
            network.advance(50)
            triangles = network.stats()["triangles"]
            outcome.append(f"{ended(network.finish()):,} contacts, {triangles:,} triangles")
        except LimitError:
            outcome.append("refused")

    taken = seconds(work)
    return {"outcome": outcome[0], "seconds": f"{taken:.1f}", "peak MiB": peak_mebibytes()}


def crowd():
    cases = [
        (1, 1000, False),
        (1, 50_000, False),
        (3, 2000, True),
        (1000, 100, False),
        (1000, 100, True),
    ]
    rows = [
        {"crowds × objects": f"{crowds:,} × {size:,}", "gives": "events" if serving else "tables"}
        | in_new_process(park, crowds, size, serving)
        for crowds, size, serving in cases
    ]
    record("space-crowd", rows)


if __name__ == "__main__":
    warm_up()
    run(snapshots, sweep, contact_list, workloads, rules, scale, memory, pushes, crowd)
