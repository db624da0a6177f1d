"""`tidewalk sweep`: computes the space engine's tables from a list of contacts."""

from typing import TYPE_CHECKING, Any

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.files.locations import Location
from tidewalk.files.words import counted

if TYPE_CHECKING:
    from tidewalk.files.read.reader import Reader


@click.command(short_help="Find encounters and components in contact lists.")
@shared.files_argument
@shared.slot_option
@shared.summary_options
@shared.table_options
@shared.with_reader
def sweep(
    files: tuple[Location, ...],
    reader: "Reader",
    slot: float | None,
    out: Location,
    suffix: str,
    report: str | None,
    graphml: bool,
    **flags: Any,
) -> None:
    """Find encounters, degrees, triangles and components in contact lists (a,b,start,end)."""
    from tidewalk.files.progress import with_progress
    from tidewalk.files.read.contact_lists import ContactList
    from tidewalk.files.sweeping import sweep_batches
    from tidewalk.files.write.network_tables import NetworkFiles
    from tidewalk.files.write.outputs import Outputs
    from tidewalk.space.contact_list import ContactSweep

    engine = ContactSweep(**flags, time_zone=reader.options.time_zone)
    with Outputs(files) as outputs:
        tables = NetworkFiles(outputs, out, suffix, engine.options, graphml=graphml)
        page = shared.draft_report(outputs, report, out)
        rejected = outputs.draft(out / "rejected.csv")
        rows = ContactList(files, reader, slot)
        results = sweep_batches(with_progress("sweeping", rows, len(rows)), engine)
        if page:
            from tidewalk.files.report.network import NetworkReport

            shown = NetworkReport(rows.first, rows.last, engine.options)
            tables.write(shown.watching(results))
            facts = [f"slots of {slot:g} s"] if slot else []
            shown.write(page, list(files), facts, shared.report_notes(reader))
        else:
            tables.write(results)
        reader.rejects.write(rejected)
    say(f"{counted(len(rows), 'row')} gave {tables.summary()}")
    say(reader.rejects.summary(out / "rejected.csv"))
    say(outputs.summary())
