"""Makes a network of the files that `demo` is given, as `contacts` or `embed` would."""

import math
import re
from collections.abc import Sequence
from typing import Any

from tidewalk.cli.contacts import GAP_WITHOUT_TRACKS, default_gap
from tidewalk.cli.file_options import engine_options, say
from tidewalk.cli.graph_options import graph_options
from tidewalk.cli.keys import Keys
from tidewalk.cli.sending import at_speed, edge_events, ping_events, warn_of_losses
from tidewalk.demo.playing import Recording
from tidewalk.errors import InputError
from tidewalk.files.locations import Location
from tidewalk.files.playback import by_time, evenly, length_of, when_due
from tidewalk.files.read.edges import Edges
from tidewalk.files.read.pings import Pings, ping_schema
from tidewalk.files.read.reader import Reader
from tidewalk.files.read.rhythms import Rhythms
from tidewalk.files.words import lasting
from tidewalk.settings.networks import GraphSettings, SpaceSettings
from tidewalk.space.options import SpaceOptions

_PLAY_SECONDS = 120  # without --speed


def space_of(
    files: Sequence[Location],
    reader: Reader,
    speed: float | None,
    others: tuple[str, ...],
    flags: dict[str, Any],
) -> Recording:
    def settings(**defaults: Any) -> SpaceSettings:
        given = {name: flag for name, flag in flags.items() if flag is not None}
        chosen = defaults | given | {"time_zone": reader.options.time_zone}
        options = engine_options(SpaceOptions, others, **chosen)
        return SpaceSettings(**options.model_dump(exclude_unset=True))

    space = settings(max_gap=GAP_WITHOUT_TRACKS)  # checked before the long read
    pings = Pings(files, reader, space.decoded_attributes)
    rhythms, name = Rhythms.of(pings), _name_of(files)
    has_gap = flags["max_gap"] or any(item.startswith("max_gap=") for item in others)
    objects, gap = rhythms.objects, space.max_gap if has_gap else default_gap(rhythms)
    # The whole file stays open to tracing, as far as `max_history` allows.
    span = objects["last"].to_numpy().max() - objects["first"].to_numpy().min()
    space = settings(max_gap=gap, history=max(space.history, span + gap))
    warn_of_losses(objects, space)
    speed = speed or max(float(f"{length_of(by_time(pings, _PLAY_SECONDS, gap)):.2g}"), 1)
    events = ping_events(pings, objects, space, Keys(name, space), flush=True)
    return Recording(name, space, len(pings), at_speed(events, pings, speed, gap))


def graph_of(
    files: Sequence[Location],
    reader: Reader,
    speed: float | None,
    others: tuple[str, ...],
    flags: dict[str, Any],
) -> Recording:
    options = graph_options(others=others, **flags)
    _refuse_pings(files, reader)
    try:
        needs_times = bool(speed) or options.uses_time
        edges = Edges(files, reader, flags["weights"], options, needs_times, adapts=True)
        if not len(edges):
            raise InputError("there are no edges to read")
    except InputError as error:
        if reader.rejects.files:  # the columns were found
            raise
        raise InputError(f"{error}\nif these are pings, give --radius METRES") from None
    edges.tell_of_doubts()
    name, graph = _name_of(files), GraphSettings(**edges.options.model_dump(exclude_unset=True))
    batches = iter(edges)
    if speed:
        batches = at_speed(edges, edges, speed, math.inf)
    elif edges.timed:
        seconds = min(_PLAY_SECONDS, len(edges))
        say(f"playing at an even rate, which takes {lasting(seconds)}; --speed follows the times")
        batches = when_due(evenly(edges, len(edges) / seconds))
    return Recording(name, graph, len(edges), edge_events(batches, edges, graph, Keys(name, graph)))


def _refuse_pings(files: Sequence[Location], reader: Reader) -> None:
    """Two columns of pings could pass for an edge's ends."""
    try:
        sources = Reader(reader.options, lambda _: None).open(files[:1], ping_schema(()))
    except InputError:
        return
    if any(source.chosen for source in sources):
        raise InputError(
            f"{files[0].name} holds pings, so give --radius METRES, the contact distance; "
            "to read it as edges, give --fields source=COLUMN,target=COLUMN"
        )


def _name_of(files: Sequence[Location]) -> str:
    stem = files[0].name.partition(".")[0] if len(files) == 1 else files[0].parent.name
    return "-".join(re.findall(r"[A-Za-z0-9_]+", stem))[:64] or "file"
