"""Answers the queries about a space's recent contacts and encounters."""

from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import Field
from typing_extensions import TypedDict

from tidewalk.errors import InputError
from tidewalk.events.encode import json_lines
from tidewalk.events.inputs import Time
from tidewalk.events.outputs import Encounter
from tidewalk.input_rules.times import Seconds, epoch_seconds
from tidewalk.space.tables import Table
from tidewalk.space.tracing import TraceOptions
from tidewalk.space.window import WindowedTable
from tidewalk.web.questions import AboutNode, Count, FromShards, Parameters, Subject


class LookingBack(AboutNode):
    since: Time | None = Field(
        None,
        description="An epoch number or ISO 8601, as in a ping. By default, all that is kept.",
    )
    count: Count = 1000

    @property
    def since_seconds(self) -> Seconds | None:
        return None if self.since is None else Seconds(epoch_seconds(np.array([self.since])).item())


class Tracing(TraceOptions, LookingBack):
    pass


class Latest(Parameters):
    count: int = Field(100, ge=1, le=1000, description="The most rows to return.")


class Window(TypedDict):
    """The answer says nothing about other times. A time is null until there is one."""

    since: float | None
    until: float | None
    settled_time: Annotated[
        float | None, Field(description="Late pings can still add contacts after this time.")
    ]
    truncated: Annotated[
        bool,
        Field(description="It begins at `since` only because earlier contacts are no longer kept."),
    ]


class Windowed(FromShards):
    total: int
    window: Window


class Arrival(TypedDict):
    node: str
    time: Annotated[float, Field(description="The earliest at which it could have been reached.")]
    via: Annotated[str, Field(description="The object that it was reached from.")]
    hops: int
    direct_seconds: Annotated[
        float, Field(description="Its seconds in contact with the source itself, in the window.")
    ]


class Reached(Windowed):
    nodes: Annotated[list[Arrival], Field(description="Earliest first.")]


class RecentContact(TypedDict):
    node: Annotated[str, Field(description="The other object.")]
    start: float
    end: Annotated[float | None, Field(description="Null while it is open.")]
    seconds: Annotated[float, Field(description="While it is open: as far as both have reported.")]


class RecentContacts(Windowed):
    contacts: Annotated[list[RecentContact], Field(description="Latest start first.")]


class Encounters(TypedDict):
    encounters: Annotated[
        list[Encounter],  # type: ignore[valid-type]
        Field(description="Latest `confirmed` first."),
    ]


async def encounters(subject: Subject, asked: Latest) -> Encounters:
    """The latest encounters, open or ended, with the fields that they have on their topic."""
    if subject.worker.settings.spaces[name := subject.shard.network].min_duration is None:
        raise InputError(f"{name} looks for no encounters; give it a min_duration")
    found = await subject.ask(lambda space: space.encounters(asked.count))
    return {"encounters": list(map(orjson.loads, json_lines(found.to_polars())))}


async def contacts(subject: Subject, asked: LookingBack) -> RecentContacts:
    """An object's open contacts, and those that have ended since a time.

    Contacts are kept for the space's `history`. An earlier `since` is refused.
    """
    found = await subject.ask(lambda space: space.recent_contacts(asked.node, asked.since_seconds))
    return {"contacts": _rows(found, asked.count), **_extent(found)}


async def reachable(subject: Subject, asked: Tracing) -> Reached:
    """Who could have been reached from an object since a time, along contacts in time order.

    Contacts are kept for the space's `history`. An earlier `since` is refused.
    """
    since, options = asked.since_seconds, asked.model_dump(include=set(TraceOptions.model_fields))
    found = await subject.ask(lambda space: space.reachable(asked.node, since, **options))
    return {"nodes": _rows(found, asked.count), **_extent(found)}


def _rows(table: Table, count: int) -> list[Any]:
    """A time that is NaN or infinite becomes null in JSON."""
    rows = zip(*(column[:count].tolist() for column in table.values()), strict=True)
    return [dict(zip(table, row, strict=True)) for row in rows]


def _extent(table: WindowedTable) -> Windowed:
    window: Any = table.window._asdict()
    return {"total": table.rows, "window": window}
