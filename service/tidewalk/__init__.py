"""Live embeddings and exact proximity networks for graphs and fleets that change."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tidewalk.graph.evolving import EvolvingGraph
    from tidewalk.space.network import ProximityNetwork

__all__ = ["EvolvingGraph", "ProximityNetwork"]

_HOMES = {"EvolvingGraph": "tidewalk.graph.evolving", "ProximityNetwork": "tidewalk.space.network"}


def __getattr__(name: str) -> object:
    # The engines load on first use, so that commands that need no numba start at once.
    if name not in _HOMES:
        raise AttributeError(f"module 'tidewalk' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
