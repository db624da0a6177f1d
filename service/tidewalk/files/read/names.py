"""Judges by the words in a column's name whether it may hold a field."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tidewalk.files.read.schemas import ENDS, NO_END, NO_OBJECT, Field
from tidewalk.input_rules.edges import DELETED_FLAG

# Only units that tidewalk assumes anyway: "x (km)" must not pass for x.
_USUAL_UNIT = re.compile(r"(?i)[(\[_ ](m|s|°|dd|deg|degrees|utc|gmt|wgs ?84)[)\]]?\s*$")
_NO_ENDING = {"t", "name", "node"}
USUAL, LONE, LOOSE = range(3)


class Rank(NamedTuple):
    """How well a name fits a field. The lowest is the best."""

    tier: int
    place: int = 0  # among the field's usual names
    depth: int = 0  # of a nested name


@lru_cache(4096)
def plain(name: str) -> str:
    """Reduce a column's name to lower case, without punctuation or a unit such as "(m)"."""
    return re.sub(r"[\W_]", "", _USUAL_UNIT.sub("", name.strip().lower()))


def spellings(name: str) -> list[str]:
    """List a nested name such as vehicle.position.latitude, and each of its endings."""
    if name == DELETED_FLAG:  # only in this spelling, since a table's own `deleted` is no op
        return [name]
    parts = name.split(".")
    return [plain(".".join(parts[start:])) for start in range(len(parts))]


def candidates(field: Field, names: Sequence[str], loosely: bool) -> dict[int, Rank]:
    """Rank the columns whose names fit, the best first.

    A USUAL name is LONE if it is an edge's end, and no name is like it for the other end.
    A name that only has the right words, as position_latitude and src_ip do, is LOOSE.
    """
    ranks, pairs = {}, [pair[:: field.side] for pair in ENDS if field.side]
    stems = [plain(re.sub(r"\(\w+\)$", "", name)) for name in names]  # as in :START_ID(Person)
    for index, (name, stem) in enumerate(zip(names, stems, strict=True)):
        paired = any(own in stem and stem.replace(own, other, 1) in stems for own, other in pairs)
        endings = spellings(name)
        if places := [field.names.index(ending) for ending in endings if ending in field.names]:
            ranks[index] = Rank(LONE if pairs and not paired else USUAL, min(places), len(endings))
        elif loosely and (
            paired and _words(name)[-1] not in NO_END if pairs else _ends_in(name, field)
        ):
            ranks[index] = Rank(LOOSE)
    return dict(sorted(ranks.items(), key=lambda item: item[1]))


def _words(name: str) -> list[str]:
    name = re.sub(r"(?i)[(\[_ ](ms|us|ns)[)\]]?$", "", _USUAL_UNIT.sub("", name))
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def _ends_in(name: str, field: Field) -> bool:
    """The last words say what a column holds: gps_lat is a latitude, and lat_error is none."""
    words = _words(name)
    endings = {"".join(words[start:]) for start in range(len(words))} - _NO_ENDING
    return not endings.isdisjoint(field.names) and not (
        field.kind == "id" and {*NO_OBJECT} & {*words}
    )
