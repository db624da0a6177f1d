"""Getting the engines' kernels ready before a worker takes on any network."""

import asyncio

from tidewalk.graph import evolving
from tidewalk.settings import Settings
from tidewalk.space import network


def _warm_up(settings: Settings) -> None:
    for graph in settings.graphs.values():
        evolving.warm_up(graph)
    for space in settings.spaces.values():
        network.warm_up(space)


async def compile_engines(settings: Settings) -> None:
    await asyncio.to_thread(_warm_up, settings)
