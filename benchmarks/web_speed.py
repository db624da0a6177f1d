"""Queries and the dashboard, on real workers with a real Kafka and Redis. About two minutes."""

import itertools
import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import orjson
import polars as pl
from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).parent.parent))

import fleets
from harness import record
from scripts import brokers
from tests.site import Site
from tests.web.client import get

NODES = 100_000
CHANGES_PER_SECOND = 2000
OBJECTS = 10_000
ROUNDS, ROUND_PINGS = 4, 500_000
WATCH_SECONDS = 6
AGE_SECONDS = 30

FRAME_TIMES = """seconds => new Promise((resolve) => {
  const times = [];
  const note = (now) => {
    times.push(now);
    now < times[0] + 1000 * seconds ? requestAnimationFrame(note) : resolve(times);
  };
  requestAnimationFrame(note);
})"""


@contextmanager
def repeating(step):
    """Calls `step` in a thread, which returns the seconds to wait until the next call."""
    stop = threading.Event()

    def repeat():
        while not stop.wait(step()):
            pass

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def sender(site, name):
    producer, topic = site.producer(), site.input_topic(name)

    def send(messages):
        for message in messages:
            producer.produce(topic, message, partition=0)
        producer.flush()

    return send


def status_of(worker, name):
    networks = get(worker.url, "/api/networks").json["networks"]
    return next(each for each in networks if each["name"] == name)


def ping_messages(batch):
    pings = pl.DataFrame(batch).rename({"ids": "id", "times": "time"})
    return [piece.write_json() for piece in pings.iter_slices(100)]


def edge_messages(random, sources):
    """Edges within groups of 5,000 nodes."""
    targets = sources // 5000 * 5000 + random.integers(5000, size=len(sources))
    edges = pl.DataFrame({"source": sources, "target": targets})
    return [piece.write_json() for piece in edges.iter_slices(100)]


@contextmanager
def looking(worker, kind, name):
    """Asks what an open page asks. A browser here would take the cores from the worker."""
    url = worker.url

    def ask(question):
        return orjson.loads(get(url, f"/api/{kind}s/{name}/{question}").text)["seconds"]

    charts = repeating(lambda: ask("counts")) if kind == "space" else nullcontext()
    with repeating(lambda: ask("picture")), charts:
        yield


def cpu_share(worker, seconds):
    def used():
        fields = Path(f"/proc/{worker.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def frames(page, worker, name, label):
    page.goto(f"{worker.url}/#network={name}")
    page.locator(".caption").wait_for()
    page.wait_for_timeout(3000)
    gaps = np.diff(page.evaluate(FRAME_TIMES, 4))
    page.goto("about:blank")
    slow = np.percentile(gaps, 95)
    return {
        "view": label,
        "frames a second": f"{1000 / gaps.mean():.0f}",
        "95th percentile frame, ms": f"{slow:.0f}",
    }


def similar_nodes(worker, name, random):
    url, times = worker.url, []
    for node in random.integers(NODES, size=300).tolist():
        started = time.perf_counter()
        assert get(url, f"/api/graphs/{name}/similar", node=node).status == 200
        times.append(1000 * (time.perf_counter() - started))
        time.sleep(0.015)
    shares = {"median": 50, "95th percentile": 95, "99th": 99, "slowest": 100}
    return {f"{label}, ms": f"{np.percentile(times, at):.1f}" for label, at in shares.items()}


def graph(site, page):
    random = np.random.default_rng(0)
    # Few walks, so that the first build is quick. They play no part in the query.
    name = site.graph(dimensions=128, walks_per_node=2, walk_length=10, refresh_seconds=1)
    owner, send = site.start(), sender(site, name)
    site.wait_status(name, phase="running")
    other = site.start()
    send(edge_messages(random, np.arange(NODES).repeat(2)))
    site.wait_status(name, nodes=NODES, pending_changes=0, lag=0)
    site.wait(
        lambda: get(other.url, "/readyz").status == 200 and site.status(name)["checkpoint_at"]
    )
    assert owner.owns(site.status(name))

    def change():
        send(edge_messages(random, random.integers(NODES, size=CHANGES_PER_SECOND // 10)))
        return 0.1

    rows = []
    with repeating(change):
        for label, worker in (("the owner", owner), ("another worker", other)):
            before = status_of(owner, name)["engine"]["refreshes"]
            row = {"asked": label} | similar_nodes(worker, name, random)
            refreshes = status_of(owner, name)["engine"]["refreshes"] - before
            rows.append(row | {"refreshes meanwhile": f"{refreshes:.0f}"})
        record("web-similar", rows)
        smoothness = frames(page, owner, name, f"graph, {OBJECTS:,} of {NODES:,} vectors")
    last_change = time.time()
    site.wait_status(name, pending_changes=0)
    site.wait(lambda: site.status(name)["checkpoint_at"] > last_change)
    return smoothness, viewer_cost(owner, "graph", name, f"graph of {NODES:,} nodes, at rest")


def viewer_cost(worker, kind, name, label):
    alone = cpu_share(worker, WATCH_SECONDS)
    with looking(worker, kind, name):
        watched = cpu_share(worker, WATCH_SECONDS)
    return {"network": label, "nobody looks": f"{alone:.1%}", "a page is open": f"{watched:.1%}"}


def space(site, page):
    name = site.space(max_gap=3, max_delay=0)
    worker, send, seconds = site.start(), sender(site, name), fleets.cars(OBJECTS)
    site.wait_status(name, phase="running")

    def pings_a_second():
        batches = itertools.islice(seconds, ROUND_PINGS // OBJECTS)
        messages = [message for batch in batches for message in ping_messages(batch)]
        goal, started = status_of(worker, name)["events"] + ROUND_PINGS, time.perf_counter()
        send(messages)
        while status_of(worker, name)["events"] < goal:
            time.sleep(0.03)
        return ROUND_PINGS / (time.perf_counter() - started)

    def tick():
        send(ping_messages(next(seconds)))
        return 1

    with repeating(tick):
        smoothness = frames(page, worker, name, f"space, {OBJECTS:,} moving objects")
        cost = viewer_cost(worker, "space", name, f"space of {OBJECTS:,} objects, a ping a second")
    alone, watched = [], []
    for _ in range(ROUNDS):
        alone.append(pings_a_second())
        with looking(worker, "space", name):
            watched.append(pings_a_second())
    alone, watched = np.median(alone), np.median(watched)
    rates = {"nobody looks, pings/s": f"{alone:,.0f}", "a page is open": f"{watched:,.0f}"}
    record("web-throughput", [rates | {"loss": f"{1 - watched / alone:.1%}"}])
    return smoothness, cost


def picture_age(site):
    """How old the picture on a page is at worst, which is just before the next one comes."""
    name = site.space(max_gap=300)
    worker, send, seconds = site.start(), sender(site, name), fleets.string_ids(OBJECTS)
    site.wait_status(name, phase="running")

    def tick():
        now = time.time()
        send(ping_messages(next(seconds) | {"times": np.full(OBJECTS, now)}))
        return max(now + 1 - time.time(), 0)

    ages, shown, started = [], None, time.time()
    with repeating(tick):
        while time.time() < started + AGE_SECONDS:
            answer = orjson.loads(get(worker.url, f"/api/spaces/{name}/picture").text)
            if shown is not None:
                ages.append(time.time() - shown)
            shown = answer["picture"]["time"]
            time.sleep(answer["seconds"])
    figures = {"median, s": f"{np.median(ages):.2f}", "oldest, s": f"{max(ages):.2f}"}
    record("web-age", [{"pictures": f"{len(ages)}"} | figures])


def main(folder):
    with (
        brokers.Kafka(folder / "kafka") as kafka,
        brokers.Redis(folder / "redis") as redis,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, rows = browser.new_page(viewport={"width": 1440, "height": 860}), []
        for part in (graph, space):
            with Site(folder, kafka.address, redis.address) as site:
                site.configure(session_seconds=8)
                rows.append(part(site, page))
        with Site(folder, kafka.address, redis.address) as site:
            site.configure(session_seconds=8)
            picture_age(site)
    smoothness, cost = zip(*rows, strict=True)
    record("web-frames", smoothness)
    record("web-cost", cost)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
