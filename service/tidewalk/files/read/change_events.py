"""Reads JSON Lines of Debezium's change events for a table, as changes to edges."""

import contextlib
from typing import Any

import orjson
import polars as pl

from tidewalk.errors import InputError
from tidewalk.events.debezium import Change, Row, edge_events, unwrap
from tidewalk.files.read.columns import Chooser
from tidewalk.files.read.formats import Blocks, JsonLines, first_records
from tidewalk.files.read.rejects import NO_CHANGE
from tidewalk.files.read.text import File
from tidewalk.input_rules.edges import DELETED_FLAG

_ROW_FIELDS = ("source", "target", "weight", "time")


def are_change_events(file: File) -> bool:
    """Say whether one of a file's first lines has a shape that only Debezium writes."""
    for message in first_records(file):
        if isinstance(message, dict) and isinstance(message.get("payload"), dict):
            message = message["payload"]
        keys = message.keys() if isinstance(message, dict) else set()
        if keys & {DELETED_FLAG, "__op"} or ("op" in keys and keys & {"before", "after"}):
            return True
    return False


class ChangeEvents(JsonLines):
    """The fields are columns of the table. A change has the time at which the database made it."""

    def __init__(self, file: File, chooser: Chooser) -> None:
        changes: list[Change] = []
        for message in first_records(file):
            with contextlib.suppress(InputError):
                changes += filter(None, [unwrap(message)])
        super().__init__(file, chooser, (_columns_of(change.row) for change in changes))
        self._names = {field: self.taken[field] for field in _ROW_FIELDS if field in self.taken}
        self.taken = dict(self._names)
        if "time" not in chooser.given and any(change.time for change in changes):
            self._names.pop("time", None)
            self.taken["time"] = "the change's"

    def _sample(self, index: int, large: bool) -> pl.Series:
        return pl.Series(list(map(str, self._first[self._paths[index]])), dtype=pl.String)

    def blocks(self) -> Blocks:
        fields, blank = ["op", *self.taken], [None] * (len(self.taken) + 1)
        for block in self.file.blocks():
            rows: list[tuple[int | str | None, ...]] = []
            for number, line in enumerate(block.data[1:-1].split(b"\n"), block.first_line):
                try:
                    events = [(None, *(_cell(e[f]) for f in fields)) for e in self._events(line)]
                    rows += [(number, *event) for event in events or [(NO_CHANGE, *blank)]]
                except InputError as error:
                    rows.append((number, str(error), *blank))
            schema = {"line": pl.Int64, **dict.fromkeys(["flaw", *fields], pl.String)}
            yield pl.DataFrame(rows, schema, orient="row"), block.done

    def _events(self, line: bytes) -> list[Row]:
        if not (change := _change(line)):
            return []
        # A field that is not taken must not fall back on a column of its name.
        untaken = {field for field in _ROW_FIELDS if field not in self._names.values()}
        before, after = (
            row and {name: value for name, value in row.items() if name not in untaken}
            for row in (change.before, change.after)
        )
        change = change._replace(before=before, after=after)
        events = edge_events(change, self._names, self.schema.default_op)
        # Rows are sorted by time, and an old row's own would put its deletion in the past.
        if change.op in ("u", "d") and change.time:
            return [event | {"time": change.time} for event in events]
        return events


def _columns_of(row: Row) -> Row:
    """Leave out what Debezium adds. An object is a decimal, so a number stands in for it."""
    return {k: 0 if isinstance(v, dict) else v for k, v in row.items() if not k.startswith("__")}


def _change(line: bytes) -> Change | None:
    try:
        return unwrap(orjson.loads(line)) if line.strip() else None
    except orjson.JSONDecodeError:
        raise InputError("not a JSON event") from None


def _cell(value: Any) -> str | None:
    if isinstance(value, dict | list):
        raise InputError("an object or array stands for a value")
    return None if value is None else str(value)
