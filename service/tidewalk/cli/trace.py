"""`tidewalk trace`: who could have been reached from a node, along contacts in time order."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say

if TYPE_CHECKING:
    import polars as pl

    from tidewalk.files.read.reader import Reader

SHOWN = 20


@click.command()
@shared.files_argument
@click.option("--from", "--node", "node", required=True, metavar="ID", help="Where it starts.")
@click.option(
    "--since",
    metavar="TIME",
    help="When it starts: ISO 8601 or epoch.  [default: the first contact]",
)
@shared.slot_option
@click.option("--out", type=shared.OUTPUT, help="A .csv or .parquet file for the whole table.")
@shared.with_reader
def trace(
    files: tuple[Path, ...],
    reader: "Reader",
    node: str,
    since: str | None,
    slot: float | None,
    out: Path | None,
) -> None:
    """List who could have been reached from a node, in contact lists (a,b,start,end)."""
    from tidewalk.files.progress import with_progress
    from tidewalk.files.read.contact_lists import ContactList
    from tidewalk.files.read.times import CALENDAR_FROM, parse_time
    from tidewalk.files.sweeping import trace_batches
    from tidewalk.files.write.outputs import Outputs
    from tidewalk.files.write.tables import CsvFile, ParquetFile

    if out and out.suffix.lower() not in (".csv", ".parquet"):
        raise click.BadParameter(f"{out} does not end in .csv or .parquet", param_hint="--out")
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
        reached = trace_batches(with_progress("tracing", contacts, len(contacts)), node, began)
        if draft:
            kind = ParquetFile if draft.suffix.lower() == ".parquet" else CsvFile
            with kind(draft, reached.columns) as table:
                table.write(reached)
        if reader.rejects:
            reader.rejects.write(outputs.draft(rejected))
    say(f"{len(reached):,} could have been reached from {node}")
    _show(reached.head(SHOWN) if out else reached)
    say(reader.rejects.summary(rejected))
    if out:
        say(outputs.summary())


def _show(reached: "pl.DataFrame") -> None:
    import polars as pl

    from tidewalk.files.read.times import CALENDAR_FROM
    from tidewalk.files.write.times import as_text

    times = reached["time"]
    times = as_text(times) if (times > CALENDAR_FROM).all() else times.round(3)
    table = reached.with_columns(times).cast(pl.String).fill_null("")
    rows = [table.columns, *table.rows()] if len(table) else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
