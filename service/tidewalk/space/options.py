"""Every setting of a space, with its bounds and its default."""

import math
import re
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from tidewalk.core.durations import Duration, DurationOrInfinity, read_period

FIRST_LATENESS = 2.0

AttributeName = Annotated[str, Field(min_length=1, max_length=256)]


def _attributes_of(sql: str | None) -> list[str]:
    if sql is None:
        return []
    # polars takes a while to load, which a space without rules should not wait for.
    from tidewalk.space.rules.condition import condition_of

    return sorted(condition_of(sql).reading)


class SpaceOptions(BaseModel):
    """The arguments of `ProximityNetwork`, and the keys of a `[spaces.NAME]` table."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, ser_json_inf_nan="strings"
    )

    FIXED: ClassVar[frozenset[str]] = frozenset(
        {"radius", "max_gap", "motion", "max_speed", "triangles"}
        | {"same", "different", "details"}
        | {"min_duration", "within", "every", "time_zone"}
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
    same: tuple[AttributeName, ...] = Field(
        (), max_length=16, description="Objects can meet only while these attributes are equal."
    )
    different: tuple[AttributeName, ...] = Field(
        (), max_length=16, description="Objects can meet only while each of these differs."
    )
    where: str | None = Field(
        None, max_length=10_000, description="An SQL condition that a ping's attributes must meet."
    )
    include: str | None = Field(
        None, description="A GeoJSON file of polygons, outside which pings do not count."
    )
    exclude: str | None = Field(
        None, description="A GeoJSON file of polygons, inside which pings do not count."
    )
    details: bool = Field(
        False, description="Give each contact its place, its closest approach and why it ended."
    )
    min_duration: Duration | None = Field(
        None, ge=0, le=1e9, description="Seconds that a contact must last to be an encounter."
    )
    within: Duration | None = Field(
        None,
        gt=0,
        le=1e9,
        description="With min_duration: a pair's seconds in contact add up over a rolling window "
        "of this length.",
    )
    every: float | str | None = Field(
        None,
        description="Add up each pair's contacts by windows of this length: a duration, or "
        "calendar months or years such as 1mo and 1y.",
    )
    time_zone: str = Field("UTC", description="The zone whose clock the windows of every follow.")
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

    @field_validator("same", "different", mode="before")
    @classmethod
    def _split_names(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @field_validator("same", "different")
    @classmethod
    def _check_names(cls, names: tuple[str, ...], given: ValidationInfo) -> tuple[str, ...]:
        if both := [name for name in names if name in given.data.get("same", ())]:
            raise ValueError(f"{both[0]!r} is in same too, so nobody could meet")
        # polars would take these for patterns of names.
        if patterns := [name for name in names if re.fullmatch(r"\*|\^.*\$", name)]:
            raise ValueError(f"{patterns[0]!r} is a pattern; list the attributes by name")
        return tuple(dict.fromkeys(names))

    @field_validator("where")
    @classmethod
    def _check_condition(cls, sql: str | None) -> str | None:
        _attributes_of(sql)
        return sql

    @field_validator("include", "exclude", mode="before")
    @classmethod
    def _read_zone(cls, given: Any) -> str | None:
        """The option holds the polygons themselves, so that a stored state needs no file."""
        if given is None:
            return None
        from tidewalk.space.rules.zones import zone_text

        return zone_text(given)

    @field_validator("within")
    @classmethod
    def _check_within(cls, within: float | None, given: ValidationInfo) -> float | None:
        if within is not None and not 0 < (given.data.get("min_duration") or 0) <= within:
            raise ValueError("it needs a min_duration that is above 0, and no longer than itself")
        return within

    @field_validator("every", mode="before")
    @classmethod
    def _read_every(cls, every: Any) -> float | str | None:
        return None if every is None else read_period(every)

    @field_validator("time_zone")
    @classmethod
    def _check_time_zone(cls, name: str) -> str:
        try:
            return name if name == "UTC" else ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is no time zone such as Europe/Copenhagen") from None

    @property
    def attributes(self) -> tuple[str, ...]:
        """The fields of a ping that the rules name."""
        return tuple(dict.fromkeys((*self.same, *self.different, *_attributes_of(self.where))))

    @property
    def further_attributes(self) -> tuple[str, ...]:
        """Those that a reader must look for. The engine has a ping's id and time already."""
        return tuple(name for name in self.attributes if name not in ("id", "time"))

    @property
    def rules(self) -> dict[str, Any]:
        """The options that say which pings count, and which objects may meet."""
        return self.model_dump(include={"same", "different", "where", "include", "exclude"})

    @property
    def tracks_details(self) -> bool:
        """Encounters always have their details."""
        return self.details or self.min_duration is not None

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
