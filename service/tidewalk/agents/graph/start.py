"""Reads the graph that a network starts from, out of a file of edges or a saved graph."""

import logging
from functools import partial
from pathlib import Path

from tidewalk.core.state import load_state
from tidewalk.errors import InputError, TidewalkError
from tidewalk.graph.evolving import EvolvingGraph
from tidewalk.graph.options import GraphOptions
from tidewalk.settings.networks import GraphSettings

log = logging.getLogger(__name__)


def starting_graph(name: str, network: GraphSettings) -> EvolvingGraph:
    """Read `start_from`. Raises InputError, with the remedy, if that cannot be done."""
    path = network.start_from
    assert path
    try:
        if not path.is_file():
            raise InputError(f"this worker has no file {path}")
        graph = (_saved_graph if path.suffix == ".npz" else _graph_of_edges)(name, path, network)
    except (TidewalkError, OSError) as error:
        raise InputError(
            f"{name} cannot start from its file: {error}; "
            "put that right or remove start_from, and restart the worker"
        ) from None
    nodes, edges = f"{graph.node_count:,}", f"{graph.edge_count:,}"
    log.info("%s: starts from %s, with %s nodes and %s edges", name, path, nodes, edges)
    return graph


def _saved_graph(name: str, path: Path, network: GraphSettings) -> EvolvingGraph:
    """The fixed options that the settings leave out are the saved graph's, and no others."""
    state, unset = load_state(path), GraphOptions.FIXED - network.model_fields_set
    options = network.model_dump(include=GraphOptions.model_fields.keys() - unset)
    graph = EvolvingGraph.from_state(state, **options)
    for option in ("expire_after", "half_life"):
        if state.meta["options"].get(option) and not options[option]:
            log.warning("%s: %s was saved with %s, which the settings lack", name, path, option)
    return graph


def _graph_of_edges(name: str, path: Path, network: GraphSettings) -> EvolvingGraph:
    # A worker otherwise starts without polars.
    import polars as pl

    from tidewalk.files.learning import apply_batch
    from tidewalk.files.read.edges import Edges
    from tidewalk.files.read.options import ReadOptions
    from tidewalk.files.read.reader import Reader

    graph = EvolvingGraph(**network.model_dump(include=set(GraphOptions.model_fields)))
    reader = Reader(ReadOptions(), partial(log.info, "%s: %s", name))
    names = {str(field): column for field, column in network.fields.items()}
    edges = Edges([path], reader, options=graph.options, also_called=names)
    for batch in edges:
        dated = batch if edges.timed else batch.with_columns(time=pl.lit(None, pl.Float64))
        apply_batch(graph, dated, reader.rejects)
    for reason, count in reader.rejects.reasons.items():
        example = reader.rejects.example(reason, file=0)
        log.warning("%s: %s has %s unusable rows like %s", name, path, f"{count:,}", example)
    return graph
