"""Owners report their networks' status, and take operators' orders, through Redis."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from redis.exceptions import OutOfMemoryError, ReadOnlyError
from typing_extensions import TypedDict

from tidewalk.core.shards import Shard
from tidewalk.events.outputs import Rejected
from tidewalk.settings.worker import Settings
from tidewalk.storage.redis.client import RedisTrouble, key, trouble_of

LIFETIME_SECONDS = 6
LATEST_REJECTS = 20
_ORDER_SECONDS = 30

Order = Literal["skip", "recover"]
_ORDERS: dict[bytes, Order] = {b"skip": "skip", b"recover": "recover"}
Phase = Literal["recovering", "running", "waiting", "halted", "unowned", "unknown"]


class LostPings(TypedDict):
    """Pings that a space rejected, or that can meet nobody, for one cause."""

    cause: str
    pings: Annotated[int | None, Field(description="Null where they are not counted.")]
    devices: Annotated[list[str], Field(description="Up to five of those that lost most.")]
    device_count: int
    setting: Annotated[str | None, Field(description="What would keep them, if anything can.")]
    value: float | None
    message: str


class RejectReason(TypedDict):
    """The rejects that have one reason, whatever the values that it quotes."""

    reason: str
    count: Annotated[int, Field(description="Of events. An unreadable or skipped message is one.")]
    first_at: float
    last_at: float
    latest: Rejected


class Skipped(TypedDict):
    """What the last `tidewalk skip` did with the batch that had halted the network."""

    messages: int
    rejected: Annotated[
        int, Field(description="Those of them, or just after them, that are on `rejected`.")
    ]
    dropped: Annotated[int, Field(description="Earlier pings that went there too.")]


class ShardStatus(BaseModel):
    """The main figures of one shard, with the meanings that they have for a network."""

    shard: int
    phase: Phase
    owner: str | None
    reason: str | None
    skippable: bool
    lag: int
    events: int
    rejected: int
    rejected_in_all: int = Field(description="The sum of its `reject_reasons`.")
    model: str | None


class Status(BaseModel):
    """Counters start from 0 when a worker takes the network. Times are epoch seconds."""

    name: str
    kind: str
    shard: int | None = Field(None, description="Set only in what a shard's owner reports.")
    shards: list[ShardStatus] = Field([], description="Empty unless the network has several.")
    phase: Phase = "unowned"
    owner: str | None = None
    reason: str | None = Field(None, description="Why it is not running.")
    skippable: bool = Field(False, description="Whether `tidewalk skip` would end the halt.")
    skipped: Skipped | None = None
    reported_at: float | None = None
    stepped_at: float | None = Field(None, description="When it last committed a step.")
    step_seconds: float = Field(0, description="How long the step in hand has taken so far.")
    waiting_seconds: float = Field(0, description="How long it has waited since its engine worked.")
    lag: int = Field(0, description="Input messages not yet read.")
    offsets: list[int] = Field([], description="The next offset of each input partition.")
    busy: bool = Field(True, description="Whether more will be published without further input.")
    messages: int = 0
    events: int = 0
    rejected: int = 0
    passed_over: dict[str, int] = Field(
        {}, description="Input that is not wrong but says nothing new, by cause."
    )
    published: dict[str, int] = {}
    steps: int = 0
    recoveries: int = 0
    recovery_seconds: float = Field(0, description="How long the last recovery took.")
    checkpoint_at: float | None = None
    checkpoint_seconds: float = Field(0, description="Time spent on checkpoints.")
    checkpoint_trouble: str | None = None
    journal_bytes: int = Field(0, description="The size of the journal since it was trimmed.")
    latest_rejects: list[Rejected] = Field([], description="Newest last, without their originals.")
    reject_reasons: list[RejectReason] = Field(
        [], description="Largest first, since the network began or was reset."
    )
    engine: dict[str, float | None] = Field({}, description="The engine's `stats()`.")
    model: str | None = Field(None, description="Of a graph.")
    stale_seconds: float = Field(0, description="Of a graph: how long changes have been waiting.")
    clock: float | None = Field(None, description="Of a space.")
    advice: str | None = Field(None, description="Of a space: its `losses` in words, a line each.")
    losses: list[LostPings] = Field([], description="Of a space, since it began or was reset.")

    @property
    def rejected_in_all(self) -> int:
        return sum(each["count"] for each in self.reject_reasons)

    @classmethod
    def of(cls, shard: Shard, settings: Settings) -> "Status":
        """The status of a shard that no worker runs."""
        kind = settings.network(shard.network).KIND
        return cls(name=shard.network, kind=kind, shard=shard.index if shard.is_part else None)


def take_orders(client: Any, names: Iterable[str]) -> dict[str, Order]:
    """Return the orders for these networks, each only once."""
    keys = {name: key(name, "order") for name in names}
    given = dict(zip(keys, client.mget(keys.values()) if keys else (), strict=True))
    return {
        name: _ORDERS[order]
        for name, order in given.items()
        if order in _ORDERS and client.delete(keys[name])
    }


def rejects_key(name: str) -> str:
    return key(name, "rejects")


@contextmanager
def reporting(client: Any) -> Iterator[Any]:
    """Yield a pipeline, and send it afterwards."""
    yield (pipeline := client.pipeline(transaction=False))
    try:
        pipeline.execute()
    except ReadOnlyError:
        # After a failover the open connections lead to a replica, and new ones to the primary.
        client.connection_pool.disconnect(inuse_connections=False)
        raise


def report(pipeline: Any, statuses: dict[str, Status], kept_rejects: dict[str, str]) -> None:
    for name, status in statuses.items():
        pipeline.set(key(name, "status"), status.model_dump_json(), ex=LIFETIME_SECONDS)
    for name, kept in kept_rejects.items():
        pipeline.set(rejects_key(name), kept)


def withdraw(pipeline: Any, names: Iterable[str]) -> None:
    for name in names:
        pipeline.delete(key(name, "status"))


def read_statuses(client: Any, settings: Settings, shards: list[Shard]) -> list[Status]:
    texts = client.mget([key(shard.name, "status") for shard in shards]) if shards else []
    return [
        Status.model_validate_json(text) if text else Status.of(shard, settings)
        for shard, text in zip(shards, texts, strict=True)
    ]


def require_room(client: Any) -> None:
    """Raise if Redis takes no reports, since every network would then seem to have no owner."""
    try:
        client.set(key("", "probe"), "", px=1)
    except (OutOfMemoryError, ReadOnlyError) as error:
        raise RedisTrouble(trouble_of(client, error)) from None


def give_order(client: Any, name: str, order: Order) -> None:
    client.set(key(name, "order"), order, ex=_ORDER_SECONDS)
