"""Puts the answers of a network's shards together into the answer for the whole network."""

from collections.abc import Callable, Iterable
from itertools import chain
from operator import itemgetter
from typing import Any

from tidewalk.errors import LimitError
from tidewalk.space.queries import PRESENT_MEASURES
from tidewalk.web.centrality import no_such_node
from tidewalk.web.pictures import LEADERS
from tidewalk.web.space_past import FORGOTTEN

Answer = dict[str, Any]

_COUNTS = ("contact_count", "triangle_count", "component_count")


def _known(pick: Callable[..., Any], values: Iterable[Any]) -> Any:
    return pick((value for value in values if value is not None), default=None)


def _rows(answers: list[Answer], name: str) -> list[Any]:
    return list(chain.from_iterable(each[name] for each in answers))


def _first_of_each_node(rows: list[Any]) -> list[Any]:
    first: dict[str, Any] = {}
    for row in rows:
        first.setdefault(row["node"], row)
    return list(first.values())


def highest(scores: list[Any], count: int) -> list[Any]:
    """An object that has changed shard is listed once, with its highest value."""
    ranked = sorted(scores, key=lambda score: (-score["value"], score["node"]))
    return _first_of_each_node(ranked)[:count]


def instant(answers: list[Answer]) -> Answer:
    """The present is the latest shard's, and the settled instant the earliest's."""
    if "settled" not in answers[0]:
        return {}
    settled = all(each["settled"] for each in answers)
    time = _known(min if settled else max, (each["time"] for each in answers))
    return {"time": time, "settled": settled}


def ranking(answers: list[Answer], asked: Any) -> Answer:
    return instant(answers) | {"nodes": highest(_rows(answers, "nodes"), asked.count)}


def centrality(answers: list[Answer], asked: Any) -> Answer:
    """No path leaves a shard, so the whole network's values differ only in their scale."""
    counts = {name: sum(each[name] for each in answers) for name in ("node_count", "edge_count")}

    def scale(nodes: int) -> int:
        others = max(nodes - 1, 1)
        by_measure = {"betweenness": others * max(nodes - 2, 1), "eigenvector": 1}
        return by_measure.get(asked.measure, others)

    for each in answers:
        for score in each["nodes"]:
            score["value"] *= scale(each["node_count"]) / scale(counts["node_count"])
    whole = ranking(answers, asked) | counts
    if asked.node is not None and not whole["nodes"]:
        raise no_such_node(asked.node)
    return whole


def standing(answers: list[Answer], asked: Any) -> Answer:
    """An object that has changed shard is described by the one that heard from it last."""
    return max(answers, key=lambda each: (each["last_ping"] is not None, each["last_ping"]))


def encounters(answers: list[Answer], asked: Any) -> Answer:
    latest = sorted(_rows(answers, "encounters"), key=itemgetter("confirmed"), reverse=True)
    return {"encounters": latest[: asked.count]}


def contacts(answers: list[Answer], asked: Any) -> Answer:
    latest = sorted(_rows(answers, "contacts"), key=itemgetter("start"), reverse=True)
    return {"contacts": latest[: asked.count]} | _extent(answers)


def reachable(answers: list[Answer], asked: Any) -> Answer:
    arrivals = sorted(_rows(answers, "nodes"), key=itemgetter("time"))
    earliest = _first_of_each_node(arrivals)
    extent = _extent(answers)
    extent["total"] -= len(arrivals) - len(earliest)
    return {"nodes": earliest[: asked.count]} | extent


def _extent(answers: list[Answer]) -> Answer:
    """If one shard has dropped old contacts, the answer is whole only from there on."""
    windows = [each["window"] for each in answers]
    cut = [window for window in windows if window["truncated"]]
    window = {
        "since": _known(max if cut else min, (window["since"] for window in cut or windows)),
        "until": _known(max, (window["until"] for window in windows)),
        "settled_time": _known(min, (window["settled_time"] for window in windows)),
        "truncated": bool(cut),
    }
    return {"total": sum(each["total"] for each in answers), "window": window}


def space_picture(answers: list[Answer], asked: Any) -> Answer:
    parts = [each["picture"] for each in answers]
    pictures = _of_one_instant(parts)
    whole = _common(pictures, _COUNTS) | instant(pictures) | _kept(parts)
    # An object that has left keeps its totals.
    for total in whole["leaders"].keys() - PRESENT_MEASURES:
        whole["leaders"][total] = highest(
            _rows([each["leaders"] for each in parts], total), LEADERS
        )
    whole |= {name: _rows(pictures, name) for name in ("nodes", "x", "y", "component_size")}
    moments = {each["moment"] for each in pictures}
    whole["moment"] = moments.pop() if len(moments) == 1 else "now"
    whole |= {name: any(each[name] for each in pictures) for name in ("crowded", "geographic")}
    whole |= {"settled_time": _known(min, (each["settled_time"] for each in pictures))}
    whole |= {name: pictures[0][name] for name in ("radius", "min_duration")} | {"a": [], "b": []}
    whole["component"], first = _rows(pictures, "component"), 0
    for each in pictures:
        for end in "ab":
            whole[end] += [first + place for place in each[end]]
        first += len(each["nodes"])
    return _timed(whole, answers)


def _of_one_instant(pictures: list[Answer]) -> list[Answer]:
    """A shard whose objects have all left is shown only once those of every shard have."""
    if len({each["time"] for each in pictures if each["moment"] == "earlier"}) > 1:
        raise LimitError(FORGOTTEN)
    going_on = [each for each in pictures if each["moment"] != "last"]
    ended = [each for each in pictures if each["moment"] == "last"]
    return going_on if any(each["node_count"] for each in going_on) else ended or going_on


def _kept(parts: list[Answer]) -> Answer:
    """If one shard lacks its earlier pings, the whole can go back only as far as that one."""
    cut = [each["since"] for each in parts if each["lacks_earlier"]]
    if None in cut:
        return {"since": None}
    return {"since": max(cut) if cut else _known(min, (each["since"] for each in parts))}


def space_counts(answers: list[Answer], asked: Any) -> Answer:
    """A shard whose pings end sooner than the others' counts as at its end, for `max_gap`."""
    parts = [each["picture"] for each in answers]
    step, since = max(each["step"] for each in parts), _kept(parts)["since"]
    times = {each["time"] for each in _rows(parts, "instants")} if since is not None else set()

    def latest(part: Answer, time: float) -> list[Answer]:
        reach = time - part["step"] - part.get("max_gap", 0)
        return [each for each in part["instants"] if reach < each["time"] <= time][-1:]

    instants = [
        {"time": time} | _sums([each for part in parts for each in latest(part, time)], _COUNTS)
        for time in sorted(times)
        if time >= since and time % step == 0
    ]
    return _timed({"instants": instants}, answers)


def graph_picture(answers: list[Answer], asked: Any) -> Answer:
    """All shards' landmarks go first. Each node stays beside those of its own shard."""
    pictures = [each["picture"] for each in answers]
    whole, first = _common(pictures, ("landmarks",)), 0
    whole["time"] = max(each["time"] for each in pictures)
    for each in pictures:
        each["nearest"] = [[first + place for place in places] for places in each["nearest"]]
        first += each["landmarks"]
    for name in ("nodes", "nearest", "cosines", "rank"):
        whole[name] = [row for each in pictures for row in each[name][: each["landmarks"]]]
        whole[name] += [row for each in pictures for row in each[name][each["landmarks"] :]]
    return _timed(whole, answers)


def _sums(pictures: list[Answer], counts: tuple[str, ...]) -> Answer:
    return {name: sum(each[name] for each in pictures) for name in ("node_count", *counts)}


def _common(pictures: list[Answer], counts: tuple[str, ...]) -> Answer:
    leaders = [each["leaders"] for each in pictures]
    return _sums(pictures, counts) | {
        "leaders": {measure: highest(_rows(leaders, measure), LEADERS) for measure in leaders[0]}
    }


def _timed(picture: Answer, answers: list[Answer]) -> Answer:
    return {"seconds": max(each["seconds"] for each in answers), "picture": picture}
