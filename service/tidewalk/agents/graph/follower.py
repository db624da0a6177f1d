"""A graph whose edges are a space's contacts, weighted by the seconds spent together."""

import math
import statistics
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from tidewalk.agents.graph.processor import GraphProcessor
from tidewalk.core.clock import Clock
from tidewalk.core.state import State
from tidewalk.events.decode import Decoded
from tidewalk.events.encode import Messages
from tidewalk.events.outputs import ContactEvent
from tidewalk.graph.changes import Changes, Op
from tidewalk.runtime.processor import pack_json, unpack_json
from tidewalk.settings import Settings

# A contact counts this much as it starts, so that its edge exists from then on.
FIRST_SECONDS = 1.0
# The time is that of the middle one among so many latest events, since some clocks are fast.
_WITNESSES = 33


class FollowerProcessor(GraphProcessor):
    """Turns contact events into edges.

    Open contacts are counted as time passes, since objects that never part are the closest of all.
    Fast clocks can make too much time seem to have passed, which a contact's end then corrects.
    """

    EVENTS = (ContactEvent,)

    def __init__(self, name: str, settings: Settings, clock: Clock) -> None:
        super().__init__(name, settings, clock)
        space = settings.spaces[str(settings.graphs[name].follows)]
        # A contact's end may be published this long after later events of other pairs.
        self._delay, self._interval = space.max_gap + space.allowed_delay, space.max_gap
        self._recent: deque[float] = deque(maxlen=_WITNESSES)
        self._counted_until: dict[tuple[str, str], float] = {}
        self._all_counted_until = -math.inf

    def apply_edges(self, decoded: Decoded) -> State:
        if not decoded.events:
            return State({}, {})
        events = [(each["op"], each["a"], each["b"], each["time"]) for each in decoded.events]
        self._recent.extend(time for *_, time in events[-_WITNESSES:])
        certain = statistics.median_high(self._recent) - self._delay
        until = certain if certain > self._all_counted_until + self._interval else None
        excess = list(self._excess(decoded.events))
        self._take_back(excess)
        self._count(events, until)
        arrays = {"events": pack_json(events)} | ({"excess": pack_json(excess)} if excess else {})
        return State({"until": until}, arrays)

    def _reapply(self, entry: State) -> None:
        if "excess" in entry.arrays:
            self._take_back(unpack_json(entry.arrays["excess"]))
        self._count(unpack_json(entry.arrays["events"]), entry.meta["until"])

    def _excess(self, events: list[Any]) -> Iterator[tuple[str, str, float]]:
        """Yield the seconds by which open contacts prove to have been counted past their ends."""
        first_ends = {(each["a"], each["b"]): each for each in events[::-1] if each["op"] == "end"}
        for pair, end in first_ends.items():
            due = max(end["time"], end.get("start", end["time"]) + FIRST_SECONDS)
            if (seconds := self._counted_until.get(pair, due) - due) > 0:
                yield *pair, seconds

    def _take_back(self, excess: list[Any]) -> None:
        if excess:
            sources, targets, _ = map(list, zip(*excess, strict=True))
            weights = [dict(self.engine.neighbours(a))[b] - seconds for a, b, seconds in excess]
            ops = np.full(len(excess), Op.ADD, np.uint8)
            self.engine.apply_changes(Changes(ops, sources, targets, np.array(weights)))

    def _count(self, events: list[Any], until: float | None) -> None:
        """Add the events' seconds to the edges, and those of open contacts up to `until`."""
        counted = self._counted_until
        spent = []
        for op, a, b, time in events:
            if op == "start":
                counted[a, b] = time + FIRST_SECONDS
                spent.append((a, b, FIRST_SECONDS))
            else:
                spent.append((a, b, time - counted.pop((a, b), time)))
        if until is not None:
            spent += [(a, b, until - since) for (a, b), since in counted.items()]
            self._counted_until = {pair: max(since, until) for pair, since in counted.items()}
            self._all_counted_until = until
        if spent := [row for row in spent if row[2] > 0]:
            sources, targets, seconds = map(list, zip(*spent, strict=True))
            ops = np.full(len(spent), Op.INCREMENT, np.uint8)
            self.engine.apply_changes(Changes(ops, sources, targets, np.array(seconds)))

    def _prepare_to_skip(self, past_limit: bool) -> list[Messages]:
        self._counted_until = {}  # their ends may be among what is skipped
        return []

    def _own_state(self) -> State:
        contacts = [(*pair, since) for pair, since in self._counted_until.items()]
        meta = {"counted_until": self._all_counted_until}
        return State(meta, {"contacts": pack_json(contacts)})

    def _restore_own(self, state: State) -> None:
        contacts = unpack_json(state.arrays["contacts"])
        self._counted_until = {(a, b): since for a, b, since in contacts}
        self._all_counted_until = state.meta["counted_until"]
