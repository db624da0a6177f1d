"""`tidewalk sweep`: the space engine's tables from a list of contacts."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.files.words import counted

if TYPE_CHECKING:
    from tidewalk.files.reader import Reader
    from tidewalk.space.tables import Results


@click.command()
@shared.files_argument
@shared.slot_option
@shared.table_options
@shared.with_reader
def sweep(
    files: tuple[Path, ...],
    reader: "Reader",
    slot: float | None,
    out: Path,
    suffix: str,
    triangles: bool,
    report: str | None,
) -> None:
    """Find degrees, triangles and components in contact lists (a,b,start,end)."""
    from tidewalk.files.contact_lists import read_contacts
    from tidewalk.files.network import NetworkFiles
    from tidewalk.files.outputs import Outputs
    from tidewalk.files.progress import progress
    from tidewalk.space.contact_list import sweep_contacts

    with (
        Outputs(files) as outputs,
        NetworkFiles(outputs, out, suffix, triangles=triangles) as tables,
    ):
        page = shared.draft_report(outputs, report, out)
        rejected = outputs.draft(out / "rejected.csv")
        rows = read_contacts(files, reader, slot)
        with progress("sweeping"):
            start, end = rows["start"].to_numpy(), rows["end"].to_numpy()
            results = sweep_contacts(rows["a"], rows["b"], start, end, triangles=triangles)
            tables.write([results])
        reader.rejects.write(rejected)
        if page:
            _report(page, files, results, [f"slots of {slot:g} s"] if slot else [])
    say(f"{counted(len(rows), 'row')} gave {tables.summary()}")
    say(reader.rejects.summary(out / "rejected.csv"))
    say(outputs.summary())


def _report(page: Path, files: tuple[Path, ...], results: "Results", facts: list[str]) -> None:
    from tidewalk.files.report.network import NetworkReport

    report = NetworkReport(results.contacts["start"].min(), results.contacts["end"].max())
    report.add(results)
    report.write(page, list(files), facts)
