"""Clusters in which one broker hangs."""

import itertools
import operator
import signal
from contextlib import contextmanager

from scripts import brokers
from tests.faults import moments
from tests.faults.conftest import EAGER
from tests.faults.load import Load
from tests.faults.verdict import assert_nothing_lost_or_repeated
from tests.site import Site

# By default librdkafka would itself wait a minute for a broker that hangs.
IMPATIENT_CLIENT = {"socket.timeout.ms": 2000, "topic.metadata.refresh.interval.ms": 1000}


@contextmanager
def frozen(broker):
    broker.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        broker.process.send_signal(signal.SIGCONT)


def partitions(site, topic):
    found = site.admin.list_topics(timeout=30).topics.get(topic)
    return found.partitions.values() if found else ()


def in_sync(site, topic):
    return all(len(each.isrs) == 3 for each in partitions(site, topic))


def has_passed(site, name, offsets):
    """Whether results have been committed for later messages of every partition."""
    return all(map(operator.lt, offsets, site.status(name)["offsets"]))


def test_results_flow_while_a_broker_hangs_and_status_says_when_they_do_not(
    local_programs, servers, tmp_path, long_run
):
    with (
        brokers.three_brokers(tmp_path) as cluster,
        Site(tmp_path, cluster[1].address, servers.redis) as site,
    ):
        site.wait(lambda: len(site.admin.list_topics(timeout=30).brokers) == 3)
        site.configure(kafka=",".join(each.address for each in cluster.values()))
        site.configure(**EAGER)
        site.client |= IMPATIENT_CLIENT
        # The load's time runs 20 times as fast, so its producer's own failover takes many minutes.
        space = site.space(history=0, triangles=True, max_delay="1h")
        with Load(site, [site.graph()], [space], size=40, partitions=6, burst=3) as load:
            names, worker = (*load.graphs, *load.spaces), site.start()
            for victim in (2, 3) if long_run else (2,):
                site.wait(lambda: in_sync(site, site.input_topic(names[-1])))
                moments.wait_for_steps(site, names)
                with frozen(cluster[victim]):
                    reason = f"Kafka does not answer at {cluster[victim].address}"
                    site.wait_status(names[-1], phase="waiting", reason=reason)
                    for name in names:
                        stood = site.status(name)["offsets"]
                        site.wait(lambda name=name, stood=stood: has_passed(site, name, stood))
                        site.wait_status(name, phase="running")
                    assert "will recover" not in worker.log

                    # A second worker starts with the hanging broker among its addresses.
                    new = site.graph(f"new-{victim}")
                    second = site.start()
                    site.wait_status(new, phase="running")
                second.stop()
                (journal,) = site.wait(lambda new=new: partitions(site, f"tidewalk.{new}.journal"))
                assert len(journal.replicas) == 3
                del site.settings["graphs"][new]
                site.configure()
        assert_nothing_lost_or_repeated(load)


def test_a_hanging_broker_that_holds_no_partition_stops_nothing(local_programs, servers, tmp_path):
    with (
        brokers.Kafka(tmp_path / "first") as first,
        Site(tmp_path, first.address, servers.redis) as site,
    ):
        name, worker = site.graph(), site.start()
        site.wait_status(name, phase="running")
        with brokers.Kafka(tmp_path / "idle", settings={"node.id": 2}, first=first) as idle:
            site.wait(lambda: len(site.admin.list_topics(timeout=30).brokers) == 2)
            producer, edges = site.producer(), itertools.count(1)

            def send_edges(count):
                """Each takes a report of the status, which comes once a second."""
                for edge in itertools.islice(edges, count):
                    producer.produce(site.input_topic(name), f'{{"source": 0, "target": {edge}}}')
                    assert site.wait_status(name, edges=edge)["phase"] == "running"

            send_edges(3)  # by which time the worker knows both brokers
            with frozen(idle):
                send_edges(12)  # until after Kafka has dropped it
        assert site.status(name)["recoveries"] == 1 and "will recover" not in worker.log
