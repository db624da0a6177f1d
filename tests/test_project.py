import ast
import gc
import re
from pathlib import Path

import networkx as nx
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
    {"runtime"},
    {"agents"},
    {"web"},
    {"demo"},
    {"cli"},
]
AIOKAFKA_PUBLIC = (
    r"aiokafka\.(AIOKafka(Consumer|Producer)|ConsumerRebalanceListener|TopicPartition"
    r"|errors\.\w+|abc\.AbstractTokenProvider)"
)
AIOKAFKA_RESPONSE_FIELDS = {"topic_errors", "resources", "subscription", "user_data"}
NOT_AIOKAFKAS = {"_replace", "_asdict", "_fields", "_exit"}  # of named tuples, and of os


def module_name(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)


def imported_names(tree):
    """Every import, also those inside functions and under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"a relative import of {node.module}"
            yield from (f"{node.module}.{each.name}" for each in node.names)


def imports_among(trees):
    """Each (importer, imported) pair of modules. A folder's own module is FOLDER.__init__."""
    for module, tree in trees.items():
        for name in imported_names(tree):
            parent = name.rpartition(".")[0]
            for candidate in (name, f"{name}.__init__", parent, f"{parent}.__init__"):
                if candidate in trees:
                    yield module, candidate
                    break


def cycles(trees):
    """The groups of modules and subfolders, in any one folder, that import each other.

    A subfolder stands for all that is in it. A cycle of modules shows where their paths part.
    """
    graph = nx.DiGraph()
    for pair in imports_among(trees):
        importer, imported = (module.split(".") for module in pair)
        depth = next(n for n in range(1, len(importer) + 1) if importer[:n] != imported[:n])
        graph.add_edge(".".join(importer[:depth]), ".".join(imported[:depth]))
    groups = nx.strongly_connected_components(graph)
    return {tuple(sorted(group)) for group in groups if len(group) > 1}


@pytest.fixture(scope="module")
def trees():
    # Python 3.11's parser fails if an earlier test's garbage is finalised in the middle of it.
    gc.collect()
    return {module_name(path): ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}


def test_imports_point_one_way(trees):
    depth = {part: index for index, layer in enumerate(LAYERS) for part in layer}
    for pair in imports_among(trees):
        own, other = (module.split(".")[1] for module in pair)
        assert own in (other, "__init__") or depth[other] < depth[own], pair


def test_no_modules_or_folders_import_each_other(trees):
    assert cycles(trees) == set()


@pytest.mark.parametrize(
    ("sources", "cycle"),
    [
        (
            {"t.a.x": "import t.a.y", "t.a.y": "if TYPE_CHECKING: from t.a.x import X"},
            "t.a.x t.a.y",
        ),
        ({"t.a.x": "from t.b import x", "t.b.y": "def f(): import t.a.y"}, "t.a t.b"),
        ({"t.a.p.x": "import t.a.q.x", "t.a.q.y": "import t.a.p.y"}, "t.a.p t.a.q"),
        ({"t.a.x": "import t.a.p.x", "t.a.p.y": "import t.a.x"}, "t.a.p t.a.x"),
    ],
)
def test_each_form_of_cycle_is_found(sources, cycle):
    empty = {f"t.{folder}.{name}": "" for folder in ("a", "b", "a.p", "a.q") for name in "xy"}
    trees = {module: ast.parse(source) for module, source in (empty | sources).items()}
    assert cycles(trees) == {tuple(cycle.split())}


def test_the_runtime_and_storage_know_no_kind_of_network(trees):
    for module, tree in trees.items():
        if module.split(".")[1] in ("runtime", "storage"):
            for name in imported_names(tree):
                assert not re.match(r"tidewalk\.(graph|space)\b|.*(Graph|Space)Settings", name), (
                    module
                )
            attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
            assert not attributes & {"graphs", "spaces", "follows"}, module


def test_one_folder_uses_aiokafkas_internals(trees):
    for module, tree in trees.items():
        if module.startswith("tidewalk.storage.kafka.internals."):
            continue
        for name in imported_names(tree):
            assert not name.startswith("aiokafka") or re.fullmatch(AIOKAFKA_PUBLIC, name), module
        if module.split(".")[1] in ("storage", "runtime", "agents", "demo", "cli"):
            for node in ast.walk(tree):
                if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in (
                    "self",
                    "cls",
                ):
                    private = node.attr.startswith("_") and not node.attr.endswith("__")
                    internal = private or node.attr in AIOKAFKA_RESPONSE_FIELDS
                    assert not internal or node.attr in NOT_AIOKAFKAS, f"{module}: {node.attr}"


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
