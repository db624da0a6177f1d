"""`contacts` on real Dask workers, and the commands on a real S3 server, all on loopback."""

import functools
import http.server
import json
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from pathlib import Path

import fsspec
import psutil
import pytest
from distributed import Client, WorkerPlugin
from moto.server import ThreadedMotoServer

from tidewalk.errors import InputError
from tidewalk.files.archive import cluster, recording
from tidewalk.files.archive.scratch import new_scratch
from tidewalk.files.locations import locate
from tidewalk.files.read import listing

from .archives import flags, fleet, save_as, written

pytestmark = pytest.mark.usefixtures("small_tasks")
EVERYTHING = flags(max_gap=6, same="route", min_duration=4, every=25, details=True, report=True)


@pytest.fixture(scope="module")
def s3():
    """The server's file system. The environment leads every library to it, and nowhere else."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("NO_PROXY", "127.0.0.1")
        yield fsspec.filesystem("s3")
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    server.stop()


@pytest.fixture
def bucket(s3):
    s3.mkdir("tides")
    yield "s3://tides"
    s3.invalidate_cache()
    s3.rm("tides", recursive=True)


@pytest.fixture(scope="module")
def dask(s3, tmp_path_factory):
    """A client of two workers in processes of their own."""
    folder, before = tmp_path_factory.mktemp("workers"), dict(os.environ)
    with (
        pytest.MonkeyPatch.context() as patch,
        patch.chdir(folder) or cluster._local_cluster(2) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client
    for name in os.environ.keys() - before.keys():  # Dask sets some for the workers' sake
        del os.environ[name]


@pytest.fixture
def on_cluster(dask):
    return "--scheduler", dask.scheduler.address


class Killer(WorkerPlugin):
    """Kills one worker for each of these files, as it starts a task that is named like the file."""

    name = "killer"

    def __init__(self, *triggers):
        self.triggers = [trigger.absolute() for trigger in triggers]

    def transition(self, key, start, finish, **_):
        for trigger in self.triggers:
            if finish == "executing" and trigger.name in key and key.endswith("-2"):
                try:
                    trigger.unlink()
                except FileNotFoundError:
                    continue
                os.kill(os.getpid(), signal.SIGKILL)


def test_the_result_is_the_same_though_workers_are_killed(outcome, dask, on_cluster, long_run):
    folder = save_as("zipped by device", fleet(0, geographic=True))
    triggers = [Path(name) for name in ["join_slice", *["read_share"] * long_run]]
    for trigger in triggers:
        trigger.touch()
    dask.register_plugin(Killer(*triggers))
    assert outcome(folder, *EVERYTHING, *on_cluster) == outcome(folder, *EVERYTHING)
    assert not any(map(Path.exists, triggers))
    dask.unregister_worker_plugin(Killer.name)
    dask.wait_for_workers(2)


def test_a_task_that_kills_every_worker_stops_the_command(outcome, dask, on_cluster, long_run):
    if not long_run:
        pytest.skip("four workers have to start again")
    triggers = [Path(str(number), "join_slice") for number in range(4)]
    for trigger in triggers:
        trigger.parent.mkdir()
        trigger.touch()
    dask.register_plugin(Killer(*triggers))
    said = outcome(save_as("daily", fleet(0)), *EVERYTHING, *on_cluster, fails=True)["said"]
    assert "4 workers in a row died on one task" in said
    dask.unregister_worker_plugin(Killer.name)
    dask.wait_for_workers(2)


def test_sigterm_leaves_no_scratch_data(outcome, on_cluster, monkeypatch):
    monkeypatch.setattr(recording, "require_pings", lambda _: signal.raise_signal(signal.SIGTERM))
    # If the command set no handler of its own, this one lets it succeed, which fails the test.
    usual = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        outcome(save_as("daily", fleet(5)), *on_cluster, fails=True)
    finally:
        signal.signal(signal.SIGTERM, usual)


def test_a_local_cluster_listens_on_loopback_alone_and_has_no_dashboard(dask):
    processes = [psutil.Process(), *map(psutil.Process, dask.run(os.getpid).values())]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    with pytest.raises(urllib.error.HTTPError, match="404"):
        port = dask.cluster.scheduler.http_server.port
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/status"
        )


def test_workers_of_its_own_leave_nothing_behind(outcome, monkeypatch):
    folder, children = save_as("daily", fleet(1)), psutil.Process().children()
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("tmp").absolute()))
    assert outcome(folder, "--workers", 1) == outcome(folder)
    assert not [*Path("tmp").iterdir()]
    new = {*psutil.Process().children()} - {*children}
    assert all("resource_tracker" in " ".join(child.cmdline()) for child in new)


@pytest.mark.parametrize(
    ("layout", "with_workers"),
    [
        ("one unsorted file", False),
        ("one unsorted file", True),
        ("zipped by device", True),
        ("Parquet", False),
    ],
)
def test_s3_serves_for_inputs_and_outputs(
    outcome, run, s3, bucket, on_cluster, monkeypatch, layout, with_workers
):
    alone = outcome(save_as(layout, fleet(2)), "--max-gap", 6, "--report")
    s3.put("in", f"{bucket}/in", recursive=True)
    monkeypatch.setattr(listing, "STREAMED_BYTES", 1000)
    more = ["--radius", 50, "--max-gap", 6, "--report", *on_cluster * with_workers]
    said = run("contacts", f"{bucket}/in/", "--out", f"{bucket}/out", *more)
    assert said.replace(f"{bucket}/", "") == alone.pop("said")
    s3.invalidate_cache()
    assert s3.ls(bucket) == ["tides/in", "tides/out"]
    s3.get(f"{bucket}/out", "fetched", recursive=True)
    found = written("fetched")
    assert found | {"rejected.csv": found["rejected.csv"].replace(f"{bucket}/", "")} == alone


def test_the_other_commands_and_zones_take_urls_and_patterns(run, s3, bucket):
    s3.pipe({f"{bucket}/lists/{n}.csv": f"a,b,start,end\n{n},9,0,5\n".encode() for n in (1, 2)})
    assert "2 rows gave" in run("sweep", f"{bucket}/lists/*.csv", "--out", bucket)
    run("trace", f"{bucket}/contacts.csv", "--from", 1, "--out", f"{bucket}/far/reached.csv")
    assert s3.cat(f"{bucket}/far/reached.csv").count(b"\n") == 3
    zone = {"type": "Polygon", "coordinates": [[[0, 0], [999, 0], [0, 999], [0, 0]]]}
    s3.pipe(f"{bucket}/zone.json", json.dumps(zone).encode())
    more = ["--radius", 50, "--exclude", f"{bucket}/zone.json", "--out", "out"]
    Path("p.csv").write_text("id,time,x,y\n1,5,400,400\n")
    assert "the rules left out: 1" in run("contacts", Path("p.csv").absolute().as_uri(), *more)


def test_a_command_that_fails_leaves_nothing_in_the_bucket(run, s3, bucket, on_cluster):
    more = ["--radius", 50, "--set", "max_contacts=1", "--out", f"{bucket}/out", *on_cluster]
    assert "raise max_contacts" in run("contacts", save_as("Parquet", fleet(3)), *more, fails=True)
    s3.invalidate_cache()
    assert not [key for key in s3.find(bucket) if ".tidewalk-" not in key or "in-use" in key]


def test_no_table_appears_if_one_cannot_be_uploaded(run, s3, bucket, save, monkeypatch):
    def put_file(source, target, upload=s3.put_file):
        if target.endswith("nodes.csv"):
            raise PermissionError("over quota")
        upload(source, target)

    monkeypatch.setattr(s3, "put_file", put_file)
    said = run("sweep", save("a,b,start,end\n1,2,0,5\n"), "--out", bucket, fails=True)
    assert "cannot reach s3://tides/nodes.csv: over quota" in said
    assert not s3.find(bucket)


@pytest.mark.parametrize(
    ("source", "out", "words"),
    [
        ("s3://tides/none.csv", "out", "s3://tides/none.csv does not exist"),
        ("s3://tides/*.gz", "out", "does not exist"),
        ("s3://tides/contacts.csv", "s3://tidez/out", "no such bucket"),
        ("s3://tides/contacts.csv", "s3://tides/", "is an input too"),
        ("s3://tides/", "s3://tides", "in a folder of inputs"),
        ("s4://tides/contacts.csv", "out", "no protocol 's4'"),
    ],
)
def test_a_url_that_will_not_do_is_named(run, s3, bucket, source, out, words):
    s3.pipe(f"{bucket}/contacts.csv", b"a,b,start,end\n1,2,0,5\n")
    assert words in run("sweep", source, "--out", out, fails=True)
    assert s3.ls("", refresh=True) == ["tides"]


def test_a_web_server_serves_for_inputs(outcome, save):
    path = save(fleet(4).write_csv(), "pings.csv.gz")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path.cwd())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        found = outcome(f"http://127.0.0.1:{server.server_port}/{path}")
        server.shutdown()
    assert found["contacts.csv"] == outcome(path)["contacts.csv"]


def test_what_the_workers_cannot_see_is_named(outcome, on_cluster):
    memory = fsspec.filesystem("memory")
    memory.pipe("/pings.csv", fleet(5).write_csv().encode())
    said = outcome("memory://pings.csv", *on_cluster, fails=True)["said"]
    assert "cannot see memory://pings.csv; inputs must be URLs" in said
    assert "the worker tcp://127.0.0.1" in said
    folder = save_as("daily", fleet(5))
    said = outcome(folder, *on_cluster, "--scratch", "memory://tmp", fails=True)["said"]
    assert "cannot see the folder memory://tmp/.tidewalk-" in said
    assert memory.find("/") == ["/pings.csv"]
    memory.rm("/pings.csv")


def test_a_file_that_is_another_on_a_worker_is_refused(outcome, on_cluster, monkeypatch):
    def then_changed(*arguments, list_files=recording.list_files):
        files = list_files(*arguments)
        files[-1].path.write_bytes(b"shorter")
        return files

    monkeypatch.setattr(recording, "list_files", then_changed)
    said = outcome(save_as("daily", fleet(5)), *on_cluster, fails=True)["said"]
    assert "a worker finds 7 bytes in" in said


def test_workers_with_another_tidewalk_are_refused(outcome, on_cluster, monkeypatch):
    real = cluster.build()
    monkeypatch.setattr(cluster, "build", lambda: "9.9 (0)")
    said = outcome(save_as("daily", fleet(5)), *on_cluster, fails=True)["said"]
    assert f"has tidewalk {real}, and this command is 9.9 (0)" in said


def test_a_scheduler_that_does_not_answer_is_named(outcome, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*unused.getsockname())
        said = outcome(save_as("daily", fleet(5)), "--scheduler", address, fails=True)["said"]
    assert f"cannot reach a Dask scheduler at {address}" in said


def test_a_missing_extra_is_named(outcome, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    said = outcome(save_as("daily", fleet(5)), "--workers", 2, fails=True)["said"]
    assert "pip install '.[dask]'" in said
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    assert "pip install '.[s3]'" in run("sweep", "s3://tides/a", "--out", "out", fails=True)


def test_a_task_that_outlives_the_command_leaves_no_file(s3, bucket):
    with new_scratch(locate(bucket)) as scratch:
        assert scratch.load(scratch.save([b"ebb", b"flood"])[1:]) == [b"flood"]
    with pytest.raises(InputError, match="has ended"):
        scratch.save([b"late"])
    assert not s3.find(bucket)
