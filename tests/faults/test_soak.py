import time

import numpy as np
import psutil
import pytest

from tests.faults import moments
from tests.faults.load import Load
from tests.faults.verdict import assert_topics_equal_graph, stop_workers, wait_until_done

MINUTES = 30


def test_memory_redis_and_the_journal_stay_flat_as_things_come_and_go(site, long_run):
    if not long_run:
        pytest.skip(f"takes {MINUTES} minutes; run it with --long")
    # What a network remembers up to a bound reaches that bound in the first third of the run.
    names = graph, space = site.graph(), site.space()
    site.configure(journal_bytes=4 * 2**20)
    samples = []

    def sample():
        keys = [key for name in names for key in site.redis.keys(f"tidewalk:{name}:*")]
        records = [moments.offset(site, name) - moments.journal_start(site, name) for name in names]
        return {
            "worker bytes": worker.memory_info().rss,
            "Redis bytes": sum(site.redis.memory_usage(key, samples=0) or 0 for key in keys),
            "journal records": sum(records),
        }

    # Only on one partition can the load delete nodes.
    with (
        Load(site, [graph], [], size=500, tick_seconds=0.1, partitions=1) as load,
        Load(site, [], [space], size=100, tick_seconds=0.024, partitions=6),
    ):
        worker = psutil.Process(site.start().process.pid)
        moments.wait_for_steps(site, names)
        deadline = time.monotonic() + MINUTES * 60
        while time.monotonic() < deadline:
            samples.append(sample())
            time.sleep(2)
    for what in samples[0]:
        thirds = np.array_split([each[what] for each in samples], 3)
        _, middle, last = (np.percentile(third, 90) for third in thirds)
        print(
            f"{what}, 90th percentile: {middle:,.0f} in the middle third, {last:,.0f} in the last"
        )
        assert last < 1.1 * middle
    for name in names:
        wait_until_done(site, name)
    assert len(site.latest(space, "centrality")) < 30_000  # of 75,000 objects
    stop_workers(site)
    assert_topics_equal_graph(site, graph, load.plain)
