"""The events that producers send. TypedDicts validate three times as fast as models."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NotRequired

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

MAX_ID_LENGTH = 256
# As seconds this is the year 5138, and as milliseconds 1973.
MILLISECONDS_FROM = 1e11


def _epoch_seconds(moment: datetime) -> float:
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return min(seconds, MILLISECONDS_FROM - 1)  # a date is never taken for milliseconds


Id = Annotated[
    Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
    | Annotated[int, Field(gt=-(10**40), lt=10**40)],
    Field(union_mode="left_to_right", description='A string or an integer; 7 and "7" are one id.'),
]
Time = Annotated[
    float | Annotated[datetime, Field(strict=False), AfterValidator(_epoch_seconds)],
    Field(
        union_mode="left_to_right",
        description="Epoch seconds or milliseconds, or ISO 8601 (UTC where no zone is given).",
    ),
]


class EdgeEvent(TypedDict):
    """Adds an edge (the default), adds to its weight, or deletes it."""

    op: NotRequired[Literal["add", "increment", "delete", "remove"] | None]
    source: Id
    target: Id
    weight: NotRequired[float | None]


class NodeEvent(TypedDict):
    """Adds a node, or deletes it with its edges."""

    op: Literal["add_node", "delete_node"]
    node: Id


class GeographicPing(TypedDict):
    """Where an object was, in degrees on WGS 84."""

    id: Id
    time: Time
    lat: Annotated[float, Field(ge=-90, le=90)]
    lon: Annotated[float, Field(ge=-180, le=180)]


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
    id: NotRequired[Annotated[None, Field(description="An event with an id is a ping.")]]


GRAPH_EVENTS: tuple[type, ...] = (EdgeEvent, NodeEvent)
SPACE_EVENTS: tuple[type, ...] = (GeographicPing, PlanarPing, Watermark)
