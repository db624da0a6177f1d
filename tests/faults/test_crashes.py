import random
import time

import pytest

from tests.faults import moments
from tests.faults.conftest import load_on
from tests.faults.load import Load, PlainGraph
from tests.faults.verdict import (
    assert_nothing_lost_or_repeated,
    assert_topics_equal_graph,
    stop_workers,
    wait_until_done,
)


@pytest.mark.parametrize("partitions", [1, 5])
def test_kills_in_a_step_a_checkpoint_a_recovery_or_at_random_lose_nothing(
    site, partitions, long_run
):
    load = load_on(site, partitions=partitions)
    rng, names = random.Random(0), (*load.graphs, *load.spaces)
    with load:
        for kill in range(100 if long_run else 4):
            worker, name = site.start(), names[(kill + kill // 4) % 2]
            if kill % 4 == 2:
                # The first thing that a successor writes is its claim, and it recovers after that.
                end = moments.offset(site, name)
                while moments.offset(site, name) <= end + 1:
                    assert worker.process.poll() is None, worker.log
                    time.sleep(0.002)
            else:
                moments.wait_for_steps(site, names)
            if kill % 4 == 0:
                moments.freeze_when(worker, lambda name=name: moments.in_transaction(site, name))
            elif kill % 4 == 1:
                moments.freeze_when(worker, lambda name=name: moments.in_checkpoint(site, name))
            elif kill % 4 == 3:
                time.sleep(rng.random())
            worker.kill()
        site.start()
    assert_nothing_lost_or_repeated(load)


@pytest.mark.parametrize("motion", ["linear", "hold"])
def test_kills_long_after_a_checkpoint_lose_nothing_under_default_settings(site, motion):
    graph, space = site.graph(), site.space(motion=motion, triangles=True)
    with Load(site, [graph], [space], tick_seconds=0.1) as load:
        for _ in range(2):
            worker = site.start()
            moments.wait_for_steps(site, (graph, space), 20)
            worker.kill()
        site.start()
    assert_nothing_lost_or_repeated(load)


def test_a_frozen_owner_that_resumes_after_a_takeover_publishes_nothing_twice(site, load):
    (graph,), (space,) = load.graphs, load.spaces
    with load:
        frozen = site.start()
        moments.wait_for_steps(site, (graph, space))
        moments.freeze_when(frozen, lambda: moments.in_transaction(site, space))
        successor = site.start()
        site.wait(lambda: successor.owns(site.status(space)) and successor.owns(site.status(graph)))
        moments.wait_for_steps(site, (graph, space))
        moments.thaw(frozen)
        site.wait(lambda: frozen.log.count(": running") > 2)
        moments.wait_for_steps(site, (graph, space))
    assert_nothing_lost_or_repeated(load)


def test_a_frozen_owner_that_gets_its_network_back_has_its_successors_rejects(site):
    name = site.graph()

    def reject(count, expected):
        site.send(name, ["bad"] * count)
        key = f"tidewalk:{name}:rejects"
        site.wait(lambda: f'"count":{expected},'.encode() in (site.redis.get(key) or b""))

    site.create_topic(site.input_topic(name))
    frozen = site.start()
    reject(1, 1)
    moments.freeze_when(frozen, lambda: True)
    successor = site.start()
    site.wait(lambda: successor.owns(site.status(name)))
    reject(10, 11)
    moments.thaw(frozen)
    site.wait(lambda: "will recover" in frozen.log or "moves to" in frozen.log)
    successor.stop()
    site.wait(lambda: frozen.log.count(": running") > 1)
    reject(100, 111)


def test_a_first_build_killed_while_it_publishes_ends_with_every_vector(site, long_run):
    nodes = 200_000 if long_run else 20_000
    name = site.graph(dimensions=128, walks_per_node=1, walk_length=4)
    plain, rng = PlainGraph(), random.Random(0)
    events = [{"source": f"n{a}", "target": f"n{rng.randrange(a)}"} for a in range(1, nodes)]
    for event in events:
        plain.apply(event)
    site.create_topic(site.input_topic(name))
    site.send(name, [*events, "the end"])
    worker = site.start()
    site.wait(lambda: site.partitions(f"tidewalk.{name}.embeddings"))
    moments.freeze_when(worker, lambda: moments.offset(site, name, "embeddings") > nodes * 0.4)
    worker.kill()
    assert len(site.records(name, "embeddings")) < nodes
    site.start()
    site.wait(lambda: site.status(name).get("published", {}).get("embeddings", 0) >= nodes)
    wait_until_done(site, name)
    stop_workers(site)
    assert_topics_equal_graph(site, name, plain)


def test_three_workers_share_twelve_networks_and_only_those_that_must_move(site):
    graphs = [site.graph(f"graph{index}") for index in range(6)]
    spaces = [site.space(f"space{index}", triangles=True) for index in range(6)]
    site.configure(session_seconds=6)

    def shares(workers):
        """What each worker runs, once that is an even split."""

        def probe():
            running = [each for each in map(site.status, graphs + spaces) if each]
            running = [each for each in running if each["phase"] == "running"]
            owned = [{each["name"] for each in running if one.owns(each)} for one in workers]
            return all(len(share) == 12 // len(workers) for share in owned) and owned

        return site.wait(probe)

    with Load(site, graphs, spaces, size=30, tick_seconds=0.25, burst=2) as load:
        first, second = site.start(), site.start()
        before = shares([first, second])
        third = site.start()
        after = shares([first, second, third])
        assert after[0] < before[0] and after[1] < before[1]
        first.kill()
        survivors = shares([second, third])
        assert survivors[0] > after[1] and survivors[1] > after[2]
        second.stop()
        shares([third])
    assert_nothing_lost_or_repeated(load)
