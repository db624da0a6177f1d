"""`tidewalk demo`."""

import click

from tidewalk.cli.options import require_unix


@click.command()
@click.option("--http-port", metavar="PORT", default=0, help="By default any free port.")
def demo(http_port: int) -> None:
    """Run the whole service on throwaway servers, with simulated networks."""
    require_unix()
    import asyncio
    import logging

    from tidewalk.cli.running import run_until_signalled, served_worker, start_logging
    from tidewalk.demo import feed, servers
    from tidewalk.demo.simulation import NETWORKS
    from tidewalk.settings import Settings

    async def show() -> None:
        with servers.in_memory_broker() as broker, servers.throwaway_redis() as redis:
            given = NETWORKS | {"kafka": broker, "redis": redis, "http_port": http_port}
            kafka = servers.InMemoryKafka(Settings.model_validate(given))
            click.echo(f"kafka: {broker}")
            async with served_worker(kafka) as (worker, url):
                click.echo(f"dashboard: {url}")
                click.echo("Starting. The first run also compiles the engines. Ctrl-C ends it.")
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(worker.run())
                    tasks.create_task(feed.feed(kafka, worker))
                    try:
                        await feed.narrate(worker, click.echo)
                    finally:
                        logging.disable()  # Ctrl-C ends Redis too, which is no news

    start_logging("text", logging.WARNING)
    run_until_signalled(show())
