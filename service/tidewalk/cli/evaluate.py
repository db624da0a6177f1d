"""`tidewalk evaluate`: measures on files of edges how well `likely_links` foresees new ones."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.cli.graph_options import engine_flags, graph_options
from tidewalk.errors import InputError
from tidewalk.files.locations import Location

if TYPE_CHECKING:
    from tidewalk.files.read.reader import Reader
    from tidewalk.graph.evaluation import Evaluation, Split


@click.command(short_help="Measure how often likely links come true.")
@shared.files_argument
@click.option(
    "--split",
    type=click.Choice(["time", "source", "random"]),
    default="time",
    help="What is held out: time (the default) the last 30% of the rows, in ten parts; "
    "source the last 20% of each source's rows; random is as time, after a shuffle.",
)
@click.option(
    "--count", type=click.IntRange(1), default=10, show_default=True, help="Suggestions a query."
)
@engine_flags
@shared.with_reader
def evaluate(
    files: tuple[Location, ...], reader: "Reader", split: "Split", count: int, **flags: Any
) -> None:
    """Measure how often likely links come true, beside simple rankings."""
    import polars as pl

    from tidewalk.files.progress import progress
    from tidewalk.files.read.edges import Edges, as_changes
    from tidewalk.files.write.outputs import Outputs
    from tidewalk.graph import evaluation

    options, rejected = graph_options(**flags), Path("rejected.csv")
    if split == "random" and options.uses_time:
        raise click.UsageError("--split random mixes up the times that expiry and fading need")
    edges = Edges(files, reader, flags["weights"], options, options.uses_time, adapts=True)
    if not len(edges):
        raise InputError("there are no edges")
    if not edges.timed and split != "random":
        say(
            "there are no times, so later rows count as later; if they are not, give --split random"
        )
    edges.tell_of_doubts()
    rows = pl.concat(edges)
    with progress("evaluating") as report:
        result = evaluation.evaluate(as_changes(rows), edges.options, split, count, report=report)
    reasons = dict(result.refused)
    reader.rejects.add_refused(rows, list(reasons), list(reasons.values()))
    if reader.rejects:
        with Outputs(files) as outputs:
            reader.rejects.write(outputs.draft(rejected))
    say(_table(result, count))
    say(reader.rejects.summary(rejected))


def _table(result: "Evaluation", count: int) -> str:
    from tidewalk.graph.evaluation import OURS

    lines = [f"of {result.queries:,} queries, those with a new link among {count} suggestions:"]
    for ranking, hits in result.hits.items():
        share = hits / result.queries
        error = math.sqrt(share * (1 - share) / result.queries)
        lines.append(f"  {ranking:<18} {share:6.1%} ± {100 * error:.1f}")
    if best := max(hits for ranking, hits in result.hits.items() if ranking != OURS):
        lines.append(f"{OURS} is {result.hits[OURS] / best:.2f}× the best of the others")
    return "\n".join(lines)
