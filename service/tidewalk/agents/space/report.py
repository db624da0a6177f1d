"""Tells operators how a space is doing and what it has lost, in its status and in the log."""

import logging
import math
from typing import Any

from tidewalk.core.clock import Clock
from tidewalk.space.network import ProximityNetwork

# The figures take a pass over all objects, so a busy space gives them only this share of its time.
_TIME_SHARE = 0.01
_LOG_SECONDS = 60

log = logging.getLogger(__name__)


class Report:
    def __init__(self, name: str, clock: Clock) -> None:
        self._name, self._clock = name, clock
        self._figures: dict[str, Any] = {}
        self._outdated, self._due = True, -math.inf
        self._logged: dict[str, tuple[str, float]] = {}  # by cause: the message, and when

    def note_change(self) -> None:
        self._outdated = True

    def figures(self, engine: ProximityNetwork, busy: bool) -> dict[str, Any]:
        """Return the space's part of its status, which is up to date unless the space is busy."""
        started = self._clock.monotonic()
        if self._outdated and (started >= self._due or not busy):
            losses = engine.losses()
            self._figures = {
                "engine": engine.stats(),
                "clock": engine.clock,
                "advice": engine.advice(losses),
                "losses": [loss._asdict() for loss in losses],
            }
            cost = self._clock.monotonic() - started
            self._outdated, self._due = False, started + cost / _TIME_SHARE
        self._log_advice(started)
        return self._figures | {"busy": busy}

    def _log_advice(self, now: float) -> None:
        """Log each loss, and the other advice, if it has changed, at most once a minute."""
        messages = {loss["cause"]: loss["message"] for loss in self._figures["losses"]}
        lines = (self._figures["advice"] or "").splitlines()
        messages["other"] = "; ".join(line for line in lines if line not in messages.values())
        for cause, message in messages.items():
            logged, at = self._logged.get(cause, ("", -math.inf))
            if message and message != logged and now >= at + _LOG_SECONDS:
                log.warning("%s: %s", self._name, message)
                self._logged[cause] = message, now
