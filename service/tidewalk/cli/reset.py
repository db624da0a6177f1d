"""`tidewalk reset`."""

import math
from typing import TYPE_CHECKING

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.options import with_settings
from tidewalk.files.words import counted

if TYPE_CHECKING:
    from tidewalk.settings.worker import Settings


@click.command()
@click.argument("network")
@click.option(
    "--from",
    "since",
    metavar="TIME",
    help="Start with the messages written to Kafka from this time on, whatever times their "
    "events have: ISO 8601 or epoch.  [default: the oldest message]",
)
@click.option("--from-now", is_flag=True, help="Skip the input that the topic holds now.")
@click.option(
    "--time-format",
    type=click.Choice(["day-first", "month-first"]),
    help="The order of a date such as 01/06/2024.",
)
@shared.time_zone_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@with_settings
def reset(
    settings: "Settings",
    network: str,
    since: str | None,
    from_now: bool,
    time_format: str | None,
    time_zone: str | None,
    yes: bool,
) -> None:
    """Forget a network's state, and start it again.

    Its compacted topics are emptied. Events already published stay on their topics.
    """
    import asyncio

    from tidewalk.core.clock import SYSTEM_CLOCK
    from tidewalk.runtime import resetting
    from tidewalk.storage.redis.client import connect

    if since is not None and from_now:
        raise click.UsageError("give --from or --from-now, not both")
    topic = settings.input_topic(network)
    if since is not None:
        time, spelled = _past_time(since, time_format, time_zone or "UTC", SYSTEM_CLOCK.wall())
        start = f"with the messages written to {topic} since {spelled}"
    elif from_now:
        time, start = math.inf, f"with the next message on {topic}"
    else:
        time, start = -math.inf, f"from the oldest message still on {topic}"
    if file := getattr(settings.network(network), "start_from", None):
        start = f"with {file}, which its next worker must have, and then {start}"
    client = connect(settings)
    also = "".join(f" and {graph}, which follows it" for graph in settings.followers(network))
    if not yes:
        click.confirm(f"Forget all state of {network}{also}, and start again {start}?", abort=True)
    unread = asyncio.run(resetting.reset(settings, client, network, time, SYSTEM_CLOCK))
    count = f": about {counted(unread, 'message')} so far" if since is not None else ""
    click.echo(f"{network} is reset, and starts again {start}{count}")


def _past_time(text: str, order: str | None, zone: str, now: float) -> tuple[float, str]:
    """Return the time that the user typed, in epoch seconds and in ISO 8601."""
    import polars as pl

    from tidewalk.files.read.options import ReadOptions
    from tidewalk.files.read.times import CALENDAR_FROM, parse_time
    from tidewalk.files.write.times import as_text

    time = parse_time(text, ReadOptions(time_format=order, time_zone=zone))
    if time > now:
        raise click.BadParameter(
            f"{text} is in the future; see --time-zone, or give --from-now", param_hint="--from"
        )
    if time and time < CALENDAR_FROM:
        raise click.BadParameter(
            f"{text} would be before 1974; give a date such as 2024-06-30", param_hint="--from"
        )
    return time, as_text(pl.Series([time]))[0]
