"""Compiles the space engine in a second process, while the worker compiles the graph engine."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tidewalk.demo.simulation import NETWORKS
from tidewalk.space.options import SpaceOptions
from tidewalk.space.warm_up import warm_up


@contextmanager
def compiling_the_fleet() -> Iterator[None]:
    """The worker finds the kernels in the cache, and itself compiles any that are not there."""
    # -P keeps the user's folder off the path, and its own session spares it their Ctrl-C.
    process = subprocess.Popen([sys.executable, "-P", "-m", __name__], start_new_session=True)
    try:
        yield
    finally:
        process.kill()
        process.wait()


if __name__ == "__main__":
    warm_up(SpaceOptions(**NETWORKS["spaces"]["fleet"]))
