"""`tidewalk trace`: who could have been reached from a node, along contacts in time order."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.files.locations import Location

if TYPE_CHECKING:
    import polars as pl

    from tidewalk.files.read.reader import Reader
    from tidewalk.space.window import Window

SHOWN = 20
_LAST_DATE = 2.5e11  # a later end stands for "still open"


@click.command(short_help="List who could have been reached from a node.")
@shared.files_argument
@click.option("--from", "--node", "node", required=True, metavar="ID", help="Where it starts.")
@click.option(
    "--since",
    metavar="TIME",
    help="When it starts: ISO 8601 or epoch.  [default: the first contact]",
)
@click.option(
    "--min-exposure",
    metavar="DURATION",
    help="The time that a node must spend with one carrier to be reached, in all.",
)
@click.option(
    "--delay", metavar="DURATION", help="The time before a node that was reached passes it on."
)
@click.option("--max-hops", type=int, metavar="N", help="The most hops that a chain may have.")
@shared.slot_option
@click.option("--out", type=shared.OUTPUT, help="A .csv or .parquet file for the whole table.")
@shared.with_reader
def trace(
    files: tuple[Location, ...],
    reader: "Reader",
    node: str,
    since: str | None,
    slot: float | None,
    out: "Location | None",
    **limits: str | int | None,
) -> None:
    """List who could have been reached from a node, in contact lists (a,b,start,end)."""
    from tidewalk.files.progress import with_progress
    from tidewalk.files.read.contact_lists import ContactList
    from tidewalk.files.read.times import CALENDAR_FROM, parse_time
    from tidewalk.files.sweeping import trace_batches
    from tidewalk.files.write.outputs import Outputs
    from tidewalk.files.write.tables import CsvFile, ParquetFile
    from tidewalk.space.tracing import TraceOptions

    if out and out.suffix.lower() not in (".csv", ".parquet"):
        raise click.BadParameter(f"{out} does not end in .csv or .parquet", param_hint="--out")
    options = shared.engine_options(TraceOptions, (), **limits)
    began = None if since is None else parse_time(since, reader.options)
    rejected = (out.parent if out else Path()) / "rejected.csv"
    with Outputs(files) as outputs:
        draft = outputs.draft(out) if out else None
        contacts = ContactList(files, reader, slot)
        if began and began < CALENDAR_FROM < contacts.first:
            raise click.BadParameter(
                f"{since} would be epoch seconds, in the 1970s; give a date such as 2024-06-30",
                param_hint="--since",
            )
        batches = with_progress("tracing", contacts, len(contacts))
        found = trace_batches(batches, node, began, options)
        reached = found.to_polars()
        if draft:
            kind = ParquetFile if draft.suffix.lower() == ".parquet" else CsvFile
            with kind(draft, reached.columns) as table:
                table.write(reached)
        if reader.rejects:
            reader.rejects.write(outputs.draft(rejected))
    direct = (reached["direct_seconds"] > 0).sum()
    say(f"{len(reached):,} could have been reached from {node}, and {direct:,} of them met it")
    say(_covered(found.window))
    _show(reached.head(SHOWN) if out else reached)
    say(reader.rejects.summary(rejected))
    if out:
        say(outputs.summary())


def _covered(window: "Window") -> str:
    import polars as pl

    since, until = _readable(pl.Series([window.since, window.until]))
    if window.since >= window.until:
        return f"this covers no time at all: the last contact ends at {until}"
    return f"this covers the contacts from {since} to {until}"


def _readable(times: "pl.Series") -> "pl.Series":
    from tidewalk.files.read.times import CALENDAR_FROM
    from tidewalk.files.write.times import as_text

    return as_text(times) if times.is_between(CALENDAR_FROM, _LAST_DATE).all() else times.round(3)


def _show(reached: "pl.DataFrame") -> None:
    import polars as pl

    table = reached.with_columns(_readable(reached["time"]), pl.col("direct_seconds").round(3))
    table = table.cast(pl.String).fill_null("")
    rows = [table.columns, *table.rows()] if len(table) else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
