"""`tidewalk demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tidewalk.cli import file_options as shared
from tidewalk.cli.contacts import space_flags
from tidewalk.cli.file_options import say
from tidewalk.cli.graph_options import engine_flags
from tidewalk.cli.options import require_unix
from tidewalk.files.locations import Location

if TYPE_CHECKING:
    from tidewalk.demo.playing import Recording
    from tidewalk.files.read.reader import Reader


@click.command(short_help="Try the whole service, on simulated data or your files.")
@shared.optional_files_argument
@click.option("--http-port", metavar="PORT", default=0, help="By default any free port.")
@click.option("--map-tiles", metavar="URL", help="A base map's tiles, with {z}, {x} and {y}.")
@click.option("--map-attribution", metavar="TEXT", help="The credit to show on that map.")
@click.option("--map-max-zoom", type=int, metavar="Z", help="The highest zoom of its tiles.")
@shared.speed_option
@click.option("--radius", type=float, metavar="METRES", help="For pings: the contact distance.")
@space_flags
@shared.encounter_options
@shared.ping_options
@engine_flags
@shared.with_reader
def demo(files: tuple[Location, ...], reader: "Reader", **flags: Any) -> None:
    """Run the whole service on throwaway servers, with simulated networks or your own FILES.

    With --radius the files are pings, and take the options of `contacts`. Otherwise they are edges,
    and take those of `embed`. Unless --speed is given, files with times play for about two minutes.
    """
    require_unix()
    import asyncio
    import logging

    from tidewalk.cli.running import run_until_signalled, served_worker, start_logging
    from tidewalk.demo import compiling, feed, playing, servers
    from tidewalk.demo.simulation import NETWORKS
    from tidewalk.settings.worker import Settings

    context = click.get_current_context()
    served = {name: flags.pop(name) for name in flags.keys() & Settings.model_fields}
    chosen = shared.engine_options(Settings, (), **served).model_dump(exclude_unset=True)
    if not files:
        _refuse_flags({each.name for each in context.command.params} - served.keys(), "files")
        context.with_resource(compiling.compiling_the_fleet())
    recording = _read(files, reader, **flags) if files else None

    async def show() -> None:
        with servers.in_memory_broker() as broker, servers.throwaway_redis() as redis:
            networks = recording.settings if recording else NETWORKS
            given = chosen | networks | {"kafka": broker, "redis": redis}
            kafka = servers.InMemoryKafka(Settings.model_validate(given))
            say(f"kafka: {broker}")
            async with served_worker(kafka) as (worker, url):
                say(f"dashboard: {url}")
                say("Starting. The first run also compiles the engines. Ctrl-C ends it.")
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(worker.run())
                    tasks.create_task(
                        playing.play(kafka, worker, recording, say)
                        if recording
                        else feed.feed(kafka, worker)
                    )
                    try:
                        await feed.narrate(worker, say)
                    finally:
                        logging.disable()  # Ctrl-C ends Redis too, which is no news

    async def show_and_tidy_up() -> None:
        try:
            await show()
        finally:
            context.close()  # the process ends at once, and would leave temporary files

    start_logging("text", logging.WARNING)
    run_until_signalled(show_and_tidy_up())


def _read(
    files: tuple[Location, ...],
    reader: "Reader",
    speed: float | None,
    others: tuple[str, ...],
    **flags: Any,
) -> "Recording":
    import tempfile

    from tidewalk.cli.demo_files import graph_of, space_of
    from tidewalk.files.read.reader import Reader
    from tidewalk.space.options import SpaceOptions

    of_space = {name: flags.pop(name) for name in flags.keys() & SpaceOptions.model_fields}
    has_pings = of_space["radius"] is not None
    if has_pings:
        _refuse_flags(set(flags), "edges, and --radius for pings")
    else:
        _refuse_flags({*of_space, "id_from_name", "metres"}, "pings, which need --radius")
    temporary = tempfile.TemporaryDirectory(prefix="tidewalk-")
    folder = click.get_current_context().with_resource(temporary)
    reader, rejected = Reader(reader.options, say, folder), Path(folder, "rejected.csv")
    read, chosen = (space_of, of_space) if has_pings else (graph_of, flags)
    recording = read(files, reader, speed, others, chosen)
    reader.rejects.write(rejected)
    say(reader.rejects.summary(rejected))
    return recording


def _refuse_flags(names: set[str | None], purpose: str) -> None:
    context = click.get_current_context()
    for flag in (each for each in context.command.params if each.name in names):
        if context.get_parameter_source(str(flag.name)) == ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{flag.opts[-1]} is for {purpose}")
