"""A real Apache Kafka and a real Redis on loopback, without Docker.

    uv run python scripts/brokers.py [KAFKA_PORT REDIS_PORT]

It needs Java 17, Maven and redis-server. The first run fetches Kafka's jars with Maven.
"""

import base64
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock

KAFKA_VERSION = "4.2.1"
ARTIFACTS = [
    ("org.apache.kafka", "kafka_2.13", KAFKA_VERSION),
    ("org.apache.logging.log4j", "log4j-slf4j-impl", "2.25.3"),
]
# One broker, and quick rebalances.
KAFKA_SETTINGS = {
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "log.initial.task.delay.ms": 1000,
    "log.retention.check.interval.ms": 5000,
    "log.segment.delete.delay.ms": 1000,
}
CLUSTER_SETTINGS = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": 3,
}


def missing_programs():
    return [name for name in ("java", "mvn", "redis-server") if not shutil.which(name)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch_jars(target, artifacts):
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        named = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
        needs = "".join(f"<dependency>{named(*each)}</dependency>" for each in artifacts)
        Path(scratch, "pom.xml").write_text(
            f"<project><modelVersion>4.0.0</modelVersion>{named('tidewalk', 'kafka', 1)}"
            f"<dependencies>{needs}</dependencies></project>"
        )
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
        subprocess.run(["mvn", "-q", "-B", *goal], cwd=scratch, check=True)
        Path(scratch, "target", "dependency").rename(target)


def kafka_jars(name="kafka", artifacts=ARTIFACTS):
    jars = platformdirs.user_cache_path("tidewalk") / f"{name}-{KAFKA_VERSION}"
    jars.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(jars.with_suffix(".lock")):
        if not jars.exists():
            fetch_jars(jars, artifacts)
    return jars


class Server:
    """A process that can be stopped and started again on the same port and folder."""

    def __init__(self, folder, port, command):
        self.folder, self.port, self._command = folder, port, command

    def start(self):
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self._command, cwd=self.folder, stdout=output, stderr=output
            )
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"{self._command[0]} did not start:\n{log.read_text()[-3000:]}")

    def stop(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Kafka(Server):
    """`listeners` maps further listeners' protocols to their ports.

    It is its own controller, or else a further broker in the cluster of `first`.
    """

    def __init__(
        self, folder, port=None, listeners=None, settings=None, format_options=(), first=None
    ):
        folder.mkdir(parents=True, exist_ok=True)
        port = port or free_port()
        self.controller = first.controller if first else free_port()
        self.cluster = first.cluster if first else _new_cluster_id()
        ports = {"PLAINTEXT": port} | (listeners or {})
        protocols = ",".join(f"{protocol}:{protocol}" for protocol in ports)
        ports |= {} if first else {"CONTROLLER": self.controller}
        addresses = ",".join(f"{name}://127.0.0.1:{each}" for name, each in ports.items())
        properties = KAFKA_SETTINGS | {
            "process.roles": "broker" if first else "broker,controller",
            "node.id": 1,
            "listeners": addresses,
            "advertised.listeners": addresses,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": f"127.0.0.1:{self.controller}",
            "log.dirs": folder / "data",
        }
        lines = (f"{name}={value}\n" for name, value in (properties | (settings or {})).items())
        (folder / "server.properties").write_text("".join(lines))
        java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        java += ["-cp", f"{kafka_jars()}/*"]
        storage = ["format", "-t", self.cluster, "-c", "server.properties", *format_options]
        subprocess.run(
            [*java, "kafka.tools.StorageTool", *storage, *([] if first else ["--standalone"])],
            cwd=folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        super().__init__(folder, port, [*java, "kafka.Kafka", "server.properties"])
        self.address = f"127.0.0.1:{port}"


def _new_cluster_id():
    return "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]


@contextmanager
def three_brokers(folder):
    """Yield the brokers by their numbers. The first is the controller too."""
    with ExitStack() as running:
        started = {}
        for number in (1, 2, 3):
            settings = CLUSTER_SETTINGS | {"node.id": number}
            broker = Kafka(folder / f"kafka-{number}", settings=settings, first=started.get(1))
            started[number] = running.enter_context(broker)
        yield started


class Redis(Server):
    def __init__(self, folder, port=None, options=()):
        folder.mkdir(parents=True, exist_ok=True)
        port = port or free_port()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        super().__init__(folder, port, [*command, *map(str, options)])
        self.address = f"redis://127.0.0.1:{port}"


def main():
    if missing := missing_programs():
        sys.exit(f"install these first: {', '.join(missing)}")
    kafka_port, redis_port = map(int, sys.argv[1:] or (9092, 6379))
    for port in (kafka_port, redis_port):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            sys.exit(f"port {port} is taken; give two free ports as arguments")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Kafka(Path(scratch, "kafka"), kafka_port) as kafka,
        Redis(Path(scratch, "redis"), redis_port) as redis,
    ):
        print(f"kafka: {kafka.address}\nredis: {redis.address}", flush=True)
        try:
            signal.pause()
        except KeyboardInterrupt:
            print("stopped; their data is deleted")


if __name__ == "__main__":
    main()
