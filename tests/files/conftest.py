import gzip
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from click.testing import CliRunner

from tidewalk.cli.main import main
from tidewalk.files.read.contact_lists import ContactList
from tidewalk.files.read.edges import Edges
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.pings import Pings
from tidewalk.files.read.reader import Reader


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
