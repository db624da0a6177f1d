"""`tidewalk embed`: runs the graph engine on files of edges."""

from typing import TYPE_CHECKING, Any

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.cli.graph_options import engine_flags, graph_options
from tidewalk.files.locations import Location
from tidewalk.files.words import counted

if TYPE_CHECKING:
    from tidewalk.files.read.reader import Reader
    from tidewalk.graph.evolving import EvolvingGraph


@click.command()
@shared.files_argument
@click.option(
    "--changes",
    multiple=True,
    type=shared.INPUT,
    help="Changes to apply afterwards, with a refresh after each such file.",
)
@click.option(
    "--out",
    required=True,
    type=shared.OUTPUT,
    help="The vectors: word2vec text, or binary if named .bin, or .parquet.",
)
@shared.report_option
@click.option(
    "--every",
    type=shared.period,
    metavar="PERIOD",
    help="Write the vectors as of the end of each such period, such as 30d or 1mo. Needs Parquet.",
)
@engine_flags
@shared.with_reader
def embed(
    files: tuple[Location, ...],
    reader: "Reader",
    changes: tuple[Location, ...],
    out: Location,
    report: str | None,
    every: float | str | None,
    **flags: Any,
) -> None:
    """Learn a vector for each node from files of edges."""
    from tidewalk.files.learning import Learner
    from tidewalk.files.read.edges import Edges
    from tidewalk.files.write.outputs import Outputs
    from tidewalk.files.write.vectors import check_vector_path
    from tidewalk.space.pairs.windows import Windows

    check_vector_path(out, as_of=bool(every))
    if every and changes:
        raise click.UsageError("--every puts all rows in time order; list --changes as inputs")
    options, weights = graph_options(**flags), flags["weights"]
    with Outputs([*files, *changes]) as outputs:
        draft, page = outputs.draft(out), shared.draft_report(outputs, report, out.parent)
        needs_times = bool(every) or options.uses_time
        first = Edges(files, reader, weights, options, needs_times, adapts=True)
        options = first.options
        stages = [
            first,
            *(Edges([path], reader, weights, options, needs_times) for path in changes),
        ]
        for edges in stages:
            edges.tell_of_doubts()
        learner = Learner(options, reader.rejects, reader.tell)
        if every:
            count = learner.write_snapshots(
                stages[0], Windows(every, reader.options.time_zone), draft
            )
        else:
            count = learner.write_vectors(stages, draft)
        if reader.rejects:
            reader.rejects.write(outputs.draft(out.parent / "rejected.csv"))
        graph = learner.graph
        if page:
            from tidewalk.files.report.embedding import write_embedding_report

            notes = shared.report_notes(reader)
            write_embedding_report(page, [*files, *changes], graph, _facts(graph), notes)
    say(
        f"{graph.node_count:,} nodes and {counted(graph.edge_count, 'edge')} gave {count:,} vectors"
    )
    say(f"their model is {graph.model}; vectors of another run are not comparable with them")
    say(reader.rejects.summary(out.parent / "rejected.csv"))
    say(outputs.summary())


def _facts(graph: "EvolvingGraph") -> list[str]:
    options = graph.options
    return [
        "directed" if options.directed else "undirected",
        f"{options.walks_per_node} walks of {options.walk_length} from each node",
        f"window {options.window}",
        f"p {options.p:g}, q {options.q:g}",
        f"model {graph.model}",
    ]
