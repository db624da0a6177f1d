"""Declares the Prometheus metrics, and reads them from the networks' statuses at each scrape."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from typing import Literal, NamedTuple, get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from tidewalk.runtime.status import Status
from tidewalk.runtime.worker import Worker
from tidewalk.space.losses import Rejection

State = Literal["running", "recovering", "failing", "halted", "stuck", "overdue"]
STATES: tuple[State, ...] = get_args(State)

STUCK_SECONDS = 60  # of waiting, which a step that computes never does
# A graph's first build trains on every walk within one step.
OVERDUE_SECONDS = {"graph": 3600, "space": 300}
# Known causes start at 0, so that rate() sees their first count too.
_NOTHING_PASSED_OVER = dict.fromkeys(("repeated", "no_position", "deleted", "no_edge"), 0)


def state_of(status: Status) -> State:
    """Classify a network on this worker by what an operator should do about it."""
    if status.phase == "halted":
        return "halted"
    if status.waiting_seconds > STUCK_SECONDS:
        return "stuck"
    if status.phase != "running":
        return "failing" if status.reason else "recovering"
    return "overdue" if status.step_seconds > OVERDUE_SECONDS[status.kind] else "running"


Reading = Callable[[Status], float | Mapping[str, float] | None]


class Metric(NamedTuple):
    """One Prometheus metric. It is a counter if its name ends in `_total`, and otherwise a gauge.

    If it has a `label`, `read` returns a number for each value of that label.
    """

    name: str
    read: Reading
    meaning: str
    kind: str | None = None  # of the networks that have it
    label: str | None = None

    @property
    def full_name(self) -> str:
        return "_".join(filter(None, ("tidewalk", self.kind, self.name)))

    @property
    def is_counter(self) -> bool:
        return self.name.endswith("_total")

    def family(self, statuses: Iterable[Status]) -> Family:
        labels = ["network", "kind", *([self.label] if self.label else []), "shard"]
        make = CounterMetricFamily if self.is_counter else GaugeMetricFamily
        family = make(self.full_name, self.meaning, labels=labels)
        for status in statuses:
            value = self.read(status) if self.kind in (None, status.kind) else None
            if isinstance(value, Mapping):
                for part, number in value.items():
                    family.add_metric(_labels(status, part), number)
            elif value is not None:
                family.add_metric(_labels(status), value)
        return family


def _labels(status: Status, *own: str) -> list[str]:
    """The last, `shard`, is left out for a network that has only one."""
    return [status.name, status.kind, *own, *([] if status.shard is None else [str(status.shard)])]


def _graph(name: str, figure: str, meaning: str) -> Metric:
    return Metric(name, lambda status: status.engine.get(figure), meaning, "graph")


def _space(name: str, figure: str, meaning: str) -> Metric:
    return Metric(name, lambda status: status.engine.get(figure), meaning, "space")


def _losses(
    causes: Iterable[str], figure: Literal["pings", "device_count"], status: Status
) -> dict[str, float] | None:
    """A figure for each cause. It is 0 before the first loss, so that rate() sees that one too."""
    found = {loss["cause"]: loss[figure] for loss in status.losses}
    return {cause: found.get(cause) or 0 for cause in causes} if status.engine else None


# fmt: off
METRICS = (
    Metric("state", lambda status: {each: each == state_of(status) for each in STATES},
           "1 for the state that the network is in, and 0 for the others.", label="state"),
    Metric("lag_messages", lambda status: status.lag,
           "Input messages not yet read, also while the network is halted."),
    Metric("messages_total", lambda status: status.messages, "Input messages read."),
    Metric("events_total", lambda status: status.events, "Events decoded from those messages."),
    Metric("rejected_total", lambda status: status.rejected,
           "Input messages that were rejected, wholly or in part."),
    Metric("passed_over_total", lambda status: _NOTHING_PASSED_OVER | status.passed_over,
           "Input that is not wrong but says nothing new, by cause.", label="cause"),
    Metric("published_total", lambda status: status.published,
           "Messages published, by the suffix of their topic.", label="topic"),
    Metric("steps_total", lambda status: status.steps, "Steps committed."),
    Metric("step_seconds", lambda status: status.step_seconds,
           "How long the step in hand has taken so far, with up to 1 s of waiting for input."),
    Metric("recoveries_total", lambda status: status.recoveries,
           "Recoveries finished, the one on taking the network included."),
    Metric("recovery_seconds", lambda status: status.recovery_seconds,
           "How long the last recovery took."),
    Metric("checkpoint_timestamp_seconds", lambda status: status.checkpoint_at,
           "When the newest checkpoint was saved. An idle network saves none."),
    Metric("checkpoint_seconds_total", lambda status: status.checkpoint_seconds,
           "Time spent on checkpoints."),
    Metric("checkpoint_failing", lambda status: bool(status.checkpoint_trouble),
           "1 if the last checkpoint, or the trimming of the journal, failed."),
    Metric("journal_bytes", lambda status: status.journal_bytes,
           "The size of the journal since it was last trimmed."),

    _graph("nodes", "nodes", "Nodes."),
    _graph("edges", "edges", "Edges."),
    _graph("clock_timestamp_seconds", "clock", "The time as of which edges expire and fade."),
    _graph("late_events_total", "late_events", "Events left out as older than expire_after."),
    _graph("doubted_times_total", "doubted_times", "Events that came far ahead of the clock."),
    _graph("walks", "walks", "Random walks held."),
    _graph("pending_changes", "pending_changes", "Changes that the vectors do not reflect yet."),
    Metric("stale_seconds", lambda status: status.stale_seconds,
           "How long changes have been waiting for a refresh.", "graph"),
    # No counters: rate() would take the small step back for a reset, and show a huge spike.
    _graph("repaired_walks", "repaired_walks", "Walks ever repaired. A recovery can lower it."),
    _graph("trained_tokens", "tokens_trained", "Tokens ever trained on. A recovery can lower it."),
    _graph("refreshes_total", "refreshes", "Refreshes of the vectors."),
    _graph("refresh_seconds", "refresh_seconds", "How long the last refresh took."),

    _space("objects", "objects", "Objects that are present now."),
    _space("contacts", "open_contacts", "Contacts whose start is published, and whose end is not."),
    _space("triangles", "triangles", "Triangles at the settled instant."),
    _space("components", "components", "Components of two objects or more at the settled instant."),
    _space("buffered_pings", "buffered_pings", "Pings that wait for earlier ones of their device."),
    _space("lateness_seconds", "lateness", "How long they wait: the `lateness` in force."),
    _space("pings_total", "pings", "Pings given to the engine."),
    _space("late_pings_total", "late", "Pings rejected as late."),
    Metric("lost_pings_total", partial(_losses, get_args(Rejection), "pings"),
           "Pings rejected for their time, by cause.", "space", label="cause"),
    Metric("isolated_objects", partial(_losses, ("slow", "apart"), "device_count"),
           "Objects whose pings are accepted but miss their contacts, by cause.", "space",
           label="cause"),
    _space("duplicate_pings_total", "duplicates", "Pings with the id and time of another."),
    _space("too_fast_spans_total", "too_fast", "Spans faster than `max_speed`, taken as gaps."),
    _space("bridged_ratio", "bridged_share", "The share of gaps between pings within `max_gap`."),
    _space("now_timestamp_seconds", "now", "The time of the present, which is the latest ping's."),
    _space("clock_timestamp_seconds", "clock", "The time that most devices have reached."),
    _space("swept_timestamp_seconds", "swept_until",
           "The settled instant: degrees, triangles and components are final up to it."),
)
# fmt: on


class _WorkerCollector(Collector):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._build = {"version": version("tidewalk")}

    def collect(self) -> Iterator[Family]:
        yield InfoMetricFamily("tidewalk_build", "The version of tidewalk.", self._build)
        owned = GaugeMetricFamily(
            "tidewalk_owned",
            "1 if this worker owns the network, or this shard of it.",
            labels=["network", "kind", "shard"],
        )
        for shard in (settings := self._worker.settings).all_shards:
            labels = _labels(Status.of(shard, settings))
            owned.add_metric(labels, shard.name in self._worker.networks)
        yield owned
        statuses = [network.status for network in self._worker.networks.values()]
        yield from (metric.family(statuses) for metric in METRICS)


def registry_of(worker: Worker) -> CollectorRegistry:
    """Build the worker's registry. Scrape it on the event loop, where the networks change."""
    registry = CollectorRegistry()
    registry.register(_WorkerCollector(worker))
    ProcessCollector(registry=registry)
    return registry
