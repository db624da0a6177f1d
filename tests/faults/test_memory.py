"""Networks that outgrow their worker, and batches that kill it."""

import sys

import psutil
import pytest

from tidewalk.runtime.memory import machine_limit

DEADLY_WORKER = f"""#!{sys.executable}
import os

from tidewalk.cli.main import main
from tidewalk.graph.evolving import EvolvingGraph


def apply_or_die(graph, changes, *pace, usual=EvolvingGraph.apply_changes):
    if "deadly" in list(changes.source):
        os.kill(os.getpid(), 9)
    return usual(graph, changes, *pace)


EvolvingGraph.apply_changes = apply_or_die
main()
"""


def test_a_batch_that_has_killed_three_workers_halts_its_network_alone(site, monkeypatch):
    (program := site.folder / "worker").write_text(DEADLY_WORKER)
    program.chmod(0o755)
    monkeypatch.setattr("tests.site.TIDEWALK", str(program))
    site.configure(session_seconds=2)
    name, healthy = site.graph(), site.graph("healthy")
    worker = site.start()
    site.wait_status(name, phase="running", busy=False)
    for each, source in ((healthy, "harmless"), (name, "deadly")):
        site.wait_status(each, phase="running")
        site.send(each, [{"source": source, "target": 1}])
    assert site.wait(worker.process.poll) == -9
    for _ in range(2):
        assert site.wait(site.start().process.poll) == -9
    site.start()
    reason = site.wait_status(name, phase="halted")["reason"]
    assert reason.startswith("3 workers in a row have died on its next batch")
    site.wait_status(healthy, phase="running", edges=1)
    assert "1 message went to" in site.run("skip", name)
    site.send(name, [{"source": 1, "target": 2}])
    site.wait_status(name, phase="running", edges=1)


def test_a_graph_that_outgrows_the_worker_halts_alone(site):
    name, healthy = site.graph(dimensions=1024), site.graph("healthy")
    worker = site.start()
    site.wait_status(name, phase="running")
    baseline = psutil.Process(worker.process.pid).memory_info().rss
    worker.stop()
    site.configure(max_memory=baseline + 300 * 2**20)
    worker = site.start()
    stars = [[{"source": hub, "target": f"{hub}-{n}"} for n in range(10_000)] for hub in range(5)]
    site.send(name, stars)
    assert "would take the worker past its" in site.wait_status(name, phase="halted")["reason"]
    site.send(healthy, [{"source": 1, "target": 2}])
    site.wait_status(healthy, phase="running", edges=1)
    assert worker.process.poll() is None and site.read(name, "rejected") == []


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": 2**27}),
        ("0::/pod/worker", {"pod/memory.max": 2**27, "pod/worker/memory.max": "max"}),
        ("5:cpu:/\n4:memory:/docker/1f", {"memory/memory.limit_in_bytes": 2**27}),
    ],
    ids=["a container", "a limit on its parent", "version 1"],
)
def test_a_worker_knows_the_limit_of_its_control_group(tmp_path, groups, limits):
    assert machine_limit(tmp_path) > 2**28
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine_limit(tmp_path) == 2**27
