"""The formats in which the service has stored a space's steps and its own part of the state."""

from tidewalk.core.migrations import StateFormat
from tidewalk.core.state import State
from tidewalk.runtime.migrations import SERVICE_STATE, STEP, from_format_1

# The defaults of the release that wrote format 1. They never change.
FORMAT_1_DEFAULTS = {
    "lateness": None,
    "motion": "linear",
    "max_speed": 350.0,
    "triangles": False,
    "history": 3600.0,
    "max_history": 500_000,
    "max_departed": 20_000,
    "max_objects": 5_000_000,
    "max_buffered_pings": 50_000_000,
    "max_contacts": 5_000_000,
    "max_triangles": 5_000_000,
}


def _step_from_format_1(step: State) -> State:
    return from_format_1(step, FORMAT_1_DEFAULTS)


def _state_from_format_1(state: State) -> State:
    state = from_format_1(state, FORMAT_1_DEFAULTS)
    own = state.meta["processor"]
    if "watermarks" in own:  # a state of another kind has none, and is refused by its settings
        own["watermark_seen"], own["watermark_applied"] = own.pop("watermarks")
    return state


STEP_FORMAT = StateFormat(STEP, (_step_from_format_1,))
STATE_FORMAT = StateFormat(SERVICE_STATE, (_state_from_format_1,))
