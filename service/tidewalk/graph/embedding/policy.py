"""Decides when the vectors are refreshed, by EvoNRL's periodic or adaptive strategy."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from tidewalk.graph.options import GraphOptions

# A backlog of training builds up while the input would need more than this share of the time.
_CAPACITY = 0.5
# The seconds of backlog that count as overload, and the most that are remembered.
_OVERLOAD, _MAX_BACKLOG = 0.25, 1.0
# Under overload, changes wait this many times as long as their refresh will take.
_OVERLOAD_WAIT = 2
# The adaptive policy compares with this many of the latest repairs, once it has seen a few.
_HISTORY, _MIN_HISTORY = 50, 5


class RefreshPolicy:
    """Decides when a refresh is due. It has no clock, and knows the time only from `due`."""

    def __init__(self, options: GraphOptions) -> None:
        self._options = options
        self._asked_at: float | None = None
        self._refreshed_at = -math.inf
        self._waiting_since: float | None = None
        self._backlog = 0.0
        self._repairs: deque[int] = deque(maxlen=_HISTORY)
        self._repaired = 0  # walks, since the last refresh
        self._peaked = False

    def due(
        self,
        now: float,
        changes: int,
        new_work: float,
        work: float,
        repair: Callable[[], tuple[int, int]],
    ) -> bool:
        """Say whether to refresh now.

        `changes` are waiting, and will take about `work` seconds to train on. Those since the last
        call would have taken `new_work` by themselves. `repair` returns the walks repaired since it
        was last called, and the number of all walks.
        """
        elapsed = 0.0 if self._asked_at is None else now - self._asked_at
        self._backlog = min(max(self._backlog + new_work - _CAPACITY * elapsed, 0), _MAX_BACKLOG)
        self._asked_at = now
        if not changes:
            return False
        if self._waiting_since is None:
            self._waiting_since = now
        waited, options = now - self._waiting_since, self._options
        # Walks that are repaired many times meanwhile are trained on once.
        if self._backlog > _OVERLOAD and waited < _OVERLOAD_WAIT * work:
            return False
        if options.refresh == "adaptive":
            return self._repairs_call_for_it(*repair()) or waited >= options.adaptive_seconds
        enough = options.refresh_changes is not None and changes >= options.refresh_changes
        return enough or now - self._refreshed_at >= options.refresh_seconds

    def refreshed(self) -> None:
        if self._asked_at is not None:
            self._refreshed_at = self._asked_at
        self._waiting_since, self._repaired, self._peaked = None, 0, False

    def _repairs_call_for_it(self, repaired: int, walk_count: int) -> bool:
        """Apply EvoNRL's rule: refresh at a peak in repaired walks, or at a cutoff in their sum."""
        cutoff = self._options.adaptive_cutoff * walk_count
        self._repaired += repaired
        # A bulk load in the history would hide every peak after it.
        if 0 < repaired < cutoff:
            if len(self._repairs) >= _MIN_HISTORY:
                mean, deviation = np.mean(self._repairs), np.std(self._repairs)
                self._peaked |= bool(repaired > mean + self._options.adaptive_peak * deviation)
            self._repairs.append(repaired)
        return self._peaked or self._repaired >= cutoff
