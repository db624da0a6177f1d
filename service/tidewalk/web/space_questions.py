"""Answers the queries about a space, as it is now or as far as it is settled."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from tidewalk.space.network import ProximityNetwork
from tidewalk.space.queries import PRESENT_MEASURES
from tidewalk.space.tables import Table
from tidewalk.web.centrality import Centrality, Copy, Measuring, centrality_of, check_size
from tidewalk.web.questions import (
    AboutNode,
    FromShards,
    Parameters,
    Score,
    Scores,
    Subject,
    Top,
    scores,
)

LeaderMeasure = Literal[
    "degree",
    "triangles",
    "component_size",
    "contacts",
    "contact_seconds",
    "triangle_seconds",
    "connected_seconds",
]


class AtInstant(Parameters):
    settled: bool = Field(
        False, description="Answer for the settled instant, in place of the provisional present."
    )


class Describing(AtInstant, AboutNode):
    pass


class Leading(AtInstant, Top):
    measure: LeaderMeasure = "degree"


class MeasuringSpace(AtInstant, Measuring):
    pass


class Dated(TypedDict):
    time: Annotated[
        float | None,
        Field(description="The instant that this holds for; null if there is none yet."),
    ]
    settled: Annotated[
        bool, Field(description="True for the settled instant, and false for the present.")
    ]


class Leaders(Dated, Scores):
    pass


class SpaceCentrality(Dated, Centrality):
    pass


class Standing(Dated, FromShards):
    node: str
    present: Annotated[
        bool, Field(description="False if it has left, is yet to come, or fails the rules.")
    ]
    settled_time: Annotated[
        float | None, Field(description="The instant up to which `contacts` and the seconds count.")
    ]
    last_ping: Annotated[float | None, Field(description="The time of its latest final ping.")]
    degree: int
    triangles: int
    component: Annotated[
        int | None,
        Field(
            description="Null while it is alone or absent. If `settled`, its id on the topic "
            "`components`; otherwise a label that holds for this answer only."
        ),
    ]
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


async def node(subject: Subject, asked: Describing) -> Standing:
    """An object's neighbours, triangles and component, and its settled totals."""
    name, settled = asked.node, asked.settled
    standing: Standing = await subject.ask(
        lambda space: (
            space.describe(name, settled)
            | {"present": space.is_present(name, settled), "last_ping": space.last_ping(name)}
        )
    )
    standing["component"] = subject.shard.unique(standing["component"] or 0) or None
    return standing


async def leaders(subject: Subject, asked: Leading) -> Leaders:
    """The objects with the highest value of a measure.

    A ranking by `contacts` or by seconds is always settled.
    """
    settled = asked.settled or asked.measure not in PRESENT_MEASURES
    found, time = await subject.ask(
        lambda space: (space.leaders(asked.measure, asked.count, settled), space.instant(settled))
    )
    return {"time": time, "settled": settled, "nodes": table_scores(found)}


async def centrality(subject: Subject, asked: MeasuringSpace) -> SpaceCentrality:
    """Degree, betweenness, closeness or eigenvector centrality, scaled as networkx scales it.

    It is computed afresh, one request at a time, and may take minutes.
    """
    async with subject.measuring:
        copy, time = await subject.ask(
            lambda space: (_copy(space, asked.settled), space.instant(asked.settled))
        )
        values = await centrality_of(copy, asked, subject.shard)
        return {"time": time, "settled": asked.settled, **values}


def _copy(space: ProximityNetwork, settled: bool) -> Copy:
    counts = space.snapshot(0, settled)
    size = counts.object_count + counts.contact_count
    check_size(size)
    whole = space.snapshot(size, settled)
    return Copy(whole.objects["node"], whole.contacts["a"], whole.contacts["b"], directed=False)


def table_scores(table: Table) -> list[Score]:
    return scores(zip(table["node"].tolist(), table["value"].tolist(), strict=True))
