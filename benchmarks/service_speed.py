"""The whole service, through real Kafka and Redis, with default settings.

uv run --group benchmarks python benchmarks/service_speed.py [PART ...] [--record]
"""

import functools
import itertools
import os
import subprocess
import tempfile
import time

import numpy as np
import orjson
import psutil

import fleets
import service_peers as peers
import service_rig as rig
from harness import record, run
from payments import TIME_AND_KINDS, payment_stream, time_row
from tests.site import TIDEWALK

WARM_UP, PINGS, FAUST_MESSAGES = 2_000_000, 6_000_000, 100_000
STREAMS = "Kafka Streams, which only parses and writes pings"
WHEN_KNOWN = "from when both have reported 2 s past it"
FILL_RATE = 12  # the seconds of the past that `live_delays` can send and take in one


def rate_row(what, count, wall, cpu, ours=None):
    row = {"what": what, "a second": f"{count / wall:,.0f}", "a CPU second": f"{count / cpu:,.0f}"}
    ratios = ours and f"{ours[0] * wall / count:.1f}×, {ours[1] * cpu / count:.1f}×"
    return row | {"tidewalk's ratio (wall, CPU)": ratios or ""}


def median_round(measure, ratio):
    """The one of three rounds whose ratio is in the middle, since that moves by a tenth or more."""
    rounds = sorted((measure() for _ in range(3)), key=ratio)
    print("the rounds' ratios:", *(f"{ratio(each):.2f}" for each in rounds))
    return rounds[1]


@functools.cache
def keyed_pings():
    def ratio(timings):
        (_, _, ours), (_, _, streams), *_ = timings.values()
        return streams / ours

    return median_round(keyed_round, ratio)


def keyed_round():
    """(count, wall, CPU) for each side to take the same pings, on six keyed partitions."""
    with rig.default_site(*SERVERS) as site:
        name, messages = site.space(), rig.car_pings((WARM_UP + PINGS) // rig.CARS)
        site.create_topic(topic := site.input_topic(name), 6)
        workers = [site.start()]
        for count in (WARM_UP, PINGS):
            loads = {name: itertools.islice(messages, count)}
            wall, (cpu,), (status,) = rig.drain(site, workers, loads, {name: count}, partitions=6)
        workers[0].stop()
        streams = peers.kafka_streams(site, topic, WARM_UP, PINGS)
        faust = peers.plain_faust_agent(SERVERS[0].address, topic, FAUST_MESSAGES)
        geo = peers.redis_geo_loop(site.redis, rig.car_frames(15), fleets.RADIUS)
    out = sum(status["published"].values()) / (WARM_UP + PINGS)
    return {
        f"tidewalk, with {out:.2f} messages out for a ping": (PINGS, wall, cpu),
        STREAMS: (PINGS, *streams),
        "a Faust agent that counts": (FAUST_MESSAGES, *faust),
        "Redis `GEOADD` + `GEOSEARCH`": (15 * rig.CARS, *geo),
    }


def rate_rows(timings):
    """The first is tidewalk's."""
    (what, (count, wall, cpu)), *others = timings.items()
    ours = count / wall, count / cpu
    return [
        rate_row(what, count, wall, cpu),
        *(rate_row(name, *each, ours) for name, each in others),
    ]


def pings():
    record("service-pings", rate_rows(keyed_pings()))


def rules():
    """Pings with a route and a speed, under no rule and under rules that all of them pass."""
    seconds, rounds = 150, 2
    count, rows = seconds * rig.CARS, []
    choices = {"no rule": {}, "`same`": {"same": ["route"]}, "`where`": {"where": "speed < 50"}}
    messages = [
        line
        for frame in rig.car_frames(seconds)
        for line in rig.lines(
            frame.with_columns(route=rig.pl.lit("line-7"), speed=rig.pl.row_index() % 300 / 10)
        )
    ]
    # As JavaScript writes them, whole speeds are integers among the floats.
    messages = [line.replace(b".0}", b"}") for line in messages]
    best = dict.fromkeys(choices, (np.inf, np.inf))
    for _, (what, options) in itertools.product(range(rounds), choices.items()):
        with rig.default_site(*SERVERS) as site:
            name = site.space(**options)
            wall, (cpu,), _ = rig.drain(site, [site.start()], {name: messages}, {name: count})
        best[what] = min(best[what], (cpu, wall))
    for what, (cpu, wall) in best.items():
        ratio = f"{cpu / best['no rule'][0]:.2f}×"
        rates = {"a second": f"{count / wall:,.0f}", "a CPU second": f"{count / cpu:,.0f}"}
        rows.append({"pings under": what, **rates, "CPU a ping": ratio})
    record("service-rules", rows)


def built_graph(site, edges):
    name = rig.default_graph(site)
    rig.drain(site, [site.start()], {name: rig.lines(edges)}, {name: len(edges)})
    return name


def edges():
    if (graph := rig.blogcatalog()) is None:
        return print("edges: skipped without TIDEWALK_DATA")
    count = 10_000_000
    with rig.default_site(*SERVERS) as site:
        name = built_graph(site, graph)
        refreshes = site.status(name)["engine"]["refreshes"]
        wall, (cpu,), (status,) = rig.drain(
            site, site.workers, {name: rig.churn(graph, count)}, {name: count}
        )
    refreshes = status["engine"]["refreshes"] - refreshes
    ours = {f"tidewalk, in {wall:.0f} s (refreshes: {refreshes:.0f})": (count, wall, cpu)}
    return record("service-edges", rate_rows(ours | {STREAMS: keyed_pings()[STREAMS]}))


def edges_with_time():
    payments, rows = payment_stream(), []
    for partitions in (1, 6):
        rates = []
        for options in ({}, TIME_AND_KINDS):
            with rig.default_site(*SERVERS) as site:
                name = site.declare("graphs", "payments", options | {"default_op": "increment"})
                site.create_topic(site.input_topic(name), partitions)
                loads, counts = {name: rig.lines(payments)}, {name: len(payments)}
                _, (cpu,), _ = rig.drain(site, [site.start()], loads, counts, partitions)
            rates.append(len(payments) / cpu)
        rows.append(
            time_row(f"{partitions} partitions" if partitions > 1 else "1 partition", *rates)
        )
    record("service-edges-with-time", rows)


def percentiles(seconds):
    median, high = np.percentile(seconds, [50, 99])
    return {"median": f"{median * 1000:,.0f} ms", "p99": f"{high * 1000:,.0f} ms"}


def staleness():
    """Ten times a second the event is a new node's first edge, and its vector is waited for."""
    if (graph := rig.blogcatalog()) is None:
        return print("staleness: skipped without TIDEWALK_DATA")
    rows = []
    with rig.default_site(*SERVERS) as site:
        name = built_graph(site, graph)
        for rate, seconds in ((100, 30), (1_000, 30), (10_000, 30), (100_000, 30)):
            messages = list(
                itertools.islice(rig.churn(graph, rate * seconds, rate), rate * seconds)
            )
            probes = {f"probe-{rate}-{row}": row for row in range(0, len(messages), rate // 10)}
            for probe, row in probes.items():
                messages[row] = {"source": probe, "target": row % 10_000}
            goal = site.status(name)["messages"] + len(messages)
            with rig.arrivals(site, name, "embeddings") as seen:
                start = time.time()
                rig.send_on_time(site, name, zip(itertools.count(start, 1 / rate), messages))
                site.wait_status(name, messages=goal, busy=False)
            first = {key.decode(): at for at, key, _ in reversed(seen)}
            waits = [first[probe] - start - row / rate for probe, row in probes.items()]
            rows.append({"events a second": f"{rate:,}"} | percentiles(waits))
    return record("service-staleness", rows)


def live_delays(partitions, past, seconds):
    """The README's space, where each car pings once a second with the wall time.

    It first takes `past` seconds of pings. Returns several kinds of delay, by their names.
    """
    with rig.default_site(*SERVERS) as site:
        name = site.space(max_gap=300)
        site.create_topic(site.input_topic(name), partitions)
        site.start()
        site.wait_status(name, phase="running")
        fleet, start = fleets.unsynchronised(rig.CARS), int(time.time() + 10 + past / FILL_RATE)
        frames = (rig.ping_frame(batch, start - past) for batch in fleet)
        rig.send_as_arrays(site, name, itertools.islice(frames, past))
        site.wait_status(name, events=past * rig.CARS)
        live = rig.pl.concat(itertools.islice(frames, seconds))
        timed = list(zip(live["time"], rig.lines(live), live["id"], strict=True))
        assert time.time() < start - 2, "lower FILL_RATE"
        with (
            rig.arrivals(site, name, "contacts") as seen,
            rig.arrivals(site, name, "centrality") as rows,
        ):
            rig.send_on_time(site, name, timed)
            time.sleep(3)
        assert not site.status(name)["rejected"]
    phase = np.empty(rig.CARS)
    phase[live["id"][: rig.CARS]] = live["time"][: rig.CARS] % 1
    waits = []
    for at, _, value in seen:
        event = orjson.loads(value)
        if event["op"] == "start" and start + 10 < event["time"] < start + seconds - 4:
            phases = phase[[int(event["a"]), int(event["b"])]] + start
            shown = (phases + np.ceil(event["time"] - phases)).max()
            waits.append((at - event["time"], at - shown, at - shown - 2))
    # A row is at its oldest just before the next one comes.
    newest = {orjson.loads(value)["now"]["time"]: at for at, _, value in rows}
    times = sorted(each for each in newest if start + 10 < each < start + seconds - 2)
    ages = [newest[later] - earlier for earlier, later in itertools.pairwise(times)]
    names = (
        "a start, from the contact itself",
        "from the later of the two pings that show it",
        WHEN_KNOWN,
    )
    figures = dict(zip(names, np.transpose(waits), strict=True))
    figures["the age of `now` on `centrality`, when it is replaced"] = ages
    return figures


def contact_latency():
    """Half an hour of pings has filled the space, so it settles results as it goes."""
    figures = live_delays(partitions=6, past=1800, seconds=60)
    record(
        "service-latency", [{"delay": what} | percentiles(each) for what, each in figures.items()]
    )


def partitions():
    """Rounds alternate, since one round's median can be nearly twice the next one's."""
    delays = {1: [], 6: []}
    for _, count in itertools.product(range(5), delays):
        delays[count].append(live_delays(count, past=0, seconds=30)[WHEN_KNOWN])
    rows = []
    for count, rounds in delays.items():
        medians = [1000 * np.median(each) for each in rounds]
        spread = {"the rounds' medians": f"{min(medians):.0f} to {max(medians):.0f} ms"}
        rows.append({"partitions": count} | percentiles(np.concatenate(rounds)) | spread)
    record("service-partitions", rows)


def worker_rates():
    """(workers, pings a second in all, the slower one's a CPU second) for one and for two."""
    seconds, rates = 150, []
    count = seconds * rig.CARS
    for workers in (1, 2):
        with rig.default_site(*SERVERS) as site:
            names = [site.space(f"fleet{index}") for index in range(workers)]
            started = [site.start() for _ in names]
            site.wait(
                lambda site=site, names=names, started=started: all(
                    any(worker.owns(site.status(name)) for name in names) for worker in started
                )
            )
            loads = {name: rig.car_pings(seconds) for name in names}
            wall, used, _ = rig.drain(site, started, loads, dict.fromkeys(names, count))
            rates.append((workers, workers * count / wall, count / max(used)))
    return rates


def two_workers():
    rates = median_round(worker_rates, lambda rates: rates[1][2] / rates[0][2])
    rows = [
        {
            "workers": workers,
            "pings a second in all": f"{total:,.0f}",
            "the slower worker's, a CPU second": f"{each:,.0f} ({each / rates[0][2]:.0%})",
        }
        for workers, total, each in rates
    ]
    record("service-workers", rows)


def life_cycle():
    figures = {}
    with rig.default_site(*SERVERS) as site:
        names = [rig.default_graph(site), site.space()]
        started, worker = time.monotonic(), site.start()
        for name in names:
            site.wait(lambda name=name: f"{name}: running" in worker.log)
        figures["`serve` until a graph and a space run"] = f"{time.monotonic() - started:.1f} s"
        time.sleep(3)
        cpu = rig.cpu_seconds(worker.process)
        time.sleep(20)
        figures["that worker, idle"] = (
            f"{(rig.cpu_seconds(worker.process) - cpu) / 20:.1%} of a core"
        )
        figures["its memory"] = (
            f"{psutil.Process(worker.process.pid).memory_info().rss / 2**20:.0f} MiB"
        )
    with rig.default_site(*SERVERS) as site:
        names = [rig.default_graph(site, f"graph{index}") for index in range(6)]
        names += [site.space(f"space{index}") for index in range(6)]
        workers = [site.start() for _ in range(3)]

        def run_by(workers):
            statuses = [each for each in map(site.status, names) if each.get("phase") == "running"]
            return all(sum(map(one.owns, statuses)) == 12 // len(workers) for one in workers)

        site.wait(lambda: run_by(workers))
        for name in names[6:]:
            site.send(name, rig.car_pings(30, 1000))
        for name in names[:6]:
            site.send(name, ({"source": n, "target": n * 7 % 1000} for n in range(1000)))
        for name in names:
            site.wait(lambda name=name: site.status(name)["messages"])
        started = time.monotonic()
        workers[0].kill()
        site.wait(lambda: run_by(workers[1:]))
        takeover = "3 workers, 12 networks: from a kill until all run again"
        figures[takeover] = f"{time.monotonic() - started:.1f} s"
    record("service-life", [{"what": what, "measured": text} for what, text in figures.items()])


def recovery():
    rows = []
    for cars in (10_000, 100_000):
        with rig.default_site(*SERVERS) as site:
            name = site.space()
            rig.drain(site, [site.start()], {name: rig.car_pings(30, cars)}, {name: 30 * cars})
            rows.append({"network": f"{cars:,} cars"} | recoveries(site, name))
    for nodes in (10_000, 100_000):
        with rig.default_site(*SERVERS) as site:
            ends = np.random.default_rng(0).integers(nodes, size=(5 * nodes, 2))
            name = built_graph(site, rig.pl.DataFrame(ends, ["source", "target"], orient="row"))
            rows.append({"network": f"{nodes:,} nodes"} | recoveries(site, name))
    record("service-recovery", rows)


def recoveries(site, name):
    site.workers[-1].stop()
    worker = site.start()
    site.wait(lambda: worker.owns(site.status(name)) and site.status(name)["phase"] == "running")
    keys = site.redis.keys(f"tidewalk:{name}:*")
    stored = sum(site.redis.memory_usage(key, samples=0) for key in keys)
    memory = psutil.Process(worker.process.pid).memory_info().rss
    return {
        "recovery from a checkpoint": f"{site.status(name)['recovery_seconds']:.1f} s",
        "worker": f"{memory / 2**20:,.0f} MiB",
        "Redis": f"{stored / 2**20:,.0f} MiB",
    }


def demo():
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for run_name in ("first run, compiling", "later runs"):
            started, waited = time.monotonic(), {}
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            with subprocess.Popen(
                [TIDEWALK, "demo"], env=environment, stdout=subprocess.PIPE, text=True
            ) as process:
                for line in process.stdout:
                    if (network := line.partition(":")[0]) in ("social", "fleet"):
                        waited.setdefault(network, time.monotonic() - started)
                    if len(waited) == 2:
                        break
                process.terminate()
            first, both = sorted(waited.values())
            rows.append(
                {"": run_name, "first result": f"{first:.1f} s", "both agents": f"{both:.1f} s"}
            )
    record("service-demo", rows)


if __name__ == "__main__":
    with rig.servers() as SERVERS:
        run(
            pings,
            rules,
            edges,
            edges_with_time,
            staleness,
            contact_latency,
            partitions,
            two_workers,
            life_cycle,
            recovery,
            demo,
        )
