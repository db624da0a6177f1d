"""`tidewalk status`."""

import time
from collections import Counter
from typing import TYPE_CHECKING

import click

from tidewalk.cli.options import with_settings

if TYPE_CHECKING:
    from tidewalk.runtime.status import Status
    from tidewalk.settings import Settings

_SIZES = ("nodes", "edges", "objects", "open_contacts")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
@with_settings
def status(settings: "Settings", as_json: bool) -> None:
    """Show who runs each network, and how it is doing."""
    from pydantic import TypeAdapter

    from tidewalk.runtime.status import Status, read_statuses, require_room
    from tidewalk.runtime.whole_status import whole_status
    from tidewalk.storage.redis.client import connect

    settings.require_networks()
    require_room(client := connect(settings))
    statuses = [
        whole_status(read_statuses(client, settings, settings.shards(name)))
        for name in settings.networks
    ]
    if as_json:
        click.echo(TypeAdapter(list[Status]).dump_json(statuses, indent=2))
    else:
        click.echo("\n".join(line for each in statuses for line in describe(each)))


def describe(status: "Status") -> list[str]:
    if not status.owner:
        return [f"{status.name} ({status.kind}): no worker runs it; start `tidewalk serve`"]
    sizes = [(name, status.engine[name]) for name in _SIZES if name in status.engine]
    saved = status.checkpoint_at
    passed_over = ", ".join(f"{count:,} {cause}" for cause, count in status.passed_over.items())
    details = [
        ", ".join(f"{count:,.0f} {name.replace('_', ' ')}" for name, count in sizes),
        f"{status.events:,} events, {status.rejected:,} rejected, {status.lag:,} messages behind",
        passed_over and f"passed over: {passed_over}",
        f"checkpoint {time.time() - saved:.0f} s ago" if saved else "no checkpoint yet",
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
        f"shard {each.shard}: {each.phase} on {each.owner}, {each.events:,} events, "
        f"{each.lag:,} behind" + (f": {each.reason}" if each.reason else "")
        if each.owner
        else f"shard {each.shard}: no worker runs it"
        for each in status.shards
    ]
