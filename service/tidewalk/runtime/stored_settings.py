"""The settings that a network's state was made under, and which of them may change."""

from typing import Any

from tidewalk.errors import Halt
from tidewalk.graph.options import GraphOptions
from tidewalk.settings import Settings
from tidewalk.space.options import SpaceOptions

Terms = dict[str, dict[str, Any]]
"""JSON: the engine's `options`, and the `fixed` settings."""


def terms_of(settings: Settings, name: str) -> Terms:
    network = settings.network(name)
    model = GraphOptions if name in settings.graphs else SpaceOptions
    # A file's path may differ from worker to worker, and no replay depends on it.
    options = {key: getattr(network, key) for key in model.model_fields if key != "warm_start"}
    fixed = {"kind": network.KIND, "input_topic": settings.input_topic(name)}
    return {"options": options, "fixed": fixed | {key: options[key] for key in sorted(model.FIXED)}}


def refuse_changes(name: str, stored: Terms, wanted: Terms) -> None:
    for setting, old in stored["fixed"].items():
        if (new := wanted["fixed"].get(setting, old)) != old:
            raise Halt(
                f"{name} has stored state with {setting} = {old!r}, which cannot become {new!r}; "
                "set it back, give the network a new name, "
                f"or stop its workers and run `tidewalk reset {name}`"
            )
