"""Reports how far a network has got, and what it has lost."""

import math

from tidewalk.space.admission import Admission
from tidewalk.space.losses import Loss, Losses
from tidewalk.space.queries import Queries


class Health(Queries):
    """The part of `ProximityNetwork` that describes its own progress."""

    _admission: Admission
    _losses: Losses

    @property
    def clock(self) -> float:
        """The time that most devices have reached, or -inf until that is known."""
        return self._tracks.clock

    @property
    def watermark(self) -> float:
        """Pings before this time are late. It is -inf until there is such a time."""
        return self._tracks.watermark

    @property
    def stream_time(self) -> float:
        """The seconds by which the stream has moved on, whatever the devices' clocks say."""
        return self._tracks.stream_time

    def losses(self) -> list[Loss]:
        """For each cause: how many pings were lost, whose they were, and what would keep them."""
        return self._losses.current()

    def advice(self, losses: list[Loss] | None = None) -> str | None:
        """The losses in words, a line for each, and warnings about `max_gap`, rules and units.

        Pass what `losses` has just returned, so that they are not worked out again.
        """
        of_losses = self._losses.advice(self.losses() if losses is None else losses)
        of_rules = self._rules.advice(self._geographic) if self._rules else []
        of_units = self._admission.planar_sample.advice()
        return "\n".join(filter(None, [of_losses, *of_rules, of_units])) or None

    def stats(self) -> dict[str, float]:
        """Counts and times. A time is left out until it is known."""
        tracks, sweep = self._tracks, self._sweep
        now, present = tracks.present()
        times = {
            "now": now,
            "lateness": tracks.lateness,
            "clock": tracks.clock,
            "watermark": tracks.watermark,
            "swept_until": tracks.known_until,
        }
        return {
            "objects": len(present),
            "open_tracks": tracks.present_count,
            "known_objects": len(self._ids),
            "open_contacts": self._contacts.open_count,
            "triangles": sweep.triangle_count,
            "components": sweep.component_count,
            "buffered_pings": tracks.waiting_count,
            "unswept_changes": sweep.pending_count,
            **self._admission.counts,
            **({"ruled_out": self._rules.ruled_out} if self._rules else {}),
            **tracks.stats(),
            **{name: time for name, time in times.items() if math.isfinite(time)},
        }
