from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from scripts import brokers
from tests.faults import moments
from tests.faults.conftest import load_on
from tests.faults.verdict import assert_nothing_lost_or_repeated
from tests.site import Site


def set_topic_option(site, topic, name, value):
    entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    site.admin.incremental_alter_configs([resource])[resource].result()


def test_a_long_kafka_outage_loses_nothing(local_programs, servers, tmp_path):
    with (
        brokers.Kafka(tmp_path / "kafka") as kafka,
        Site(tmp_path, kafka.address, servers.redis) as site,
    ):
        with load_on(site) as load:
            idle = site.graph("idle")
            site.start()
            moments.wait_for_steps(site, (*load.graphs, *load.spaces))
            kafka.stop()
            site.wait_status(idle, phase="recovering")
            kafka.start()
            moments.wait_for_steps(site, (*load.graphs, *load.spaces))
            site.send(idle, [{"source": 1, "target": 2}])
            site.wait_status(idle, edges=1)
        assert_nothing_lost_or_repeated(load)


def test_a_refused_send_a_timeout_and_an_aborted_journal_end_lose_nothing(site, load):
    (graph,), (space,) = load.graphs, load.spaces
    site.configure(transaction_seconds=2)
    with load:
        worker = site.start()
        moments.wait_for_steps(site, (graph, space))

        # The journal takes its record, and `contacts` refuses its part of the same transaction.
        set_topic_option(site, f"tidewalk.{space}.contacts", "max.message.bytes", 150)
        site.wait(lambda: "Kafka fails: message size too large" in worker.log)
        site.wait(lambda: "contacts is too large for it; raise its max.message" in worker.log)
        moments.wait_for_steps(site, [graph])
        set_topic_option(site, f"tidewalk.{space}.contacts", "max.message.bytes", 1_048_588)
        moments.wait_for_steps(site, [space], 6)

        moments.freeze_when(worker, lambda: moments.in_transaction(site, space))
        site.wait(lambda: not moments.in_transaction(site, space))
        moments.thaw(worker)
        moments.wait_for_steps(site, (graph, space), 6)

        moments.freeze_when(worker, lambda: moments.in_transaction(site, space))
        worker.kill()
        site.wait(lambda: not moments.in_transaction(site, space))
        site.start()
    assert_nothing_lost_or_repeated(load)
