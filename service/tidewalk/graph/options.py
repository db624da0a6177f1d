"""Defines every option of a graph, with its bounds and its default."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tidewalk.core.durations import Duration

# The inverted index numbers the steps of all walks with 32-bit integers.
MAX_STEPS = 2**31 - 1


def _two_kinds(kinds: Any) -> Any:
    kinds = [kind.strip() for kind in kinds.split(",")] if isinstance(kinds, str) else kinds
    if not isinstance(kinds, list | tuple) or len(kinds) != 2:
        raise ValueError('should be the kinds of the source and the target, as in ["user", "item"]')
    return tuple(kinds)


_Kind = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]


class GraphOptions(BaseModel):
    """The arguments of `EvolvingGraph`, and the keys of a `[graphs.NAME]` table."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    FIXED: ClassVar[frozenset[str]] = frozenset(
        {"directed", "weighted", "kinds", "p", "q", "walks_per_node", "walk_length", "dimensions"}
    )
    """The options that a stored state cannot follow."""

    directed: bool = Field(False, description="Walks follow an edge from source to target only.")
    weighted: bool = Field(True, description="Walks prefer heavier edges; false ignores weights.")
    kinds: Annotated[tuple[_Kind, _Kind], BeforeValidator(_two_kinds)] | None = Field(
        None,
        description='The kinds of an edge\'s two ends. With `["user", "item"]`, '
        "ids become `user:7` and `item:7`.",
    )
    default_op: Literal["add", "increment"] = Field(
        "add", description="The op of an event that has none; `increment` counts repeats."
    )
    expire_after: Annotated[Duration, Field(gt=0)] | None = Field(
        None,
        description="An edge that has had no event for this long is deleted, "
        "and so is a node that thereby loses its last edge.",
    )
    half_life: Annotated[Duration, Field(gt=0)] | None = Field(
        None, description="What an event adds to a weight halves in this time."
    )
    p: float = Field(
        1.0, ge=0.001, le=1000, description="node2vec's return bias: higher steps back less often."
    )
    q: float = Field(
        1.0, ge=0.001, le=1000, description="node2vec's in-out bias: higher stays closer to home."
    )
    walks_per_node: int = Field(3, ge=1, le=100_000, description="Stored walks from each node.")
    walk_length: int = Field(10, ge=2, le=1000, description="Nodes in a walk.")

    dimensions: int = Field(128, ge=1, le=4096, description="Length of a vector.")
    window: int = Field(5, ge=1, le=100, description="Steps within which nodes count as related.")
    negatives: int = Field(5, ge=1, le=100, description="Negative samples for each related pair.")
    learning_rate: float = Field(
        0.006,
        gt=0,
        le=0.05,
        description="Learning rate of a small refresh; a first build has more.",
    )
    training: float = Field(
        1.0, gt=0, le=1000, description="Multiplies the number of fresh walks that are trained on."
    )
    trainer: Literal["native", "gensim"] = Field(
        "native", description="The skip-gram implementation."
    )
    threads: int = Field(
        1, ge=1, le=256, description="Training threads. Only 1 gives reproducible vectors."
    )
    seed: int = Field(0, ge=0, lt=2**63, description="Seed of the walks and of training.")
    warm_start: Path | None = Field(
        None, description="A word2vec file (text, or binary if named .bin) of starting vectors."
    )

    refresh: Literal["periodic", "adaptive"] = Field(
        "periodic", description="The policy that decides when a refresh is due."
    )
    refresh_seconds: Duration = Field(
        1.0, ge=0, description="Periodic: refresh when this long has passed since the last one."
    )
    refresh_changes: int | None = Field(
        None, ge=1, description="Periodic: also refresh once this many changes are waiting."
    )
    adaptive_peak: float = Field(
        3.0,
        gt=0,
        description="Adaptive: refresh when the repaired walks exceed their recent mean "
        "by this many standard deviations.",
    )
    adaptive_cutoff: float = Field(
        0.05,
        gt=0,
        le=1,
        description="Adaptive: refresh when the repaired walks add up to this share of all walks.",
    )
    adaptive_seconds: Duration = Field(
        60.0, ge=0, description="Adaptive: refresh at the latest this long after a change."
    )
    min_move: float = Field(
        0.05,
        ge=0,
        description="Publish a vector again once it has moved by this share of its length.",
    )
    link_vectors: bool = Field(
        False,
        description="Also publish each node's `query` and `candidate` vectors, "
        "whose inner products rank likely links.",
    )
    movement_history: Duration = Field(3600.0, gt=0, description="How far back `moved_most` looks.")

    max_nodes: int = Field(10_000_000, ge=1, description="Refuse to grow past this many nodes.")
    max_edges: int = Field(
        100_000_000, ge=1, le=500_000_000, description="Refuse to grow past this many edges."
    )

    @property
    def has_two_kinds(self) -> bool:
        """Say whether every edge joins nodes of two different kinds."""
        return self.kinds is not None and self.kinds[0] != self.kinds[1]

    @property
    def is_biased(self) -> bool:
        """Say whether a step depends on the node before it."""
        return not self.p == self.q == 1

    @property
    def uses_time(self) -> bool:
        """Say whether the times of events matter. If not, they are never read."""
        return bool(self.expire_after or self.half_life)

    @property
    def node_limit(self) -> int:
        """Return `max_nodes`, or less if the index could not number that many nodes' steps."""
        return min(self.max_nodes, MAX_STEPS // (self.walks_per_node * self.walk_length))
