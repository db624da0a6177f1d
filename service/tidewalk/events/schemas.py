"""Generates the JSON Schema of every topic, and the AsyncAPI document.

`python -m tidewalk.events.schemas DIR` writes them to a folder.
"""

import functools
import json
import operator
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from tidewalk.events import inputs, outputs


class Channel(NamedTuple):
    suffix: str
    action: str  # what tidewalk does there
    value: Any
    summary: str


def _one_or_many(definitions: tuple[type, ...]) -> Any:
    event: Any = functools.reduce(operator.or_, definitions)
    return event | list[event]


CHANNELS = {
    "edges": Channel(
        "edges",
        "receive",
        _one_or_many(inputs.GRAPH_EVENTS + inputs.TIMED_GRAPH_EVENTS),
        "Changes to a graph.",
    ),
    "pings": Channel("pings", "receive", _one_or_many(inputs.SPACE_EVENTS), "Objects' positions."),
    "embeddings": Channel(
        "embeddings", "send", outputs.Embedding | None, "Compacted, and keyed by node."
    ),
    "graph-centrality": Channel(
        "centrality", "send", outputs.GraphCentrality | None, "Compacted, and keyed by node."
    ),
    "space-centrality": Channel(
        "centrality", "send", outputs.SpaceCentrality | None, "Compacted, and keyed by object."
    ),
    "contacts": Channel("contacts", "send", outputs.ContactEvent, "Keyed by [a, b]."),
    "components": Channel("components", "send", outputs.ComponentEvent, "Keyed by component."),
    "triangles": Channel("triangles", "send", outputs.TriangleEvent, "Keyed by [a, b, c]."),
    "encounters": Channel("encounters", "send", outputs.EncounterEvent, "Keyed by [a, b]."),
    "pairs": Channel("pairs", "send", outputs.PairTotals, "Keyed by [a, b]."),
    "rejected": Channel("rejected", "send", outputs.Rejected, "Input that was not used."),
}


def json_schema(name: str) -> dict[str, Any]:
    # Draft 7 is what AsyncAPI and schema registries read.
    schema = TypeAdapter(CHANNELS[name].value).json_schema(ref_template="#/definitions/{model}")
    if "$defs" in schema:
        schema["definitions"] = schema.pop("$defs")
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": name, **schema}


def asyncapi() -> dict[str, Any]:
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "tidewalk",
            "version": version("tidewalk"),
            "description": "Read the output topics with isolation.level=read_committed.",
        },
        "defaultContentType": "application/json",
        "servers": {"kafka": {"host": "localhost:9092", "protocol": "kafka"}},
        "channels": {
            name: {
                "address": f"tidewalk.{{network}}.{channel.suffix}",
                "description": channel.summary,
                "parameters": {"network": {"description": "The name of a graph or a space."}},
                "messages": {name: {"payload": {"$ref": f"./{name}.json"}}},
            }
            for name, channel in CHANNELS.items()
        },
        "operations": {
            f"{channel.action}-{name}": {
                "action": channel.action,
                "channel": {"$ref": f"#/channels/{name}"},
            }
            for name, channel in CHANNELS.items()
        },
    }


def documents() -> dict[str, str]:
    """Return the text of each schema file, by the file's name."""
    contents = {name: json_schema(name) for name in CHANNELS} | {"asyncapi": asyncapi()}
    return {f"{name}.json": json.dumps(body, indent=2) + "\n" for name, body in contents.items()}


if __name__ == "__main__":
    for file_name, text in documents().items():
        Path(sys.argv[1], file_name).write_text(text)
