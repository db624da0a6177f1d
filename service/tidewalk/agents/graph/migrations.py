"""The formats in which the service has stored a graph's steps and its own part of the state."""

from functools import partial

from tidewalk.core.migrations import StateFormat
from tidewalk.runtime.migrations import SERVICE_STATE, STEP, from_format_1

# The defaults of the release that wrote format 1. They never change.
FORMAT_1_DEFAULTS = {
    "directed": False,
    "weighted": True,
    "p": 1.0,
    "q": 1.0,
    "walks_per_node": 40,
    "walk_length": 20,
    "dimensions": 128,
    "window": 5,
    "negatives": 5,
    "learning_rate": 0.006,
    "trainer": "native",
    "threads": 1,
    "seed": 0,
    "refresh": "periodic",
    "refresh_seconds": 1.0,
    "refresh_changes": None,
    "adaptive_peak": 3.0,
    "adaptive_cutoff": 0.05,
    "adaptive_seconds": 60.0,
    "min_move": 0.05,
    "max_nodes": 2_000_000,
    "max_edges": 100_000_000,
}

_from_format_1 = partial(from_format_1, defaults=FORMAT_1_DEFAULTS)

STEP_FORMAT = StateFormat(STEP, (_from_format_1,))
STATE_FORMAT = StateFormat(SERVICE_STATE, (_from_format_1,))
