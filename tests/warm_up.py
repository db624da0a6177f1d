"""Fills the cache with the kernels that most tests need, and fetches Kafka."""

import os
from concurrent.futures import ProcessPoolExecutor

from scripts import brokers

SPACE = {"radius": 1, "max_gap": 1}


def graphs():
    from tidewalk.graph.evolving import warm_up
    from tidewalk.graph.options import GraphOptions
    from tidewalk.runtime.formats import warm_up_messages

    warm_up(GraphOptions())
    warm_up_messages()


def spaces():
    from tidewalk.space.options import SpaceOptions
    from tidewalk.space.warm_up import warm_up

    for options in ({}, {"triangles": True, "motion": "hold", "same": "route", "min_duration": 1}):
        warm_up(SpaceOptions(**SPACE, **options))


if __name__ == "__main__":
    os.environ["NUMBA_BOUNDSCHECK"] = "1"  # as the tests have it
    with ProcessPoolExecutor(3) as pool:
        for job in [pool.submit(each) for each in (graphs, spaces, brokers.kafka_jars)]:
            job.result()
