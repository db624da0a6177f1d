import ast
import re
from pathlib import Path

import pytest

from scripts import settings_page

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "service" / "tidewalk"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Each may import from the layers before its own.
LAYERS = [
    {"errors"},
    {"core", "input_rules"},
    {"graph", "space"},
    {"settings", "events"},
    {"files"},
    {"storage"},
    {"runtime", "agents"},
    {"web"},
    {"demo"},
    {"cli"},
]


def test_imports_point_one_way():
    depth = {part: index for index, layer in enumerate(LAYERS) for part in layer}
    for path in SOURCE.rglob("*.py"):
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if own == "__init__" or not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            for name in (f"{getattr(node, 'module', '')}.{each.name}" for each in node.names):
                if found := re.match(r"\.?tidewalk\.(\w+)", name):
                    one_part = found[1] == own or {found[1], own} == {"runtime", "agents"}
                    assert one_part or depth[found[1]] < depth[own], f"{path}: {name}"


def test_the_settings_page_is_current():
    current = settings_page.PAGE.read_text() == settings_page.current_text()
    assert current, "run: uv run python scripts/settings_page.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_in_the_docs_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readmes_python_runs_and_finds_the_contact_that_it_says(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    exec(code, {})
    assert re.search(r"bus +┆ tram +┆ 5\.0 +┆ 15\.0", capsys.readouterr().out)
