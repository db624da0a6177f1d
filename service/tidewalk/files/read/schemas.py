"""The kinds of table that tidewalk reads, and the names their columns usually have."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from tidewalk.input_rules.edges import DEFAULT_OP, DELETED_FLAG

ATTRIBUTE = "@"  # begins the name of an attribute's column in a block, to keep it from the fields


class Field(NamedTuple):
    """A field's type and its usual column names, the most specific first.

    The names are in lower case, without punctuation.
    """

    kind: Literal["id", "time", "number", "word"]
    names: list[str]
    side: int = 0  # 1 for the first end of an edge, and -1 for the second


@dataclass(frozen=True)
class Schema:
    """A kind of table. A file needs all the fields of one of `forms`, and may add `optional`."""

    noun: str
    fields: dict[str, Field]
    forms: tuple[tuple[str, ...], ...]
    optional: tuple[str, ...] = ()
    by_position: tuple[str, ...] = ()  # the customary order in a file without a header
    hint: str = ""
    attributes: tuple[str, ...] = ()  # further columns that the user has named
    times_only_order: bool = False  # so that their unit does not matter
    default_op: str = DEFAULT_OP  # of a row of edges that has none

    def field_called(self, name: str) -> str | None:
        return next((key for key, field in self.fields.items() if name in field.names), None)

    def preferring(self, names: Mapping[str, str], last: bool = False) -> Self:
        """Give some fields more names, apart by spaces, before the usual ones or after them."""
        fields = dict(self.fields)
        for key in fields.keys() & names.keys():
            usual, more = fields[key].names, names[key].split()
            fields[key] = fields[key]._replace(names=usual + more if last else more + usual)
        return replace(self, fields=fields)

    def without_id(self) -> Self:
        return replace(self, forms=tuple(form[form[0] == "id" :] for form in self.forms))


def _field(kind: Literal["id", "time", "number", "word"], names: str, side: int = 0) -> Field:
    return Field(kind, names.split(), side)


_THINGS = "item movie product book song track artist business article video recipe anime"
TWO_KINDS = [(one, thing) for one in ("user", "customer") for thing in _THINGS.split()]
_ENDS = (
    "source-target src-dst src-dest source-destination from-to sender-receiver sender-recipient "
    "origin-destination origin-dest startid-endid startnode-endnode startstation-endstation "
    "payer-payee follower-followee caller-callee citing-cited parent-child"
)
ENDS = [*(tuple(pair.split("-")) for pair in _ENDS.split()), *TWO_KINDS]
"""The words that tell an edge's two ends apart, in names that are otherwise alike."""
NO_END = str.split(
    "type label port time date timestamp ts lat lon lng latitude longitude x y count"
)
NO_OBJECT = str.split("route trip event message msg row record stop study zone type line point fix")

_TIME = _field(
    "time",
    "vehicletimestamp timestamp basedatetime datetime time t ts unixtime unixts epoch fixtime "
    "acquisitiontime recordedat createdat date frame frameid",
)
_DATE = _field("word", "date day")  # used only beside a column of times of day
_SOURCE = _field(
    "id",
    "source src from sourceid srcid fromid sourcenode fromnode fromnodeid node1 id1 nodea "
    "sender a u i",
    side=1,
)
_TARGET = _field(
    "id",
    "target dst to targetid dstid toid targetnode tonode tonodeid node2 id2 nodeb "
    "destination dest receiver recipient b v j",
    side=-1,
)

PINGS = Schema(
    "pings",
    {
        "id": _field(
            "id",
            "mmsi individuallocalidentifier vehicleid animalid individualid objectid deviceid "
            "pedestrianid agentid trackid taxiid userid collarid id individual animal vehicle "
            "device taglocalidentifier tagid icao24 trajectoryid trajid uid node name "
            "tracker trackerid imei vessel ship bus person participant",
        ),
        "time": _TIME,
        "date": _DATE,
        "lat": _field("number", "lat latitude locationlat decimallatitude gpslatitude"),
        "lon": _field(
            "number", "lon longitude lng long locationlong decimallongitude gpslongitude"
        ),
        "x": _field("number", "x easting utmeasting utmx posx"),
        "y": _field("number", "y northing utmnorthing utmy posy"),
        "valid": _field("word", ""),  # only where a layout or --fields names it
    },
    forms=(("id", "time", "lat", "lon"), ("id", "time", "x", "y")),
    optional=("date", "valid"),
)

EDGES = Schema(
    "edges",
    {
        "source": _SOURCE,
        "target": _TARGET,
        "weight": _field("number", "weight weights w edgeweight"),
        "op": _field("word", "op operation action change"),
        "node": _field("id", "node"),
        DELETED_FLAG: _field("word", DELETED_FLAG),
        "time": _TIME,
        "date": _DATE,
    },
    forms=(("source", "target"), ("op", "node")),
    optional=("source", "target", "weight", "op", "node", "time", "date", DELETED_FLAG),
    by_position=("source", "target"),
    hint="; for ends of two kinds, such as users and items, also give --kinds",
    times_only_order=True,
)

CONTACTS = Schema(
    "contacts",
    {
        "a": _SOURCE,
        "b": _TARGET,
        "start": _field(
            "time", "start starttime begin onset tstart starttimestamp startdatetime startts"
        ),
        "end": _field("time", "end endtime stop terminus tend endtimestamp enddatetime endts"),
        "date": _DATE,
    },
    forms=(("a", "b", "start", "end"),),
    optional=("date",),
    by_position=("a", "b", "start", "end"),
    hint="; for rows of t,i,j give --slot",
)

SLOTS = Schema(
    "contact slots",
    {"t": _TIME, "date": _DATE, "i": _SOURCE, "j": _TARGET},
    forms=(("t", "i", "j"),),
    optional=("date",),
    by_position=("t", "i", "j"),
)
