"""Fixtures with a real Apache Kafka and a real Redis."""

import os
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from scripts import brokers
from tests.site import Site


class Servers(NamedTuple):
    kafka: str
    redis: str


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if {"servers", "local_programs"} & set(item.fixturenames):
            item.add_marker("servers")


def pytest_configure(config):
    config.addinivalue_line("markers", "servers: runs on a real Kafka or Redis")


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except docker.errors.DockerException:
        return False


@contextmanager
def containers():
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    kafka_port, redis_port = brokers.free_port(), brokers.free_port()
    properties = brokers.KAFKA_SETTINGS | {
        "node.id": 1,
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://:{kafka_port},CONTROLLER://:9093",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{kafka_port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": "1@localhost:9093",
    }
    kafka = DockerContainer(f"apache/kafka:{brokers.KAFKA_VERSION}")
    for name, value in properties.items():
        kafka.with_env(f"KAFKA_{name.upper().replace('.', '_')}", str(value))
    kafka.with_bind_ports(kafka_port, ("127.0.0.1", kafka_port))
    kafka.waiting_for(LogMessageWaitStrategy("Kafka Server started"))
    redis = DockerContainer("redis:7").with_bind_ports(6379, ("127.0.0.1", redis_port))
    redis.waiting_for(LogMessageWaitStrategy("Ready to accept connections"))
    with kafka, redis:
        yield Servers(f"127.0.0.1:{kafka_port}", f"redis://127.0.0.1:{redis_port}")


@pytest.fixture(scope="session")
def local_programs():
    """For tests that start, stop and configure servers of their own."""
    if missing := brokers.missing_programs():
        unavailable(f"real servers need {', '.join(missing)}")


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    if docker_answers():
        with containers() as running:
            yield running
        return
    if missing := brokers.missing_programs():
        unavailable(f"real Kafka and Redis need Docker, or else {', '.join(missing)}")
    folder = tmp_path_factory.mktemp("servers")
    with brokers.Kafka(folder / "kafka") as kafka, brokers.Redis(folder / "redis") as redis:
        yield Servers(kafka.address, redis.address)


@pytest.fixture
def site(servers, tmp_path):
    with Site(tmp_path, servers.kafka, servers.redis) as site:
        yield site
