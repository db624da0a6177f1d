"""The options of the commands that run the graph engine on files."""

from typing import TYPE_CHECKING, Any

import click

from tidewalk.cli import file_options as shared

if TYPE_CHECKING:
    from tidewalk.graph.options import GraphOptions

engine_flags = shared.options(
    click.option(
        "--directed/--no-directed",
        default=None,
        help="Walks follow edges from source to target only.  [default: if the file says so]",
    ),
    click.option(
        "--kinds",
        metavar="SOURCE,TARGET",
        help="The kinds of an edge's ends. With user,item, ids become user:7 and item:7. "
        "A file that is plainly two-sided gets kinds, unless this is none.",
    ),
    shared.weights_option,
    click.option(
        "--default-op",
        type=click.Choice(["add", "increment"]),
        help="The op of a row that has none; increment adds up repeated edges.",
    ),
    click.option(
        "--expire-after",
        type=shared.duration,
        metavar="DURATION",
        help="Delete an edge that has had no event for this long.",
    ),
    click.option(
        "--half-life",
        type=shared.duration,
        metavar="DURATION",
        help="What an event adds to a weight halves in this time.",
    ),
    click.option("--dimensions", type=int, help="Length of a vector."),
    click.option("--walks-per-node", type=int, help="Walks that start at each node."),
    click.option("--walk-length", type=int, help="Nodes in a walk."),
    click.option("--window", type=int, help="Steps within which nodes count as related."),
    click.option("-p", "--p", type=float, help="node2vec's return bias."),
    click.option("-q", "--q", type=float, help="node2vec's in-out bias."),
    click.option(
        "--threads", type=int, help="Training threads. Only 1 gives the same vectors twice."
    ),
    click.option("--seed", type=int, help="Seed of the walks and of training."),
    click.option(
        "--warm-start", type=shared.INPUT, help="A word2vec file of vectors to start from."
    ),
    shared.set_option,
)


def graph_options(weights: str, others: tuple[str, ...], **flags: Any) -> "GraphOptions":
    """Build the engine's options from the values of `engine_flags`."""
    from tidewalk.graph.options import GraphOptions

    none = {"kinds": None} if flags["kinds"] == "none" else {}
    flags |= none | {"weighted": weights != "ignore"}
    # The copy records that the user chose no kinds, so that a file's marks give it none.
    return shared.engine_options(GraphOptions, others, **flags).model_copy(update=none)
