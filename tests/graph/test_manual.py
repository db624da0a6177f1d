import re

import pytest

from tidewalk.graph.options import GraphOptions


@pytest.fixture
def manual(pytestconfig):
    return (pytestconfig.rootpath / "docs" / "graph.md").read_text()


def test_the_example_runs(manual, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert (tmp_path / "vectors.txt").read_text().startswith("5 128\n")


def test_every_option_is_described(manual):
    assert [name for name in GraphOptions.model_fields if f"`{name}`" not in manual] == []
