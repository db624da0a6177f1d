"""The settings of one graph or space: its engine's options, its input and its outputs."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, Field, model_validator

from tidewalk.core.durations import Duration
from tidewalk.core.shards import MAX_SHARDS
from tidewalk.graph.options import GraphOptions
from tidewalk.input_rules.feeds import FEED_FIELDS
from tidewalk.space.options import SpaceOptions

# Names go into topics and Redis keys, where "." and ":" separate the parts.
NetworkName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
EdgeField = Literal["op", "source", "target", "weight", "time", "node", "watermark"]
_PING_FIELDS = ("id", "time", "lat", "lon", "x", "y", "watermark")


class Source(BaseModel):
    """Where a network's events come from, in which format, and how they are divided."""

    input_topic: str | None = Field(
        None, pattern=r"^[A-Za-z0-9._-]{1,249}$", description="An existing topic to read."
    )
    format: Literal["json", "avro", "json-schema", "protobuf", "debezium", "gtfs-realtime"] = Field(
        "json",
        description="`avro`, `json-schema` and `protobuf` read through `schema_registry`, "
        "`debezium` a graph's edges from a table's change events, and "
        "`gtfs-realtime` a space's vehicle positions from whole feed messages.",
    )
    shards: int = Field(
        1,
        ge=1,
        le=MAX_SHARDS,
        description="Divides the network among so many tasks, by its input's partitions.",
    )
    check_keys: bool = Field(
        True, description="With `shards`: halt if the messages' keys would part what may meet."
    )

    @property
    def decoded_attributes(self) -> tuple[str, ...]:
        """The further fields to take from each event."""
        return ()


class GraphSettings(GraphOptions, Source):
    KIND: ClassVar[str] = "graph"
    INPUT: ClassVar[str] = "edges"

    fields: dict[EdgeField, str] = Field(
        {}, description="The topic's name, or dotted path, for each of tidewalk's fields."
    )
    follows: NetworkName | None = Field(
        None,
        description="Of a graph: a space whose contacts are its edges, weighted by seconds.",
    )
    start_from: Path | None = Field(
        None,
        description="Of a graph: a file of edges, or a saved graph named .npz, "
        "that it holds before its first message.",
    )

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("embeddings", "centrality", "rejected")


class SpaceSettings(SpaceOptions, Source):
    KIND: ClassVar[str] = "space"
    INPUT: ClassVar[str] = "pings"

    fields: dict[str, str] = Field(
        {},
        description="The topic's name, or dotted path, for each of tidewalk's fields, and for a "
        "space's attributes.",
    )
    centrality_seconds: Duration = Field(
        1.0, ge=0, description="Of a space: centrality is published at most this often."
    )

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        known = (*_PING_FIELDS, *self.attributes)
        if unknown := self.fields.keys() - known:
            raise ValueError(f"fields has {min(unknown)!r}, which is none of {', '.join(known)}")
        paths = {self.fields.get(name, name) for name in (*self.fields, *self.attributes)}
        known = ("id", "time", *FEED_FIELDS)
        if self.format == "gtfs-realtime" and (unknown := paths.difference(known)):
            raise ValueError(f"GTFS Realtime has no {min(unknown)!r}; it has {', '.join(known)}")
        return self

    @property
    def decoded_attributes(self) -> tuple[str, ...]:
        return self.further_attributes

    @property
    def outputs(self) -> tuple[str, ...]:
        optional = {
            "triangles": self.triangles,
            "encounters": self.min_duration is not None,
            "pairs": self.every is not None,
        }
        chosen = (suffix for suffix, wanted in optional.items() if wanted)
        return ("contacts", "components", "centrality", *chosen, "rejected")


NetworkSettings = GraphSettings | SpaceSettings
