"""Makes the picture of a space: its objects, contacts, counts and leaders at one instant."""

import math
from typing import Annotated, Literal, get_args

from pydantic import Field

from tidewalk.core.shards import Shard
from tidewalk.errors import LimitError
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.queries import PRESENT_MEASURES, Snapshot
from tidewalk.web.pictures import (
    LEADERS,
    MAX_SHARE,
    MAX_SHOWN,
    Drawing,
    Meter,
    Picture,
    own_picture,
    shared_picture,
)
from tidewalk.web.questions import Subject, in_thread
from tidewalk.web.space_past import FORGOTTEN, Kept, Past
from tidewalk.web.space_questions import AtInstant, LeaderMeasure, table_scores

_LEAST_PAUSE = 0.25  # seconds between two pictures
# A present that is shown whole gets a new picture every second, for up to this share of one core.
_LIVE_PAUSE, _LIVE_SHARE = 1.0, 0.1

# "last" is the present just before every object left, as at the end of a recording.
Moment = Literal["now", "settled", "last", "earlier"]


class DrawingSpace(AtInstant, Drawing):
    time: float | None = Field(None, description="An earlier instant, in epoch seconds.")


async def picture(subject: Subject, asked: DrawingSpace) -> Annotated[bytes, Picture]:
    """What the dashboard draws. Its form may change with any release.

    If the present has too many contacts, it shows the settled instant and says `crowded`.
    """
    share = asked.share_of(subject)
    limit = math.ceil(MAX_SHOWN * share)

    async def draw(meter: Meter) -> Picture:
        if asked.time is None:
            kept, copied = await subject.ask(
                lambda space: (meter.run(Kept.of, subject), meter.run(_latest, space, asked, limit))
            )
        else:
            kept = await subject.ask(lambda _: Kept.of(subject))
            copied = await in_thread(meter.run, _earlier, kept, asked.time, asked.settled, limit)
        drawn: Picture = await in_thread(meter.run, _draw, *copied, subject.shard)
        return kept.extent | drawn

    if asked.time is not None:
        return await own_picture(subject, share, draw, lambda _, cost: cost / _LIVE_SHARE)
    return await shared_picture(subject, "settled" if asked.settled else "now", share, draw, _pause)


def counts_of(snapshot: Snapshot) -> Picture:
    return {
        "node_count": snapshot.object_count,
        "contact_count": snapshot.contact_count,
        "triangle_count": snapshot.triangle_count,
        "component_count": snapshot.component_count,
    }


def _pause(drawn: Picture, cost: float) -> float:
    pause = max(cost / MAX_SHARE, _LEAST_PAUSE)
    if drawn["moment"] != "now" or drawn["node_count"] > MAX_SHOWN:
        return pause
    return min(pause, max(cost / _LIVE_SHARE, _LIVE_PAUSE))


def _latest(space: ProximityNetwork, asked: AtInstant, limit: int) -> tuple[Snapshot, Picture]:
    moment: Moment = "settled" if asked.settled else "now"
    try:
        snapshot = space.snapshot(limit, asked.settled)
        if moment == "now" and not snapshot.object_count:
            last = space.at_last_ping()
            if (kept := last.snapshot(limit)).object_count:
                space, snapshot, moment = last, kept, "last"
    except LimitError:
        snapshot, moment = space.snapshot(limit, settled=True), "settled"
    return snapshot, _about(space, snapshot, moment) | {
        "crowded": snapshot.settled and not asked.settled,
    }


def _earlier(kept: Kept, time: float, settled: bool, limit: int) -> tuple[Snapshot, Picture]:
    """The oldest pings may have gone since the page chose that time; then it gets the earliest."""
    if kept.lacks_earlier and time < kept.since:
        if kept.since > kept.until:
            raise LimitError(FORGOTTEN)
        time = kept.since
    space = Past(kept, time, time, settled).at(time)
    snapshot = space.snapshot(limit)
    return snapshot, _about(space, snapshot, "earlier") | {
        "time": time,
        "geographic": kept.geographic,
        "min_duration": kept.options.min_duration,
    }


def _about(space: ProximityNetwork, snapshot: Snapshot, moment: Moment) -> Picture:
    # Only the running engine has the totals.
    measures = PRESENT_MEASURES if moment == "earlier" else get_args(LeaderMeasure)
    return {
        "time": snapshot.time if math.isfinite(snapshot.time) else None,
        "moment": moment,
        "settled": snapshot.settled,
        "settled_time": space.instant(settled=True),
        "crowded": False,
        "radius": space.options.radius,
        "min_duration": space.options.min_duration,
        "geographic": space.coordinates == "geographic",
        "leaders": {
            measure: table_scores(space.leaders(measure, LEADERS, snapshot.settled))
            for measure in measures
            if measure != "component_size"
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
        "component_size": objects["component_size"].copy(),
        **{
            end: list(map(place_of.get, names.tolist())) for end, names in snapshot.contacts.items()
        },
        **counts_of(snapshot),
    }
