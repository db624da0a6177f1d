import json

import pytest
import redis

from scripts import brokers
from tests.faults import moments
from tests.faults.verdict import assert_nothing_lost_or_repeated
from tests.site import Site


class Trouble:
    """Each method leaves Redis in a bad way, and the worker dead so that it must recover."""

    def __init__(self, load, server):
        self.site, self.server, self.names = load.site, server, (*load.graphs, *load.spaces)
        self.redis = self.site.redis

    def wait_for_trim(self):
        starts = {name: moments.journal_start(self.site, name) for name in self.names}
        for name, start in starts.items():
            self.site.wait(lambda n=name, s=start: moments.journal_start(self.site, n) > s)

    def wait_for_checkpoints(self):
        for name in self.names:
            self.site.wait(lambda name=name: self.manifests(name))

    def manifests(self, name):
        head = json.loads(self.redis.get(f"tidewalk:{name}:checkpoints") or '{"kept": []}')
        return head["kept"]

    def down(self, worker):
        self.server.stop()
        self.site.wait(lambda: "no checkpoint" in worker.log)
        moments.wait_for_steps(self.site, self.names)
        worker.kill()
        self.server.start()

    def flushed(self, worker):
        worker.kill()
        self.redis.flushall()

    def rolled_back(self, worker):
        self.redis.save()
        moments.wait_for_steps(self.site, self.names)
        worker.kill()
        self.server.stop()
        self.server.start()
        (self.server.folder / "dump.rdb").unlink()

    def rolled_back_past_a_trim(self, worker):
        self.redis.save()
        self.wait_for_trim()
        self.wait_for_trim()
        worker.kill()
        self.server.stop()
        self.server.start()
        (self.server.folder / "dump.rdb").unlink()

    def full(self, worker):
        self.redis.config_set("maxmemory", 1)
        self.site.wait(lambda: "no checkpoint" in worker.log)
        assert "Redis is full" in self.site.run("status", ok=False)
        moments.wait_for_steps(self.site, self.names)
        worker.kill()
        self.redis.config_set("maxmemory", 0)

    def evicting(self, worker):
        used = self.redis.info("memory")["used_memory"]
        self.redis.config_set("maxmemory-policy", "allkeys-random", "maxmemory", used - 100_000)
        self.site.wait(lambda: self.redis.info("stats")["evicted_keys"] > 3)
        moments.wait_for_steps(self.site, self.names)
        worker.kill()
        self.redis.config_set("maxmemory-policy", "noeviction", "maxmemory", 0)

    def damaged(self, worker):
        worker.kill()
        for name in self.names:
            chunks = f"tidewalk:{name}:{self.manifests(name)[0]['hash']}:chunks"
            found = dict(self.redis.hscan_iter(chunks, "ids.text/0/*"))
            self.redis.hset(chunks, mapping={field: found[field][::-1] for field in found})


QUICK = ["down", "rolled_back_past_a_trim", "full", "evicting"]
ALL = [*QUICK, "flushed", "rolled_back", "damaged"]


@pytest.mark.parametrize("trimmed", [True, False], ids=["trimmed", "untrimmed"])
def test_whatever_befalls_redis_nothing_is_lost(load_on_own_redis, own_redis, trimmed, long_run):
    load = load_on_own_redis
    site, trouble = load.site, Trouble(load, own_redis)
    if trimmed:
        faults = ALL if long_run else QUICK
    else:
        site.configure(journal_bytes=2**40)
        faults = [each for each in ALL if "trim" not in each] if long_run else ["flushed"]
    with load:
        for fault in faults:
            worker = site.start()
            moments.wait_for_steps(site, trouble.names)
            if trimmed:
                trouble.wait_for_trim()
            trouble.wait_for_checkpoints()
            getattr(trouble, fault)(worker)
        site.start()
    assert_nothing_lost_or_repeated(load)


def test_a_worker_follows_a_failover_and_takes_orders_from_a_redis_without_getdel(
    local_programs, servers, tmp_path
):
    def server(name):
        options = ["--unixsocket", tmp_path / f"{name}.sock", "--rename-command", "GETDEL", ""]
        return brokers.Redis(tmp_path / name, options=options)

    (address := tmp_path / "primary").symlink_to(tmp_path / "old.sock")
    with (
        server("old"),
        server("new") as new,
        Site(tmp_path, servers.kafka, f"unix://{address}") as site,
    ):
        name, worker = site.graph(max_nodes=2), site.start()
        site.wait_status(name, phase="running")
        site.redis.replicaof("127.0.0.1", new.port)
        site.wait(lambda: "read only replica" in worker.log)
        assert "read-only replica" in site.run("status", ok=False)
        address.unlink()
        address.symlink_to(tmp_path / "new.sock")
        site.redis = redis.Redis("127.0.0.1", new.port)
        site.send(name, [[{"source": 1, "target": 2}, {"source": 3, "target": 4}]])
        site.wait_status(name, phase="halted")
        assert f"1 message went to tidewalk.{name}.rejected" in site.run("skip", name)
        site.wait_status(name, phase="running")
