"""Answers the queries about a space, as of the instant that its sweep has reached."""

from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from tidewalk.events import columns
from tidewalk.events.inputs import Time
from tidewalk.space.tables import Table
from tidewalk.web.questions import AboutNode, Count, Score, Scores, Subject, Top, scores

LeaderMeasure = Literal[
    "degree",
    "triangles",
    "component_size",
    "contacts",
    "contact_seconds",
    "triangle_seconds",
    "connected_seconds",
]


class Leading(Top):
    measure: LeaderMeasure = "degree"


class Tracing(AboutNode):
    since: Time | None = Field(
        None,
        description="An epoch number or ISO 8601, as in a ping. By default, all that is kept.",
    )
    count: Count = 1000


class Standing(TypedDict):
    node: str
    time: Annotated[float | None, Field(description="The instant that this holds for.")]
    degree: int
    triangles: int
    component: Annotated[int | None, Field(description="Null while it is alone.")]
    component_size: int
    contacts: Annotated[int, Field(description="How many it has had.")]
    contact_seconds: float
    triangle_seconds: float
    connected_seconds: float
    neighbours: list[str]
    triangle_pairs: Annotated[
        list[list[str]], Field(description="The other two corners of up to 1,000 triangles.")
    ]
    members: Annotated[list[str], Field(description="Up to 1,000 of its component's members.")]


class Arrival(TypedDict):
    node: str
    time: Annotated[float, Field(description="The earliest at which it could have been reached.")]
    via: Annotated[str, Field(description="The object that it was reached from.")]
    hops: int


class Reached(TypedDict):
    nodes: Annotated[list[Arrival], Field(description="Earliest first.")]
    total: int


async def node(subject: Subject, asked: AboutNode) -> Standing:
    """An object's neighbours, triangles and component, and its totals so far."""
    standing: Standing = await subject.ask(lambda space: space.describe(asked.node))
    return standing


async def leaders(subject: Subject, asked: Leading) -> Scores:
    """The objects with the highest value of a measure."""
    found = await subject.ask(lambda space: space.leaders(asked.measure, asked.count))
    return {"nodes": table_scores(found)}


async def reachable(subject: Subject, asked: Tracing) -> Reached:
    """Who could have been reached from an object since a time, along contacts in time order.

    Contacts are kept for the space's `history`. An earlier `since` is refused.
    """
    since = None if asked.since is None else columns.times([dict(asked)], "since").item()
    found = await subject.ask(lambda space: space.reachable(asked.node, since))
    rows = zip(*(column[: asked.count].tolist() for column in found.values()), strict=True)
    arrivals: list[Any] = [dict(zip(found, row, strict=True)) for row in rows]
    return {"nodes": arrivals, "total": found.rows}


def table_scores(table: Table) -> list[Score]:
    return scores(zip(table["node"].tolist(), table["value"].tolist(), strict=True))
