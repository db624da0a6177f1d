"""Applies a space's rules to pings, and keeps count of those that they leave out."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from pydantic import NonNegativeInt

from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.errors import InputError
from tidewalk.space.compiled import Array
from tidewalk.space.rules import values
from tidewalk.space.rules.condition import NUMBER, TEXT, condition_of
from tidewalk.space.rules.labels import MAX_VALUE_LENGTH, Labels
from tidewalk.space.rules.matching import FAILS, NO_CODES
from tidewalk.space.rules.zones import Zone

_ENOUGH_TO_TELL = 100  # pings, before it is worth saying that none has passed


class Rules:
    """One mechanism serves all the rules: a ping gets the label of its attributes, or FAILS."""

    def __init__(
        self,
        same: Sequence[str],
        different: Sequence[str],
        where: str | None,
        **zones: str | None,
    ) -> None:
        self._condition = condition_of(where) if where else None
        self._zones = {option: Zone(text) for option, text in zones.items() if text}
        self.labels = Labels(same, different)
        self._names = {*self.labels.names, *(self._condition.reading if self._condition else ())}
        self._counts: Counter[str] = Counter()  # of pings: judged, ruled_out and unlabelled
        self._filled = dict.fromkeys(sorted(self._names), False)  # whether any ping has had a value
        self._unreadable: Counter[str] = Counter()

    @property
    def codes(self) -> Array:
        return self.labels.codes if self.labels.names else NO_CODES

    @property
    def ruled_out(self) -> int:
        return self._counts["ruled_out"]

    def columns(self, given: Mapping[str, Any], count: int) -> dict[str, pl.Series]:
        """The attributes that the rules name, out of a call's columns. Raises InputError."""
        own = {name: column for name, column in given.items() if column is not None}
        attributes = {**own.pop("attributes", {}), **own}
        if count and (missing := sorted(self._names - attributes.keys())):
            raise InputError(
                f"the rules need the attribute {missing[0]!r}; push a frame with such a column, "
                "or give it in attributes="
            )
        return {
            name: values.as_series(attributes.get(name, ()), name, count) for name in self._names
        }

    def label(self, pings: Array, columns: dict[str, pl.Series], geographic: bool) -> None:
        """Set the `label` of pings, which is 0 so far. Their attributes are these columns."""
        ruled_out = 0
        if self.labels.names:
            ruled_out = self.labels.give(pings, [columns[name] for name in self.labels.names])
            self._counts["unlabelled"] += ruled_out
        for passes in self._tests(pings, columns, geographic):
            if not passes.all():
                pings["label"] |= ~passes * np.uint32(FAILS)
                ruled_out = int(np.count_nonzero(pings["label"] == FAILS))
        self._counts["judged"] += len(pings)
        self._counts["ruled_out"] += ruled_out
        for name in [name for name, filled in self._filled.items() if not filled]:
            self._filled[name] = bool(values.texts(columns[name].unique()).count())

    def zones_allow(self, first: Array, second: Array, geographic: bool) -> Array:
        passes = np.ones(len(first), bool)
        x, y = (second, first) if geographic else (first, second)
        for option, zone in self._zones.items():
            passes &= zone.holds(x, y) == (option == "include")
        return passes

    def judge_again(self, rule_out: Callable[..., Array], geographic: bool) -> None:
        """Hold new zones against the pings that wait, so that one can get a space past a crowd."""
        failed = len(rule_out(lambda a, b: ~self.zones_allow(a, b, geographic)))
        self._counts["ruled_out"] += failed
        self._counts["judged"] = max(self._counts["judged"], self.ruled_out)

    def _tests(
        self, pings: Array, columns: dict[str, pl.Series], geographic: bool
    ) -> Iterator[Array]:
        """For the zones and for the condition, whether each ping passes."""
        if self._zones:
            yield self.zones_allow(pings["first"], pings["second"], geographic)
        if self._condition:
            reading = self._condition.reading.items()
            first, *rest = (
                self._read(name, columns[name], kind).alias(name) for name, kind in reading
            )
            yield self._condition.holds(first.to_frame().hstack(rest))

    def _read(self, name: str, column: pl.Series, kind: pl.DataType) -> pl.Series:
        if kind is TEXT:
            return values.texts(column)
        numbers, unreadable = values.numbers(column)
        self._unreadable[name] += unreadable
        return numbers if kind is NUMBER else numbers.cast(kind)

    def advice(self, geographic: bool) -> list[str]:
        """A line for each sign that a rule is not doing what was meant."""
        judged, unlabelled = self._counts["judged"], self._counts["unlabelled"]
        empty = [name for name, filled in self._filled.items() if judged and not filled]
        lines = [f"no ping has had a value for {name!r}; check that name" for name in empty]
        lines += [
            f"{count:,} values of {name!r} are not numbers, so `where` took them as blank"
            for name, count in sorted(self._unreadable.items())
            if count
        ]
        if unlabelled and not empty:
            names = " or ".join(map(repr, self.labels.names))
            lines.append(
                f"{unlabelled:,} pings can meet nobody: {names} "
                f"is blank, or over {MAX_VALUE_LENGTH} characters long"
            )
        lines += [
            f"the polygons of {option} are not in longitude and latitude, as the pings are"
            for option, zone in self._zones.items()
            if geographic and not zone.fits_the_globe
        ]
        if self.ruled_out == judged >= _ENOUGH_TO_TELL and not lines:
            order = "; GeoJSON has the longitude first" * (geographic and "include" in self._zones)
            lines.append(f"the rules have left out all {judged:,} pings{order}")
        return lines

    def tallies(self) -> tuple[Counter[str], ...]:
        """Copies of the counts from which `advice` is given."""
        filled = Counter(name for name, filled in self._filled.items() if filled)
        return self._counts.copy(), self._unreadable.copy(), filled

    def add_tallies(self, tallies: Sequence[Counter[str]]) -> None:
        """Count the pings too that the same rules have judged elsewhere."""
        counts, unreadable, filled = tallies
        self._counts += counts
        self._unreadable += unreadable
        self._filled |= dict.fromkeys(filled, True)

    def state(self) -> State:
        meta = {
            "rules.counts": dict(self._counts),
            "rules.filled": dict(self._filled),
            "rules.unreadable": dict(self._unreadable),
        }
        return State(meta, self.labels.state())

    def restore(self, stored: StateReader) -> None:
        """The state may be that of other zones and another `where`."""
        self._counts = Counter(stored.value("rules.counts", dict[str, NonNegativeInt]))
        filled = stored.value("rules.filled", dict[str, bool])
        unreadable = stored.value("rules.unreadable", dict[str, NonNegativeInt])
        self._filled = {name: filled.get(name, False) for name in self._filled}
        self._unreadable = Counter({name: unreadable.get(name, 0) for name in self._filled})
        self.labels.restore(stored)
