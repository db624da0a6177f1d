"""`tidewalk contacts`: runs the space engine on files of pings."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.core.text import printable
from tidewalk.errors import InputError
from tidewalk.files.locations import Location
from tidewalk.files.words import counted

if TYPE_CHECKING:
    from tidewalk.files.joining import Recording
    from tidewalk.files.read.reader import Reader
    from tidewalk.files.read.rhythms import Rhythms
    from tidewalk.space.options import SpaceOptions
    from tidewalk.space.tables import Results

GAP_WITHOUT_TRACKS = 60.0

_rule_options = shared.options(
    *(
        click.option(
            f"--{name}",
            multiple=True,
            metavar="LIST",
            callback=lambda _context, _option, lists: ",".join(lists) or None,
            help=f"Objects can meet only while each of these columns {verb}.",
        )
        for name, verb in (("same", "is equal"), ("different", "differs"))
    ),
    click.option(
        "--where",
        multiple=True,
        metavar="SQL",
        callback=lambda _context, _option, conditions: _all_of(conditions),
        help="A ping counts only if its columns meet this, as in \"sog < 2 AND type <> 'AtoN'\".",
    ),
    *(
        click.option(
            f"--{name}",
            multiple=True,
            type=shared.COPIED,
            metavar="GEOJSON",
            callback=lambda _context, _option, files: files or None,
            help=f"A ping counts only {side} these polygons.",
        )
        for name, side in (("include", "inside"), ("exclude", "outside"))
    ),
)

space_flags = shared.options(
    click.option(
        "--max-gap",
        type=shared.duration,
        metavar="DURATION",
        help="An object silent for longer is absent.  [default: 3 times the 90th-percentile gap, "
        "or the usual gap of the slowest object with a steady rhythm]",
    ),
    click.option(
        "--motion",
        type=click.Choice(["linear", "hold"]),
        help="Between pings an object moves straight on, or stays put.  [default: linear]",
    ),
    _rule_options,
    click.option(
        "--details",
        is_flag=True,
        help="Give each contact its place, closest approach and cause of end.",
    ),
)

_cluster_options = shared.options(
    click.option(
        "--workers",
        type=click.IntRange(1),
        metavar="N",
        help="Read and join in so many processes, with Dask.",
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Read and join on the workers of this Dask cluster."
    ),
    click.option(
        "--scratch",
        type=shared.FOLDER,
        help="A folder or URL that all workers reach, for their temporary data.  "
        "[default: --out with --scheduler, or else the temporary folder]",
    ),
)


def _all_of(conditions: tuple[str, ...]) -> str | None:
    if len(conditions) < 2:
        return next(iter(conditions), None)
    return " AND ".join(f"({condition})" for condition in conditions)


@click.command(short_help="Find contacts and components in files of pings.")
@shared.files_argument
@click.option("--radius", required=True, type=float, metavar="METRES", help="The contact distance.")
@space_flags
@shared.summary_options
@shared.table_options
@click.option("--geojson", is_flag=True, help="Also write contacts and encounters as points.")
@_cluster_options
@shared.set_option
@shared.ping_options
@shared.with_reader
def contacts(
    files: tuple[Location, ...],
    reader: "Reader",
    out: Location,
    suffix: str,
    report: str | None,
    geojson: bool,
    graphml: bool,
    workers: int | None,
    scheduler: str | None,
    scratch: "Location | None",
    others: tuple[str, ...],
    **flags: Any,
) -> None:
    """Find contacts, encounters, degrees, triangles and components in files of pings."""
    from tidewalk.core.allocator import keep_freed_memory
    from tidewalk.files.joining import OwnRecording
    from tidewalk.files.write.network_tables import NetworkFiles
    from tidewalk.files.write.outputs import Outputs

    if workers and scheduler is not None:
        raise click.UsageError("--workers starts a cluster and --scheduler names one; give either")
    if scheduler == "":
        raise click.BadParameter("it is empty", param_hint="--scheduler")
    if scratch and not (workers or scheduler):
        raise click.UsageError("--scratch is for --workers and --scheduler; otherwise set TMPDIR")
    keep_freed_memory(has_threads=True)
    flags["time_zone"] = reader.options.time_zone
    options = _options(others, flags, GAP_WITHOUT_TRACKS)  # checked before the long read
    with Outputs(files) as outputs, ExitStack() as cluster:
        tables = NetworkFiles(outputs, out, suffix, options, geojson=geojson, graphml=graphml)
        page = shared.draft_report(outputs, report, out)
        rejected = outputs.draft(out / "rejected.csv")
        pings: Recording
        if workers or scheduler:
            from tidewalk.files.archive.recording import open_archive

            archive = open_archive(
                files,
                reader,
                options,
                workers=workers,
                scheduler=scheduler,
                scratch=scratch or (out if scheduler else None),
                sampled=bool(page),
            )
            pings = cluster.enter_context(archive)
        else:
            pings = OwnRecording(files, reader, options.further_attributes)
        if geojson and "lat" not in pings.axes:
            raise InputError("GeoJSON needs latitude and longitude, and these pings have x and y")
        if flags["max_gap"] is None and not any(item.startswith("max_gap=") for item in others):
            options = _options(others, flags, default_gap(pings.rhythms()))
        results = pings.results(options)
        tables.write(_reported(results, page, files, pings, options, reader) if page else results)
        reader.rejects.write(rejected)
    say(f"{counted(len(pings), 'ping')} gave {tables.summary()}")
    say(reader.rejects.summary(out / "rejected.csv"))
    say(outputs.summary())


def _options(others: tuple[str, ...], flags: dict[str, Any], usual_gap: float) -> "SpaceOptions":
    from tidewalk.space.options import SpaceOptions

    gap = usual_gap if flags["max_gap"] is None else flags["max_gap"]
    whole_files = {"max_gap": gap, "lateness": math.inf, "history": 0}
    return shared.engine_options(SpaceOptions, others, **flags | whole_files)


def default_gap(rhythms: "Rhythms") -> float:
    usual = rhythms.usual_gap()
    if usual is None:
        say(f"max gap: {GAP_WITHOUT_TRACKS:g} s, as no object has pings at two different times")
        return GAP_WITHOUT_TRACKS
    basis = "the 90th-percentile gap"
    # Up to this rhythm, an object may miss a ping and still be followed.
    if (slowest := rhythms.slowest_steady()) and slowest[1] > 1.5 * usual:
        usual = slowest[1]
        basis = f"the usual gap of {printable(slowest[0])}, the slowest with a steady rhythm"
    gap = round(3 * usual, 3)
    say(f"max gap: {gap:.12g} s, three times {basis}; --max-gap sets another")
    return gap


def _rules_in_words(options: "SpaceOptions") -> list[str]:
    rules = {
        f"same {', '.join(options.same)}": options.same,
        f"different {', '.join(options.different)}": options.different,
        f"where {options.where}": options.where,
        "inside a zone": options.include,
        "outside a zone": options.exclude,
    }
    return [words for words, given in rules.items() if given]


def _reported(
    results: Iterator["Results"],
    page: Path,
    files: tuple[Location, ...],
    pings: "Recording",
    options: "SpaceOptions",
    reader: "Reader",
) -> Iterator["Results"]:
    """Passes the results on, and writes the report when they end."""
    from tidewalk.files.report.network import NetworkReport

    held = options.max_gap if options.motion == "hold" else 0
    sample = pings.sample()
    first, last = sample.period()
    report = NetworkReport(first, last + held, options, pings.axes, sample)
    yield from report.watching(results)
    facts = [
        f"{len(pings):,} pings",
        f"radius {options.radius:,.12g} m",
        f"max gap {options.max_gap:,.12g} s",
        f"{options.motion} motion",
        *_rules_in_words(options),
    ]
    report.write(page, list(files), facts, shared.report_notes(reader), options.radius)
