"""A space with shards, through real Kafka and Redis, with default settings.

uv run --group benchmarks python benchmarks/service_shards.py [PART ...] [--record]
"""

import time
import urllib.request

import numpy as np
import psutil

import service_rig as rig
from harness import record, run

WARM_UP_SECONDS, SECONDS = 100, 300  # of each city's pings
IDLE_SHARDS, IDLE_SECONDS = 64, 20


def statuses(site, name):
    sharded = site.settings["spaces"][name]["shards"] > 1
    return site.shard_statuses(name) if sharded else [site.status(name)]


def send_cities(site, name, messages, cities):
    """Each city gets the same pings, under its key and on a partition of its own, all at once."""
    producer = site.producer(**{"transactional.id": "load", "transaction.timeout.ms": 600_000})
    producer.init_transactions()
    producer.begin_transaction()
    topic = site.input_topic(name)
    for city in range(cities):
        key, prefix = b"city-%d" % city, b"c%02d-" % city
        for count, message in enumerate(messages):
            producer.produce(topic, message.replace(b"car-", prefix), key, partition=city)
            if count % 100_000 == 0:
                producer.flush()
    producer.commit_transaction()


def wait_until_read(site, name, count):
    def done():
        found = statuses(site, name)
        return all(each.get("messages") == count and not each["busy"] for each in found) and found

    assert not any(each["rejected"] for each in site.wait(done))


def rate():
    """A worker idles until the transaction is committed, so its CPU time is that of its work."""
    messages, rows = list(rig.car_pings(WARM_UP_SECONDS + SECONDS)), []
    first, count = WARM_UP_SECONDS * rig.CARS, SECONDS * rig.CARS
    for shards in (1, 2):
        with rig.default_site(*SERVERS) as site:
            name = site.space(shards=shards)
            site.create_topic(site.input_topic(name), shards)
            workers = [site.start() for _ in range(shards)]
            site.wait(lambda n=name, w=workers: all(any(map(x.owns, statuses(site, n))) for x in w))
            send_cities(site, name, messages[:first], shards)
            wait_until_read(site, name, first)
            before = np.array([rig.cpu_seconds(each.process) for each in workers])
            send_cities(site, name, messages[first:], shards)
            wait_until_read(site, name, first + count)
            used = [rig.cpu_seconds(each.process) for each in workers] - before
        rows.append((shards, count / used.max()))
    record(
        "shards-rate",
        [
            {
                "shards, each on its own worker": shards,
                "pings a CPU second, of the slower worker": f"{each:,.0f}",
                "against one": f"{each / rows[0][1]:.0%}",
                "target": "≥ 85%" if shards > 1 else "",
            }
            for shards, each in rows
        ],
    )


def idle():
    """Each shard has had half a minute of a hundred cars."""
    with rig.default_site(*SERVERS) as site:
        name = site.space(shards=IDLE_SHARDS)
        started, worker = time.monotonic(), site.start()
        site.wait_shards(name, 0)
        start_up = time.monotonic() - started
        send_cities(site, name, messages := list(rig.car_pings(30, 100)), IDLE_SHARDS)
        wait_until_read(site, name, len(messages))
        time.sleep(12)  # for the last checkpoints
        cpu = rig.cpu_seconds(worker.process)
        time.sleep(IDLE_SECONDS)
        share = (rig.cpu_seconds(worker.process) - cpu) / IDLE_SECONDS
        memory = psutil.Process(worker.process.pid).memory_info().rss
        delays = {
            query: np.median([timed(f"{worker.url}/api/{query}") for _ in range(15)])
            for query in (f"spaces/{name}/node?node=c07-3", f"spaces/{name}/leaders", "networks")
        }
    figures = [
        ("idle", f"{share:.1%} of a core", "< 10%"),
        ("its memory", f"{memory / 2**20:,.0f} MiB", "< 1 GiB"),
        ("`serve` until all run, for the first time", f"{start_up:.1f} s", ""),
        *(
            (f"the query `{query.rpartition('/')[2].partition('?')[0]}`", f"{1000 * s:.0f} ms", "")
            for query, s in delays.items()
        ),
    ]
    names = f"{IDLE_SHARDS} shards on one worker", "measured", "target"
    record("shards-idle", [dict(zip(names, each, strict=True)) for each in figures])


def timed(url):
    started = time.perf_counter()
    with urllib.request.urlopen(url) as answer:
        answer.read()
    return time.perf_counter() - started


if __name__ == "__main__":
    with rig.servers() as SERVERS:
        run(rate, idle)
