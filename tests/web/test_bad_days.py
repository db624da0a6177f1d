"""What the dashboard and `tidewalk status` say when a server or a worker fails."""

import re
import signal
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from scripts import brokers
from tests.site import Site
from tests.web.client import get

BAD_WEIGHTS = [{"source": 1, "target": 2, "weight": f"w{number}"} for number in range(3000)]


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def trio(local_programs, servers, tmp_path_factory):
    """A graph with two shards on three workers, of which one stands by. The tests run in order."""
    folder = tmp_path_factory.mktemp("trio")
    with (
        brokers.Redis(folder / "redis") as redis,
        Site(folder, servers.kafka, redis.address) as site,
    ):
        site.configure(session_seconds=8)
        name, workers = site.graph(shards=2), [site.start() for _ in range(3)]

        def settled():
            overview = get(workers[0].url, "/api/networks").json
            states = sorted(each["state"] for each in overview["workers"])
            running = overview["networks"][0]["phase"] == "running"
            return running and states == ["standby", "working", "working"]

        site.wait(settled)
        yield SimpleNamespace(site=site, redis=redis, name=name)


def owners(trio):
    def probe():
        statuses = trio.site.shard_statuses(trio.name)
        found = [worker for each in statuses for worker in trio.site.workers if worker.owns(each)]
        return len(set(found)) == 2 and found

    return trio.site.wait(probe)


def row_of(page, worker):
    return page.locator(".workers tr", has_text=re.compile(rf":{worker.process.pid}\b"))


def test_a_standby_worker_shows_on_every_page_and_in_the_status(trio, page):
    (standby,) = set(trio.site.workers) - set(owners(trio))
    for worker in trio.site.workers:
        page.goto(f"{worker.url}/#operations")
        expect(row_of(page, worker)).to_contain_text(re.compile(r"this\sone"))
        expect(row_of(page, standby).locator(".badge")).to_have_text("standby")
    assert f":{standby.process.pid}: standby" in trio.site.run("status")


def test_a_full_frozen_or_stopped_redis_is_named_and_the_networks_go_on(trio, page):
    site, (first, second) = trio.site, owners(trio)
    (standby,) = set(site.workers) - {first, second}
    page.goto(f"{first.url}/#operations")
    beside = page.context.new_page()
    beside.goto(f"{standby.url}/#network={trio.name}")

    def expect_told(cause):
        for each in (page, beside):
            expect(each.locator(".banner.redis")).to_contain_text(cause)
            expect(each.locator(".banner.redis")).to_contain_text("networks go on")
            expect(each.locator("header .badge")).to_have_text("live")
        expect(page.locator(".shards .badge")).to_have_text(["running", "unknown"])
        expect(beside.locator(".notice")).to_contain_text(cause)
        expect(page.locator("body")).not_to_contain_text(re.compile("No worker|not running|lost"))
        refusal = get(standby.url, f"/api/graphs/{trio.name}/leaders")
        assert (refusal.status, cause.lower() in refusal.text.lower()) == (503, True)

    site.redis.config_set("maxmemory", 1)
    with frozen(trio.redis):
        expect_told(f"Redis at 127.0.0.1:{trio.redis.port} does not answer")
    assert re.search("Redis is full.* networks go on", site.run("status", ok=False))
    expect_told("Redis is full")
    trio.redis.stop()
    expect_told("Connection refused")
    assert re.search("cannot reach Redis.* networks go on", site.run("status", ok=False))
    site.send(trio.name, [b"sent while Redis is away"])
    expect(page.locator(".rejects")).to_contain_text("not valid JSON")

    trio.redis.start()
    expect(page.locator(".banner.redis")).to_have_count(0)
    expect(page.locator(".shards .badge")).to_have_text(["running", "running"])


def test_a_killed_worker_is_reported_and_its_rejects_stay_counted_until_a_reset(trio, page):
    site, name, (first, second) = trio.site, trio.name, owners(trio)
    site.send(name, BAD_WEIGHTS[:1000], partition=0)
    site.send(name, [*BAD_WEIGHTS[1000:], *[{"source": 1}] * 6], partition=1)
    site.wait(lambda: site.shard_statuses(name)[1]["rejected"] == 2006)
    page.goto(f"{first.url}/#operations")
    weights = page.locator(".rejects tr", has_text="weight should be")
    expect(weights.locator(".count")).to_have_text("3,000")
    expect(weights.locator("time")).to_have_text([re.compile("ago$")] * 2)

    second.kill()
    expect(page.locator(".banner.worker")).to_contain_text(f":{second.process.pid} is lost")
    expect(row_of(page, second)).to_contain_text(f"running {name} (1)")
    site.send(name, BAD_WEIGHTS[:1], partition=1)
    expect(weights.locator(".count")).to_have_text("3,001")
    expect(page.locator(".rejects tr", has_text="target is").locator(".count")).to_have_text("6")
    site.wait(lambda: site.shard_statuses(name)[1].get("rejected") == 1)
    said = site.run("status")
    assert re.search(r"rejected 3,001, first \d+ \w+ ago and last \d+ \w+ ago: weight should", said)
    assert re.search(rf":{second.process.pid}: lost .* it ran {name} \(1\)", said)

    site.send(name, [{"source": 1, "target": 2}])  # it has no key
    commands = [f"tidewalk reset {name} --from-now", f"tidewalk skip {name}"]
    expect(page.locator(".shards code")).to_have_text(commands)
    site.run(*commands[0].split()[1:], "--yes")
    expect(page.locator(".rejects")).to_contain_text("None.")


def test_a_worker_that_shuts_down_leaves_the_list(trio):
    staying, leaving = owners(trio)
    leaving.stop()
    listed = get(staying.url, "/api/networks").json["workers"]
    assert [each["state"] for each in listed] == ["working", "lost"]
    assert not [each for each in listed if each["name"].endswith(f":{leaving.process.pid}")]


def test_a_frozen_kafka_is_named_at_once_and_to_the_end(
    long_run, local_programs, servers, tmp_path, page
):
    if not long_run:
        pytest.skip("Kafka's clients take a minute to give up; see --long")
    with (
        brokers.Kafka(tmp_path / "kafka") as kafka,
        Site(tmp_path, kafka.address, servers.redis) as site,
    ):
        name, cause = site.graph(), f"Kafka does not answer at {kafka.address}"
        page.goto(f"{site.start().url}/#operations")
        expect(page.locator(".health .badge")).to_have_text("running")
        with frozen(kafka):
            for phase in ("waiting", "recovering"):
                site.wait_status(name, phase=phase, reason=cause)
                expect(page.locator(f".banner.{phase}")).to_contain_text(cause)
                expect(page.locator(".banner.kafka")).to_contain_text(cause)
                assert cause in site.run("status")
        site.wait_status(name, phase="running")
        expect(page.locator(".banner.kafka")).to_have_count(0)
