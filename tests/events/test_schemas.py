from pathlib import Path

from tidewalk.events.schemas import documents

SCHEMAS = Path(__file__).parents[2] / "schemas"


def test_the_schemas_are_current():
    stale = [name for name, text in documents().items() if (SCHEMAS / name).read_text() != text]
    assert not stale, "run: uv run python -m tidewalk.events.schemas schemas"
