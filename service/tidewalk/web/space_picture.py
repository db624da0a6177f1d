"""Makes the picture of a space: its objects, contacts, counts and leaders at one instant."""

import math
from typing import Annotated, get_args

from tidewalk.core.shards import Shard
from tidewalk.errors import LimitError
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.queries import Snapshot
from tidewalk.web.pictures import (
    LEADERS,
    MAX_SHARE,
    MAX_SHOWN,
    Drawing,
    Meter,
    Picture,
    shared_picture,
)
from tidewalk.web.questions import Subject, in_thread
from tidewalk.web.space_questions import AtInstant, LeaderMeasure, table_scores

_LEAST_PAUSE = 0.25  # seconds between two pictures
# A present that is shown whole gets a new picture every second, for up to this share of one core.
_LIVE_PAUSE, _LIVE_SHARE = 1.0, 0.1


class DrawingSpace(AtInstant, Drawing):
    pass


async def picture(subject: Subject, asked: DrawingSpace) -> Annotated[bytes, Picture]:
    """What the dashboard draws. Its form may change with any release.

    If the present has too many contacts, it shows the settled instant and says `crowded`.
    """
    share = asked.share_of(subject)

    async def draw(meter: Meter) -> Picture:
        copied = await subject.ask(lambda space: meter.run(_copy, space, asked.settled, share))
        return await in_thread(meter.run, _draw, *copied, subject.shard)

    return await shared_picture(subject, "settled" if asked.settled else "now", share, draw, _pause)


def _pause(drawn: Picture, cost: float) -> float:
    pause = max(cost / MAX_SHARE, _LEAST_PAUSE)
    if drawn["settled"] or drawn["node_count"] > MAX_SHOWN:
        return pause
    return min(pause, max(cost / _LIVE_SHARE, _LIVE_PAUSE))


def _copy(space: ProximityNetwork, settled: bool, share: float) -> tuple[Snapshot, Picture]:
    try:
        snapshot = space.snapshot(math.ceil(MAX_SHOWN * share), settled)
    except LimitError:
        snapshot = space.snapshot(math.ceil(MAX_SHOWN * share), settled=True)
    measures = [each for each in get_args(LeaderMeasure) if each != "component_size"]
    return snapshot, {
        "time": space.instant(snapshot.settled),
        "settled": snapshot.settled,
        "settled_time": space.instant(settled=True),
        "crowded": snapshot.settled and not settled,
        "radius": space.options.radius,
        "geographic": space.coordinates == "geographic",
        "leaders": {
            measure: table_scores(space.leaders(measure, LEADERS, snapshot.settled))
            for measure in measures
        },
    }


def _draw(snapshot: Snapshot, rest: Picture, shard: Shard) -> Picture:
    objects, nodes = snapshot.objects, snapshot.objects["node"].tolist()
    place_of = dict(zip(nodes, range(len(nodes)), strict=True))
    (x, y), digits = (("lon", "lat"), 7) if rest["geographic"] else (("x", "y"), 3)
    return rest | {
        "nodes": nodes,
        "x": objects[x].round(digits),
        "y": objects[y].round(digits),
        "component": shard.unique(objects["component"]),
        **{
            end: list(map(place_of.get, names.tolist())) for end, names in snapshot.contacts.items()
        },
        "node_count": snapshot.object_count,
        "contact_count": snapshot.contact_count,
        "triangle_count": snapshot.triangle_count,
        "component_count": snapshot.component_count,
    }
