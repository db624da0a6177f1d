"""`tidewalk status`."""

import time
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
    from tidewalk.storage.redis.client import connect

    settings.require_networks()
    kinds = {name: network.KIND for name, network in settings.networks.items()}
    require_room(client := connect(settings))
    statuses = read_statuses(client, kinds)
    if as_json:
        click.echo(TypeAdapter(list[Status]).dump_json(statuses, indent=2))
    else:
        click.echo("\n".join(line for each in statuses for line in describe(each)))


def describe(status: "Status") -> list[str]:
    if status.phase == "unowned":
        return [f"{status.name} ({status.kind}): no worker runs it; start `tidewalk serve`"]
    sizes = [(name, status.engine[name]) for name in _SIZES if name in status.engine]
    saved = status.checkpoint_at
    passed_over = ", ".join(f"{count:,} {cause}" for cause, count in status.passed_over.items())
    details = [
        ", ".join(f"{count:,.0f} {name.replace('_', ' ')}" for name, count in sizes),
        f"{status.events:,} events, {status.rejected:,} rejected, {status.lag:,} messages behind",
        passed_over and f"passed over: {passed_over}",
        f"checkpoint {time.time() - saved:.0f} s ago" if saved else "no checkpoint yet",
        status.reason,
        *(f"warning: {line}" for line in (status.advice or "").splitlines()),
        status.checkpoint_trouble,
    ]
    heading = f"{status.name} ({status.kind}): {status.phase} on {status.owner}"
    return [heading, *(f"  {detail}" for detail in details if detail)]
