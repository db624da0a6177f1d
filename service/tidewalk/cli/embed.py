"""`tidewalk embed`: runs the graph engine on files of edges."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.errors import InputError
from tidewalk.files.words import counted

if TYPE_CHECKING:
    from tidewalk.files.read.edges import Edges
    from tidewalk.files.read.reader import Reader
    from tidewalk.files.read.rejects import Rejects
    from tidewalk.graph.evolving import EvolvingGraph
    from tidewalk.graph.options import GraphOptions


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
@click.option("--directed", is_flag=True, help="Walks follow edges from source to target only.")
@shared.weights_option
@click.option("--dimensions", type=int, help="Length of a vector.")
@click.option("--walks-per-node", type=int, help="Walks that start at each node.")
@click.option("--walk-length", type=int, help="Nodes in a walk.")
@click.option("--window", type=int, help="Steps within which nodes count as related.")
@click.option("-p", "--p", type=float, help="node2vec's return bias.")
@click.option("-q", "--q", type=float, help="node2vec's in-out bias.")
@click.option("--threads", type=int, help="Training threads. Only 1 gives the same vectors twice.")
@click.option("--seed", type=int, help="Seed of the walks and of training.")
@click.option("--warm-start", type=shared.INPUT, help="A word2vec file of vectors to start from.")
@shared.set_option
@shared.with_reader
def embed(
    files: tuple[Path, ...],
    reader: "Reader",
    changes: tuple[Path, ...],
    out: Path,
    report: str | None,
    weights: str,
    others: tuple[str, ...],
    **flags: Any,
) -> None:
    """Learn a vector for each node from files of edges."""
    from tidewalk.files.read.edges import Edges
    from tidewalk.files.write.outputs import Outputs
    from tidewalk.files.write.vectors import check_vector_path
    from tidewalk.graph.evolving import EvolvingGraph
    from tidewalk.graph.options import GraphOptions

    check_vector_path(out)
    options = shared.engine_options(GraphOptions, others, weighted=weights != "ignore", **flags)
    weights = weights if options.weighted else "ignore"
    with Outputs([*files, *changes]) as outputs:
        draft, page = outputs.draft(out), shared.draft_report(outputs, report, out.parent)
        stages = [Edges(paths, reader, weights) for paths in (files, *([path] for path in changes))]
        graph = EvolvingGraph(**options.model_dump())
        for edges in stages:
            _learn(graph, edges, reader.rejects, draft)
        count = _write(graph, draft)
        if reader.rejects:
            reader.rejects.write(outputs.draft(out.parent / "rejected.csv"))
        if page:
            from tidewalk.files.report.embedding import write_embedding_report

            write_embedding_report(page, [*files, *changes], graph, _facts(options))
    say(
        f"{graph.node_count:,} nodes and {counted(graph.edge_count, 'edge')} gave {count:,} vectors"
    )
    say(reader.rejects.summary(out.parent / "rejected.csv"))
    say(outputs.summary())


def _learn(graph: "EvolvingGraph", edges: "Edges", rejects: "Rejects", out: Path) -> None:
    import polars as pl

    from tidewalk.files.progress import progress
    from tidewalk.files.read.edges import as_changes
    from tidewalk.files.write.vectors import vector_keys

    if edges.loops:
        say(f"edges from a node to itself, which walks do not follow: {edges.loops:,}")
    for batch in edges:
        refused = graph.apply_changes(as_changes(batch))
        rejects.add_refused(batch, [row for row, _ in refused], [reason for _, reason in refused])
    vector_keys(pl.Series(graph.nodes().tolist()), out)  # refuses before the long part
    with progress("training"):
        graph.refresh()


def _write(graph: "EvolvingGraph", out: Path) -> int:
    import polars as pl

    from tidewalk.files.write.vectors import vector_keys, write_vectors

    nodes, vectors = graph.vector_table()
    if not len(nodes):
        raise InputError("there are no edges between two different nodes, and so no vectors")
    ids = pl.Series(nodes.tolist())
    keys = vector_keys(ids, out)
    if not keys.equals(ids):
        say("spaces in ids are written as _, since word2vec files allow none; Parquet keeps them")
    write_vectors(out, keys, vectors)
    return len(keys)


def _facts(options: "GraphOptions") -> list[str]:
    return [
        "directed" if options.directed else "undirected",
        f"{options.walks_per_node} walks of {options.walk_length} from each node",
        f"window {options.window}",
        f"p {options.p:g}, q {options.q:g}",
    ]
