"""`tidewalk contacts`: runs the space engine on files of pings."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.errors import InputError
from tidewalk.files.words import counted

if TYPE_CHECKING:
    from tidewalk.files.read.pings import Pings
    from tidewalk.files.read.reader import Reader
    from tidewalk.files.read.rejects import Rejects
    from tidewalk.space.options import SpaceOptions
    from tidewalk.space.tables import Results

GAP_WITHOUT_TRACKS = 60.0
_NOTES = {
    "duplicates": "pings left out for repeating an id and time",
    "too_fast": "spans faster than max_speed, taken as gaps",
}


@click.command()
@shared.files_argument
@click.option("--radius", required=True, type=float, metavar="METRES", help="The contact distance.")
@click.option(
    "--max-gap",
    type=float,
    metavar="SECONDS",
    help="An object silent for longer is absent.  [default: 3 times the 90th-percentile gap]",
)
@click.option(
    "--motion",
    type=click.Choice(["linear", "hold"]),
    help="Between pings an object moves straight on, or stays put.  [default: linear]",
)
@shared.table_options
@click.option("--geojson", is_flag=True, help="Also write each contact as a point where it starts.")
@shared.set_option
@shared.ping_options
@shared.with_reader
def contacts(
    files: tuple[Path, ...],
    reader: "Reader",
    out: Path,
    suffix: str,
    report: str | None,
    geojson: bool,
    others: tuple[str, ...],
    **flags: Any,
) -> None:
    """Find contacts, degrees, triangles and components in files of pings."""
    from tidewalk.files.read.pings import Pings
    from tidewalk.files.write.network_tables import NetworkFiles
    from tidewalk.files.write.outputs import Outputs

    options = _options(others, flags, GAP_WITHOUT_TRACKS)  # checked before the long read
    with (
        Outputs(files) as outputs,
        NetworkFiles(outputs, out, suffix, triangles=options.triangles, geojson=geojson) as tables,
    ):
        page = shared.draft_report(outputs, report, out)
        rejected = outputs.draft(out / "rejected.csv")
        pings = Pings(files, reader)
        if geojson and "lat" not in pings.axes:
            raise InputError("GeoJSON needs latitude and longitude, and these pings have x and y")
        if flags["max_gap"] is None and not any(item.startswith("max_gap=") for item in others):
            options = _options(others, flags, _default_gap(pings))
        results = _results(pings, options, reader.rejects)
        tables.write(_reported(results, page, files, pings, options) if page else results)
        reader.rejects.write(rejected)
    say(f"{counted(len(pings), 'ping')} gave {tables.summary()}")
    say(reader.rejects.summary(out / "rejected.csv"))
    say(outputs.summary())


def _options(others: tuple[str, ...], flags: dict[str, Any], default_gap: float) -> "SpaceOptions":
    from tidewalk.space.options import SpaceOptions

    gap = default_gap if flags["max_gap"] is None else flags["max_gap"]
    whole_files = {"max_gap": gap, "lateness": math.inf, "history": 0}
    return shared.engine_options(SpaceOptions, others, **flags | whole_files)


def _default_gap(pings: "Pings") -> float:
    usual = pings.usual_gap()
    if usual is None:
        say(f"max gap: {GAP_WITHOUT_TRACKS:g} s, as no object has pings at two different times")
        return GAP_WITHOUT_TRACKS
    gap = round(3 * usual, 3)
    say(f"max gap: {gap:.12g} s, three times the 90th-percentile gap; --max-gap sets another")
    return gap


def _results(pings: "Pings", options: "SpaceOptions", rejects: "Rejects") -> Iterator["Results"]:
    from tidewalk.files.progress import with_progress
    from tidewalk.space.network import ProximityNetwork

    space = ProximityNetwork(**options.model_dump())
    for batch in with_progress("finding contacts", pings, len(pings)):
        results = space.push(batch)
        rejects.add_refused(batch, *(column.tolist() for column in results.rejected.values()))
        yield from (results, space.advance(batch["time"][-1]))
    yield space.finish()
    for name, meaning in _NOTES.items():
        if count := space.stats()[name]:
            say(f"{meaning}: {count:,.0f}")
    if advice := space.advice():
        say(f"warning: {advice}")


def _reported(
    results: Iterator["Results"],
    page: Path,
    files: tuple[Path, ...],
    pings: "Pings",
    options: "SpaceOptions",
) -> Iterator["Results"]:
    """Passes the results on, and writes the report when they end."""
    from tidewalk.files.report.network import NetworkReport

    held = options.max_gap if options.motion == "hold" else 0
    first, last = pings.period()
    report = NetworkReport(first, last + held, pings.axes)
    for batch in pings:
        report.add_pings(batch)
    yield from report.watching(results)
    facts = [
        f"{len(pings):,} pings",
        f"radius {options.radius:,.12g} m",
        f"max gap {options.max_gap:,.12g} s",
        f"{options.motion} motion",
    ]
    report.write(page, list(files), facts, options.radius)
