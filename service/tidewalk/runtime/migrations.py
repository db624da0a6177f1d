"""Brings what the service stored in an earlier format up to the current one.

These are the parts that every kind of network shares. Each agent's own `migrations` module adds
those of its kind, and lists them in order.
"""

from typing import Any

from tidewalk.core.migrations import StateFormat
from tidewalk.core.state import State
from tidewalk.storage.journal import Entry
from tidewalk.storage.kafka.reader import Position

STEP = "journalled step"
SERVICE_STATE = "service state"


def upgrade_entry(entry: Entry, step_format: StateFormat) -> Entry:
    """Return the entry with its body in the current form. `format` still says how it was written.

    A base is upgraded when it is restored, as any checkpoint is, and a reset by `reset_position`.
    """
    return entry._replace(body=_upgraded(entry, step_format)) if entry.kind == "step" else entry


def reset_position(reset: Entry) -> Position | None:
    """Return where a reset of any format has its network start, if not at the oldest message."""
    position = _upgraded(reset, _RESET_FORMAT).meta["position"]
    return Position.from_json(position) if position else None


def _upgraded(entry: Entry, body_format: StateFormat) -> State:
    meta = entry.body.meta | {"kind": body_format.kind, "format": entry.format}
    return body_format.upgrade(State(meta, entry.body.arrays))


def upgrade_service_state(state: State, state_format: StateFormat) -> State:
    """Return what the service stored beside an engine's state, in the current form."""
    # Format 1 had no header.
    meta = {"kind": SERVICE_STATE, "format": 1} | state.meta
    return state_format.upgrade(State(meta, state.arrays))


def from_format_1(stored: State, defaults: dict[str, Any]) -> State:
    """Migrate a step, or the service's part of a state, given the options' defaults in format 1.

    Format 1 mixed the processor's keys with the runtime's, and did not record which options the
    user gave. An option counts as given if it differs from the default of that time.
    """
    own = {key: value for key, value in stored.meta.items() if key not in ("kind", "format")}
    meta: dict[str, Any] = {"position": _position_from_format_1(own.pop("position"))}
    if terms := own.pop("terms", None):
        options = terms["options"]
        meta["settings"] = {
            "kind": terms["fixed"]["kind"],
            "input_topic": terms["fixed"]["input_topic"],
            "options": options,
            "given": sorted(
                key for key in options if key not in defaults or options[key] != defaults[key]
            ),
        }
    if "skipped_past_limit" in own:
        meta["skipped"] = {"past_limit": own.pop("skipped_past_limit")}
    return State({"kind": stored.meta["kind"], "processor": own} | meta, stored.arrays)


def _reset_from_format_1(reset: State) -> State:
    position = reset.meta["position"]
    return State(reset.meta | {"position": position and _position_from_format_1(position)}, {})


def _position_from_format_1(position: list[Any]) -> dict[str, Any]:
    topic_id, offsets = position
    return {"topic_id": topic_id, "offsets": offsets}


_RESET_FORMAT = StateFormat("journalled reset", (_reset_from_format_1,))
