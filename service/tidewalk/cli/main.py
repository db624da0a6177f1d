"""The entry point: finds a command by name, and turns known errors into one line."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from tidewalk.errors import TidewalkError

COMMANDS = (
    *("demo", "serve", "replay", "tail", "status", "reset", "skip"),
    *("embed", "evaluate", "contacts", "sweep", "trace"),
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"tidewalk.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has seen enough
        except (TidewalkError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tidewalk")
def main() -> None:
    """Live embeddings and exact proximity networks, from Kafka topics or from files."""
    # Imports and batches make many objects and few cycles, so collecting often only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
