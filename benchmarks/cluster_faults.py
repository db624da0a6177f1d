"""How long results stop when one of three brokers hangs."""

import asyncio
import signal
import tempfile
import time
from pathlib import Path

import service_rig as rig
from harness import record, run
from scripts import brokers
from tests.faults.load import Load
from tests.faults.test_cluster import IMPATIENT_CLIENT, has_passed, in_sync
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.client import Kafka


async def until_dropped(cluster, victim):
    """Wait until Kafka itself has given up on a broker."""
    async with Kafka(Settings(kafka=cluster[1].address)) as kafka:
        while cluster[victim].address in kafka.cluster.addresses:
            await kafka.describe("any")
            await asyncio.sleep(0.05)


def hung_broker():
    rows = []
    with (
        tempfile.TemporaryDirectory() as folder,
        brokers.three_brokers(Path(folder)) as cluster,
        brokers.Redis(Path(folder, "redis")) as redis,
        rig.default_site(cluster[1], redis) as site,
    ):
        site.wait(lambda: len(site.admin.list_topics(timeout=30).brokers) == 3)
        site.client |= IMPATIENT_CLIENT
        name = site.space(max_gap=300)
        with Load(site, [], [name], partitions=6):
            site.start()
            for victim in (2, 3):
                site.wait(lambda: in_sync(site, site.input_topic(name)))
                site.wait(lambda: site.status(name).get("steps", 0) > 10)
                cluster[victim].process.send_signal(signal.SIGSTOP)
                frozen = time.monotonic()
                site.wait_status(name, phase="waiting")
                told = time.monotonic() - frozen
                asyncio.run(until_dropped(cluster, victim))
                dropped, stood = time.monotonic(), site.status(name)["offsets"]
                site.wait(lambda stood=stood: has_passed(site, name, stood))
                rows.append(
                    {
                        "frozen broker": victim,
                        "status says `waiting`": f"{told:.1f} s",
                        "Kafka drops it": f"{dropped - frozen:.1f} s",
                        "from then until every partition's results flow": (
                            f"{time.monotonic() - dropped:.1f} s"
                        ),
                    }
                )
                cluster[victim].process.send_signal(signal.SIGCONT)
    record("service-hung-broker", rows)


if __name__ == "__main__":
    run(hung_broker)
