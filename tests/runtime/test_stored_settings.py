"""How stored settings meet a later release, whose defaults and options may be different."""

import json
from pathlib import Path

import pytest

from tests.runtime.rig import NAME, edge, graph, space
from tidewalk.agents.graph.processor import GraphProcessor
from tidewalk.agents.space.processor import SpaceProcessor
from tidewalk.core.state import State
from tidewalk.errors import Halt
from tidewalk.graph.options import GraphOptions
from tidewalk.runtime.stored_settings import Configuration
from tidewalk.settings.networks import GraphSettings
from tidewalk.settings.worker import Settings

SAMPLES = Path(__file__).parent.parent / "stored" / "format-1"
DEFAULTS = {name: field.default for name, field in GraphOptions.model_fields.items()}


def only(**options):
    return {"graphs": {NAME: options}}


@pytest.fixture
def change_defaults(monkeypatch):
    def rebuild():
        for model in (GraphOptions, GraphSettings, Settings):
            model.model_rebuild(force=True)

    def change(**defaults):
        for name, value in defaults.items():
            for model in (GraphOptions, GraphSettings):
                monkeypatch.setattr(model.model_fields[name], "default", value)
        rebuild()
        assert dict(Settings.model_validate(only()).graphs[NAME]).items() >= defaults.items()

    yield change
    monkeypatch.undo()
    rebuild()


@pytest.fixture(params=["checkpoint", "journal"])
def run(request, rig):
    """Run a worker for one edge. Returns the options in force, or else why the graph halted."""

    async def run(settings):
        if request.param == "journal":
            rig.checkpoints.kept.clear()
        async with rig.running(settings, clean_stop=True) as network:
            if network.status.phase == "running":
                await rig.send([edge("a", len(rig.records("edges")))])
            if network.status.phase == "halted":
                return network.status.reason
            return dict(network.processor.engine.options)

    return run


async def test_options_never_given_keep_their_stored_values(rig, run, change_defaults):
    before = await run(only())
    change_defaults(walks_per_node=3, dimensions=4, window=2)
    assert await run(only()) == before
    assert await run(only(negatives=2)) == before | {"negatives": 2}
    assert {len(each["vector"]) for each in rig.read("embeddings")} == {before["dimensions"]}


async def test_an_option_that_is_removed_goes_back_to_the_default_and_then_stays(
    run, change_defaults
):
    assert (await run(only(window=9)))["window"] == 9
    change_defaults(window=2)
    assert (await run(only()))["window"] == 2
    change_defaults(window=3)
    assert (await run(only()))["window"] == 2


async def test_a_fixed_option_can_be_neither_changed_nor_removed(run):
    await run(only(walk_length=4))
    assert "walk_length = 4, which cannot become 5" in await run(only(walk_length=5))
    assert f"cannot become {DEFAULTS['walk_length']}" in await run(only())
    assert (await run(only(walk_length=4)))["walk_length"] == 4


async def test_only_the_latest_settings_say_whether_an_option_was_given(run, change_defaults):
    before = await run(only(walk_length=DEFAULTS["walk_length"]))
    assert await run(only()) == before
    change_defaults(walk_length=4)
    assert await run(only()) == before


async def test_a_graph_cannot_become_a_space(run):
    await run(graph())
    assert "kind = 'graph', which cannot become 'space'" in await run(space())


def test_an_option_newer_than_the_state_takes_its_default_and_an_obsolete_one_is_dropped():
    def configuration(**options):
        return Configuration(NAME, Settings.model_validate(only(**options)), GraphOptions)

    current = configuration().for_new_network
    options = {name: value for name, value in current.options.items() if name not in ("p", "seed")}
    stored = current.to_json() | {"options": options | {"obsolete": 1}, "given": ["obsolete"]}
    assert configuration().going_on_from(configuration().read(stored)) == current
    # Steps are replayed as they were taken, before there was such an option.
    assert configuration(seed=5).read(stored).options["seed"] == DEFAULTS["seed"]
    with pytest.raises(Halt, match=r"p = 1\.0, which cannot become 2\.0"):
        configuration(p=2).read(stored)


def format_1_sample(kind):
    stored = json.loads((SAMPLES / f"{kind}-service.json").read_text())
    return stored["name"], json.loads(stored["head"])["kept"][0]["meta"]


def test_in_format_1_a_value_counts_as_given_if_it_is_not_that_releases_default(change_defaults):
    name, meta = format_1_sample("graph")
    given = {"dimensions": 8, "walks_per_node": 4, "walk_length": 6}
    change_defaults(q=2.0, weighted=False)
    GraphProcessor.check_settings(name, Settings(graphs={name: given}), meta)
    del given["dimensions"]
    with pytest.raises(Halt, match="dimensions = 8, which cannot become 128"):
        GraphProcessor.check_settings(name, Settings(graphs={name: given}), meta)


@pytest.mark.parametrize(
    ("kind", "processor", "given"),
    [
        (
            "graph",
            GraphProcessor,
            "dimensions learning_rate refresh_seconds walk_length walks_per_node",
        ),
        ("space", SpaceProcessor, "max_gap radius"),
    ],
)
def test_the_migration_knows_the_default_of_every_option_in_format_1(kind, processor, given):
    service = processor._service_state(State(format_1_sample(kind)[1], {}))
    assert service.meta["settings"]["given"] == given.split()
