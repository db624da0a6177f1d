"""Turns pairs, arrays, data frames, networkx graphs and events into `Changes`."""

import itertools
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from tidewalk.errors import InputError
from tidewalk.graph.arrays import Floats
from tidewalk.graph.changes import ABOUT_NODE, SETS_EDGE, Changes, Op, ops_by_name
from tidewalk.graph.options import GraphOptions
from tidewalk.input_rules.edges import DELETED_FLAG, OPS, UNDOING, is_set
from tidewalk.input_rules.ids import restored_ids
from tidewalk.input_rules.times import Seconds, to_instant, to_seconds

_END_COLUMNS = (("source", "target"), ("src", "dst"), ("from", "to"))
_NOT_ROWS = (str, bytes, Mapping, Set)


def edge_changes(
    op: Op, edges: Any, weights: Any, options: GraphOptions, times: Any = None
) -> Changes:
    """Make one change of each edge. `weights` and `times`, if given, replace those in `edges`."""
    if hasattr(edges, "adjacency"):
        if weights is not None:
            raise InputError("a networkx graph brings its weights in the edge attribute 'weight'")
        return _from_networkx(op, edges, options, times)
    if hasattr(edges, "columns"):
        source, target, own_weights = _edge_columns(columns := _by_name(edges), options)
        times = columns.get("time") if times is None else times
    elif isinstance(edges, np.ndarray):
        source, target, own_weights = _array_columns(edges)
    else:
        source, target, own_weights = _row_columns(edges)
    weights = _weight_column(own_weights if weights is None else weights, len(source), options)
    times = _time_column(times, len(source), options)
    return _changes(np.full(len(source), op, np.uint8), source, target, weights, times)


def node_changes(op: Op, nodes: Any) -> Changes:
    if np.isscalar(nodes):
        raise InputError(f"pass a list of nodes, such as [{nodes!r}]")
    ids = nodes if hasattr(nodes, "dtype") else list(nodes)
    return _changes(np.full(len(ids), op, np.uint8), ids, ids, np.full(len(ids), np.nan))


def event_changes(events: Any, options: GraphOptions) -> Changes:
    """Read mappings in the format of the `edges` topic, or a frame with such columns."""
    if hasattr(events, "columns"):
        flags = events[DELETED_FLAG].to_list() if DELETED_FLAG in events.columns else []
        return with_deletions(_frame_events(events, options), flags, options.default_op)
    known = ops_by_name(options.default_op)
    events = [events] if isinstance(events, Mapping) else list(events)
    rows = [_event_row(event, known) for event in events]
    codes, source, target, weights, times = ([row[column] for row in rows] for column in range(5))
    ops, weight = np.array(codes, np.uint8), _weight_column(weights, len(rows), options)
    changes = _changes(ops, source, target, weight, _time_column(times, len(rows), options))
    return with_deletions(
        changes, [event.get(DELETED_FLAG) for event in events], options.default_op
    )


def with_deletions(changes: Changes, flags: Sequence[Any], default_op: str) -> Changes:
    """Make each row about an edge whose `DELETED_FLAG` is set undo that edge."""
    if set(map(type, flags)) - {type(None)}:
        deleted = np.array(list(map(is_set, flags))) & SETS_EDGE[changes.op]
        changes.op[deleted] = Op[UNDOING[default_op].upper()]
    return changes


def _changes(
    ops: Any, source: Any, target: Any, weights: Floats, times: Floats | None = None
) -> Changes:
    return Changes(ops, restored_ids(source), restored_ids(target), weights, times)


def _frame_events(frame: Any, options: GraphOptions) -> Changes:
    """Read a frame. A row about a node names it in the column `node`, or else as its source."""
    columns, known = _by_name(frame), ops_by_name(options.default_op)
    if "op" not in columns:
        return edge_changes(known[None], frame, None, options)
    names = columns.pop("op")
    if hasattr(names, "isna"):  # pandas has several blanks of its own
        names = names.astype(object).where(~names.isna(), None)
    ops = np.array([_op(name, known) for name in names.to_list()], np.uint8)
    about_node, nodes = ABOUT_NODE[ops], columns.pop("node", None)
    if nodes is not None and about_node.all():
        return _changes(ops, nodes, nodes, np.full(len(ops), np.nan))
    source, target, weights = _edge_columns(columns, options)
    if about_node.any():
        nodes = np.array((source if nodes is None else nodes).to_list(), object)
        source, target = (
            np.where(about_node, nodes, np.array(end.to_list(), object)) for end in (source, target)
        )
    times = _time_column(columns.get("time"), len(ops), options)
    return _changes(ops, source, target, _weight_column(weights, len(ops), options), times)


def _op(name: Any, known: dict[str | None, Op]) -> Op:
    if isinstance(name, str | None) and name in known:
        return known[name]
    raise InputError(f"op is one of {', '.join(OPS)}, not {name!r}")


def _event_row(event: Any, known: dict[str | None, Op]) -> tuple[Op, Any, Any, Any, Any]:
    if not isinstance(event, Mapping):
        raise InputError(f"an event is a mapping such as {{'source': 1, 'target': 2}}: {event!r}")
    op = _op(event.get("op"), known)
    try:
        if op in (Op.ADD_NODE, Op.DELETE_NODE):
            return op, event["node"], event["node"], None, None
        return op, event["source"], event["target"], event.get("weight"), event.get("time")
    except KeyError as error:
        raise InputError(f"the event {event!r} lacks {error}") from None


def _weight_column(weights: Any, count: int, options: GraphOptions) -> Floats:
    """Return the weights as floats, with NaN where none was given."""
    if weights is None or not options.weighted:
        return np.full(count, np.nan)
    try:
        column = np.asarray(weights, np.float64)
        if not column.ndim:
            column = np.full(count, column)
        if column.shape != (count,):
            raise ValueError(f"these have the shape {column.shape}")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the weights must be {count} numbers, or one: {error}") from error
    if hasattr(weights, "to_numpy"):
        return column  # in a frame, NaN is a blank cell
    for row in np.flatnonzero(np.isnan(column)):
        if not isinstance(weights, list | tuple) or weights[row] is not None:
            raise InputError(f"row {row}: a weight must be positive and finite, not nan")
    return column


def _time_column(times: Any, count: int, options: GraphOptions) -> Floats | None:
    """Return the times in epoch seconds, with NaN where none was given."""
    if times is None or not options.uses_time:
        return None
    given = times.value if isinstance(times, Seconds) else times
    if isinstance(given, str) or not hasattr(given, "__len__"):
        return np.full(count, to_instant(times, "times"))
    if len(given) != count:
        raise InputError(f"give one time, or one for each of the {count:,} edges")
    return to_seconds(times, "times", count)


def _by_name(frame: Any) -> dict[str, Any]:
    columns = {str(name).lower(): frame[name] for name in frame.columns}
    if "timestamp" in columns and "time" not in columns:
        columns["time"] = columns.pop("timestamp")
    return columns


def _edge_columns(columns: dict[str, Any], options: GraphOptions) -> tuple[Any, Any, Any]:
    kinds = options.kinds if options.kinds and options.has_two_kinds else ()
    by_kind = [tuple(kind.lower() + end for kind in kinds) for end in ("", "id", "_id")]
    others = tuple(name for name in columns if name not in ("weight", DELETED_FLAG))
    untimed = tuple(name for name in others if name != "time")
    for ends in (*_END_COLUMNS, *by_kind, others, untimed):
        if len(ends) == 2 and set(ends) <= set(columns):
            return columns[ends[0]], columns[ends[1]], columns.get("weight")
    raise InputError(f"name two of the columns {list(columns)} 'source' and 'target'")


def _array_columns(edges: Any) -> tuple[Any, Any, Any]:
    if not edges.size:
        return [], [], None
    if edges.ndim != 2 or edges.shape[1] not in (2, 3):
        raise InputError(f"edges have the shape (n, 2), or (n, 3) with weights, not {edges.shape}")
    return edges[:, 0], edges[:, 1], edges[:, 2] if edges.shape[1] == 3 else None


def _row_columns(edges: Iterable[Any]) -> tuple[Any, Any, Any]:
    rows = list(edges)
    are_plain = set(map(type, rows)) <= {tuple, list} and set(map(len, rows)) <= {2, 3}
    for row in () if are_plain else rows:
        if isinstance(row, _NOT_ROWS) or not hasattr(row, "__len__") or not 2 <= len(row) <= 3:
            raise InputError(f"an edge is (source, target) or (source, target, weight): {row!r}")
    weights = None
    if 3 in map(len, rows):
        weights = [row[2] if len(row) == 3 else None for row in rows]
        # networkx's `edges(data=True)` has the attributes in this place.
        weights = [cell.get("weight") if isinstance(cell, dict) else cell for cell in weights]
    return [row[0] for row in rows], [row[1] for row in rows], weights


def _from_networkx(op: Op, graph: Any, options: GraphOptions, times: Any) -> Changes:
    """Read a networkx graph with its isolated nodes. The weights of parallel edges add up."""
    if options.kinds:
        raise InputError(
            "the nodes of a networkx graph are distinct already; name them as in 'user:7', "
            "and leave out kinds"
        )
    if graph.is_directed() and not options.directed:
        raise InputError(
            "this networkx graph is directed; set directed=True, or to_undirected() it"
        )
    edges = list(graph.edges(data="weight", default=1 if graph.is_multigraph() else None))
    if options.directed and not graph.is_directed():
        edges += [(target, source, weight) for source, target, weight in edges]
    if op == Op.DELETE:
        return edge_changes(op, edges, None, options)
    rows = [(node, node) for node in graph] + edges
    changes = edge_changes(op, rows, None, options, times)
    if graph.is_multigraph():
        # networkx lists parallel edges one after the other.
        for row, (before, edge) in enumerate(itertools.pairwise(rows), 1):
            if edge[:2] == before[:2]:
                changes.op[row] = Op.INCREMENT
    changes.op[: len(graph)] = Op.ADD_NODE
    return changes
