"""A graph whose edges are a space's contacts, weighted by the seconds spent together."""

import math
import statistics
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.agents.graph.processor import GraphProcessor
from tidewalk.core.clock import Clock
from tidewalk.core.state import State
from tidewalk.events.decoded import Decoded
from tidewalk.events.encode import Messages
from tidewalk.events.outputs import ContactEvent
from tidewalk.graph.changes import Changes, Op
from tidewalk.graph.topology.timeline import Pace
from tidewalk.runtime.processor import pack_json, unpack_json
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.reader import Batch

# A contact counts this much as it starts, so that its edge exists from then on.
FIRST_SECONDS = 1.0
# The time is that of the middle one among so many latest events, since some clocks are fast.
_WITNESSES = 33

# A pair, and its shard if there are several: one may start a contact before another ends the last.
Contact = tuple[Any, ...]
Refusals = dict[tuple[str, str], str]  # the reason, by pair


class FollowerProcessor(GraphProcessor):
    """Turns contact events into edges.

    Open contacts are counted as time passes, since objects that never part are the closest of all.
    Fast clocks can make too much time seem to have passed, which a contact's end then corrects.
    The graph's clock follows the contacts' times, which the space has checked already.
    """

    def __init__(self, name: str, settings: Settings, clock: Clock) -> None:
        super().__init__(name, settings, clock)
        space = settings.spaces[str(settings.graphs[name].follows)]
        # A contact's end may be published this long after later events of other pairs.
        self._delay, self._interval = space.max_gap + space.allowed_delay, space.max_gap
        # Each shard has a clock of its own.
        self._recent = [deque[float](maxlen=_WITNESSES) for _ in range(space.shards)]
        self._sharded = space.shards > 1
        self._counted_until: dict[Contact, float] = {}
        self._all_counted_until = [-math.inf] * space.shards

    def _events(self) -> tuple[type, ...]:
        return (ContactEvent,)

    def apply_edges(self, decoded: Decoded, batch: Batch) -> State:
        arrays: dict[str, Any] = {}
        if self._network.uses_time:
            times = np.minimum(decoded.numbers("time"), self.clock.wall())
            unread_from = self._progress.unread_from(times, decoded, batch)
            arrays["pace"] = np.array([times.max(initial=-math.inf), unread_from])
        if not (decoded or self._may_expire_further(arrays)):
            return State({}, {})
        shards = np.nan_to_num(decoded.numbers("shard")).astype(int) % len(self._recent)
        starts = np.fmin(decoded.numbers("start"), decoded.numbers("time"))
        fields = [*map(decoded.objects, ("op", "a", "b")), *[shards] * self._sharded]
        fields.append(decoded.numbers("time"))
        events = list(zip(*(column.tolist() for column in fields), strict=True))
        until = [self._due(each, fields[-1][shards == each]) for each in range(len(self._recent))]
        excess, pace = list(self._excess(events, starts.tolist())), self._pace(arrays)
        self._take_back(excess)
        if refused := self._count(events, until, pace):
            for row, (_, a, b, *_) in enumerate(events):
                if (a, b) in refused:
                    decoded.refuse(row, refused[a, b])
        arrays |= {"events": pack_json(events)} | ({"excess": pack_json(excess)} if excess else {})
        return State({"until": self._stored(until)}, arrays)

    def _due(self, shard: int, times: NDArray[np.float64]) -> float | None:
        """Return the time up to which a shard's open contacts are to be counted now, if any."""
        (recent := self._recent[shard]).extend(times[-_WITNESSES:].tolist())
        certain = statistics.median_high(recent or [-math.inf]) - self._delay
        return certain if certain > self._all_counted_until[shard] + self._interval else None

    def _stored(self, by_shard: list[Any]) -> Any:
        return list(by_shard) if self._sharded else by_shard[0]

    def _by_shard(self, stored: Any) -> list[Any]:
        return list(stored) if self._sharded else [stored]

    def _reapply(self, entry: State) -> None:
        if "excess" in entry.arrays:
            self._take_back(unpack_json(entry.arrays["excess"]))
        until = self._by_shard(entry.meta["until"])
        self._count(unpack_json(entry.arrays["events"]), until, self._pace(entry.arrays))

    def _excess(self, events: list[Any], starts: list[float]) -> Iterator[tuple[Any, ...]]:
        """Yield the seconds by which open contacts prove to have been counted past their ends."""
        rows = zip(events[::-1], starts[::-1], strict=True)
        first_ends = {(*key,): (start, end) for (op, *key, end), start in rows if op == "end"}
        for contact, (start, end) in first_ends.items():
            due = max(end, start + FIRST_SECONDS)
            if (seconds := self._counted_until.get(contact, due) - due) > 0:
                yield *contact, seconds

    def _take_back(self, excess: list[Any]) -> None:
        if excess and self.engine.options.weighted:
            counted = self._counted_until
            rows = [(Op.DECREMENT, *key[:2], over, counted[*key] - over) for *key, over in excess]
            self._apply(rows, Pace(unread_from=-math.inf))

    def _count(self, events: list[Any], until: list[float | None], pace: Pace) -> Refusals:
        """Add the events' seconds to the edges, and open contacts up to their shard's `until`."""
        counted = self._counted_until
        spent: list[tuple[Any, ...]] = []
        for op, *key, time in events:
            a, b, *_ = contact = tuple(key)
            if op == "start":
                counted[contact] = time + FIRST_SECONDS
                spent.append((Op.INCREMENT, a, b, FIRST_SECONDS, time))
            else:
                spent.append((Op.EXTEND, a, b, time - counted.pop(contact, time), time))
        if due := {shard: time for shard, time in enumerate(until) if time is not None}:
            for contact, since in counted.items():
                if (time := due.get(contact[2] if self._sharded else 0, since)) > since:
                    spent.append((Op.EXTEND, *contact[:2], time - since, time))
                    counted[contact] = time
            self._all_counted_until = [
                due.get(*each) for each in enumerate(self._all_counted_until)
            ]
        refused = self._apply([row for row in spent if row[3] > 0], pace)
        if refused:
            counted = self._counted_until
            self._counted_until = {key: counted[key] for key in counted if key[:2] not in refused}
        return refused

    def _apply(self, rows: list[tuple[Any, ...]], pace: Pace) -> Refusals:
        """Each row is an op, the pair, seconds and a time."""
        ops, sources, targets, seconds, times = ([row[at] for row in rows] for at in range(5))
        latest = max(pace.reached, -math.inf if self.engine.clock is None else self.engine.clock)
        changes = Changes(
            np.array(ops, np.uint8), sources, targets, np.array(seconds), np.minimum(times, latest)
        )
        refused = self._apply_changes(changes, pace._replace(spare=self._are_open))
        return {rows[row][1:3]: reason for row, reason in refused}

    def _are_open(self, sources: NDArray[Any], targets: NDArray[Any]) -> list[bool]:
        """An edge lasts for as long as its contact does, although that has no events meanwhile."""
        pairs = zip(map(str, sources), map(str, targets), strict=True)
        known = {key[:2] for key in self._counted_until} if self._sharded else self._counted_until
        return [(a, b) in known or (b, a) in known for a, b in pairs]

    def _prepare_to_skip(self, past_limit: bool) -> list[Messages]:
        self._counted_until = {}  # their ends may be among what is skipped
        return []

    def _own_state(self) -> State:
        contacts = [(*key, since) for key, since in self._counted_until.items()]
        meta = {"counted_until": self._stored(self._all_counted_until)}
        return State(meta, {"contacts": pack_json(contacts)})

    def _restore_own(self, state: State) -> None:
        contacts = unpack_json(state.arrays["contacts"])
        self._counted_until = {(*key,): since for *key, since in contacts}
        self._all_counted_until = self._by_shard(state.meta["counted_until"])
