"""Turns Debezium's change events for a table into edge events. Each row of the table is an edge."""

import base64
import contextlib
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from tidewalk.errors import InputError
from tidewalk.events.registry import is_framed
from tidewalk.input_rules.edges import DELETED_FLAG, UNDOING, is_set

Row = dict[str, Any]

_FIELDS = ("source", "target", "weight", "time")
_OWN_NAMES = {field: field for field in _FIELDS}
_in_order = itemgetter(*_FIELDS)
_PLAIN = {int, float, str, type(None)}
_TRANSACTION_MARK = {"status", "event_count", "data_collections"}
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_MAX_SCALE = 400
_OLD_ROW_NEEDED = (
    "the change does not say which edge the row was; have the database log whole rows, "
    "in PostgreSQL with ALTER TABLE … REPLICA IDENTITY FULL"
)


class Change(NamedTuple):
    """What happened to one row. A flattened update has no `before`."""

    op: str  # c, r, u or d
    before: Row | None
    after: Row | None
    time: Any  # when the database made the change, if the message says

    @property
    def row(self) -> Row:
        return self.after or self.before or {}


def unwrap(message: Any) -> Change | None:
    """Read a parsed message in any of Debezium's shapes, or raise InputError.

    Returns None for one that changes no row: a tombstone, a heartbeat and the like.
    """
    schema = None
    if isinstance(message, dict) and "payload" in message and len(message.keys() - {"schema"}) == 1:
        schema, message = message.get("schema"), message["payload"]
    if message is None:
        return None
    if not isinstance(message, dict):
        raise InputError("a change event is a JSON object")
    source = message["source"] if isinstance(message.get("source"), dict) else {}
    if (
        (len(message) == 1 and "ts_ms" in message)
        or ("status" in message and message.keys() >= _TRANSACTION_MARK)
        or (source and "ddl" in message)
    ):
        return None
    if "op" in message and (source or "before" in message or "after" in message):
        before = _row(message.get("before"), schema and _field(schema, "before"))
        after = _row(message.get("after"), schema and _field(schema, "after"))
        change = Change(message["op"], before, after, source.get("ts_ms") or message.get("ts_ms"))
    else:
        row, time = _row(message, schema), message.get("__source_ts_ms") or message.get("__ts_ms")
        op = "d" if is_set(message.get(DELETED_FLAG)) else message.get("__op") or "c"
        change = Change(op, row, None, time) if op == "d" else Change(op, None, row, time)
    if change.op == "m":  # a message that an application wrote to the database's log
        return None
    if change.op == "t":
        # A truncation has no key, so nothing orders it among the rows of other partitions.
        raise InputError(
            "the table was truncated, and the graph keeps its edges; "
            "run `tidewalk reset` with --from the time of this message"
        )
    if change.op not in ("c", "r", "u", "d"):
        raise InputError(f"op is one of c, r, u and d, not {change.op!r:.60}")
    if change.op != "d" and not change.after:
        raise InputError("the change has no row in `after`")
    return change


def edge_events(change: Change, columns: Mapping[Any, str], default_op: str) -> list[Row]:
    """Return the events that make a graph follow a change. A row with a null end is no edge.

    `columns` names the column for source, target, weight and time, where that differs. Under the
    `default_op` increment, several rows may add to one edge.
    """
    adds_up, names = default_op == "increment", {**_OWN_NAMES, **columns}
    old = new = None
    if change.after:
        _require(change.after, {"source": "source", "target": "target", **columns})
        new = _edge(default_op, change.after, change.time, names)
    if change.op in ("u", "d"):
        if change.before and not _is_only_a_key(change.before, names):
            _require(change.before, columns if adds_up else {})
            old = _edge(UNDOING[default_op], change.before, change.time, names)
        elif change.op == "d" or adds_up:
            raise InputError(_OLD_ROW_NEEDED)
    if old and new and not adds_up and all(old[end] == new[end] for end in _FIELDS[:2]):
        old = None
    # An increment goes first, so that an edge that stays is never without weight.
    return list(filter(None, (new, old) if adds_up else (old, new)))


def _require(row: Row, columns: Mapping[Any, str]) -> None:
    for field, column in columns.items():
        if column not in row:
            raise InputError(f"the row has no column {column}; name the {field}'s in `fields`")


def _edge(op: str, row: Row, change_time: Any, names: dict[str, str]) -> Row | None:
    cells = list(map(row.get, _in_order(names)))
    source, target, weight, time = (
        cells if _PLAIN.issuperset(map(type, cells)) else map(_plain, cells)
    )
    if source is None or target is None:
        return None
    weight = _weight(weight) if op != "delete" and names["weight"] in row else None
    time = change_time if time is None else time
    return {"op": op, "source": source, "target": target, "weight": weight, "time": time}


def _is_only_a_key(row: Row, names: dict[str, str]) -> bool:
    """Say whether the database left out an old row's ends. It gives null, 0 or "" for them."""
    ends = [row.get(names["source"]), row.get(names["target"])]
    blanks = sum(end in (None, "") for end in ends)
    others = sum(bool(value) for name, value in row.items() if name not in names.values())
    return blanks == 2 or (blanks == 1 and not others) or (ends == [0, 0] and others == 1)


def _weight(value: Any) -> Any:
    """A null weight is 1, so that it replaces a former one. Decimals may come as text."""
    if not isinstance(value, str):
        return 1 if value is None else value
    with contextlib.suppress(ValueError):
        if abs(number := float(value)) < float("inf"):
            return number
    raise InputError(
        f"the weight {value!r:.60} is no number; for a decimal column, turn the converter's "
        "schemas on, or set the connector's decimal.handling.mode to double"
    )


def _field(schema: Any, name: str) -> Any:
    return next((field for field in _fields(schema) if field.get("field") == name), None)


def _fields(schema: Any) -> list[Row]:
    fields = schema.get("fields") if isinstance(schema, dict) else None
    return [each for each in fields if isinstance(each, dict)] if isinstance(fields, list) else []


def _row(row: Any, schema: Any) -> Row | None:
    """Return a row in which each decimal has its scale, which only the schema may know."""
    if row is None:
        return None
    if not isinstance(row, dict):
        raise InputError("a row is a JSON object")
    if not schema:
        return row
    scaled: Row = dict(row)
    for field in _fields(schema):
        name, parameters = str(field.get("field")), field.get("parameters")
        is_decimal = field.get("name") == _DECIMAL and isinstance(parameters, dict)
        if is_decimal and isinstance(row.get(name), str):
            scaled[name] = {"scale": field["parameters"].get("scale"), "value": row[name]}
    return scaled


def _plain(value: Any) -> Any:
    """Turn a decimal into a number, and bytes into the text that JSON has for them."""
    if isinstance(value, dict) and value.keys() == {"scale", "value"}:
        try:
            digits, scale = value["value"], int(value["scale"])
            digits = (
                digits if isinstance(digits, bytes) else base64.b64decode(digits, validate=True)
            )
            if abs(scale) > _MAX_SCALE or len(digits) > _MAX_SCALE:
                raise ValueError
        except (TypeError, ValueError):
            raise InputError("a decimal is not in Debezium's form") from None
        value = Decimal(f"{int.from_bytes(digits, signed=True)}e{-scale}")
    if isinstance(value, Decimal):
        if value != value.to_integral_value():
            return float(value)
        return int(value) if abs(value) < 2**63 else str(int(value))
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


class DebeziumToJson:
    """Converts a message, in JSON or in Avro, to edge events. A bad one raises InputError."""

    def __init__(
        self,
        columns: Mapping[Any, str],
        default_op: str,
        read_avro: Callable[[bytes], Any] | None,
        passed_over: Counter[str],
    ) -> None:
        self._columns, self._default_op = columns, default_op
        self._read_avro, self._passed_over = read_avro, passed_over

    def __call__(self, value: bytes) -> bytes:
        change = unwrap(self._parsed(value)) if value else None
        events = edge_events(change, self._columns, self._default_op) if change else []
        if not events:
            self._passed_over["no_edge"] += 1
        try:
            return orjson.dumps(events[0] if len(events) == 1 else events, default=str)
        except TypeError as error:
            raise InputError(f"a column has no form in JSON: {error}") from None

    def _parsed(self, value: bytes) -> Any:
        if is_framed(value):
            if not self._read_avro:
                raise InputError("the message is in Avro, which needs schema_registry")
            return self._read_avro(value)
        try:
            return orjson.loads(value)
        except orjson.JSONDecodeError as error:
            raise InputError(f"not valid JSON: {error}") from None
