import gzip
import pickle
import shutil
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from click.testing import CliRunner

from tidewalk.cli.main import main
from tidewalk.files import progress
from tidewalk.files.archive import cluster, reading, recording, slicing
from tidewalk.files.read import external_sort, text
from tidewalk.files.read.contact_lists import ContactList
from tidewalk.files.read.edges import Edges
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.pings import Pings
from tidewalk.files.read.reader import Reader

from .archives import written


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save():
    def save(content, name="data.csv"):
        data = content.encode() if isinstance(content, str) else content
        path = Path(name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return save


@pytest.fixture
def read(save):
    """Reads text, bytes or paths, and gives the rows, the rejects and what was said."""

    def read(kind, content, name="data.csv", *, weights="strict", slot=None, fields="", **options):
        paths = content if isinstance(content, list) else [save(content, name)]
        said = []
        reader = Reader(ReadOptions(fields=(fields,), **options), said.append)
        if kind == "pings":
            pings = Pings(paths, reader)
            rows = pl.concat(pings).select("id", "time", *pings.axes).rows()
        elif kind == "edges":
            batches = [batch.drop("time", "origin") for batch in Edges(paths, reader, weights)]
            rows = [row for batch in batches for row in batch.rows()]
        else:
            rows = pl.concat(ContactList(paths, reader, slot)).rows()
        reader.rejects.write(Path("rejects-under-test.csv"))
        rejects = pl.read_csv("rejects-under-test.csv").select("line", "reason").rows()
        return SimpleNamespace(rows=rows, rejects=rejects, said="\n".join(said))

    return read


@pytest.fixture
def run():
    """Runs a command in this process, and gives what it printed."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.output

    return run


@pytest.fixture
def outcome(run):
    """Runs `contacts` into an empty folder, and gives what it printed and what it wrote."""

    def outcome(*arguments, fails=False):
        shutil.rmtree("out", ignore_errors=True)
        said = run("contacts", *arguments, "--radius", 50, "--out", "out", fails=fails)
        assert not [*Path().rglob(".tidewalk-*")]
        assert Path("out").exists() != fails
        return {"said": said} | ({} if fails else written("out"))

    return outcome


@pytest.fixture
def small_tasks(monkeypatch):
    """Divides even tiny files into parts, runs and slices."""
    for module, sizes in {
        reading: {"FEWEST_BYTES": 2500, "MOST_BYTES": 2500, "FEWEST_PART_BYTES": 2500},
        slicing: {"FEWEST_PINGS": 50, "_OVERLAPS": 1},
        recording: {"MOST_RUNS": 3},
    }.items():
        for name, size in sizes.items():
            monkeypatch.setattr(module, name, size)
    monkeypatch.setattr(reading, "_OPENING_BYTES", 100)
    monkeypatch.setattr(progress, "LOG_SECONDS", 3600)  # its lines would differ from run to run


@pytest.fixture
def inline_workers(monkeypatch, small_tasks):
    """Runs the workers' tasks in this process, which is quick and lets limits be lowered."""

    def call(function, task):
        return pickle.loads(pickle.dumps(function(pickle.loads(pickle.dumps(task)))))

    def each(_label, function, tasks):
        workers.tasks[function.__name__] += len(tasks)
        return (call(function, task) for task in tasks)

    workers = SimpleNamespace(threads=2, map=each, check_each=call, tasks=Counter())
    monkeypatch.setattr(cluster, "connect", lambda *_: nullcontext(workers))
    monkeypatch.setattr(reading, "worker_folder", lambda: None)
    monkeypatch.setattr(text, "QUOTED_LINES", 4)
    monkeypatch.setattr(external_sort, "PAGE_ROWS", 32)
    return workers


@pytest.fixture
def sent(save, monkeypatch):
    """The messages that `replay` hands over for sending."""
    save("[graphs.social]\n[spaces.fleet]\nradius = 5\nmax_gap = 30\n", "tidewalk.toml")
    messages = []

    def send_events(settings, name, frames, partitioner):
        for row in (row for frame in frames for row in frame.to_dicts()):
            messages.append({field: value for field, value in row.items() if value is not None})
        return len(messages)

    monkeypatch.setattr("tidewalk.storage.kafka.send.send_events", send_events)
    monkeypatch.setattr("tidewalk.cli.late_pings.check_for_late_pings", lambda *_: None)
    return messages
