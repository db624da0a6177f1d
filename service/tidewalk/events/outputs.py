"""Defines the messages that tidewalk publishes. A space's are derived from its engine's tables."""

from typing import Annotated, Any, Literal, NotRequired, cast

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from tidewalk.space.encounters.tables import encounter_columns
from tidewalk.space.tables import CLOSEST, COLUMNS, EVENTS, Column, Columns, nested


class Embedding(TypedDict):
    """A node's vector. The value is null once the node is deleted."""

    node: str
    vector: list[float]
    model: Annotated[str, Field(description="Vectors with the same model are comparable.")]
    version: Annotated[int, Field(description="The refresh that made it; it only grows.")]
    moved: Annotated[
        float | None,
        Field(
            description="The cosine distance from the node's previous vector on this topic. "
            "It is null for its first, and for the first after a takeover."
        ),
    ]
    query: NotRequired[
        Annotated[
            list[float],
            Field(description="With `link_vectors`: what to search with for its likely links."),
        ]
    ]
    candidate: NotRequired[
        Annotated[
            list[float] | None,
            Field(
                description="With `link_vectors`: what to index for a search by inner product. "
                "It is null while the node has no edge."
            ),
        ]
    ]


class GraphCentrality(TypedDict):
    """A node's degree and PageRank. The value is null once the node is deleted."""

    node: str
    degree: int
    pagerank: float


class Rejected(TypedDict):
    """An input message that was not used, or not all of it."""

    reason: str
    topic: str
    partition: int
    offset: int
    items: NotRequired[
        Annotated[
            dict[str, list[int]],
            Field(description="Of an array: for each reason, which events. The others were used."),
        ]
    ]
    original: NotRequired[Annotated[str | None, Field(description="The message, if it is UTF-8.")]]
    original_base64: NotRequired[Annotated[str, Field(description="The message, if it is not.")]]
    truncated: NotRequired[
        Annotated[bool, Field(description="Not all fitted. The input topic has the whole message.")]
    ]


SHARD = Column("shard", "integer", "The shard that it is in, if the space has several.")

_TYPES: dict[str, Any] = {
    "id": str,
    "ids": list[str],
    "time": float,
    "float": float,
    "integer": int,
    "text": str,
}


def _field(column: Column) -> Any:
    forms: Any = (Literal, Annotated, NotRequired)  # built at run time, out of a checker's sight
    literal, annotated, not_required = forms
    kind = literal[column.choices] if column.choices else _TYPES[column.kind]
    described = annotated[kind, Field(description=column.description)]
    return not_required[described] if column.optional else described


def _definition(name: str, columns: Columns, summary: str, attributes: bool = False) -> type:
    """With `attributes`, a message may have further fields of text, which a space's rules name."""
    fields = {column.name: _field(column) for column in columns if "." not in column.name}
    for group, members in nested(columns).items():
        inner = {column.name: _field(column) for column in members}
        fields[group] = cast(Any, TypedDict)(group.title(), inner)
    definition: type = cast(Any, TypedDict)(name, fields)
    definition.__doc__ = summary
    return with_config(_WITH_ATTRIBUTES)(definition) if attributes else definition


_WITH_ATTRIBUTES = ConfigDict(
    json_schema_extra={
        "additionalProperties": {
            "type": "string",
            "description": "An attribute of `same`, or one of `different` as NAME_a and NAME_b.",
        }
    }
)

ContactEvent = _definition(
    "ContactEvent",
    (*EVENTS["contact_events"], *CLOSEST, SHARD._replace(optional=True)),
    "A contact starts or ends. With `details`, an end has the closest approach and `ended_by`.",
)
ComponentEvent = _definition(
    "ComponentEvent", EVENTS["component_events"], "A component's members change."
)
TriangleEvent = _definition(
    "TriangleEvent", EVENTS["triangle_events"], "A triangle starts or ends."
)
SpaceCentrality = _definition(
    "SpaceCentrality",
    (*EVENTS["centrality"], SHARD._replace(optional=True)),
    "An object's degree, triangles and component.",
)
EncounterEvent = _definition(
    "EncounterEvent",
    encounter_columns()["encounter_events"],
    "An encounter is confirmed (start), or ends.",
    attributes=True,
)
Encounter = _definition(
    "Encounter",
    encounter_columns()["encounters"],
    "An encounter, which has no `end` while it is open.",
    attributes=True,
)
PairTotals = _definition("PairTotals", COLUMNS["pairs"], "A pair's contacts in a settled window.")
