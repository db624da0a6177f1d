"""The SQL condition of `where`, which polars parses and evaluates.

A file gives every value as text, and JSON may give any type. So the condition alone decides which
attributes are read as numbers, and a ping's fate does not depend on the others in its batch.
"""

import functools
import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

TEXT, NUMBER, TRUTH = pl.String(), pl.Float64(), pl.Boolean()

Reading = dict[str, pl.DataType]
"""For each attribute, the type that it is read as."""

_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_QUOTED_OR_PATH = re.compile(r"""('[^']*'|"[^"]*")|\b([^\W\d]\w*(?:\.\w+)+)""")
_NO_DATES = "compare time with epoch seconds, and other dates with ISO 8601 in single quotes"
_OPERATOR = re.compile(r"\b(?:AND|OR|NOT|WHEN)\b|[\w)]\s*[-+*/%|&^]", re.IGNORECASE)
_MAX_OPERATORS, _MAX_READINGS = 100, 32
# As text these sort in another order, and not all of them are integers.
_SAMPLES = (9.0, 10.0, 1.0, 0.0, -2.5)


class Condition:
    """Raises ValueError, in one line, for text that is no condition on the attributes of a ping."""

    def __init__(self, sql: str) -> None:
        # In SQL a dot leads into a table, and here it is part of a name.
        quoted = _QUOTED_OR_PATH.sub(lambda found: found[1] or f'"{found[2]}"', sql)
        # The time to find a reading grows with the cube of their number.
        if len(_OPERATOR.findall(_QUOTED_OR_PATH.sub("_", sql))) > _MAX_OPERATORS:
            raise ValueError("it has too many terms; list values with IN")
        try:
            expression = pl.sql_expr(quoted)
            if _name(expression) != _name(expression.meta.undo_aliases()):
                # polars takes a last word for the name of the result.
                raise ValueError(f"{sql!r} ends in a stray word; text takes single quotes")
            readings = _readings(expression)
        except _FAILURES as error:
            raise ValueError(f"{sql!r} is no condition: {str(error).splitlines()[0]}") from None
        except RecursionError:
            raise ValueError("it has too many terms; list values with IN") from None
        if not readings[0]:
            raise ValueError(f"{sql!r} names no attribute; single quotes are for text")
        self.reading = readings[-1] if expression.meta.is_column() else readings[0]
        if not expression.meta.is_row_separable(schema=self.reading):
            raise ValueError(f"{sql!r} depends on other pings than the one that it judges")
        if _on_samples(expression, self.reading).dtype != TRUTH:
            raise ValueError(f"{sql!r} is not true or false; compare it with something")
        if self.reading.get("time") == TEXT:
            raise ValueError(f"{sql!r} takes time for text; {_NO_DATES}")
        if fault := _misleading_term(expression, pl.LazyFrame(schema=self.reading)):
            raise ValueError(f"{sql!r} {fault}")
        self._expression = expression

    def holds(self, values: pl.DataFrame) -> NDArray[np.bool_]:
        """Whether each row passes. One that cannot be evaluated, as in a failed CAST, does not."""
        try:
            passes = values.select(self._expression).to_series()
            return (passes.fill_null(False) if passes.has_nulls() else passes).to_numpy()
        except _FAILURES:
            if len(values) < 2:
                return np.zeros(len(values), bool)
            half = len(values) // 2
            return np.concatenate([self.holds(values[:half]), self.holds(values[half:])])


condition_of = functools.lru_cache(Condition)


def _readings(expression: pl.Expr) -> list[Reading]:
    """The ways to read an expression's attributes in which it works, those with most text first."""
    if expression.meta.is_column():
        return [{expression.meta.output_name(): kind} for kind in (TEXT, NUMBER, TRUTH)]
    readings: list[Reading] = [{}]
    if not expression.meta.root_names():
        return readings
    for part in expression.meta.pop():
        own = _readings(part)
        readings = [a | b for a in readings for b in own if a | b == b | a]
        readings = sorted(readings, key=_rank)[:_MAX_READINGS]
    results: list[tuple[Reading, pl.Series]] = []
    failure = None if readings else "it compares an attribute both with text and with numbers"
    for reading in readings:
        # polars compares a truth value with anything, so that is the last resort.
        if results and _rank(reading)[0] > _rank(results[0][0])[0]:
            break
        try:
            results.append((reading, _on_samples(expression, reading)))
        except _FAILURES as error:
            failure = failure or str(error)
    if not results:
        raise pl.exceptions.InvalidOperationError(failure)
    # Where text would give another answer than numbers, as in `speed < limit`, numbers are meant.
    numeric = results[-1][1]
    return [
        reading for reading, found in results if numeric.dtype != TRUTH or found.equals(numeric)
    ]


def _name(expression: pl.Expr) -> str | None:
    return expression.meta.output_name(raise_if_undetermined=False)


def _misleading_term(expression: pl.Expr, pings: pl.LazyFrame) -> str | None:
    """What is wrong with a term that polars would evaluate, but not as it reads."""
    terms = [expression]
    while terms:
        term = terms.pop()
        terms += (parts := term.meta.pop())
        named = (each.alias(str(place)) for place, each in enumerate([term, *parts]))
        result, *operands = pings.select(named).collect_schema().dtypes()
        if result.is_temporal():
            return f"has a date or a time in it; {_NO_DATES}"
        inner = [kind for part, kind in zip(parts, operands, strict=True) if part.meta.pop()]
        if result == TRUTH and TRUTH in inner and any(kind.is_numeric() for kind in operands):
            return "chains two comparisons; join them with AND"
    return None


def _rank(reading: Reading) -> tuple[int, int]:
    kinds = list(reading.values())
    return kinds.count(TRUTH), kinds.count(NUMBER)


def _on_samples(expression: pl.Expr, reading: Reading) -> pl.Series:
    draws = np.random.default_rng(0).choice(_SAMPLES, (len(reading), 32))
    columns = (
        pl.Series(name, values).cast(reading[name])
        for name, values in zip(sorted(reading), draws, strict=True)
    )
    return pl.DataFrame(list(columns)).select(expression).to_series()
