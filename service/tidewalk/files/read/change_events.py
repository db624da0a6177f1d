"""Reads JSON Lines of Debezium's change events for a table, as changes to edges."""

import contextlib
from collections.abc import Iterator
from typing import Any

import orjson
import polars as pl

from tidewalk.errors import InputError
from tidewalk.events.debezium import Change, Row, edge_events, unwrap
from tidewalk.files.read import text
from tidewalk.files.read.columns import Columns
from tidewalk.files.read.formats import Source, numeric_keys
from tidewalk.input_rules.edges import DELETED_FLAG

_ROW_FIELDS = ("source", "target", "weight", "time")
_CHANGE_TIME = "the change's"


def are_change_events(lines: list[str]) -> bool:
    """Say whether one of a file's first lines has a shape that only Debezium writes."""
    for line in lines:
        with contextlib.suppress(orjson.JSONDecodeError):
            message = orjson.loads(line)
            if isinstance(message, dict) and isinstance(message.get("payload"), dict):
                message = message["payload"]
            keys = message.keys() if isinstance(message, dict) else set()
            if keys & {DELETED_FLAG, "__op"} or ("op" in keys and keys & {"before", "after"}):
                return True
    return False


class ChangeEvents(Source):
    """The fields are columns of the table. A change has the time at which the database made it."""

    def choose(self, columns: Columns) -> None:
        changes: list[Change] = []
        for line in text.first_lines(self.path, self.encoding):
            with contextlib.suppress(InputError):
                changes += filter(None, [_change(line)])
        cells = [cell for change in changes for cell in change.row.items()]
        cells = [(name, value) for name, value in cells if not name.startswith("__")]
        names, self.numeric = list(dict(cells)), numeric_keys(cells)
        if not names:
            raise InputError("has change events, but none at its start holds a row")
        chosen = {field: names[index] for field, index in columns.require(names).items()}
        self._columns = {field: chosen[field] for field in _ROW_FIELDS if field in chosen}
        self._default_op, self.taken = columns.schema.default_op, dict(self._columns)
        if "time" not in columns.given and any(change.time for change in changes):
            self._columns.pop("time", None)
            self.taken["time"] = _CHANGE_TIME

    def blocks(self) -> Iterator[tuple[pl.DataFrame, float]]:
        fields, self.passed_over = ["op", *self.taken], 0
        for block in text.blocks(self.path, self.encoding):
            rows: list[tuple[int | str | None, ...]] = []
            for number, line in enumerate(block.data[1:-1].split(b"\n"), block.first_line):
                try:
                    events = self._events(line)
                    rows += [(number, None, *(_cell(e[f]) for f in fields)) for e in events]
                    self.passed_over += bool(line.strip()) and not events
                except InputError as error:
                    rows.append((number, str(error), *[None] * len(fields)))
            schema = {"line": pl.Int64, **dict.fromkeys(["flaw", *fields], pl.String)}
            yield pl.DataFrame(rows, schema, orient="row"), block.done

    def _events(self, line: bytes) -> list[Row]:
        if not (change := _change(line)):
            return []
        # A field that is not taken must not fall back on a column of its name.
        untaken = {field for field in _ROW_FIELDS if field not in self._columns.values()}
        before, after = (
            row and {name: value for name, value in row.items() if name not in untaken}
            for row in (change.before, change.after)
        )
        change = change._replace(before=before, after=after)
        events = edge_events(change, self._columns, self._default_op)
        # Rows are sorted by time, and an old row's own would put its deletion in the past.
        if change.op in ("u", "d") and change.time:
            return [event | {"time": change.time} for event in events]
        return events


def _change(line: str | bytes) -> Change | None:
    try:
        return unwrap(orjson.loads(line)) if line.strip() else None
    except orjson.JSONDecodeError:
        raise InputError("not a JSON event") from None


def _cell(value: Any) -> str | None:
    if isinstance(value, dict | list):
        raise InputError("an object or array stands for a value")
    return None if value is None else str(value)
