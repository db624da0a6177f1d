"""Words the notes about columns of an edge list that the user may have meant in another way."""

import re
import shlex
from collections.abc import Sequence

from tidewalk.files.read.columns import Columns, plain
from tidewalk.files.read.formats import Source
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.schemas import EDGES

_NO_WEIGHT = re.compile(r"(|index|unnamed: 0|(.*[\W_])?id|.*(?-i:I[dD]))", re.IGNORECASE)
_MAX_NAMED = 5


def weight_note(sources: Sequence[Source], options: ReadOptions) -> str | None:
    """Name the unused columns of numbers in files without weights, but for ids and times."""
    names = {
        name: None
        for source in sources
        if "weight" not in source.taken
        for name in source.numeric
        if name not in source.taken.values()
        and not _NO_WEIGHT.fullmatch(name)
        and EDGES.field_called(plain(name)) != "time"
    }
    if not names or "weight" in Columns(EDGES, options.fields).given:
        return None
    listed = list(names)[:_MAX_NAMED]
    choice = shlex.quote(f"weight={listed[0].removeprefix('column ')}")
    return (
        f"numbers not taken as the weight: {', '.join(listed)}; to use them, add --fields {choice}"
    )


def kinds_note(sources: Sequence[Source]) -> str | None:
    """Suggest kinds if the ends' columns are named after two things, as userId and movieId are."""
    names = [sources[0].taken.get(end, end) for end in ("source", "target")]
    kinds = [re.sub(r"\d|id$", "", plain(name)) for name in names]
    if len({*kinds} - {""}) < 2 or any(EDGES.field_called(plain(name)) for name in names):
        return None
    return (
        f"an id in both {' and '.join(names)} is one node; "
        f"if they are different things, give --kinds {','.join(kinds)}"
    )
