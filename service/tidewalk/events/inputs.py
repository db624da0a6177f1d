"""The events that producers send. TypedDicts validate three times as fast as models."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, AliasChoices, AliasPath, Field, GetPydanticSchema
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import core_schema
from typing_extensions import TypedDict

from tidewalk.input_rules.edges import DELETED_FLAG, EDGE_OPS, NODE_OPS
from tidewalk.input_rules.ids import restored_id
from tidewalk.input_rules.positions import MAX_LATITUDE, MAX_LONGITUDE, MIN_LONGITUDE
from tidewalk.input_rules.times import (
    MILLISECONDS_FROM,
    RARE_ISO_8601,
    datetime_seconds,
    parse_text,
)

MAX_ID_LENGTH = 256  # keeps the messages and the URLs that repeat an id small
_NUMBER = r" *[-+]?([0-9]{1,30}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})? *"


def _date_as_number(moment: datetime) -> float:
    """Convert a date to seconds, but never to so many that they would pass for milliseconds."""
    seconds = datetime_seconds(moment)
    return seconds if seconds < MILLISECONDS_FROM else MILLISECONDS_FROM - 1


def _text_as_number(text: str) -> float:
    parsed = parse_text(text)
    return _date_as_number(parsed) if isinstance(parsed, datetime) else parsed


def _whole(number: float) -> int:
    if not isinstance(name := restored_id(number), int):
        raise ValueError("not a whole number")
    return name


Id = Annotated[
    Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
    | Annotated[int, Field(gt=-(10**40), lt=10**40)]
    | SkipJsonSchema[Annotated[float, AfterValidator(_whole)]],  # in JSON Schema, 7.0 is an integer
    Field(union_mode="left_to_right", description='A string or an integer; 7 and "7" are one id.'),
]
# Usual ISO 8601 skips `parse_text`, which is slower. Numbers in text must not: pydantic would read
# them by a rule of its own.
Time = Annotated[
    float
    | Annotated[
        str, Field(pattern=f"^({_NUMBER}|{RARE_ISO_8601})$"), AfterValidator(_text_as_number)
    ]
    | Annotated[datetime, Field(strict=False), AfterValidator(_date_as_number)],
    Field(
        union_mode="left_to_right",
        description="Epoch seconds, milliseconds, microseconds or nanoseconds, "
        "or ISO 8601 (UTC where no zone is given).",
    ),
]
_Deleted = Annotated[
    Any,
    Field(
        validation_alias=AliasChoices(DELETED_FLAG, AliasPath("payload", DELETED_FLAG)),
        description="If true, as a boolean or as text, the event takes its edge away.",
    ),
]


_SCALARS = core_schema.union_schema(
    [
        core_schema.str_schema(),
        core_schema.int_schema(ge=-(2**63), lt=2**63),
        core_schema.no_info_after_validator_function(
            str, core_schema.int_schema(gt=-(10**40), lt=10**40)
        ),
        core_schema.float_schema(allow_inf_nan=False),
        core_schema.bool_schema(),
        core_schema.no_info_after_validator_function(
            lambda _: None, core_schema.float_schema(allow_inf_nan=True)
        ),
    ],
    mode="left_to_right",
    custom_error_type="attribute",
    custom_error_message="should be a number, a boolean or text",
)
Attribute = Annotated[Any, GetPydanticSchema(lambda *_: core_schema.nullable_schema(_SCALARS))]
"""A value that the journal keeps exactly: a huge integer becomes text, and NaN becomes None."""


class EdgeEvent(TypedDict):
    """Adds an edge (the default), changes its weight, or deletes it."""

    op: NotRequired[Literal[tuple(EDGE_OPS)] | None]  # type: ignore[valid-type]
    source: Id
    target: Id
    weight: NotRequired[float | None]
    deleted: NotRequired[_Deleted]


class TimedEdgeEvent(EdgeEvent):
    """An edge event as a graph with `expire_after` or `half_life` reads it."""

    time: NotRequired[Time | None]


class NodeEvent(TypedDict):
    """Adds a node, or deletes it with its edges."""

    op: Literal[tuple(NODE_OPS)]  # type: ignore[valid-type]
    node: Id


class GraphWatermark(TypedDict):
    """Moves the clock of a graph with `expire_after` or `half_life` on to this time."""

    watermark: Time
    source: NotRequired[Annotated[None, Field(description="An event with a source is an edge's.")]]
    op: NotRequired[Annotated[None, Field(description="An event with an op is a change.")]]


class GeographicPing(TypedDict):
    """Where an object was, in degrees on WGS 84."""

    id: Id
    time: Time
    lat: Annotated[float, Field(ge=-MAX_LATITUDE, le=MAX_LATITUDE)]
    lon: Annotated[float, Field(ge=MIN_LONGITUDE, le=MAX_LONGITUDE)]


class PlanarPing(TypedDict):
    """Where an object was, in metres on a plane."""

    id: Id
    time: Time
    x: float
    y: float
    lat: NotRequired[Annotated[None, Field(description="A ping with a latitude is geographic.")]]


class Watermark(TypedDict):
    """Says that no older ping will come."""

    watermark: Time
    flush: NotRequired[
        Annotated[bool | None, Field(description="Every object that has no later ping leaves.")]
    ]
    id: NotRequired[Annotated[None, Field(description="An event with an id is a ping.")]]


GRAPH_EVENTS: tuple[type, ...] = (EdgeEvent, NodeEvent)
TIMED_GRAPH_EVENTS: tuple[type, ...] = (TimedEdgeEvent, NodeEvent, GraphWatermark)
SPACE_EVENTS: tuple[type, ...] = (GeographicPing, PlanarPing, Watermark)
