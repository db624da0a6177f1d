"""`tidewalk status`."""

import time
from collections import Counter
from typing import TYPE_CHECKING

import click

from tidewalk.cli.options import with_settings
from tidewalk.core.text import printable
from tidewalk.files.words import counted, lasting

if TYPE_CHECKING:
    from tidewalk.runtime.roster import WorkerStatus
    from tidewalk.runtime.status import Status
    from tidewalk.settings.worker import Settings

_SIZES = {"nodes": "node", "edges": "edge", "objects": "object", "open_contacts": "open contact"}
_WITHOUT_REDIS = (
    "Workers report through Redis, so there is no status. Running networks go on without it, and "
    "each worker's dashboard shows its own"
)


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
@with_settings
def status(settings: "Settings", as_json: bool) -> None:
    """Show who runs each network, and how it is doing."""
    from pydantic import TypeAdapter

    from tidewalk.runtime.status import Status, require_room
    from tidewalk.runtime.survey import read_survey
    from tidewalk.storage.redis.client import RedisTrouble, connect

    settings.require_networks()
    try:
        require_room(client := connect(settings))
    except RedisTrouble as trouble:
        raise RedisTrouble(f"{trouble}. {_WITHOUT_REDIS}") from None
    survey = read_survey(client, settings, settings.all_shards, time.time())
    statuses = survey.networks(settings)
    if as_json:
        click.echo(TypeAdapter(list[Status]).dump_json(statuses, indent=2))
        return
    lines = [line for each in statuses for line in describe(each)]
    # A reason may quote a message, which must not steer the terminal.
    click.echo("\n".join(map(printable, [*lines, *map(_worker_line, survey.workers)])))


def describe(status: "Status") -> list[str]:
    if not status.owner:
        reason = (status.shards[0] if status.shards else status).reason
        heading = f"{status.name} ({status.kind}): no worker runs it; {reason}"
        return [heading, *(f"  {line}" for line in _reject_lines(status))]
    sizes = [(status.engine[name], noun) for name, noun in _SIZES.items() if name in status.engine]
    saved = status.checkpoint_at
    passed_over = ", ".join(f"{count:,} {cause}" for cause, count in status.passed_over.items())
    details = [
        ", ".join(counted(round(count or 0), noun) for count, noun in sizes),
        f"{counted(status.events, 'event')} since the takeover, "
        f"{status.rejected_in_all:,} rejected in all, {counted(status.lag, 'message')} behind",
        *_reject_lines(status),
        passed_over and f"passed over: {passed_over}",
        f"checkpoint {_ago(saved)}" if saved else "no checkpoint yet",
        *(_shard_lines(status) if status.shards else [status.reason]),
        *(f"warning: {line}" for line in (status.advice or "").splitlines()),
        status.checkpoint_trouble,
    ]
    phases = Counter(each.phase for each in status.shards)
    shards = ", ".join(f"{count} {phase}" for phase, count in phases.most_common())
    state = f"shards: {shards}" if shards else f"{status.phase} on {status.owner}"
    heading = f"{status.name} ({status.kind}): {state}"
    return [heading, *(f"  {detail}" for detail in details if detail)]


def _shard_lines(status: "Status") -> list[str]:
    return [
        f"shard {each.shard}: {each.phase} on {each.owner}, {counted(each.events, 'event')}, "
        f"{each.lag:,} behind" + (f": {each.reason}" if each.reason else "")
        if each.owner
        else f"shard {each.shard}: no worker runs it; {each.reason}"
        for each in status.shards
    ]


def _reject_lines(status: "Status") -> list[str]:
    return [
        f"rejected {each['count']:,}, first {_ago(each['first_at'])} and "
        f"last {_ago(each['last_at'])}: {each['reason']}"
        for each in status.reject_reasons
    ]


def _worker_line(worker: "WorkerStatus") -> str:
    owned = ", ".join(
        f"{name} ({', '.join(map(str, shards))})" if shards else name
        for name, shards in worker.networks.items()
    )
    if worker.state == "lost":
        state = f"lost {_ago(worker.reported_at)}, without a clean shutdown"
        state += f"; it ran {owned}" if owned else ""
    else:
        state = f"runs {owned}" if owned else worker.state
    return "; ".join(filter(None, (f"worker {worker.name}: {state}", worker.kafka_trouble)))


def _ago(then: float) -> str:
    return f"{lasting(max(time.time() - then, 0))} ago"
