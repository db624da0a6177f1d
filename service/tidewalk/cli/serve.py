"""`tidewalk serve`."""

from typing import TYPE_CHECKING

import click

from tidewalk.cli.options import require_unix, with_settings

if TYPE_CHECKING:
    from tidewalk.settings.worker import Settings


@click.command()
@click.option("--http-host", metavar="HOST", help="Where the dashboard and the queries listen.")
@click.option("--http-port", metavar="PORT", type=int, help="Their port; 0 picks a free one.")
@click.option("--log-format", type=click.Choice(["text", "json"]), help="How log lines look.")
@with_settings
def serve(settings: "Settings") -> None:
    """Run one worker. More workers share the networks."""
    require_unix()
    from tidewalk.cli.running import run_until_signalled, served_worker, start_logging
    from tidewalk.runtime.formats import require_extras
    from tidewalk.storage.kafka.client import Kafka

    async def work() -> None:
        async with served_worker(Kafka(settings)) as (worker, url):
            click.echo(f"dashboard: {url}")
            await worker.run()

    require_extras(settings)
    start_logging(settings.log_format)
    run_until_signalled(work())
