"""The formats in which the service has stored a space's steps and its own part of the state."""

import math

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
    """The calls keep their arrays. `Format1Clock` still needs `ceiling` and `max_lone`."""
    step = from_format_1(step, FORMAT_1_DEFAULTS)
    if "calls" in (own := step.meta["processor"]):
        now = own.pop("now")
        delivery = {"now": now, "written": now, "waited": 0.0, "order": "sequence"}
        own["calls"] = [
            {"watermark": call, "written": now}
            if isinstance(call, float)
            else {"axes": call, "delivery": delivery}
            for call in own["calls"]
        ]
        own["deferred"] = _deferred(own.pop("watermark_seen"))
    return step


def _state_from_format_1(state: State) -> State:
    state = from_format_1(state, FORMAT_1_DEFAULTS)
    own = state.meta["processor"]
    if "watermarks" in own:  # a state of another kind has none, and is refused by its settings
        state.meta["processor"] = {"deferred": _deferred(own["watermarks"][0])}
    return state


def _deferred(watermark_seen: float) -> list[list[float]]:
    """The highest watermark may not have been applied yet, and applying it twice does no harm."""
    return [[watermark_seen, watermark_seen]] if watermark_seen > -math.inf else []


STEP_FORMAT = StateFormat(STEP, (_step_from_format_1,))
STATE_FORMAT = StateFormat(SERVICE_STATE, (_state_from_format_1,))
