"""Every setting of a space, with its bounds and its default."""

import math
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from tidewalk.core.durations import Duration, DurationOrInfinity

FIRST_LATENESS = 2.0


class SpaceOptions(BaseModel):
    """The arguments of `ProximityNetwork`, and the keys of a `[spaces.NAME]` table."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, ser_json_inf_nan="strings"
    )

    FIXED: ClassVar[frozenset[str]] = frozenset(
        {"radius", "max_gap", "motion", "max_speed", "triangles"}
    )
    """The options that a stored state cannot follow."""

    radius: float = Field(
        ge=0.001, le=1_000_000, description="Metres within which two objects are in contact."
    )
    max_gap: Duration = Field(
        gt=0,
        le=1e10,
        description="Seconds of silence after which an object is absent; "
        "about three times the slowest usual ping interval.",
    )
    lateness: DurationOrInfinity | None = Field(
        None,
        ge=0,
        description="Seconds for which a ping waits for earlier pings of its own device. By "
        "default it starts at 2, and grows with the disorder shown to a third of max_gap (at "
        "least 5). With inf, only watermarks make pings final.",
    )
    max_delay: Duration | None = Field(
        None,
        ge=0,
        le=1e10,
        description="Seconds that a whole device may be behind the clock, and so the delay of "
        "the settled results. By default min(10 × max_gap, max(max_gap, 900)).",
    )
    motion: Literal["linear", "hold"] = Field(
        "linear", description="Between pings an object moves straight on, or stays where it was."
    )
    max_speed: float = Field(
        350.0,
        gt=0,
        allow_inf_nan=True,
        description="Metres a second above which a linear span counts as a gap.",
    )
    triangles: bool = Field(False, description="List every triangle. They are always counted.")
    history: Duration = Field(
        3600.0, ge=0, description="Seconds for which ended contacts are kept for tracing."
    )

    max_history: int = Field(
        500_000, ge=0, description="Ended contacts kept for tracing; the oldest go first."
    )
    max_departed: int = Field(
        20_000,
        ge=0,
        description="Absent objects whose totals are kept in case they return; those absent "
        "longest go first. With lateness inf, all are kept.",
    )
    max_objects: int = Field(
        5_000_000, ge=1, le=50_000_000, description="Refuse to hold more objects than this."
    )
    max_buffered_pings: int = Field(
        50_000_000,
        ge=1,
        le=200_000_000,
        description="Refuse to hold more pings than this that the sweep has not yet passed.",
    )
    max_contacts: int = Field(
        5_000_000, ge=1, le=500_000_000, description="Refuse more contacts than this at once."
    )
    max_triangles: int = Field(
        5_000_000, ge=1, description="Refuse to list more triangles than this at once."
    )

    @property
    def most_lateness(self) -> float:
        """A finite `lateness` that is set, or else the bound up to which the default grows."""
        if self.lateness is None or self.lateness == math.inf:
            return max(5.0, self.max_gap / 3)
        return self.lateness

    @property
    def allowed_delay(self) -> float:
        """`max_delay` or its default, and no less than a finite `lateness` that is set."""
        default = min(10 * self.max_gap, max(self.max_gap, 900.0))
        delay = default if self.max_delay is None else self.max_delay
        return delay if self.lateness is None else max(delay, self.most_lateness)
